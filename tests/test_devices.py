"""Front ends and measures work on the device that a run uses, and find the same there."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from cortexrun import hardware
from cortexrun.interfaces.experiment import build
from cortexrun.senses import scoring
from cortexrun.senses import sense as senses

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
PROBED = {
    "vision-rf": {"probe": True},
    "audio-a1": {"probe": True, "adaptive_units": 3, "channels": 12, "frames": 6},
}


def small_run(sense):
    return build(sense, {**senses.sense(sense).small, "algo": "kmeans", **PROBED[sense]})


@pytest.fixture(scope="module", params=PROBED)
def fitted(request):
    run = small_run(request.param)
    pipeline = run.model_copy(update={"device": "cpu"}).pipeline()
    return run, pipeline.fields(pipeline.fit(pipeline.prepare()))


def columns(run, fields):
    found = {k: np.asarray(x) for a in run.analyses() for k, x in a.measure(fields).units.items()}
    return {name: values for name, values in found.items() if values.dtype.kind == "f"}


def test_every_tensor_of_a_measure_is_made_on_the_fields_device(fitted):
    run, fields = fitted

    def respond(stimuli):
        with torch.device("cpu"):
            return fields.respond(stimuli)

    expected = columns(run, fields)
    with torch.device("meta"):  # A tensor that names no device holds no values, and fails.
        np.testing.assert_equal(columns(run, replace(fields, respond=respond)), expected)


@needs_cuda
def test_cuda_measures_as_the_cpu_does(fitted):
    run, fields = fitted
    on_cuda = columns(run, replace(fields, device="cuda"))
    for name, values in columns(run, fields).items():
        # Rounding may tip a unit from one peak to another that is as high.
        same = np.isclose(on_cuda[name], values, rtol=0.02, atol=0.02, equal_nan=True)
        assert same.mean() > 0.8, name


@needs_cuda
def test_cuda_draws_the_same_sound_segments():
    run = small_run("audio-a1")
    on_cpu, on_cuda = (run.training_set().samples(device)[0].values for device in ("cpu", "cuda"))
    np.testing.assert_allclose(on_cuda, on_cpu, atol=0.01)


@pytest.mark.parametrize("fails", [False, True])
def test_models_measured_together_score_as_they_do_alone(monkeypatch, fails):
    small = {**senses.sense("vision-rf").small, "algo": "random", "probe": False}
    runs = [build("vision-rf", small | {"field": field}) for field in ("filter", "basis")]
    alone = [run.run() for run in runs]
    sizes, measure_stack = [], scoring.measure_stack
    widths = ["peak_sf_cycles_per_px", "length_px", "aspect_ratio", "length_arcmin"]

    def together(analyses, stack):
        sizes.append(len(stack))
        if fails:
            raise MemoryError
        return measure_stack(analyses, stack)

    monkeypatch.setattr(hardware, "stack_size", lambda *_: 8)  # as on a GPU
    monkeypatch.setattr(scoring, "measure_stack", together)
    for index, result in type(runs[0]).run_batch(runs):
        found, expected = result.units, alone[index].units
        pd.testing.assert_frame_equal(found[widths], expected[widths], rtol=0.01, atol=0.01)
        # Many Gabors fit noise about equally well, and rounding picks among them.
        np.testing.assert_allclose(found["gabor_r2"], expected["gabor_r2"], atol=0.05)
    assert sizes == [2]
