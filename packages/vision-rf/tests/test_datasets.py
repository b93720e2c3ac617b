import hashlib
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.io
import scipy.ndimage
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from cortexrun import Alteration, InputError
from cortexrun_vision_rf import named_sets, receptors
from cortexrun_vision_rf.datasets import Images


def sample(source, count=200, seed=0, alteration=None, **options):
    dataset = Images(**options)
    return dataset.sample(dataset.corpus(str(source)), count, seed, alteration)


def saved(path, array):
    np.save(path, array)
    return path


def test_an_untidy_folder_gives_every_image_and_nothing_else(tmp_path, picture):
    image = Image.fromarray((picture * 255).astype(np.uint8))
    (tmp_path / "été 2024").mkdir()
    image.save(tmp_path / "été 2024" / "forêt 1.PNG")
    image.resize((600, 500)).save(tmp_path / "large.Jpg")
    image.resize((16, 16)).save(tmp_path / "just enough.tif")
    image.resize((9, 9)).save(tmp_path / "icon.png")
    for clutter in ("README.md", "Thumbs.db", ".DS_Store", "._large.Jpg"):
        (tmp_path / clutter).write_text("not an image")
    samples = sample(tmp_path)
    assert samples.values.shape == (200, 16, 16)
    assert samples.values.dtype == np.float32
    assert samples.counts == {"images": 4, "images_used": 3}
    assert "icon.png" in samples.warnings[0]


def test_patches_are_upright_pieces_of_the_image_without_their_mean(tmp_path, picture):
    path = saved(tmp_path / "a.npy", picture)
    patches = sample(path, 20, intensity="linear", normalise_contrast=False, patch_size=8).values
    windows = np.lib.stride_tricks.sliding_window_view(picture / picture.mean(), (8, 8))
    windows = (windows - windows.mean(axis=(2, 3), keepdims=True)).reshape(-1, 1, 8, 8)
    assert np.abs(windows - patches).max(axis=(2, 3)).min(axis=0).max() < 1e-5


@pytest.mark.parametrize("intensity", ["log", "sqrt", "linear"])
@pytest.mark.parametrize("exposure", [1e-6, 1e6])
def test_exposure_changes_nothing(tmp_path, picture, intensity, exposure):
    paths = saved(tmp_path / "a.npy", picture), saved(tmp_path / "b.npy", picture * exposure)
    first, second = (sample(path, intensity=intensity).values for path in paths)
    np.testing.assert_allclose(first, second, atol=1e-4)


@pytest.mark.parametrize(
    ("intensity", "step"), [("linear", 1.5), ("sqrt", 0.8229), ("log", np.log(1.77 / 0.27))]
)
def test_intensity_transforms(intensity, step):
    dark, light = receptors.transform_intensity(np.float32([[10, 70]]), intensity)[0]
    assert light - dark == pytest.approx(step, rel=1e-4)


def test_contrast_normalisation_halves_the_variance_at_the_semisaturation():
    checks = np.float32([[1, -1], [-1, 1]])
    patches = receptors.remove_means(np.stack([0 * checks, 0.1 * checks, 50 * checks]) + 3)
    variances = receptors.normalise_contrast(patches, 0.1).var(axis=(1, 2))
    np.testing.assert_allclose(variances, [0, 0.5, 1], atol=1e-4)


@pytest.mark.parametrize("reach_px", [1.5, 6])
@pytest.mark.parametrize("repeats", [1, 8])
def test_adaptation_takes_away_the_blurred_image(picture, reach_px, repeats):
    picture = np.tile(np.float32(picture), (repeats, 1))
    blurred = scipy.ndimage.gaussian_filter(picture, reach_px, mode="reflect", truncate=8)
    found = receptors.adapt(picture, reach_px)
    np.testing.assert_allclose(found, picture - blurred, atol=1e-4 * picture.max())
    assert not receptors.adapt(np.full((20, 30), 0.7, np.float32), reach_px).any()


def test_shrinking_undoes_an_enlargement(tmp_path, picture):
    enlarged = saved(tmp_path / "large.npy", np.kron(picture, np.ones((3, 3))))
    original = sample(saved(tmp_path / "a.npy", picture)).values
    np.testing.assert_allclose(sample(enlarged, shrink=3).values, original, atol=1e-4)


def test_scrambling_keeps_the_spectrum(picture):
    scrambled = receptors.scramble_phase(picture[:, 1:], np.random.default_rng(0))
    np.testing.assert_allclose(*np.abs(np.fft.fft2([scrambled, picture[:, 1:]])), atol=1e-3)


def test_scrambling_makes_a_photographs_edges_gaussian():
    def kurtosis(**options):
        (path,) = (p for p in Images().corpus("photographs").files if p.name == "camera.png")
        patches = sample(path, 3000, normalise_contrast=False, **options).values
        return scipy.stats.kurtosis(patches[:, 8, 8] - patches[:, 8, 9])

    assert kurtosis() > 10
    assert abs(kurtosis(scramble_phase=True)) < 0.5


class Dim(Alteration):
    name = "dim"

    def apply(self, stimulus, rng):
        return replace(stimulus, values=stimulus.values * rng.uniform(0.1, 0.5))


class Negate(Alteration):
    name = "negate"

    def apply(self, stimulus, rng):
        return replace(stimulus, values=2 * stimulus.values.mean() - stimulus.values)


