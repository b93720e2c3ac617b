"""Surrounds for a real run of vision-rf, on the photographs that work offline."""

from pathlib import Path

import numpy as np

import cortexrun
from cortexrun.interfaces.experiment import build
from cortexrun_vision_cnnex.surround import probing


def test_learned_fields_get_orientation_tuned_surrounds(command, tmp_path):
    sizes = {"samples": 10_000, "patch_size": 12, "components": 40, "units": 40}
    v1 = cortexrun.run("vision-rf", algo="ica", data="photographs", probe=False, **sizes)
    v1.save(Path(tmp_path, "v1"), report=False)
    flags = ["--reach", 2, "--samples", 10_000, "--out", tmp_path / "out"]
    status, output, _ = command("surround", tmp_path / "v1", *flags)
    assert status == 0
    result = cortexrun.load(tmp_path / "out")
    assert result.notes[0] in " ".join(output.split())
    assert (tmp_path / "out/figures/macaque.svg").is_file()
    assert result.tensors["laterals"]["weights"].shape == (40, 40, 5, 5)
    assert result.data[0] == v1.data[0]

    # The gratings agree with the spectra that vision-rf took of the same fields.
    turn = result.units["grating_orientation_deg"] - v1.units["peak_orientation_deg"]
    assert np.nanmedian(abs((turn + 90) % 180 - 90)) < 3
    assert turn.count() >= 30  # a blob's spectrum has no orientation
    m = result.metrics
    assert m["units_kept"] == 40
    assert m["weight_collinear"] > m["weight_parallel"] > m["weight_orthogonal"]
    assert m["bits_saved"] > m["shuffled_bits_saved"] > 0
    assert m["mean_suppression_index"] > m["none_mean_suppression_index"] + 0.1
    assert m["ungated_iso_suppression"] > m["ungated_cross_suppression"]


def test_a_tile_is_prepared_as_the_default_run_prepares_a_sample(tmp_path):
    run, rng = build("vision-rf", {}), np.random.default_rng(0)
    dataset, side = run.part(run.dataset), run.patch_size * run.shrink
    image = rng.uniform(1, 9, (side, side)).astype(np.float32)
    np.save(tmp_path / "image.npy", image)
    sample = dataset.sample(dataset.corpus(str(tmp_path)), 1, 0).values[0]
    tile = dataset.normalise(dataset.receptor_image(image, rng))
    np.testing.assert_allclose(tile, sample, atol=1e-4)
    assert not dataset.normalise(np.zeros_like(tile)).any()


def test_the_default_adaptation_passes_the_coarsest_grating_that_bypasses_it():
    run = build("vision-rf", {})
    dataset, side = run.part(run.dataset), run.patch_size
    coarsest = probing.Grating(30, 0.5 / side)
    shown = 0.5 * probing.drift(coarsest, np.indices((9 * side, 9 * side)))[0]
    passed = dataset.receptor_image(np.exp(shown), np.random.default_rng(0))
    middle = slice(3 * side, 6 * side)
    np.testing.assert_allclose(passed[middle, middle], shown[middle, middle], atol=0.03)
