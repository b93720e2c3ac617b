"""The leaderboard's tables, figure and verdict."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from cortexrun.errors import InputError
from cortexrun.figures import Figure, Plot, Series
from cortexrun.findings import Table
from cortexrun.lazy import np, pd
from cortexrun.reports import display
from cortexrun.results import Result
from cortexrun.senses.sense import Sense
from cortexrun.stats import mean_interval
from cortexrun.sweeps.selection import Rule, errors
from cortexrun.sweeps.trials import Trial

Boards = Mapping[type[Sense], Sequence["Entry"]]


@dataclass
class Entry:
    """One row: some settings, run on every seed. A baseline takes no rank."""

    label: str
    trials: Sequence[Trial]
    ranked: bool = True

    @cached_property
    def results(self) -> list[Result | None]:
        """The runs, None where one failed."""
        return [trial.result for trial in self.trials]

    def mean(self, metric: str) -> float:
        """Return a metric's mean over seeds; NaN unless every seed has it."""
        values = [x.metrics.get(metric, math.nan) if x else math.nan for x in self.results]
        return float(np.mean(values))

    def score(self, rule: Rule) -> tuple[float, float, float]:
        """Return the mean selection score and its 95 % interval; NaN unless every seed has one."""
        scores = [rule.score(result) for result in self.results]
        return mean_interval(scores if np.isfinite(scores).all() else [])


def summarise(boards: Boards, ablations: Boards) -> Result:
    """Rank each sense's learners by its selection score, and the learners by their mean rank."""
    whole, ranks, panels = Result("Leaderboard"), {}, []
    runs = _runs(boards, ablations, whole)
    for sense, entries in boards.items():
        ranked = [entry for entry in entries if entry.ranked]
        rule = Rule.from_errors(sense, [errors(sense, x) for one in ranked for x in one.results])
        ranked.sort(key=partial(_standing, rule))
        order = [_standing(rule, entry) for entry in ranked]
        ranks[sense.name] = {x.label: 1 + order.index(_standing(rule, x)) for x in ranked}
        ordered = ranked + [entry for entry in entries if not entry.ranked]
        title = _title(sense, entries)
        whole.tables[sense.name] = Table(_rows(rule, ordered, "Learner"), title, _caption(rule))
        if ablations[sense]:
            rows = _rows(rule, ablations[sense], "Model")
            whole.tables[f"{sense.name}-ablations"] = Table(rows, f"{title}: ablations")
        panels.append(_panel(rule, ordered, title))
    overall = pd.DataFrame(ranks)
    overall["Mean rank"] = overall.mean(axis=1)
    overall = overall.sort_values("Mean rank", kind="stable").reset_index(names="Learner")
    whole.tables = {"ranks": Table(overall, "Ranks"), **whole.tables, "leaderboard": Table(runs)}
    means = zip(overall["Learner"], overall["Mean rank"], strict=True)
    whole.metrics = {f"{learner}/mean_rank": rank for learner, rank in means}
    caption = "Means over seeds, with 95 % intervals; lower is better."
    whole.figures = [Figure(name="scores", title="Scores", caption=caption, panels=panels)]
    firsts = ", ".join(f"{next(iter(found))} in {name}" for name, found in ranks.items())
    least = overall["Mean rank"].min()
    best = " and ".join(overall["Learner"][overall["Mean rank"] == least])
    whole.notes = [
        f"Best overall: {best}, with a mean rank of {display.text(least)}. First: {firsts}.",
        "The defaults were chosen against these same cells, so the scores are in-sample.",
    ]
    return whole


def _runs(boards: Boards, ablations: Boards, whole: Result) -> pd.DataFrame:
    """Return a row for every run, and note on `whole` their data, citations and failures."""
    rows = []
    for sense in boards:
        for entry in (*boards[sense], *ablations[sense]):
            for trial, result in zip(entry.trials, entry.results, strict=True):
                row = {"sense": sense.name, "model": entry.label, "seed": trial.settings["seed"]}
                row["error"] = trial.error
                row["warnings"] = " ".join(result.warnings) if result else ""
                rows.append(row | (result.metrics if result else {}))
                if result:
                    whole.data += [x for x in result.data if x not in whole.data]
                    whole.citations += [x for x in result.citations if x not in whole.citations]
                    whole.device = result.device
            if causes := [trial.error for trial in entry.trials if trial.error]:
                whole.warnings.append(f"{sense.name}, {entry.label}: failed. {causes[0]}")
            elif entry.mean("converged") < 1:
                whole.warnings.append(f"{sense.name}, {entry.label}: not every seed converged.")
    if not whole.data:
        raise InputError(f"Every model failed. {whole.warnings[0]}")
    return pd.DataFrame(rows)


def _standing(rule: Rule, entry: Entry) -> tuple[int, float]:
    """Order the sane by score, then the others; those with no score share the last place."""
    score = entry.score(rule)[0]
    return (2, 0.0) if math.isnan(score) else (int(not _sane(rule.sense, entry)), score)


def _sane(sense: type[Sense], entry: Entry) -> bool:
    if sense.sanity is None or sense.sanity_minimum is None:
        return True
    return entry.mean(sense.sanity) >= sense.sanity_minimum


def _title(sense: type[Sense], entries: Sequence[Entry]) -> str:
    results = (result for entry in entries for result in entry.results if result)
    simulated = any(source.simulated for result in results for source in result.data)
    return sense.name + " (simulated)" * simulated


def _caption(rule: Rule) -> str:
    sense = rule.sense
    caption = f"Means over seeds. Score: {rule.label} over {', '.join(sense.selection)}"
    caption += ", with its 95 % interval; lower is better."
    if sense.standardise:
        caption += " Each error is over its spread on this board, so compare scores only within it."
    if sense.sanity and sense.sanity_minimum is not None:
        caption += f" Learners with {sense.sanity} under {sense.sanity_minimum:g} come last."
    return caption


def _rows(rule: Rule, entries: Sequence[Entry], heading: str) -> pd.DataFrame:
    sense = rule.sense
    columns = sense.headline or {x: x for x in filter(None, (*sense.selection, sense.sanity))}
    rows: list[dict[str, Any]] = []
    for entry in entries:
        mean, _, high = entry.score(rule)
        row = {heading: entry.label, "Score": mean, "±": high - mean}
        rows.append(row | {label: entry.mean(name) for name, label in columns.items()})
    return pd.DataFrame(rows)


def _panel(rule: Rule, entries: Sequence[Entry], title: str) -> Plot:
    groups = {
        "learner": [x for x in entries if x.ranked and _sane(rule.sense, x)],
        "too few sane fields": [x for x in entries if x.ranked and not _sane(rule.sense, x)],
        "published pipeline": [x for x in entries if not x.ranked],
    }
    places = {entry.label: float(i) for i, entry in enumerate(entries)}
    series = []
    for (label, group), role in zip(groups.items(), ("model", "control", "paper"), strict=True):
        if group:
            means, lows, highs = np.transpose([entry.score(rule) for entry in group])
            x = [places[entry.label] for entry in group]
            series.append(
                Series(label=label, x=x, y=means, low=lows, high=highs, kind="points", role=role)
            )
    limits = (-0.5, len(entries) - 0.5)
    return Plot(series=series, title=title, ylabel=rule.label, xticks=places, xlim=limits)
