import numpy as np
import pandas as pd
import pytest
import scipy.io

import cortexrun
from cortexrun import InputError, testing
from cortexrun.interfaces.experiment import build
from cortexrun_vision_rf import fit_gabors

CONTRACT = ["orientation_deg", "peak_sf_cycles_per_px", "nx", "ny", "gabor_r2"]


def measure(tmp_path, fields, **flags):
    np.save(tmp_path / "fields.npy", fields)
    return cortexrun.run("measure", sense="vision-rf", file=str(tmp_path / "fields.npy"), **flags)


@pytest.mark.parametrize("component", testing.components("cortexrun_vision_rf"))
def test_components_conform(component):
    testing.check(component)


def test_the_command_learns_gabors_from_the_offline_photographs(tmp_path, command):
    flags = ["--algo=kmeans", "--samples=20000", "--patch-size=12", "--components=40", "--units=30"]
    status, output, _ = command("vision-rf", *flags, "--out", str(tmp_path / "run"))
    assert status == 0
    assert "Gabor-like" in output
    result = cortexrun.load(tmp_path / "run")
    assert result.fields.shape == (30, 12, 12)
    assert result.metrics["gabor_like_percent"] >= 70
    assert result.metrics["gabor_like_percent_control"] < 30
    pd.testing.assert_frame_equal(result.units[CONTRACT], fit_gabors(result.fields)[CONTRACT])
    for name in ("fields", "five-measures", "shapes", "tuning-curves", "grating-tuning"):
        assert (tmp_path / "run" / "figures" / f"{name}.svg").exists()


def test_a_given_pixel_size_is_used_and_not_fitted(tmp_path, gabor):
    result = measure(tmp_path, [gabor(frequency=0.2, sy=4)] * 2, arcmin_per_pixel=3)
    assert result.metrics["arcmin_per_pixel"] == 3
    assert result.units.peak_sf_cycles_per_deg[0] == pytest.approx(4, rel=0.01)
    assert result.units.length_arcmin[0] == pytest.approx(3 * 4 * 2.355, rel=0.02)


@pytest.mark.parametrize(
    ("stored", "flags"),
    [
        (lambda x: x[:, ::-1], {"y_direction": "up"}),
        (lambda x: x.swapaxes(1, 2), {"axes": "xy"}),
        (lambda x: x[:, ::-1].swapaxes(1, 2), {"axes": "xy", "y_direction": "up"}),
        (lambda x: np.moveaxis(x, 0, -1), {}),
        (lambda x: x.reshape(2, -1), {}),
        (lambda x: x + 20, {}),
        (lambda x: x + 20, {"origin": "learned", "subtract_baseline": True}),
        (lambda x: x[..., None] * [0, 0.3, 1, -0.9, -0.4] + 5, {"unit_axis": "first"}),
        (lambda x: x.transpose(1, 2, 0)[:, :, None] * np.c_[[0.2, 1, -1.2, 0]], {}),
        (lambda x: x[:, None] * np.reshape([1, -1, 0], (3, 1, 1)), {}),  # red against green
        (lambda x: np.where(np.arange(32**2).reshape(32, 32) % 31, x, np.nan), {}),
    ],
)
def test_recorded_maps_are_turned_upright(tmp_path, gabor, stored, flags):
    result = measure(tmp_path, stored(np.stack([gabor(20), gabor(125)])), probe=False, **flags)
    assert result.units.kept.all()
    np.testing.assert_allclose(result.units.orientation_deg, [20, 125], atol=0.1)


def test_flattened_matlab_fields_are_read_down_the_columns(tmp_path, gabor):
    columns = np.column_stack([gabor(angle).ravel(order="F") for angle in (20, 125)])
    scipy.io.savemat(tmp_path / "a.mat", {"A": columns})
    result = cortexrun.run("measure", sense="vision-rf", file=str(tmp_path / "a.mat"))
    np.testing.assert_allclose(result.units.orientation_deg, [20, 125], atol=0.1)


def test_fields_of_zeros_give_reasons_and_no_scores(tmp_path):
    result = measure(tmp_path, np.zeros((3, 8, 8)))
    assert not result.units.kept.any()
    assert "gabor_like_percent" not in result.metrics
    assert "mean_l1" not in result.metrics


