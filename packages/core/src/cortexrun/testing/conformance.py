"""What every component must do, checked by running it on a small input."""

import json
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

import cortexrun
from cortexrun import (
    Alteration,
    Analysis,
    Component,
    Dataset,
    Experiment,
    Learner,
    Sense,
    Stimulus,
    registry,
)
from cortexrun.interfaces.experiment import build
from cortexrun.learners.rules.controls import Random
from cortexrun.senses.sense import senses


class NotRunWarning(UserWarning):
    """The kit checked an experiment's name and help, but had no settings at which to run it."""


def components(package: str = "") -> list[type[Component]]:
    """Return the registered components that a package defines, or all of them."""
    found = [cls for kind in registry.installed().components.values() for cls in kind.values()]
    found = [cls for cls in found if package in ("", cls.__module__.partition(".")[0])]
    # With an empty list, a parametrised test would be skipped and seem to pass.
    causes = registry.installed().failures or ["Install it, with an entry point in `cortexrun`."]
    assert found, f"{package} registers nothing. {' '.join(causes)}"
    return found


def check(component: type[Component], **settings: Any) -> None:
    """Raise AssertionError, saying why, if a component breaks the contract of its kind.

    An experiment that is not a sense is run at its `small` settings and at those given here, such
    as a file to read. If it has neither, a `NotRunWarning` says so.
    """
    assert getattr(component, "name", ""), "it needs a name"
    assert component.__doc__, "it needs a docstring, whose first line `list` shows"
    undescribed = [name for name, info in component.model_fields.items() if not info.description]
    assert not undescribed, f"these settings need a description: {undescribed}"
    before = _global_random_state()
    if issubclass(component, Learner):
        _check_learner(component)
    elif issubclass(component, Dataset):
        _check_dataset(component)
    elif issubclass(component, Analysis):
        _check_analysis(component)
    elif issubclass(component, Sense):
        _check_sense(component)
    elif issubclass(component, Experiment):
        _check_experiment(component, settings)
    assert _global_random_state() == before, "it draws from a global random generator"


def _global_random_state() -> tuple[bytes, str]:
    return torch.get_rng_state().numpy().tobytes(), repr(np.random.get_state())  # noqa: NPY002


def _check_learner(kind: type[Learner]) -> None:
    rng = np.random.default_rng(0)
    samples = (rng.laplace(size=(600, 12)) @ rng.normal(size=(12, 12))).reshape(600, 2, 6)
    original = samples.copy()
    settings: dict[str, Any] = {"units": 6, "components": 8, "device": "cpu"}
    settings |= {"steps": 100} if "steps" in kind.model_fields else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # so few steps need not converge
        model, again = (cortexrun.fit(kind, samples, **settings) for _ in range(2))
    assert np.array_equal(samples, original), "it changed the caller's data"
    assert model.filters.shape == model.bases.shape == (6, 12), "it needs a filter for each unit"
    assert np.array_equal(model.filters, again.filters), "one seed gave two different fits"
    responses = model.transform(samples)
    assert responses.shape == (600, 6), "encode must return (samples, units)"
    assert np.isfinite(responses).all(), "its responses must be finite"
    with torch.no_grad():
        exported = model.as_module()(torch.tensor(samples)).numpy()
    assert np.allclose(exported, responses, atol=1e-3), "its torch module differs from transform"
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.safetensors"))
        loaded = cortexrun.Model.load(Path(folder, "model.safetensors"))
    restored = replace(loaded, learner=kind.build(loaded.settings)).transform(samples)
    assert np.allclose(restored, responses, atol=1e-5), "encode needs state that is not saved"


def _small_run(sense: type[Sense]) -> Sense:
    run = build(sense.name, {"device": "cpu", **(sense.small or {})})
    assert isinstance(run, Sense)
    return run


class _Unchanged(Alteration):
    name = "unchanged"

    def apply(self, stimulus: Stimulus, rng: np.random.Generator) -> Stimulus:
        rng.random()
        return stimulus


