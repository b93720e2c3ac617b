"""One model that goes on learning, period after period, through normal and altered input."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from cortexrun import Model, Sense
from cortexrun.lazy import np
from cortexrun.toolkit import Fitted, Pipeline, Prepared, fit_model
from cortexrun_plasticity.pairs import read_out
from cortexrun_plasticity.readouts import Readout

History = tuple[bool, ...]
"""For each period lived so far, whether its input was altered."""


@dataclass
class Lives:
    """The lives of one seed. Those that begin alike are the same model until they part.

    `altered` must be aligned with `normal`. `settings` gives the learner's settings at each age.
    """

    sense: Sense
    pipeline: Pipeline
    normal: Prepared
    altered: Prepared
    readout: Readout
    settings: Callable[[int], dict[str, float]]
    _models: dict[History, Model] = field(default_factory=dict)
    _shares: dict[tuple[History, bool], float] = field(default_factory=dict)

    def model(self, history: History) -> Model:
        """Return the model at the end of a life, which starts untrained."""
        learner = self.sense.learner()
        for age, altered in enumerate(history):
            if history[: age + 1] not in self._models:
                start = self._models[history[:age]].weights if age else None
                problem = replace(self._input(altered).problem, start=start)
                seed = int(np.random.SeedSequence([self.sense.seed, age]).generate_state(1)[0])
                aged = type(learner).build(learner.settings() | self.settings(age))
                self._models[history[: age + 1]] = fit_model(aged, problem, seed)
        return self._models[history]

    def compare(self, history: History) -> tuple[float, float, float]:
        """Return the share of units at the target for a life, its twin and the whitening alone.

        The twin has lived as long on normal input. The last share is that of the twin's weights
        behind the life's present whitening: what the life would show had it learned nothing else.
        """
        twin, now = (False,) * len(history), history[-1]
        return self._share(history, now), self._share(twin, False), self._share(twin, now)

    def _input(self, altered: bool) -> Prepared:
        return self.altered if altered else self.normal

    def _share(self, history: History, altered: bool) -> float:
        if (history, altered) not in self._shares:
            prepared = self._input(altered)
            model = replace(self.model(history), whitening=prepared.problem.whitening)
            found = self.pipeline.measure(Fitted(model, prepared, {}), self.readout.columns)
            units = read_out(self.sense, found, model.unused, self.readout.columns).units
            self._shares[history, altered] = self.readout.shares(units)[self.readout.target]
        return self._shares[history, altered]
