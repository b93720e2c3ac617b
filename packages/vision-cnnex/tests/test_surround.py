"""`cortex-run surround` on a toy sense, whose images and fields are planted."""

import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import cortexrun
from cortexrun import InputError, registry
from cortexrun.support.user_code import load_from_file
from cortexrun_vision_cnnex.surround import macaque, scenes
from cortexrun_vision_cnnex.surround.origin import open_run

SMALL = {"reach": 2, "samples": 3000, "arcmin_per_pixel": 6, "device": "cpu"}


def install(monkeypatch, *, sense=True):
    only = registry.Registry()
    only.add("core", lambda: import_module("cortexrun.plugin"))
    only.add("cnnex", lambda: import_module("cortexrun_vision_cnnex.plugin"))
    if sense:
        only.add("toy", load_from_file(f"{Path(__file__).with_name('toy_sense.py')}:Plugin", "toy"))
    assert not only.failures
    monkeypatch.setattr(registry, "installed", lambda: only)


def stripes(degrees, shape, phase=0.0):
    rows, columns = np.indices(shape) - (np.array(shape)[:, None, None] - 1) / 2
    angle = np.radians(degrees)
    return np.cos(np.pi / 2 * (rows * np.cos(angle) + columns * np.sin(angle)) + phase)


def gabors():
    """Return eight Gabors, and a last field of zeros."""
    window = np.outer(np.hanning(10), np.hanning(10))[1:-1, 1:-1]
    fields = [window * stripes(a, (8, 8), p) for a in range(0, 180, 45) for p in (0, np.pi / 2)]
    return np.array([*fields, 0 * window], np.float32)


def textures(rng, side=128):
    """Return oriented noise, each orientation's strength drawn out along its own stripes."""
    image = 0.05 * rng.normal(size=(side, side))
    for degrees, blur in ((0, (3, 20)), (90, (20, 3))):
        strength = gaussian_filter(rng.normal(size=(side, side)), blur, mode="wrap")
        noise = gaussian_filter(rng.normal(size=(2, side, side)), (0, 2, 2))
        waves = [stripes(degrees, image.shape, phase) for phase in (0, np.pi / 2)]
        image += np.exp(strength / strength.std()) * (noise * waves).sum(axis=0)
    return image


@pytest.fixture
def learn(monkeypatch, tmp_path):
    """Return a function that saves a toy run of the Gabors on corpora of images."""
    install(monkeypatch)
    monkeypatch.chdir(tmp_path)

    def learn(*corpora, edit=lambda result: None, **settings):
        for number, images in enumerate(corpora):
            Path(f"images{number}").mkdir()
            for index, image in enumerate(images):
                np.save(f"images{number}/{index}.npy", image)
        data = [f"images{number}" for number in range(len(corpora))]
        result = cortexrun.run("vision-rf", data=data, **settings)
        result.arrays["fields"] = gabors()
        edit(result)
        return result.save(Path("v1"), report=False)

    return learn


@pytest.fixture
def textured(learn):
    rng = np.random.default_rng(0)
    return learn([textures(rng) for _ in range(10)])


def noise(count, shape=(64, 64)):
    return np.random.default_rng(0).normal(size=(count, *shape))


def test_planted_contours_give_collinear_weights_and_a_tuned_surround(textured):
    result = cortexrun.run("surround", run_dir=textured, **SMALL)
    m = result.metrics
    assert m["weight_collinear"] > 2 * abs(m["weight_parallel"])
    assert m["weight_like"] > m["weight_orthogonal"] + 0.1
    assert m["bits_saved"] > m["shuffled_bits_saved"] + 0.05
    assert m["none_bits_saved"] == 0
    assert m["fitted_suppression_index_l1"] <= m["suppression_index_l1"]
    assert m["ring_1_percent"] > 2 * m["ring_2_percent"]

    # Only horizontal and vertical fields have a texture of their own.
    table = result.tables["circuits"].rows.query("unit in (0, 1, 4, 5)").groupby("circuit").mean()
    assert table.loc["ungated", "suppression_index"] > 0.3
    assert table.loc["ungated", "iso_suppression"] > table.loc["ungated", "cross_suppression"] + 0.1
    assert table.loc["ungated", "collinear_ratio"] < table.loc["ungated", "parallel_ratio"]
    assert table.loc["learned", "suppression_index"] > 0.2
    # A Gabor with no normalisation before it has no surround of its own.
    assert table.loc[["none", "bare"], "suppression_index"].max() < 0.02
    assert table.loc["none", "collinear_ratio"] == pytest.approx(1)

    units = result.units
    assert units["kept"].tolist() == [True] * 8 + [False]
    assert units["grating_orientation_deg"][:8].tolist() == [0, 0, 45, 45, 90, 90, 135, 135]
    assert "1 not, as it responds to no grating" in result.notes[-1]
    np.testing.assert_allclose(units["summation_field_deg"], units["summation_field_px"] / 10)