class _Reversed(Alteration):
    name = "reversed"

    def apply(self, stimulus: Stimulus, rng: np.random.Generator) -> Stimulus:
        return replace(stimulus, values=stimulus.values[::-1].copy())


def _check_dataset(kind: type[Dataset]) -> None:
    sense = next((x for x in senses().values() if x.dataset is kind), None)
    assert sense, "no installed sense uses it, so there is no corpus to try it on"
    run = _small_run(sense)
    dataset, corpus = run.part(kind), run.corpora()[0]
    assert corpus.source == run.corpora()[0].source, "a corpus's checksum must be stable"
    assert np.isfinite(next(dataset.stimuli(corpus, 0)).values).all(), "stimuli must be finite"
    samples = dataset.sample(corpus, 40, 0)
    values = samples.values
    assert values.dtype == np.float32, "samples must be float32"
    assert values.ndim == 3, "samples must be (samples, rows, columns)"
    assert np.isfinite(values).all(), "samples must be finite"
    json.dumps([dict(samples.geometry), dict(samples.counts)])

    def same(seed: int, alteration: Alteration | None) -> bool:
        return np.allclose(dataset.sample(corpus, 40, seed, alteration).values, values, atol=1e-5)

    assert same(0, _Unchanged()), "a seed must draw the same samples, with an alteration too"
    assert not same(1, None), "another seed must draw other samples"
    assert not same(0, _Reversed()), "an alteration must reach the samples"


def _check_analysis(kind: type[Analysis]) -> None:
    assert kind.sense in senses(), f"its sense, {kind.sense}, is not installed"
    run = _small_run(senses()[kind.sense])
    pipeline = replace(run.pipeline(), learner=Random(units=12))
    fields = pipeline.fields(pipeline.fit(pipeline.prepare()))
    fields.values[0] = 0
    original, analysis = fields.values.copy(), run.part(kind)
    found = analysis.measure(fields)
    assert np.array_equal(fields.values, original), "it changed the fields"
    assert all(len(x) == 12 for x in found.units.values()), "a column needs a value for each unit"
    assert len(found.dropped) in (0, 12), "`dropped` needs an entry for each unit"
    rescaled = analysis.measure(replace(fields, values=fields.values * 1024))
    first, second = ([score.value for score in x.scores] for x in (found, rescaled))
    assert np.allclose(first, second, rtol=1e-3, equal_nan=True), "scores depend on the scale"


def _check_sense(sense: type[Sense]) -> None:
    for name in sense.presets:
        for algo in registry.learners():
            build(sense.name, {"preset": name, "algo": algo})
    result = _check_run(sense.name, _small_run(sense).settings())
    named = {*sense.selection, *filter(None, [sense.sanity])}
    assert named <= {score.name for score in result.scores}, "it selects by a score that it lacks"


def _check_experiment(kind: type[Experiment], settings: dict[str, Any]) -> None:
    if kind.small is None and not settings:
        message = f"{kind.name} was not run. Give it `small` settings, or give some to `check`."
        warnings.warn(message, NotRunWarning, stacklevel=3)
        return
    _check_run(kind.name, {**(kind.small or {}), **settings})


def _check_run(name: str, settings: dict[str, Any]) -> cortexrun.Result:
    with tempfile.TemporaryDirectory() as folder:
        result = cortexrun.run(name, out=folder, **settings)
        loaded = cortexrun.load(folder)
    assert loaded.metrics == result.metrics, "its metrics changed on saving"
    if "grid" in loaded.settings:  # a sweep stores its plan in place of its flags
        again = cortexrun.run(name, **settings)
    else:
        again = cortexrun.run(**loaded.settings)
    assert again.metrics == loaded.metrics, "its stored settings gave other metrics"
    for key, array in loaded.arrays.items():
        same = np.array_equal(again.arrays[key], array, equal_nan=array.dtype.kind == "f")
        assert same, f"its stored settings gave other {key}"
    return result
