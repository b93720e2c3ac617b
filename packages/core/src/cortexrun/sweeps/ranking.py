"""Ranking a sense's models on its selection score, no further than their runs can tell."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from cortexrun import registry
from cortexrun.differences import Difference, Models, overall_differences
from cortexrun.findings import Findings, Table
from cortexrun.lazy import np, pd
from cortexrun.reports import display, pairs
from cortexrun.stats import mean_interval
from cortexrun.sweeps.selection import Rule

_MOST_PAIRS_SHOWN = 15


@dataclass(frozen=True)
class Standing:
    """A model's mean selection score with its 95 % interval over seeds, and its mean sanity score.

    The score is NaN unless every run has one.
    """

    name: str
    score: float
    low: float
    high: float
    sanity: float
    sane: bool

    @classmethod
    def of(cls, name: str, runs: Sequence[Findings], rule: Rule, least: float | None) -> Standing:
        """Sum up a model's runs. It is sane if its sanity score reaches `least`."""
        scores = [rule.score(run) for run in runs]
        sanity = mean_metric(runs, rule.sense.sanity or "")
        sane = least is None or not rule.sense.sanity or sanity >= least
        return cls(name, *mean_interval(scores if np.isfinite(scores).all() else []), sanity, sane)

    @property
    def tier(self) -> int:
        """0 for the sane, 1 for the others, and 2 for those with no score."""
        return 2 if math.isnan(self.score) else int(not self.sane)


def ranks_from(ahead: Mapping[str, int]) -> dict[str, int]:
    """Rank models, given best first, one below the number that are clearly `ahead` of each.

    None ranks above a better one, as an erratic model that nothing clearly beats otherwise would.
    """
    return {name: 1 + x for name, x in zip(ahead, accumulate(ahead.values(), max), strict=True)}


class Ranking:
    """Models in order, the sane first, with the difference between the scores of each pair."""

    def __init__(self, models: Models, rule: Rule, least: float | None) -> None:
        self.rule, self.least = rule, least
        standings = [Standing.of(name, runs, rule, least) for name, runs in models.items()]
        self.standings = sorted(standings, key=lambda x: (x.tier, np.nan_to_num(x.score)))
        self.models = {x.name: models[x.name] for x in self.standings}
        self.differences = overall_differences(self.models, rule.weights)
        self._better = {(x.first, x.second) for x in self.differences if x.verdict == "better"}

    def ranks(self) -> dict[str, int]:
        """Return each model's rank, the best first."""
        every = self.standings
        return ranks_from({x.name: sum(self._ahead(other, x) for other in every) for x in every})

    @property
    def leaders(self) -> list[Standing]:
        """The first model, and those that it is not clearly ahead of."""
        return [x for x in self.standings if not self._ahead(self.standings[0], x)]

    def sentence(self) -> str:
        """Name the best model, or those among which it is undecided."""
        first, leaders = self.standings[0], self.leaders
        if math.isnan(first.score):
            return "Undecided: no model has a score."
        named = [f"{x.name} ({display.text(x.score)})" for x in leaders]
        words = f"Best: {named[0]}."
        if len(leaders) > 1:
            words = f"Undecided between {display.listed(named)}."
        needed = f"the {self.rule.sense.sanity} of {self.least} that a winner needs"
        if not first.sane:
            return f"No model reaches {needed}. Apart from that: {words[0].lower()}{words[1:]}"
        if lower := [x.name for x in self.standings if x.tier and x.score < leaders[-1].score]:
            words += f" Scoring lower, but short of {needed}: {display.listed(lower)}."
        return words

    def tables(self, prefix: str, section: str = "") -> dict[str, Table]:
        """Tabulate each pair's difference in the selection score, and on each measure."""
        if not self.differences:
            return {}
        title = f"Differences in {self.rule.label[0].lower()}{self.rule.label[1:]}"
        caption = pairs.key(self.differences)
        rows = pd.DataFrame(map(_row, self.differences))
        _, measures = pairs.pair_tables(self.models, prefix, "Measure by measure", section)
        if len(rows) <= _MOST_PAIRS_SHOWN:
            return {f"{prefix}overall": Table(rows, title, caption, section), **measures}
        caption += f" {prefix}overall.csv has every pair, and {prefix}pairs.csv every measure."
        first = rows[rows["First"] == self.standings[0].name]
        return {
            f"{prefix}first": Table(first, title, caption, section),
            f"{prefix}overall": Table(rows),
            **{name: Table(table.rows) for name, table in measures.items()},
        }

    def _ahead(self, one: Standing, other: Standing) -> bool:
        if one.tier != other.tier:
            return one.tier < other.tier
        return (one.name, other.name) in self._better


def _row(difference: Difference) -> dict[str, Any]:
    names = {"First": difference.first, "Second": difference.second}
    return names | pairs.interval_cells(difference)


def mean_metric(runs: Sequence[Findings], name: str) -> float:
    """Return a metric's mean over runs; NaN unless every run has it."""
    return float(np.mean([run.metrics.get(name, math.nan) for run in runs] or math.nan))


def settings_used(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return settings as they took effect: a learner defined on white data gets no noise floor."""
    learner = registry.learners().get(str(settings.get("algo")))
    exact = learner and learner.needs_white_data and "noise_floor" in settings
    return {**settings, "noise_floor": 0} if exact else dict(settings)
