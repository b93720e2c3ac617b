"""Many pipelines at once: the same steps, with the work that they share done once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cortexrun import hardware
from cortexrun.findings import timed
from cortexrun.interfaces.analysis import Measurement
from cortexrun.learners.model import Model, fit_models
from cortexrun.results import Result
from cortexrun.senses import scoring
from cortexrun.senses.pipeline import Fitted, Pipeline
from cortexrun.senses.training_set import Prepared
from cortexrun.support.groups import grouped

_WAITING_SHARE = 0.1  # of a GPU's free memory, for whitened samples that wait to be stacked
_WAITING_RUNS = 2048
_MEASURED_TOGETHER = 32  # models on a GPU
_BYTES_TO_MEASURE = 2**11  # for each value of a field

Fits = dict[int, Fitted | Exception]
"""For some of the pipelines, by index, the fitted model or why there is none."""


def run_together(pipelines: Sequence[Pipeline]) -> Iterator[tuple[int, Result | Exception]]:
    """Yield each pipeline's index with its result, or its failure."""
    for fits in fit_together(pipelines):
        found = _measure_stacks(pipelines, {i: x for i, x in fits.items() if isinstance(x, Fitted)})
        for index, fitted in fits.items():
            if isinstance(fitted, Exception):
                yield index, fitted
                continue
            pipeline = pipelines[index]
            try:
                yield index, pipeline.result(fitted, found.get(index) or pipeline.measure(fitted))
            except Exception as error:
                yield index, error


def fit_together(pipelines: Sequence[Pipeline]) -> Iterator[Fits]:
    """Prepare and fit every pipeline, and yield the models a few at a time.

    Samples and whitenings are shared. On a GPU one stack of models spans seeds and whitenings.
    """
    waiting: dict[int, Prepared] = {}
    held = 0
    for group, prepared in _prepare(pipelines):
        if isinstance(prepared, Exception):
            yield dict.fromkeys(group, prepared)
            continue
        waiting |= dict.fromkeys(group, prepared)
        held += prepared.problem.data.nbytes
        room = _WAITING_SHARE * hardware.free_bytes(prepared.problem.data.device)
        if held > room or len(waiting) > _WAITING_RUNS:
            yield from _fit_stacks(pipelines, waiting)
            waiting, held = {}, 0
    yield from _fit_stacks(pipelines, waiting)


def _prepare(pipelines: Sequence[Pipeline]) -> Iterator[tuple[list[int], Prepared | Exception]]:
    """Yield the pipelines behind each whitening, holding one training set's samples at a time."""
    for batch in grouped(range(len(pipelines)), lambda i: pipelines[i].training_set.key()):
        shared = pipelines[batch[0]].training_set
        for group in grouped(batch, lambda i: [pipelines[i].whitening.key(), pipelines[i].device]):
            try:
                yield group, replace(pipelines[group[0]], training_set=shared).prepare()
            except Exception as error:
                yield group, error
        shared.forget()


def _fit_stacks(pipelines: Sequence[Pipeline], prepared: Mapping[int, Prepared]) -> Iterator[Fits]:
    def key(i: int) -> list[object]:
        problem = prepared[i].problem
        sizes = [problem.shape, problem.data.shape, str(problem.data.device)]
        return [pipelines[i].learner.stack_key(), sizes]

    for stack in grouped(prepared, key):
        learners = [pipelines[i].learner for i in stack]
        problems = [prepared[i].problem for i in stack]
        models = fit_models(learners, problems, [pipelines[i].seed for i in stack])
        size = learners[0].units * math.prod(problems[0].shape) * _BYTES_TO_MEASURE
        together = min(_MEASURED_TOGETHER, hardware.stack_size(problems[0].data.device, size))
        for start in range(0, len(stack), together):
            fits: Fits = {}
            for i in stack[start : start + together]:
                seconds = dict(prepared[i].seconds)
                with timed(seconds, "learning"):
                    model = next(models)
                fits[i] = Fitted(model, prepared[i], seconds) if isinstance(model, Model) else model
            yield fits


def _measure_stacks(
    pipelines: Sequence[Pipeline], fits: Mapping[int, Fitted]
) -> dict[int, list[Measurement]]:
    """Measure at once the models that have the same analyses. The others are left out."""
    found: dict[int, list[Measurement]] = {}
    for group in grouped(fits, lambda i: [x.key() for x in pipelines[i].analyses]):
        if len(group) == 1:
            continue
        spent: dict[str, float] = {}
        try:
            with timed(spent, "measuring"):
                fields = [pipelines[i].fields(fits[i]) for i in group]
                measured = scoring.measure_stack(pipelines[group[0]].analyses, fields)
        except Exception:
            continue  # each is then measured alone, so that only the one at fault fails
        for i, parts in zip(group, measured, strict=True):
            found[i], fits[i].seconds["measuring"] = parts, spent["measuring"] / len(group)
    return found