def test_an_alteration_sees_whole_images_and_patches_come_from_the_same_places(tmp_path, picture):
    path = saved(tmp_path / "a.npy", np.stack([picture, picture[::-1]]) + 2)
    options = {"intensity": "linear", "scramble_phase": True}
    plain = sample(path, **options).values
    np.testing.assert_allclose(sample(path, alteration=Dim(), **options).values, plain, atol=1e-4)
    np.testing.assert_allclose(
        sample(path, alteration=Negate(), **options).values, -plain, atol=1e-4
    )
    assert not np.allclose(sample(path, seed=1, **options).values, plain, atol=0.1)
    first, second = Images().stimuli(Images().corpus(str(path)), 0)
    np.testing.assert_allclose([first.values, second.values], np.load(path), rtol=1e-6)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(1, 10**6), st.lists(st.integers(0, 10**8), min_size=1, max_size=30).filter(any))
def test_shares_add_up_and_follow_the_weights(count, weights):
    weights = np.array(weights)
    shares = receptors.share_out(count, weights)
    assert shares.sum() == count
    assert not shares[weights == 0].any()
    assert count < len(weights) or shares[weights > 0].all()
    assert np.abs(shares - count * weights / weights.sum()).max() <= len(weights) + 1


def test_memory_follows_the_samples_and_not_the_corpus(tmp_path):
    stack = np.random.default_rng(0).integers(256, size=(200, 256, 256), dtype=np.uint8)
    path = saved(tmp_path / "a.npy", stack)
    sample(path, 1, image_axis="first")  # so that imports are not counted
    tracemalloc.start()
    sample(path, 400, image_axis="first")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < stack.nbytes / 3


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        (np.ones((30, 30)), {}, "blank"),
        (np.zeros((30, 30)), {}, "blank"),
        (np.eye(10), {}, "--patch-size"),
        (np.eye(30), {"count": 10**9}, "limit"),
        (np.arange(30), {}, "not an image"),
    ],
)
def test_unusable_corpora_are_explained(tmp_path, array, options, message):
    with pytest.raises(InputError, match=message):
        sample(saved(tmp_path / "a.npy", array), **options)


@pytest.mark.parametrize(("fill", "kind"), [(-9999, "f4"), (1e36, "f8"), (65535, "u2")])
@pytest.mark.parametrize("side", [8, 9])
def test_no_patch_covers_a_fill_value(tmp_path, picture, fill, kind, side):
    whole = (1000 + 3000 * picture).astype(kind)
    holed = whole.copy()
    holed[:, 30:], holed[10, 12] = fill, fill
    path = saved(tmp_path / "a.npy", holed)
    options = {"patch_size": side, "intensity": "linear", "semisaturation": 1e-6}
    drawn = sample(path, 10_000, **options)
    windows, marks = (
        np.lib.stride_tricks.sliding_window_view(x, (side, side)).reshape(-1, side**2)
        for x in (whole, holed == fill)
    )
    clear = scipy.stats.zscore(windows[~marks.any(axis=1)].astype(float), axis=1)
    likeness = drawn.values.reshape(-1, side**2) @ clear.T / side**2
    assert likeness.max(axis=1).min() > 1 - 1e-4
    assert len(set(likeness.argmax(axis=1))) == len(clear)
    assert "fill values" in drawn.warnings[-1]


def test_a_frame_of_fill_values_gives_its_share_to_the_others(tmp_path, picture):
    np.save(tmp_path / "a.npy", picture)
    np.save(tmp_path / "b.npy", np.full_like(picture, -9999))
    np.testing.assert_array_equal(sample(tmp_path).values, sample(tmp_path / "a.npy").values)
    with pytest.raises(InputError, match="fill value"):
        sample(tmp_path / "b.npy")


def test_a_misspelt_set_lists_the_real_ones():
    with pytest.raises(InputError, match="van-hateren, olshausen"):
        Images().corpus("van-hatteren")


def test_van_hateren_downloads_once_and_checks_its_sums(tmp_path, serve, monkeypatch):
    data = np.random.default_rng(0).integers(4000, size=(1024, 1536)).astype(">u2").tobytes()
    for name in ("imk00031.iml", "imk00034.iml"):
        (tmp_path / name).write_bytes(data)
    checksums = {"imk00031": hashlib.sha256(data).hexdigest()}
    monkeypatch.setattr(named_sets, "VAN_HATEREN_URL", serve(tmp_path))
    monkeypatch.setattr(named_sets, "van_hateren_checksums", lambda: checksums)
    first = sample("van-hateren").values
    (tmp_path / "imk00031.iml").unlink()
    np.testing.assert_array_equal(sample("van-hateren").values, first)
    checksums["imk00034"] = "0" * 64
    with pytest.raises(InputError, match=r"imk00034\.iml"):
        sample("van-hateren")


def test_the_listed_checksum_is_that_of_the_real_file(real_data):
    data = (real_data / "images/van-hateren-native/imk00031.iml").read_bytes()
    assert named_sets.van_hateren_checksums()["imk00031"] == hashlib.sha256(data).hexdigest()


def test_olshausen_downloads_and_its_signed_values_are_usable(tmp_path, serve, monkeypatch):
    stack = np.random.default_rng(0).normal(size=(32, 32, 10))
    scipy.io.savemat(tmp_path / "IMAGES_RAW.mat", {"IMAGESr": stack})
    monkeypatch.setattr(named_sets, "OLSHAUSEN_URL", f"{serve(tmp_path)}/IMAGES_RAW.mat")
    samples = sample("olshausen")
    assert np.isfinite(samples.values).all()
    assert samples.counts["images_used"] == 10
    assert "negative values" in samples.warnings[0]
