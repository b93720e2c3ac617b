import pytest
import torch
from scipy import ndimage
from torch import nn

from cortexrun import InputError
from cortexrun_vision_cnnex import corrupt, noise
from cortexrun_vision_cnnex.robustness import stress

GREY = torch.full((200, 3, 20, 20), 0.5)


def test_salt_and_pepper_hits_its_share_half_each_way():
    noisy = corrupt(GREY, "spn", 0.3)
    shares = [(noisy == value).float().mean().item() for value in (0, 0.5, 1)]
    assert shares == pytest.approx([0.15, 0.7, 0.15], abs=0.005)


def test_gaussian_noise_is_in_pixel_units_and_clipped():
    noisy = corrupt(GREY, "awgn", 0.3)
    assert (noisy - 0.5).abs().median() == pytest.approx(0.6745 * 0.3, rel=0.01)
    assert (noisy.min(), noisy.max()) == (0, 1)


@pytest.mark.parametrize("kind", noise.KINDS)
def test_each_kind_repeats_and_treats_bytes_as_floats(uniform, kind):
    images = (255 * uniform(130, 3, 16, 18)).byte()
    before, noisy = images.clone(), corrupt(images, kind, 0.6, seed=3)
    assert torch.equal(images, before)
    assert not torch.equal(noisy, images)
    assert (noisy - 255 * corrupt(images / 255, kind, 0.6, seed=3)).abs().max() <= 0.501
    assert torch.equal(corrupt(images, kind, 0), images)


def test_occlusion_contrast_and_blur_have_their_stated_sizes(uniform):
    images = uniform(50, 1, 20, 20)
    assert (corrupt(images, "occlusion", 0.25) != images).float().mean() == pytest.approx(0.25)
    assert corrupt(images, "contrast", 0.75)[0].std() == pytest.approx(
        images[0].std().item() / 4, rel=1e-4
    )
    peer = ndimage.gaussian_filter(images.numpy(), (0, 0, 1, 1), mode="nearest", truncate=3)
    assert torch.allclose(corrupt(images, "blur", 1), torch.from_numpy(peer), atol=1e-5)


@pytest.mark.parametrize("size", [3, 5])
def test_median_filter_matches_scipy(uniform, size):
    images = (255 * uniform(70, 2, 9, 11)).byte()
    peer = ndimage.median_filter(images.numpy(), (1, 1, size, size), mode="nearest")
    assert torch.equal(noise.median_filter(images, size), torch.from_numpy(peer))


@pytest.mark.parametrize(
    ("images", "kind", "level", "message"),
    [
        (GREY, "snow", 0.1, "awgn"),
        (GREY, "spn", 30, "0 to 1"),
        (GREY - 1, "spn", 0.1, "pixel units"),
    ],
)
def test_bad_noise_is_refused(images, kind, level, message):
    with pytest.raises(InputError, match=message):
        corrupt(images, kind, level)


def test_normalised_images_get_the_noise_of_their_pixels(uniform):
    pixels, used = uniform(4, 3, 8, 8), {"mean": (0.5, 0.4, 0.3), "std": (0.2, 0.25, 0.3)}
    mean, std = (torch.tensor(x)[:, None, None] for x in used.values())
    noisy = corrupt((pixels - mean) / std, "awgn", 0.2, **used)
    assert torch.allclose(noisy * std + mean, corrupt(pixels, "awgn", 0.2), atol=1e-6)
    for wrong in ({"std": 1}, {"std": None}, {"mean": (0.5, 0.5)}):
        with pytest.raises(InputError, match="back into pixels"):
            corrupt((pixels - mean) / std, "awgn", 0.2, **used | wrong)


@pytest.mark.parametrize("steps", [1, 20])
def test_attacks_find_a_linear_model_s_worst_corner(uniform, steps):
    linear = nn.Linear(16, 2)
    images, labels = uniform(5, 1, 4, 4), torch.zeros(5, dtype=torch.long)
    attacked = stress.adversarial(nn.Sequential(nn.Flatten(), linear), images, labels, 0.1, steps)
    worst = images + 0.1 * (linear.weight[1] - linear.weight[0]).sign().view(4, 4)
    assert torch.allclose(attacked, worst.clamp(0, 1), atol=1e-6)


def test_unit_noise_follows_each_channel_s_spread(uniform):
    layer, x = nn.Identity(), uniform(64, 2, 10, 10) * torch.tensor([1.0, 10.0])[:, None, None]
    with stress.noisy_units(layer, 0.5, seed=0):
        added = layer(x) - x
    assert torch.allclose(added.std((0, 2, 3)), 0.5 * x.std((0, 2, 3)), rtol=0.05)
    assert torch.equal(layer(x), x)