@pytest.mark.parametrize("without", [[], ["length_arcmin", "peak_sf_cycles_per_deg"]])
def test_fields_scored_against_their_own_table_have_no_error(tmp_path, population, without):
    first = measure(tmp_path, population)
    table = first.units.drop(columns=without)
    table.to_csv(tmp_path / "cells.csv", sep=";", decimal=",", index=False)
    second = measure(tmp_path, population, cells=str(tmp_path / "cells.csv"))
    own = [
        score for score in second.scores if score.unit == "L1" and "parafoveal" not in score.name
    ]
    assert len(own) == 14
    for score in own:
        assert score.value == pytest.approx(0, abs=1e-9), score.name
        assert np.isnan(score.paper)
        assert first.metrics[score.name] > 0.05


def test_cells_of_a_coarser_eye_get_their_own_bins_and_scale(tmp_path, gabor):
    fields = [gabor(angle, 0.2) for angle in range(0, 180, 20)]
    (cells := tmp_path / "mouse.csv").write_text("peak_sf_cycles_per_deg\n" + "0.05\n" * 30)
    given, fitted = (
        measure(tmp_path, fields, cells=cells, probe=False, arcmin_per_pixel=x) for x in (60, None)
    )
    assert given.metrics["peak_sf_l1"] == 2  # the fields are at 0.2 cycles a degree
    assert fitted.metrics["arcmin_per_pixel"] == pytest.approx(240, rel=0.2)
    against = {score.name: score.against for score in given.scores}
    assert against["length_l1"] == "macaque"
    assert against["peak_sf_l1"].startswith("your cells ")
    cells.write_text("peak_sf_cycles_per_deg\n" + "0.2\n" * 30)
    other = measure(tmp_path, fields, cells=cells, probe=False, arcmin_per_pixel=60)
    assert other.metrics["peak_sf_l1"] == 0
    assert against["peak_sf_l1"] not in {score.against for score in other.scores}


def test_colour_kernels_are_measured_as_they_are(tmp_path):
    kernels = np.random.default_rng(0).normal(size=(8, 1, 9, 9))
    result = measure(tmp_path, kernels * np.reshape([0.8, 0, -0.6], (3, 1, 1)), probe=False)
    np.testing.assert_allclose(result.fields, kernels[:, 0], atol=1e-6)


def test_a_partial_table_replaces_only_its_own_measures(tmp_path, population):
    (tmp_path / "cells.csv").write_text("Aspect ratio\n3.9\n4.5\n")
    result = measure(tmp_path, population, probe=False, cells=str(tmp_path / "cells.csv"))
    scores = {score.name: score for score in result.scores}
    assert scores["aspect_ratio_l1"].value == pytest.approx(2)
    assert "your cells" in scores["aspect_ratio_l1"].label
    assert "macaque" in scores["length_l1"].label


@pytest.mark.parametrize(
    ("text", "message"), [("nx\n0.2\n0.3\n", "nx and ny"), ("nx,ny\n0.2,0.3\n", "two different")]
)
def test_shapes_that_give_no_line_are_explained(tmp_path, population, text, message):
    (tmp_path / "cells.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        measure(tmp_path, population[:3], cells=str(tmp_path / "cells.csv"))


@pytest.mark.parametrize(
    "algo", ["ica", "kmeans", "sparse-coding", "sparse-autoencoder", "sparse-rbm"]
)
def test_every_learner_finds_gabors_in_van_hateren_images(real_data, algo):
    data = [real_data / "images/van-hateren"]
    result = cortexrun.run("vision-rf", algo=algo, data=data, seed=100, probe=False)
    assert result.metrics["gabor_like_percent"] >= 70


def test_default_sizes_shrink_to_a_small_patch_but_given_ones_stay():
    def sizes(**given):
        run = build("vision-rf", {"patch_size": "4", **given})
        return run.components, run.noise_floor, run.units

    assert sizes() == (15, 3, 400)
    assert sizes(algo="sparse-rbm") == (15, 15, 300)
    assert sizes(algo="ica") == (15, 0, 15)
    assert sizes(components=99) == (99, 3, 400)
