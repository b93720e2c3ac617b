from dataclasses import replace

import numpy as np
import pytest
import scipy.io

from cortexrun import Alteration, InputError
from cortexrun_touch_s1 import hand_layout, simulate_grasps
from cortexrun_touch_s1.datasets import SIMULATED, ContactMaps

FRAMES = np.random.default_rng(0).integers(0, 1000, (40, 29, 25)).astype(np.uint16)


def sample(source, count=1000, alteration=None, **settings):
    dataset = ContactMaps.build(settings)
    return dataset.sample(dataset.corpus(str(source)), count, 0, alteration)


@pytest.mark.parametrize(
    ("name", "array", "settings"),
    [
        ("first.npy", FRAMES, {"map_axis": "first"}),
        ("last.mat", np.moveaxis(FRAMES, 0, -1), {"map_axis": "last"}),
        ("flat.npy", FRAMES.reshape(40, -1).astype(float), {"shape": (29, 25)}),
        ("flat.mat", FRAMES.reshape(40, -1, order="F").T, {"shape": (29, 25)}),
    ],
)
def test_a_tactile_gloves_frames_are_read_however_they_were_saved(tmp_path, name, array, settings):
    path = tmp_path / name
    scipy.io.savemat(path, {"pressure": array, "rate": 100}) if "mat" in name else np.save(
        path, array
    )
    drawn = sample(path, **settings)
    assert drawn.values.dtype == np.float32
    assert np.array_equal(drawn.values, FRAMES)


def test_a_folder_is_drawn_from_without_repeats_and_says_what_was_left(tmp_path):
    np.save(tmp_path / "a.npy", FRAMES[:15])
    np.save(tmp_path / "b.npy", FRAMES[15:])
    drawn = sample(tmp_path, 30, map_axis="first")
    matches = (drawn.values[:, None] == FRAMES).all(axis=(2, 3))
    assert matches.any(axis=0).sum() == 30
    assert "30 of the 40" in drawn.warnings[0]


def test_pixels_without_a_sensor_are_off_the_skin_but_a_stray_nan_is_located(tmp_path):
    frames = FRAMES.astype(float)
    frames[:, :5, :5] = np.nan
    np.save(tmp_path / "glove.npy", frames)
    drawn = sample(tmp_path, map_axis="first")
    assert (np.array(drawn.geometry["labels"]) == 0).sum() == 25
    assert np.isfinite(drawn.values).all()
    frames[7, 20, 3] = np.nan
    np.save(tmp_path / "glove.npy", frames)
    with pytest.raises(InputError, match=r"glove\.npy.*\(7, 20, 3\)"):
        sample(tmp_path, map_axis="first")


def test_a_layout_is_used_and_is_part_of_the_checksum(tmp_path):
    np.save(tmp_path / "glove.npy", FRAMES)
    dataset = ContactMaps(layout=tmp_path / "parts.npy", mm_per_px=6, map_axis="first")
    checksums = set()
    for label in (6, 12):
        np.save(dataset.layout, np.tri(29, 25) * label)
        corpus = dataset.corpus(str(tmp_path))
        checksums.add(corpus.source.checksum)
    drawn = dataset.sample(corpus, 40, 0)
    assert len(checksums) == 2
    assert drawn.geometry == {"labels": (np.tri(29, 25) * 12).tolist(), "mm_per_px": 6}
    assert np.array_equal(drawn.values, FRAMES * np.tri(29, 25))


def test_saved_simulated_maps_keep_their_hand(tmp_path):
    np.save(tmp_path / "maps.npy", simulate_grasps(50, size=40).maps)
    assert sample(tmp_path).geometry == hand_layout(40).geometry()


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_normalising_evens_out_grasps_but_not_a_resting_glove(tmp_path, scale):
    frames = np.zeros((4, 10, 10))
    frames[0, :3], frames[1], frames[2] = 1, 1, 0.001
    np.save(tmp_path / "glove.npy", scale * frames)
    lengths = np.linalg.norm(sample(tmp_path, normalise=True).values, axis=(1, 2))
    np.testing.assert_allclose(lengths, [1, 1, 0, 0], atol=0.02)


