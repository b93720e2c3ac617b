"""The leaderboard's tables, figure and verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cortexrun.errors import InputError
from cortexrun.figures import Figure, Plot, Series
from cortexrun.findings import Table
from cortexrun.lazy import np, pd
from cortexrun.reports import display, pairs
from cortexrun.results import Result
from cortexrun.senses.sense import Sense
from cortexrun.sweeps.ranking import Ranking, Standing, mean_metric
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

    @property
    def runs(self) -> list[Result]:
        """The runs, or none if any failed."""
        return [x for x in self.results if x] if all(self.results) else []

    def standing(self, rule: Rule) -> Standing:
        """Return the means over seeds of its selection and sanity scores."""
        return Standing.of(self.label, self.runs, rule, rule.sense.sanity_minimum)


def summarise(boards: Boards, ablations: Boards) -> Result:
    """Rank each sense's learners by its selection score, and the learners by their mean rank."""
    whole, rankings, panels = Result("Leaderboard"), {}, []
    runs = _runs(boards, ablations, whole)
    for sense, entries in boards.items():
        ranked = {entry.label: entry for entry in entries if entry.ranked}
        results = [result for entry in ranked.values() for result in entry.results]
        rule = Rule.from_errors(sense, [errors(sense, result) for result in results])
        ranking = Ranking({k: x.runs for k, x in ranked.items()}, rule, sense.sanity_minimum)
        rankings[sense.name] = ranking
        ordered = [ranked[x] for x in ranking.models] + [x for x in entries if not x.ranked]
        title = _title(sense, entries)
        scores = [score for result in results if result for score in result.scores]
        caption = f"{_caption(rule)} {display.terms(scores)}"
        whole.tables[sense.name] = Table(_rows(rule, ordered, "Learner"), title, caption)
        whole.tables |= ranking.tables(f"{sense.name}-", f"Pairs of learners in {title}")
        if ablations[sense]:
            rows = _rows(rule, ablations[sense], "Model")
            whole.tables[f"{sense.name}-ablations"] = Table(rows, f"{title}: ablations")
            models, section = {x.label: x.runs for x in ablations[sense]}, f"Ablations in {title}"
            prefix = f"{sense.name}-ablations-"
            whole.tables |= pairs.pair_tables(models, prefix, section=section)[1]
        panels.append(_panel(rule, ordered, title))
    ranks = _ranks(rankings)
    whole.tables = {"ranks": ranks, **whole.tables, "leaderboard": Table(runs)}
    means = zip(ranks.rows["Learner"], ranks.rows["Mean rank"], strict=True)
    whole.metrics = {f"{learner}/mean_rank": rank for learner, rank in means}
    caption = "Means over seeds, with 95 % intervals; lower is better."
    whole.figures = [Figure(name="scores", title="Scores", caption=caption, panels=panels)]
    whole.notes = [
        _verdict(rankings),
        *(f"{name}. {ranking.sentence()}" for name, ranking in rankings.items()),
        "The defaults were chosen against these same cells, so the scores are in-sample.",
    ]
    return whole


def _ranks(rankings: Mapping[str, Ranking]) -> Table:
    rows = pd.DataFrame(
        {name: {x.name: one.rank(x) for x in one.standings} for name, one in rankings.items()}
    )
    rows["Mean rank"] = rows.mean(axis=1)
    rows = rows.sort_values("Mean rank", kind="stable").reset_index(names="Learner")
    caption = "A rank is one more than the number of learners that are clearly ahead."
    return Table(rows, "Ranks", caption)


def _verdict(rankings: Mapping[str, Ranking]) -> str:
    """Call a learner best overall only if it is clearly best in every sense."""
    leaders = [[x.name for x in one.leaders if x.tier == 0] for one in rankings.values()]
    everywhere = [name for name in leaders[0] if all(name in names for names in leaders)]
    if everywhere and all(len(names) == 1 for names in leaders):
        return (
            f"Best overall: {everywhere[0]}, which is ahead of every other learner in every sense."
        )
    words = "Undecided overall: no learner is clearly best in every sense."
    if everywhere:
        words += f" Among the leaders in each: {display.listed(everywhere)}."
    return words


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
                    whole.draw_on(result)
            if causes := [trial.error for trial in entry.trials if trial.error]:
                whole.warnings.append(f"{sense.name}, {entry.label}: failed. {causes[0]}")
            elif mean_metric(entry.runs, "converged") < 1:
                whole.warnings.append(f"{sense.name}, {entry.label}: not every seed converged.")
    if not whole.data:
        raise InputError(f"Every model failed. {whole.warnings[0]}")
    return pd.DataFrame(rows)


def _title(sense: type[Sense], entries: Sequence[Entry]) -> str:
    results = (result for entry in entries for result in entry.results if result)
    simulated = any(source.simulated for result in results for source in result.data)
    return f"{sense.name} (simulated)" if simulated else sense.name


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
        standing = entry.standing(rule)
        row = {heading: entry.label, "Score": standing.score, "±": standing.high - standing.score}
        rows.append(row | {label: mean_metric(entry.runs, name) for name, label in columns.items()})
    return pd.DataFrame(rows)


def _panel(rule: Rule, entries: Sequence[Entry], title: str) -> Plot:
    groups = {
        "learner": [x for x in entries if x.ranked and x.standing(rule).sane],
        "too few sane fields": [x for x in entries if x.ranked and not x.standing(rule).sane],
        "published pipeline": [x for x in entries if not x.ranked],
    }
    places = {entry.label: float(i) for i, entry in enumerate(entries)}
    series = []
    for (label, group), role in zip(groups.items(), ("model", "control", "paper"), strict=True):
        if group:
            standings = [entry.standing(rule) for entry in group]
            means, lows, highs = np.transpose([(x.score, x.low, x.high) for x in standings])
            x = [places[entry.label] for entry in group]
            series.append(
                Series(label=label, x=x, y=means, low=lows, high=highs, kind="points", role=role)
            )
    limits = (-0.5, len(entries) - 0.5)
    return Plot(series=series, title=title, ylabel=rule.label, xticks=places, xlim=limits)
