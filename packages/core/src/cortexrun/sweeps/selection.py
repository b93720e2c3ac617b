"""Choosing each learner's best settings by the paper's rule, and scoring them afresh."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cortexrun.components import as_fields
from cortexrun.findings import Findings
from cortexrun.lazy import np, pd
from cortexrun.senses.sense import Sense
from cortexrun.support.groups import grouped
from cortexrun.sweeps.plan import Plan
from cortexrun.sweeps.trials import Trial

FRESH_SEED_GAP = 1000
_OTHER_HALF = {"odd": "even", "even": "odd", "both": "both"}


def errors(sense: type[Sense], result: Findings | None) -> list[float]:
    """Return a model's errors on the sense's selection scores; NaN if it failed."""
    scores = {score.name: score for score in result.scores} if result else {}
    found = [scores.get(name) for name in sense.selection]
    return [score.error(score.value) if score else math.nan for score in found]


@dataclass(frozen=True)
class Rule:
    """A weighted sum of a model's errors; lower is better (Saxe et al., supplement 1.4)."""

    sense: type[Sense]
    weights: Mapping[str, float]

    @classmethod
    def from_errors(cls, sense: type[Sense], table: Sequence[Sequence[float]]) -> Rule:
        """Take the errors' mean or, for a sense that standardises, weigh each by 1 / its spread."""
        weights = np.full(len(sense.selection), 1 / len(sense.selection))
        if sense.standardise:
            spread = pd.DataFrame(table).std().to_numpy()
            weights = 1 / np.where(spread > 0, spread, 1.0)
        return cls(sense, dict(zip(sense.selection, weights.tolist(), strict=True)))

    @property
    def label(self) -> str:
        """What the score is."""
        if self.sense.standardise:
            return "Summed standardised errors"
        return "Mean L1 distance" if all(x.endswith("_l1") for x in self.weights) else "Mean error"

    def combine(self, errors: Iterable[float]) -> float:
        """Return the selection score of some errors."""
        return sum(w * x for w, x in zip(self.weights.values(), errors, strict=True))

    def score(self, result: Findings | None) -> float:
        """Return the selection score of a model."""
        return self.combine(errors(self.sense, result))


@dataclass(frozen=True)
class Candidate:
    """One grid point, with its selection and sanity scores averaged over seeds."""

    point: dict[str, Any]
    settings: dict[str, Any]
    score: float
    sanity: float

    @property
    def algo(self) -> str:
        """The learner."""
        return self.settings["algo"]


def seedless(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return what runs of one model have in common."""
    return {name: value for name, value in settings.items() if name != "seed"}


def by_point(trials: Sequence[Trial]) -> list[list[int]]:
    """Group the indices of the trials that differ only in seed."""
    return grouped(range(len(trials)), lambda i: seedless(trials[i].all_settings))


def candidates(
    trials: Sequence[Trial], scores: Sequence[float], sanities: Sequence[float]
) -> list[Candidate]:
    """Average over seeds. A point at which any seed failed scores NaN, and cannot win."""
    return [
        Candidate(
            seedless(trials[group[0]].settings),
            seedless(trials[group[0]].all_settings),
            float(np.mean([scores[i] for i in group])),
            float(np.mean([sanities[i] for i in group])),
        )
        for group in by_point(trials)
    ]


def winners(points: Sequence[Candidate], at_least: float | None) -> list[Candidate]:
    """Return each learner's best point among those sane enough, or else its sanest. Best first."""

    def rank(candidate: Candidate) -> tuple[float, float]:
        shortfall = 0.0 if at_least is None else max(at_least - candidate.sanity, 0.0)
        return math.inf if math.isnan(shortfall) else shortfall, candidate.score

    best: dict[str, Candidate] = {}
    for candidate in sorted((x for x in points if not math.isnan(x.score)), key=rank):
        best.setdefault(candidate.algo, candidate)
    return list(best.values())


def on_other_half(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings with the half of the files that they did not use."""
    return settings | {"half": _OTHER_HALF[settings["half"]]}


def fresh_plan(plan: Plan, chosen: Sequence[Candidate], trials: Sequence[Trial]) -> Plan:
    """Plan the winners on seeds that the sweep did not use, and on the other half of its files."""
    first = max(trial.all_settings["seed"] for trial in trials) + FRESH_SEED_GAP
    changes = as_fields(plan.selection.settings)
    points = [on_other_half(x.settings) | changes for x in chosen]
    seeds = list(range(first, first + plan.selection.fresh_seeds))
    return Plan(experiment=plan.experiment, points=points, grid={"seed": seeds})
