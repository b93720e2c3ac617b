"""Running a sense's experiments with the work that they share done once."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cortexrun import hardware
from cortexrun.interfaces.analysis import Measurement
from cortexrun.interfaces.records import grouped
from cortexrun.learners.model import Model, fit_model, fit_models
from cortexrun.learners.rules.controls import Random
from cortexrun.learners.whitening import WhiteningSettings
from cortexrun.results import Result, Source, timed
from cortexrun.senses import maps, scoring
from cortexrun.senses.training_set import Experience, Prepared

if TYPE_CHECKING:
    from cortexrun.senses.sense import Sense

_WAITING_SHARE = 0.1  # of a GPU's free memory, for whitened samples that wait to be stacked
_WAITING_RUNS = 2048
_MEASURED_TOGETHER = 32  # models on a GPU
_BYTES_TO_MEASURE = 2**11  # for each value of a field


@dataclass
class _Shared:
    """What the runs behind one whitening of one experience have in common."""

    prepared: Prepared
    sources: list[Source]
    controls: dict[str, list[Measurement]] = field(default_factory=dict)


class Bench:
    """Runs that share their samples, whitenings, stacks and controls wherever they can.

    All learn from `experience`, if one is given, and else each from its own. On a GPU a stack spans
    seeds and whitenings.
    """

    def __init__(self, experience: Experience | None = None) -> None:
        self.experience = experience

    def run(self, runs: Sequence[Sense]) -> Iterator[tuple[int, Result | Exception]]:
        """Yield each run's index with its result, or its failure."""
        waiting: dict[int, _Shared] = {}
        held = 0
        for experience, group in self._groups(runs):
            first = runs[group[0]]
            try:
                device = hardware.device(first.device)
                prepared = experience.prepare(first.whitening(), device)
            except Exception as error:
                yield from ((index, error) for index in group)
                continue
            sources = [corpus.source for corpus in experience.corpora]
            waiting |= dict.fromkeys(group, _Shared(prepared, sources))
            held += prepared.problem.data.nbytes
            if held > _WAITING_SHARE * hardware.free_bytes(device) or len(waiting) > _WAITING_RUNS:
                yield from self._learn(runs, waiting)
                waiting, held = {}, 0
        yield from self._learn(runs, waiting)

    def _groups(self, runs: Sequence[Sense]) -> Iterator[tuple[Experience, list[int]]]:
        """Yield the runs behind each whitening, with one experience's samples held at a time."""
        for batch in grouped(range(len(runs)), lambda i: runs[i].batch()):
            experience = self.experience or runs[batch[0]].experience()
            for group in grouped(batch, lambda i: [runs[i].whitening().key(), runs[i].device]):
                yield experience, group

    def _learn(
        self, runs: Sequence[Sense], shared: dict[int, _Shared]
    ) -> Iterator[tuple[int, Result | Exception]]:
        learners = {i: runs[i].learner() for i in shared}
        problems = {i: x.prepared.problem for i, x in shared.items()}

        def key(i: int) -> list[object]:
            data = problems[i].data
            return [learners[i].stack_key(), problems[i].shape, data.shape, str(data.device)]

        for stack in grouped(shared, key):
            seeds = [runs[i].seed for i in stack]
            models = fit_models([learners[i] for i in stack], [problems[i] for i in stack], seeds)
            first = problems[stack[0]]
            size = learners[stack[0]].units * math.prod(first.shape) * _BYTES_TO_MEASURE
            together = min(_MEASURED_TOGETHER, hardware.stack_size(first.data.device, size))
            for start in range(0, len(stack), together):
                yield from self._results(runs, shared, stack[start : start + together], models)

    def _results(
        self,
        runs: Sequence[Sense],
        shared: dict[int, _Shared],
        indices: list[int],
        models: Iterator[Model | Exception],
    ) -> Iterator[tuple[int, Result | Exception]]:
        """Take the next model for each index. Those with the same analyses are measured at once."""
        seconds = {i: dict(shared[i].prepared.seconds) for i in indices}
        learned: dict[int, Model] = {}
        for i in indices:
            with timed(seconds[i], "learning"):
                model = next(models)
            if isinstance(model, Exception):
                yield i, model
            else:
                learned[i] = model
        for group in grouped(learned, lambda i: [x.key() for x in runs[i].analyses()]):
            found: dict[int, list[Measurement]] = {}
            spent: dict[str, float] = {}
            if len(group) > 1:
                # After a failure each is measured alone, so that only the one at fault fails.
                with contextlib.suppress(Exception), timed(spent, "measuring"):
                    fields = [runs[i].fields(learned[i], shared[i].prepared) for i in group]
                    measured = scoring.measure_stack(runs[group[0]].analyses(), fields)
                    found = dict(zip(group, measured, strict=True))
            for i in group:
                seconds[i]["measuring"] = spent.get("measuring", 0) / len(group)
                outcome: Result | Exception
                try:
                    outcome = self._result(runs[i], learned[i], shared[i], seconds[i], found.get(i))
                except Exception as error:
                    outcome = error
                yield i, outcome

    def _control(self, run: Sense, shared: _Shared) -> list[Measurement]:
        learner, analyses = Random(units=run.learner().units), run.analyses()
        key = json.dumps([learner.units, run.field, run.cells, [x.key() for x in analyses]])
        if key not in shared.controls:
            model = fit_model(learner, shared.prepared.problem, run.seed)
            shared.controls[key] = scoring.measure_all(analyses, run.fields(model, shared.prepared))
        return shared.controls[key]

    def _result(
        self,
        run: Sense,
        model: Model,
        shared: _Shared,
        seconds: dict[str, float],
        found: list[Measurement] | None,
    ) -> Result:
        prepared, sources = shared.prepared, shared.sources
        fields = run.fields(model, prepared)
        with timed(seconds, "measuring"):
            found = found or scoring.measure_all(run.analyses(), fields)
            control = found if run.algo == Random.name else self._control(run, shared)
        title = f"{run.name}: {run.algo} on {', '.join(source.label for source in sources)}"
        result = scoring.gather(title, fields, found, control)
        result.units.insert(3, "unused", model.unused)
        maps.add_map(result, run.learner().map_columns())
        result.metrics |= prepared.counts | {"units_unused": float(model.unused.sum())}
        learned = {"converged": model.converged, "objective": model.weights.objective}
        result.metrics |= {
            name: float(x) for name, x in learned.items() if x is not None and math.isfinite(x)
        }
        result.citations += filter(None, [run.learner().citation])
        result.warnings[:0] = [*prepared.warnings, *model.warnings]
        if run.whitening() != run.part(WhiteningSettings):
            result.warnings.append(
                f"{run.algo} needs exactly white data, so no noise floor was used."
            )
        if run.paper_algo and any(math.isfinite(score.paper) for score in result.scores):
            result.notes.append(
                f"The paper's scores are for its {run.paper_algo} on other stimuli."
            )
        result.model, result.seconds, result.data = model, seconds, sources + run.other_sources()
        result.device = hardware.describe(prepared.problem.data.device)
        return result
