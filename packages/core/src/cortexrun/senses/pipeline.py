"""One run from top to bottom: prepare, fit, measure, result."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from cortexrun import hardware
from cortexrun.errors import InputError
from cortexrun.findings import Findings, timed
from cortexrun.interfaces.analysis import Analysis, Fields, Measurement
from cortexrun.interfaces.presentation import Presentation
from cortexrun.lazy import np
from cortexrun.learners.base import Learner
from cortexrun.learners.model import Model, fit_model
from cortexrun.learners.rules.controls import Random
from cortexrun.learners.whitening import WhiteningSettings
from cortexrun.results import Result
from cortexrun.senses import maps, scoring
from cortexrun.senses.training_set import Prepared, TrainingSet
from cortexrun.subjects.run import RunSubject
from cortexrun.support.cache import digest
from cortexrun.support.progress import track


@dataclass(frozen=True)
class Fitted:
    """A model, the whitened samples that it learned from, and the seconds of each stage so far."""

    model: Model
    prepared: Prepared
    seconds: dict[str, float]


@dataclass(frozen=True)
class Pipeline:
    """The parts of one run of a sense, each with its settings. `cells` names a user's table."""

    sense: str
    training_set: TrainingSet
    whitening: WhiteningSettings
    learner: Learner
    analyses: Sequence[Analysis]
    field: Literal["filter", "basis"]
    cells: str | None
    seed: int
    device: str
    presentation: type[Presentation] | None = None

    def run(self) -> Result:
        """Take the four steps in turn."""
        if self.whitening.components and (why := self.learner.refusal(self.whitening.components)):
            raise InputError(why)
        if plan := self.training_set.planned():
            self.learner.check_shape(plan[1])
        prepared = self.prepare()
        fitted = self.fit(prepared)
        found = self.measure(fitted)
        return self.result(fitted, found)

    def prepare(self) -> Prepared:
        """Draw the samples and whiten them."""
        scoring.own_cells(self.cells, self.analyses)  # a bad table fails before the long work
        return self.training_set.prepare(self.whitening, hardware.device(self.device))

    def fit(self, prepared: Prepared) -> Fitted:
        """Learn the model."""
        seconds = dict(prepared.seconds)
        with timed(seconds, "learning"):
            model = fit_model(self.learner, prepared.problem, self.seed)
        return Fitted(model, prepared, seconds)

    def measure(self, fitted: Fitted, columns: Collection[str] = ()) -> list[Measurement]:
        """Run every analysis or, given some `columns` of units.csv, as many as they need."""
        fields, found = self.fields(fitted), []
        with timed(fitted.seconds, "measuring"):
            for analysis in track(self.analyses, "Measuring"):
                found.append(analysis.measure(fields))
                if columns and {name for part in found for name in part.units} >= set(columns):
                    break
        return found

    def result(self, fitted: Fitted, found: Sequence[Measurement]) -> Result:
        """Gather the measurements, with those of the random control beside them."""
        model, prepared = fitted.model, fitted.prepared
        with timed(fitted.seconds, "measuring"):
            is_control = self.learner.name == Random.name
            control = found if is_control else self.control(prepared, self.learner.units)
        sources = [corpus.source for corpus in self.training_set.corpora]
        title = f"{self.sense}: {self.learner.name} on {', '.join(x.label for x in sources)}"
        found = scoring.with_methods(found, self.analyses)
        result = scoring.gather(title, self.fields(fitted), found, control)
        result.units.insert(3, "unused", model.unused)
        maps.add_map(result, self.learner.map_columns())
        result.metrics |= prepared.counts | {"units_unused": float(model.unused.sum())}
        learned = {"converged": model.converged, "objective": model.weights.objective}
        result.metrics |= {
            name: float(x) for name, x in learned.items() if x is not None and math.isfinite(x)
        }
        result.citations += filter(None, [self.learner.citation])
        result.warnings[:0] = [*prepared.warnings, *model.warnings]
        result.model, result.seconds, result.data = model, fitted.seconds, sources
        result.device = hardware.describe(prepared.problem.data.device)
        return result

    def control(
        self, prepared: Prepared, units: int, columns: Collection[str] = ()
    ) -> list[Measurement]:
        """Measure random weights behind the same whitening, once for all the runs that share it."""
        analyses = [analysis.key() for analysis in self.analyses]
        key = digest([units, self.seed, self.field, self.cells, analyses, sorted(columns)])
        if key not in prepared.controls:
            untrained = replace(self, learner=Random(units=units))
            prepared.controls[key] = untrained.measure(untrained.fit(prepared), columns)
        return prepared.controls[key]

    def fields(self, fitted: Fitted) -> Fields:
        """Return a model's fields, ready to be measured."""
        model, prepared = fitted.model, fitted.prepared
        values = model.filters if self.field == "filter" else model.bases
        return Fields(
            values=values.reshape(-1, *model.shape),
            geometry=prepared.geometry,
            seed=self.seed,
            respond=model.transform,
            mean=model.whitening.mean.reshape(model.shape).astype(np.float32),
            spread=prepared.spread,
            device=prepared.problem.data.device.type,
            cells=scoring.own_cells(self.cells, self.analyses),
            subject=self._subject(fitted),
        )

    def _subject(self, fitted: Fitted) -> RunSubject | None:
        if self.presentation is None:
            return None
        sources = [corpus.source for corpus in self.training_set.corpora]
        run = Findings(self.learner.name, geometry=fitted.prepared.geometry, data=sources)
        receptors = self.presentation().receptors(self.training_set.dataset, run)
        device = fitted.prepared.problem.data.device.type
        return RunSubject(run.title, ("rate",), receptors, sources, device, fitted.model)
