"""Noisy recordings of planted fields, and two populations against each other, in each sense."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import cortexrun
from cortexrun import InputError
from cortexrun_audio_a1 import centre_frequencies


def patches(y, x, /, seed, count, **ranges):
    """Gaussian patches of a plane wave, with parameters drawn evenly from these ranges."""
    rng = np.random.default_rng(seed)
    p = {name: rng.uniform(*ends, (count, 1, 1)) for name, ends in ranges.items()}
    y, x = y[:, None] - p["y"], x - p["x"]
    phase = 2 * np.pi * (p["fy"] * y + p["fx"] * x + rng.random((count, 1, 1)))
    fields = np.exp(-((y / p["sy"]) ** 2 + (x / p["sx"]) ** 2) / 2) * np.cos(phase)
    return fields / np.abs(fields).max(axis=(1, 2), keepdims=True)


def gabors(seed=7, count=120):
    axis = np.arange(24.0)
    ranges = {"fy": (0.1, 0.2), "fx": (-0.2, 0.2), "sy": (2, 3.5), "sx": (2, 3.5)}
    return patches(axis, axis, seed, count, y=(10, 13), x=(10, 13), **ranges)


def strfs(seed=7, count=20, rates=(-25, 25)):
    axes = np.log2(centre_frequencies()), np.arange(25) / 100
    ranges = {"fy": (0, 1.5), "fx": rates, "sy": (0.15, 0.4), "sx": (0.012, 0.03)}
    return patches(*axes, seed, count, y=(10, 12), x=(0.1, 0.16), **ranges)


def recorded(fields):
    return 4 + fields + 0.1 * np.random.default_rng(8).standard_normal(fields.shape)


@pytest.fixture
def measure(tmp_path):
    def run(sense, fields, against=None, **flags):
        np.save(tmp_path / "a.npy", fields)
        if isinstance(against, np.ndarray):
            np.save(tmp_path / "b.npy", against)
            against = tmp_path / "b.npy"
        given = {"file": tmp_path / "a.npy", "unit_axis": "first", "against": against}
        return cortexrun.run("measure", sense=sense, **given, **flags)

    return run


def test_a_model_of_v1_is_not_rejected_against_its_own_recording(measure):
    result = measure("vision-rf", recorded(gabors()), gabors(), probe=False)
    assert result.metrics["gabor_like_percent"] == 100
    assert result.metrics["gabor_like_percent_control"] < 30
    assert result.units["snr"].median() == pytest.approx(10, rel=0.15)
    table = result.tables["against"].rows
    assert {"nx", "ny", "aspect_ratio", "sf_bandwidth_octaves", "length_px"} <= {*table["measure"]}
    np.testing.assert_allclose(table["median"], table["other_median"], rtol=0.05)
    assert result.metrics["against_differing"] == 0


def test_noise_does_not_improve_the_curves_of_a1(measure, tmp_path):
    clean = measure("audio-a1", strfs(), adaptive_rounds=0)
    noisy = measure("audio-a1", recorded(strfs()), strfs(), adaptive_rounds=0)
    for name in ("temporal_mtf_db", "spectral_mtf_db"):
        assert noisy.metrics[name] == pytest.approx(clean.metrics[name], abs=1.5)
    assert noisy.metrics["against_differing"] == 0


def test_a_planted_difference_is_found_where_it_lies(measure):
    fast, slow = strfs(1, rates=(20, 35)), strfs(2, rates=(2, 12))
    result = measure("audio-a1", fast, slow, origin="learned", against_origin="learned")
    rows = result.tables["against"].rows.set_index("measure")
    assert rows.loc[["temporal_mtf", "best_rate_hz"], "p_holm"].max() < 0.01
    assert rows.loc["spectral_mtf", "p"] > 0.05
    assert rows.loc["temporal_mtf", "effect"] > 3 * rows.loc["temporal_mtf", "by_chance"]
    theirs = measure("audio-a1", slow, origin="learned").units["best_frequency_hz"]
    above = scipy.stats.mannwhitneyu(result.units["best_frequency_hz"], theirs).statistic / 400
    row = rows.loc["best_frequency_hz"]
    assert row["low"] < row["effect"] == pytest.approx(2 * above - 1)


def test_a_runs_fields_pass_through_no_gate_and_serve_to_compare_with(measure, tmp_path):
    small = {"samples": 2000, "patch_size": 10, "components": 30, "units": 12, "probe": False}
    run = cortexrun.run("vision-rf", algo="random", **small)
    folder = run.save(tmp_path / "run")
    for file in (folder, folder / "fields.npy"):
        again = cortexrun.run("measure", sense="vision-rf", file=file, against=folder, probe=False)
        assert np.array_equal(again.fields, run.fields)
        assert (again.tables["against"].rows["effect"].abs() < 1e-12).all()
    assert not measure("vision-rf", run.fields, probe=False).units["kept"].all()
    with pytest.raises(InputError, match="is a run of vision-rf"):
        measure("audio-a1", strfs(count=3), folder)


def test_a_runs_fields_keep_their_own_axes_whatever_describes_another_file(measure, tmp_path):
    hz = np.geomspace(1000, 4000, 64)
    record = {"settings": {"experiment": "audio-a1"}, "versions": {"cortexrun": "0"}}
    run = cortexrun.Result("run", arrays={"fields": strfs(count=5).astype("f4")}, **record)
    run.tables["units"] = cortexrun.Table(pd.DataFrame({"unit": range(5), "reason": ""}))
    run.geometry = {"centres_hz": hz.tolist(), "frame_s": 0.005}
    file = run.save(tmp_path / "run", report=False) / "fields.npy"
    assert cortexrun.run("measure", sense="audio-a1", file=file).geometry == run.geometry
    theirs = {"centres_hz": hz.tolist(), "frame_ms": 5, "time_axis": "lag", "origin": "learned"}
    rows = measure("audio-a1", run.fields[..., ::-1], file, **theirs).tables["against"].rows
    assert (rows["effect"].abs() < 1e-6).all()
    with pytest.raises(InputError, match="Leave out the flags"):
        cortexrun.run("measure", sense="audio-a1", file=file.parent, time_axis="lag")


def test_a_fill_value_in_a_map_is_missing_data(measure):
    maps = recorded(gabors(count=6))
    holes = np.random.default_rng(0).random(maps.shape) < 0.01
    nan, filled = (
        measure("vision-rf", np.where(holes, x, maps), probe=False) for x in (np.nan, -9999)
    )
    assert np.array_equal(nan.fields, filled.fields)
    assert any("missing data: -9999." in note for note in filled.notes)


def test_a_resting_level_changes_no_measure_of_sound_or_touch(measure):
    lobes = patches(
        *[np.arange(25.0)] * 2,
        0,
        5,
        y=(11, 13),
        x=(11, 13),
        fy=(0.06, 0.1),
        fx=(0, 0),
        sy=(2, 3),
        sx=(2, 3),
    )
    for sense, fields, columns in [
        ("touch-s1", lobes, ["area_ratio", "mass_ratio", "size_mm2"]),
        ("audio-a1", strfs(count=4), ["localisation", "sweep_asymmetry", "best_rate_hz"]),
    ]:
        raised, plain = measure(sense, fields + 30), measure(sense, fields, origin="learned")
        np.testing.assert_allclose(raised.units[columns], plain.units[columns], rtol=0.01)


def test_fingertips_of_a_few_pixels_resolve_no_ratio(measure):
    result = measure("touch-s1", np.random.default_rng(0).normal(size=(4, 2, 2)), mm_per_px=7)
    assert "area_ratio_l1" not in result.metrics
    assert result.units["reason"].str.contains("too few to resolve").all()
