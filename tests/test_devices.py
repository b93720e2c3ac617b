"""Every installed command runs on a GPU, and measures find there what they find on the CPU.

Each test runs under the pretend GPU, and on CUDA too if there is a device.
"""

import json
from contextlib import nullcontext
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import cortexrun
from cortexrun import hardware, registry
from cortexrun.interfaces.experiment import build
from cortexrun.senses import scoring
from cortexrun.senses import sense as senses
from cortexrun.testing import pretend_gpu
from cortexrun_vision_rf import fit_gabors

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
pytestmark = pytest.mark.filterwarnings("ignore:.*(converged|unused)")
PROBED = {
    "vision-rf": {"probe": True},
    "audio-a1": {"probe": True, "adaptive_units": 3, "channels": 12, "frames": 6},
}
FEW_STEPS = {"algo": "matching-pursuit", "steps": 12, "batch_size": 64, "active": 2}


def small(sense):
    return {**senses.sense(sense).small, **FEW_STEPS}


@pytest.fixture(params=["pretend", pytest.param("cuda", marks=needs_cuda)])
def gpu(request):
    """Return a context manager inside which there is a GPU."""
    return pretend_gpu if request.param == "pretend" else nullcontext


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Return, for each command that needs more than its `small` settings, what gives the rest."""
    folder = tmp_path_factory.mktemp("inputs")

    @cache
    def run():
        cortexrun.run("vision-rf", **small("vision-rf")).save(folder / "run", report=False)
        return folder / "run"

    def plan(sense):
        lines = [f"{name} = {json.dumps(x)}" for name, x in small(sense).items()]
        lines = [f"experiment = '{sense}'", "selection.fresh_seeds = 0", "[settings]", *lines]
        (folder / f"{sense}.toml").write_text("\n".join([*lines, "[grid]", "seed = [0, 1]"]))
        return folder / f"{sense}.toml"

    def sweep(sense):
        cortexrun.run("sweep", file=plan(sense), out=folder / sense)
        return folder / sense

    def images():
        pixels = np.random.default_rng(0).integers(256, size=(300, 16, 16), dtype=np.uint8)
        for index, image in enumerate(pixels):
            (own := folder / "images" / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(own / f"{index}.png")
        return folder / "images"

    def network():
        return torch.nn.Sequential(torch.nn.Conv2d(3, 2, 5), torch.nn.BatchNorm2d(2))

    rearing = small("vision-rf") | {"rearing": "goggle", "seeds": 1}
    return {
        name: lambda name=name: FEW_STEPS | PROBED.get(name, {}) for name in senses.senses()
    } | {
        "measure": lambda: {"sense": "vision-rf", "file": run()},
        "predict": lambda: {"sense": "vision-rf", "model": run(), "skip": range(300, 900)},
        "probe": lambda: {"sense": "vision-rf", "model": network, "side": 16, "layer": ["1"]},
        "compare": lambda: {"runs": [run()]},
        "rerun": lambda: {"stored": run()},
        "redraw": lambda: {"folder": run()},
        "sweep": lambda: {"file": plan("vision-rf")},
        "transfer": lambda: {"sweeps": [sweep("vision-rf"), sweep("touch-s1")], "seeds": 1},
        "leaderboard": lambda: {"senses": ["touch-s1"], "algos": ["pca"], "seeds": 1, "search": 1},
        "plasticity": lambda: rearing,
        "plasticity-dose": lambda: rearing | {"vary": "share", "doses": [0.5, 1]},
        "plasticity-schedule": lambda: rearing | {"phases": ["normal:1", "altered:1"]},
        "plasticity-critical-period": lambda: rearing | {"onsets": [0, 1], "exposure": 1},
        "vision-cnnex": lambda: {"data": images()},
        "surround": lambda: {"run_dir": run(), "reach": 1, "samples": 1000},
    }


# `reproduce` takes minutes on the real senses: the packages' own tests run it on this GPU.
@pytest.mark.parametrize("name", sorted(registry.experiments().keys() - {"reproduce"}))
def test_every_command_runs(name, gpu, inputs, tmp_path, monkeypatch):
    monkeypatch.setattr("cortexrun.reports.html.write_report", lambda *_: None)
    kind = registry.experiment(name)
    assert kind.small is not None or name in inputs, "Give it `small` settings, or inputs here."
    settings = {**(kind.small or {}), **inputs.get(name, dict)()}
    with gpu():
        result = cortexrun.run(name, out=tmp_path / "out", **settings)
    assert cortexrun.load(tmp_path / "out").title == result.title
    if "device" in kind.model_fields:
        assert result.device.startswith("cuda")


@pytest.mark.parametrize("sense", PROBED)
def test_a_gpu_measures_as_the_cpu_does(sense, gpu):
    run = build(sense, small(sense) | PROBED[sense] | {"device": "cpu"})
    pipeline = run.pipeline()
    fields = pipeline.fields(pipeline.fit(pipeline.prepare()))

    def columns(fields):
        found = [analysis.measure(fields).units for analysis in run.analyses()]
        found = {name: np.asarray(x) for part in found for name, x in part.items()}
        return {name: x for name, x in found.items() if x.dtype.kind == "f"}

    with gpu():
        there = columns(replace(fields, device="cuda"))
    for name, values in columns(fields).items():
        # Rounding may tip a unit from one peak to another that is as high.
        same = np.isclose(there[name], values, rtol=0.02, atol=0.02, equal_nan=True)
        assert same.mean() > 0.8, name


def test_a_gpu_draws_the_same_sound_segments(gpu):
    run = build("audio-a1", small("audio-a1"))
    with gpu():
        there = run.training_set().samples("cuda")[0].values
    np.testing.assert_allclose(there, run.training_set().samples("cpu")[0].values, atol=0.01)


def test_gabors_are_fitted_on_mps():
    rows, columns = np.indices((12, 12)) - 5.5
    field = torch.tensor(np.exp(-(rows**2 + columns**2) / 12) * np.cos(1.2 * columns)).float()
    with pretend_gpu("mps"):
        found = fit_gabors(field.to("mps"))
    pd.testing.assert_frame_equal(found, fit_gabors(field), atol=1e-3)


@pytest.mark.parametrize("fails", [False, True])
def test_models_measured_together_score_as_they_do_alone(monkeypatch, fails):
    common = {**senses.sense("vision-rf").small, "algo": "random", "probe": False}
    runs = [build("vision-rf", common | {"field": field}) for field in ("filter", "basis")]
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
