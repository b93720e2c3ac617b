"""The context rule, against planted noise in simulated scenes."""

import pytest
import torch
from torch import nn

from cortexrun_vision_cnnex import add_laterals, corrupt


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        yield


def leaves(count, seed):
    """Discs of many sizes that hide one another, whose statistics resemble a photograph's."""
    generator, images = torch.Generator().manual_seed(seed), torch.full((count, 3, 40, 40), 0.5)
    place = torch.arange(40)
    for radius in torch.linspace(20, 3, 12):
        y, x, grey = torch.rand(3, count, 1, 1, 1, generator=generator)
        colour = 0.7 * grey + 0.3 * torch.rand(count, 3, 1, 1, generator=generator)
        images = images.where((place[:, None] - 40 * y).hypot(place - 40 * x) > radius, colour)
    return corrupt(images, "blur", 0.7)


@pytest.fixture(scope="module")
def learning():
    return leaves(64, seed=0)


@pytest.fixture(scope="module")
def unseen():
    return leaves(16, seed=1)


def error_left(net, model, clean, noisy):
    """The squared error in the maps, with laterals over without."""
    return float(
        (model(noisy) - net(clean)).square().sum() / (net(noisy) - net(clean)).square().sum()
    )


def stem(**changes):
    layer = {"in_channels": 3, "out_channels": 24, "kernel_size": 3, "padding": 1} | changes
    return nn.Sequential(nn.Conv2d(**layer))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"stride": 2, "kernel_size": 5},
        {"stride": (1, 2), "kernel_size": (3, 4), "padding": 0},
        {"groups": 3, "padding_mode": "reflect"},
        {"dilation": 2},
        {"out_channels": 64, "kernel_size": 4, "stride": 4, "padding": 0},
    ],
)
def test_any_first_convolution_is_rid_of_most_noise(learning, unseen, changes):
    net = stem(**changes)
    model = add_laterals(net, learning, strength=1)
    unseen = unseen[..., :39, :37]  # a size that the windows do not tile
    assert error_left(net, model, unseen, corrupt(unseen, "awgn", 0.1)) < 0.4
    assert error_left(net, model, unseen, corrupt(unseen, "spn", 0.1)) < 0.2


def test_clean_images_pass_untouched_and_the_faintest_noise_is_not_made_worse(learning, unseen):
    net = stem()
    model = add_laterals(net, learning, strength=1)
    assert torch.equal(model(unseen), net(unseen))
    for kind, level in [("awgn", 0.02), ("awgn", 0.04), ("spn", 0.002), ("speckle", 0.05)]:
        assert error_left(net, model, unseen, corrupt(unseen, kind, level)) <= 1


def test_an_image_s_output_does_not_depend_on_the_rest_of_its_batch(learning, unseen):
    model = add_laterals(stem(), learning, strength=1)
    batch = torch.cat([corrupt(unseen[:1], *x) for x in [("none", 0), ("awgn", 0.2), ("spn", 0.1)]])
    assert torch.allclose(model(batch), torch.cat([model(x[None]) for x in batch]), atol=1e-5)


def test_the_measured_noise_is_the_planted_variance(learning, unseen):
    net = stem(padding=0)
    lateral = add_laterals(net, learning, strength=1).laterals[0]
    for spread in (0.1, 0.3):
        found = lateral.surprise(net(unseen + spread * torch.randn_like(unseen))).mean()
        assert (found - lateral.surprise(net(unseen)).mean()).item() == pytest.approx(
            spread**2 / learning.var().item(), rel=0.15
        )


def test_the_learned_wiring_beats_its_controls(learning, unseen):
    net, noisy = stem(), corrupt(unseen, "awgn", 0.2)
    left = {
        wiring: error_left(
            net, add_laterals(net, learning, strength=1, wiring=wiring), unseen, noisy
        )
        for wiring in ("learned", "shuffled", "uniform", "off")
    }
    assert left["off"] == pytest.approx(1, abs=1e-3)
    assert 3 * left["learned"] < min(left["shuffled"], left["uniform"])


def test_the_fault_interneurons_earn_their_place_under_impulses(learning, unseen):
    net, noisy = stem(), corrupt(unseen, "spn", 0.05)
    model = add_laterals(net, learning, strength=1)
    with_them = error_left(net, model, unseen, noisy)
    model.laterals[0].tails.zero_()
    assert with_them < 0.9 * error_left(net, model, unseen, noisy)


def test_noise_is_seen_in_grey_images_given_as_three_channels(learning, unseen):
    def grey(images, level=0):
        return corrupt(images[:, 1:2], "awgn", level).expand(-1, 3, -1, -1)

    net = stem()
    model = add_laterals(net, grey(learning), strength=1)
    assert error_left(net, model, grey(unseen), grey(unseen, 0.2)) < 0.3


def test_the_search_switches_off_laterals_that_would_harm(learning):
    checks = (-1) ** (torch.arange(40)[:, None] + torch.arange(40))

    class FineDetail(nn.Module):
        """Reads a faint checkerboard, which outlasts noise but not its correction."""

        def forward(self, maps):
            return (maps * (checks + 0.1))[..., 2:-2, 2:-2].mean(dim=(2, 3))

    images = 0.25 + 0.5 * learning + 0.02 * torch.randn(len(learning), 3, 1, 1) * checks
    net, noisy = stem().append(FineDetail()), corrupt(images.clamp(0, 1), "awgn", 0.15)
    forced = add_laterals(net, learning, strength=1)
    searched = add_laterals(net, learning, validation=images)
    centre = net(images).mean(dim=0)
    plain, harmed, kept = (
        torch.cosine_similarity(x(noisy) - centre, net(images) - centre).mean()
        for x in (net, forced, searched)
    )
    assert harmed < plain - 0.1
    assert kept > plain - 0.01