def test_white_noise_teaches_no_surround(learn):
    m = cortexrun.run("surround", run_dir=learn(noise(5, (256, 256))), **SMALL).metrics
    assert abs(m["weight_like"]) < 0.02
    assert abs(m["bits_saved"]) < 0.005
    assert m["ungated_mean_suppression_index"] == pytest.approx(m["none_mean_suppression_index"])


def test_other_cells_move_the_fitted_row_and_no_other(textured, monkeypatch):
    before = cortexrun.run("surround", run_dir=textured, **SMALL)
    real = macaque.SurroundMeasure.cells
    unsuppressed = replace(macaque.INDEX.cells(), weights=np.eye(10)[0] * 190)
    monkeypatch.setattr(
        macaque.SurroundMeasure, "cells", lambda x: unsuppressed if x is macaque.INDEX else real(x)
    )
    after = cortexrun.run("surround", run_dir=textured, **SMALL)
    assert after.metrics["fitted_coupling"] == 0 < before.metrics["fitted_coupling"]
    first, second = (
        x.tables["circuits"].rows.query("circuit != 'fitted'") for x in (before, after)
    )
    assert first.equals(second)


def test_moved_images_are_asked_for_and_give_the_same_result(textured):
    before = cortexrun.run("surround", run_dir=textured, **SMALL)
    shutil.move("images0", "moved")
    with pytest.raises(InputError, match=r"(?s)Cannot find the images of v1.*Give --data"):
        cortexrun.run(**before.settings)
    assert cortexrun.run(**before.settings | {"data": "moved"}).metrics == before.metrics
    with pytest.raises(InputError, match="names 2 corpora, but v1 learned from 1"):
        open_run("v1", ["moved", "moved"])
    np.save("moved/3.npy", np.load("moved/3.npy") + 1)
    with pytest.raises(InputError, match="not those that v1 learned from"):
        open_run("v1", ["moved"])


def test_the_sets_share_no_image_and_keep_to_the_runs_half_and_to_the_limit(learn):
    numbered = [number + 0.01 * x for number, x in enumerate(noise(40))]
    stacks = [np.array(numbered[:20]), np.array(numbered[20:])]
    run = open_run(str(learn(numbered[:10], stacks, half="even")))
    split = scenes.split(run, 10, 2, np.random.default_rng(0))
    first, second = (
        [round(x.mean()) for part in split[:3] for x in part.corpora[i]] for i in range(2)
    )
    assert sorted(first) == [1, 3, 5, 7, 9]
    assert len(set(second)) == len(second) == 10
    assert min(second) >= 20
    assert max(second) >= 30  # from all of the stack, not its start


def test_one_image_is_cut_into_strips_and_small_or_blank_ones_are_counted(learn):
    run_dir = learn([*noise(1, (50, 150)), *noise(1, (30, 200)), np.ones((64, 64))])
    result = cortexrun.run("surround", run_dir=run_dir, reach=2, samples=200)
    assert [result.metrics[f"images_{x}"] for x in ("weights", "strengths", "test")] == [1, 1, 1]
    for warning, part in zip(result.warnings, ["2 image(s)", "strips", "pixel scale"], strict=True):
        assert part in warning
    assert "summation_field_l1" not in result.metrics


@pytest.mark.parametrize(("width", "warned"), [(0, False), (3, True), (8, False)])
def test_adaptation_narrow_enough_to_change_the_gratings_is_warned_of(learn, width, warned):
    run_dir = learn(noise(3), edit=lambda x: x.settings.update(adaptation_px=width))
    result = cortexrun.run("surround", run_dir=run_dir, reach=1, samples=100)
    assert any("--adaptation-px" in x for x in result.warnings) == warned


@pytest.mark.parametrize(
    ("edit", "flags", "message"),
    [
        (lambda x: x.settings.update(experiment="audio-a1"), [], "is a run of audio-a1"),
        (lambda x: x.settings.update(experiment="measure"), [], "measured, not learned"),
        (lambda x: x.arrays.clear(), [], "is a summary"),
        (lambda x: x.arrays["fields"].fill(0), [], "No field of v1 responds"),
        (lambda x: x.arrays.update(fields=np.ones((2000, 8, 8))), [], "the limit is 134,217,728"),
        (lambda x: None, ["--reach", 4], "have 79 pixels on each side"),
    ],
)
def test_bad_input_is_explained(learn, command, edit, flags, message):
    run_dir = learn(noise(3), edit=edit)
    status, _, errors = command("surround", run_dir, "--samples", 100, "--out", "out", *flags)
    assert (status, Path("out").exists()) == (2, False)
    assert message in errors


def test_the_sense_must_be_installed_but_not_the_learner(learn, monkeypatch):
    run_dir = str(learn(noise(3), edit=lambda x: x.settings.update(algo="gone.py:Learner")))
    assert len(open_run(run_dir).corpora[0].files) == 3
    install(monkeypatch, sense=False)
    with pytest.raises(InputError, match="Install cortexrun-vision-rf"):
        open_run(run_dir)
