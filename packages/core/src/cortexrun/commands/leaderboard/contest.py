"""Giving every learner the same units and the same search, and running the winners afresh."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from cortexrun.interfaces.experiment import build
from cortexrun.learners.adapters import find_learner
from cortexrun.results import Result
from cortexrun.senses.sense import Sense
from cortexrun.sweeps.plan import Plan
from cortexrun.sweeps.ranking import Standing
from cortexrun.sweeps.selection import Rule, errors, on_other_half
from cortexrun.sweeps.trials import Keep, Trial, run_plan

Point = Mapping[str, Any]
"""The settings that set one model apart from the others of its contest."""


@dataclass
class Entry:
    """One row: the settings `point`, run on every seed. A reference takes no rank."""

    label: str
    trials: Sequence[Trial]
    point: Point = field(default_factory=dict)
    ranked: bool = True

    @cached_property
    def results(self) -> list[Result | None]:
        """The runs, None where one failed."""
        return [trial.result for trial in self.trials]

    @property
    def runs(self) -> list[Result]:
        """The runs, or none if any failed."""
        return [x for x in self.results if x] if all(self.results) else []

    def standing(self, rule: Rule) -> Standing:
        """Return the means over seeds of its selection and sanity scores."""
        return Standing.of(self.label, self.runs, rule, rule.sense.sanity_minimum)


Judge = Callable[[type[Sense], Sequence[Entry]], Sequence[tuple[float, ...]]]
"""Gives each entry of a search its place in the order: the least is the best."""


@dataclass(frozen=True)
class Contest:
    """One sense's learners, each with `units` units and a search over `tries` settings."""

    sense: type[Sense]
    shared: Mapping[str, Any]
    algos: Sequence[str]
    units: int
    tries: int
    seeds: Sequence[int]
    folder: Path

    def candidates(self, algo: str) -> Sequence[Point]:
        """Return a learner's default settings, and then a random draw from those around them."""
        learner = find_learner(algo)
        usual = build(self.sense.name, {**self.shared, "algo": algo}).settings()
        least = self.units if learner.needs_white_data else 1
        first: dict[str, Any] = {"algo": algo, "units": self.units}
        axes = {name: list(values) for name, values in learner.grid.items()}
        if components := usual["components"]:
            first["components"] = max(components, least)
            axes["components"] = sorted({first["components"], max(components // 2, least)})
        if floor := usual["noise_floor"]:
            axes["noise_floor"] = [max(floor // 3, 1), floor, 2 * floor]
        points = [
            first | dict(zip(axes, x, strict=True)) for x in itertools.product(*axes.values())
        ]
        others = [point for point in points if usual | point != usual | first]
        random.Random(0).shuffle(others)
        return [first, *others][: self.tries]

    def choose(self, judge: Judge | None, keep: Keep = "metrics") -> dict[str, Point]:
        """Return each learner's best settings, judged on a seed and files that `run` does not use.

        With no judge, they are its defaults.
        """
        candidates = {algo: self.candidates(algo) for algo in self.algos}
        chosen = {algo: points[0] for algo, points in candidates.items()}
        tried = [(algo, x) for algo, points in candidates.items() if points[1:] for x in points]
        if judge and tried:
            shared, seed = on_other_half(dict(self.shared)), max(self.seeds) + 1
            entries = self._entries(tried, shared, [seed], keep)
            places = judge(self.sense, entries)
            for index in sorted(range(len(entries)), key=lambda i: (places[i], i), reverse=True):
                chosen[entries[index].label] = entries[index].point
        return chosen

    def run(self, points: Mapping[str, Point], keep: Keep = "metrics") -> list[Entry]:
        """Run each labelled point on every seed."""
        return self._entries(list(points.items()), self.shared, self.seeds, keep)

    def _entries(
        self,
        points: Sequence[tuple[str, Point]],
        shared: Mapping[str, Any],
        seeds: Sequence[int],
        keep: Keep,
    ) -> list[Entry]:
        every = [[{**shared, **point, "seed": seed} for seed in seeds] for _, point in points]
        trials = trials_of(self.sense.name, every, self.folder, keep)
        return [
            Entry(label, own, point) for (label, point), own in zip(points, trials, strict=True)
        ]


def trials_of(
    experiment: str, groups: Sequence[Sequence[dict[str, Any]]], folder: Path, keep: Keep
) -> list[list[Trial]]:
    """Run groups of settings as one plan, so that they share work, and return each one's trials."""
    points = [settings for group in groups for settings in group]
    trials = run_plan(Plan(experiment=experiment, points=points), folder, keep) if points else []

    def trial(settings: dict[str, Any]) -> Trial:
        whole = build(experiment, settings).settings()
        return next(x for x in trials if x.all_settings == whole)

    return [[trial(settings) for settings in group] for group in groups]


def rule_of(sense: type[Sense], entries: Sequence[Entry]) -> Rule:
    """Return the sense's selection rule, with its errors' spreads taken over these entries."""
    return Rule.from_errors(sense, [errors(sense, x) for entry in entries for x in entry.results])


def best_by_histograms(sense: type[Sense], entries: Sequence[Entry]) -> list[tuple[float, ...]]:
    """Judge by the sense's selection score, with sane fields first."""
    rule = rule_of(sense, entries)
    standings = [entry.standing(rule) for entry in entries]
    return [(x.tier, 0 if math.isnan(x.score) else x.score) for x in standings]