@pytest.fixture(scope="module")
def glove():
    """Readings of a glove that rests at 0, whose thumb is touched in most frames."""
    return np.rint(400 * simulate_grasps(600, size=30).maps)


def contact(tmp_path, *sessions):
    for index, frames in enumerate(sessions):
        np.save(tmp_path / f"{index}.npy", frames)
    return sample(tmp_path, normalise=True)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("rest", [510, 510 + np.arange(900).reshape(30, 30) % 37])
def test_a_resting_level_changes_neither_samples_nor_layout(tmp_path, glove, rest, sign):
    drawn = contact(tmp_path, sign * glove + rest)
    lengths = np.sqrt(np.square(glove).sum(axis=(1, 2), keepdims=True))
    expected = sign * glove / np.hypot(lengths, 0.1 * np.sqrt(np.square(lengths).mean()))
    np.testing.assert_allclose(drawn.values, expected, atol=1e-5)
    assert drawn.geometry == hand_layout(30).geometry()


def test_each_session_may_rest_at_its_own_level(tmp_path, glove):
    level = contact(tmp_path, glove[:200], glove[200:]).values
    np.testing.assert_allclose(
        contact(tmp_path, glove[:200] + 490, glove[200:] + 530).values, level
    )


def test_the_resting_level_is_the_middle_of_the_noise(tmp_path, glove):
    noise = np.random.default_rng(0).normal(0, 3, glove.shape)
    drawn = contact(tmp_path, glove + noise + 510).values
    untouched = drawn[glove == 0]
    assert abs(untouched.mean()) < 0.1 * untouched.std()


@pytest.mark.parametrize(("fill", "kind"), [(-9999, "i2"), (1e36, "f8"), (65535, "u2")])
def test_a_fill_value_is_no_sensor_or_is_located(tmp_path, fill, kind):
    frames = FRAMES.astype(kind)
    frames[:, :5, :5] = fill
    np.save(tmp_path / "glove.npy", frames)
    drawn = sample(tmp_path, map_axis="first")
    assert (np.array(drawn.geometry["labels"]) == 0).sum() == 25
    assert drawn.values.max() == FRAMES.max()
    frames[7, 20, 3] = fill
    np.save(tmp_path / "glove.npy", frames)
    with pytest.raises(InputError, match=r"glove\.npy.*\(7, 20, 3\).*fill value"):
        sample(tmp_path, map_axis="first")


def test_every_path_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    np.save(tmp_path / "glove.npy", FRAMES)
    np.save(tmp_path / "parts.npy", np.full((29, 25), 6))
    drawn = sample("~", layout="~/parts.npy", mm_per_px=6, map_axis="first")
    assert np.array_equal(drawn.values, FRAMES)


def test_an_alteration_sees_the_same_grasps():
    class Invert(Alteration):
        name = "invert"

        def apply(self, stimulus, rng):
            return replace(stimulus, values=1 - stimulus.values)

    assert np.array_equal(sample(SIMULATED, 20, Invert()).values, 1 - sample(SIMULATED, 20).values)


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("missing", {}, "does not exist"),
        ("glove.npy", {}, "--map-axis first"),
        ("glove.npy", {"fused": "3-4"}, "--fused changes only"),
        ("glove.npy", {"map_axis": "first", "layout": "small.npy"}, "--mm-per-px"),
        ("glove.npy", {"map_axis": "first", "layout": "small.npy", "mm_per_px": 5}, "one label"),
        ("glove.npy", {"map_axis": "first", "layout": "odd.npy", "mm_per_px": 5}, "6 the palm"),
        (".", {}, "either photographs or arrays"),
        ("photo.png", {}, "--neutral"),
        (SIMULATED, {"fused": "2-4"}, "--fused"),
        (SIMULATED, {"mm_per_px": 1}, "--map-size"),
        (SIMULATED, {"count": 10**9}, "at most"),
    ],
)
def test_bad_input_names_the_way_out(tmp_path, monkeypatch, source, settings, message):
    monkeypatch.chdir(tmp_path)
    np.save("glove.npy", FRAMES)
    np.save("small.npy", np.ones((3, 3)))
    np.save("odd.npy", np.full((29, 25), 7))
    (tmp_path / "photo.png").touch()
    with pytest.raises(InputError, match=message):
        sample(source, **settings)
