"""The leaderboard's tables, figure and verdict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cortexrun.commands.leaderboard.contest import Entry, rule_of
from cortexrun.commands.leaderboard.held_out_ranks import held_out_tables, held_out_tests
from cortexrun.errors import InputError
from cortexrun.figures import Figure, Plot, Series
from cortexrun.findings import Table
from cortexrun.lazy import np, pd
from cortexrun.reports import display, pairs
from cortexrun.results import Result
from cortexrun.senses.sense import Sense
from cortexrun.sweeps.ranking import Ranking, mean_metric
from cortexrun.sweeps.selection import Rule


@dataclass
class Board:
    """One sense's entries: scored on their fields, taken apart, and predicting neurons."""

    sense: type[Sense]
    fields: Sequence[Entry]
    ablations: Sequence[Entry] = ()
    predictions: Sequence[Entry] = ()


def summarise(boards: Sequence[Board], units: int, tries: int) -> Result:
    """Lead each sense with its held-out tests, and set its histograms beside them."""
    whole, ranks, panels, notes = Result("Leaderboard"), {}, [], []
    runs = _runs(boards, whole)
    for board in boards:
        sense, name, rule = board.sense, board.sense.name, rule_of(board.sense, board.fields)
        ranking = Ranking({x.label: x.runs for x in board.fields}, rule, sense.sanity_minimum)
        ordered = [next(x for x in board.fields if x.label == label) for label in ranking.models]
        title, tests = (
            _title(name, board.fields),
            held_out_tests(board.sense, ordered, board.predictions),
        )
        if tests:
            histograms = {x.name: x.score for x in ranking.standings}
            whole.tables |= held_out_tables(name, title, tests, histograms)
        lead = next((x for x in tests if not x.simulated), None)
        ranks[name] = (lead or ranking).ranks()
        said = [x.sentence() for x in tests] or ["It has no test on held-out neurons."]
        notes.append(f"{name}. {' '.join(said)} Histograms, in-sample. {ranking.sentence()}")
        scores = [score for entry in ordered for run in entry.runs for score in run.scores]
        caption = f"{_caption(rule)} {display.terms(scores)}"
        whole.tables[name] = Table(_rows(rule, ordered, "Learner"), f"{title}: histograms", caption)
        whole.tables |= ranking.tables(f"{name}-", f"Pairs of learners in {title}")
        if board.ablations:
            rows = _rows(rule, board.ablations, "Model")
            whole.tables[f"{name}-ablations"] = Table(rows, f"{title}: ablations")
            models, section = {x.label: x.runs for x in board.ablations}, f"Ablations in {title}"
            whole.tables |= pairs.pair_tables(models, f"{name}-ablations-", section=section)[1]
        panels.append(_panel(rule, ordered, title))
    table = _ranks(ranks)
    whole.tables = {"ranks": table, **whole.tables, "settings": _settings(boards)}
    whole.tables["leaderboard"] = Table(runs)
    means = zip(table.rows["Learner"], table.rows["Mean rank"], strict=True)
    whole.metrics = {f"{learner}/mean_rank": rank for learner, rank in means}
    caption = "Means over seeds, with 95 % intervals; lower is better."
    whole.figures = [Figure(name="scores", title="Histograms", caption=caption, panels=panels)]
    terms = (
        f"Every learner has {units} units, and the best of up to {tries} settings around its "
        "default. The histograms' cells guided that search and the defaults."
    )
    whole.notes = [_verdict(ranks), *notes, terms]
    return whole


def _ranks(ranks: Mapping[str, Mapping[str, int]]) -> Table:
    rows = pd.DataFrame(ranks)
    rows["Mean rank"] = rows.mean(axis=1)
    rows = rows.sort_values("Mean rank", kind="stable").reset_index(names="Learner")
    caption = (
        "A rank is one more than the number of learners that are clearly ahead: in predicting "
        "real neurons, or else in held-out tuning, or else in the histograms, where those whose "
        "fields fail the sanity score come last. None ranks above a learner with a better mean."
    )
    return Table(rows, "Ranks", caption)


def _verdict(ranks: Mapping[str, Mapping[str, int]]) -> str:
    """Call a learner best overall only if it is clearly best in every sense."""
    leaders = [[name for name, rank in one.items() if rank == 1] for one in ranks.values()]
    everywhere = [name for name in leaders[0] if all(name in names for names in leaders)]
    if everywhere and all(len(names) == 1 for names in leaders):
        return f"Best overall: {everywhere[0]}, which alone is first in every sense."
    words = "Undecided overall: no learner is clearly best in every sense."
    if everywhere:
        words += f" Among the leaders in each: {display.listed(everywhere)}."
    return words


def _settings(boards: Sequence[Board]) -> Table:
    rows = [
        {"sense": board.sense.name, "contest": contest, "settings": pairs.as_flags(entry.point)}
        for board in boards
        for contest, entries in (("fields", board.fields), ("prediction", board.predictions))
        for entry in entries
        if entry.ranked
    ]
    return Table(pd.DataFrame(rows))


def _runs(boards: Sequence[Board], whole: Result) -> pd.DataFrame:
    """Return a row for every run, and note on `whole` their data, citations and failures."""
    rows = []
    for board in boards:
        name, entries = board.sense.name, [("fields", x) for x in (*board.fields, *board.ablations)]
        for contest, entry in entries + [("prediction", x) for x in board.predictions]:
            for trial, result in zip(entry.trials, entry.results, strict=True):
                row = {"sense": name, "contest": contest, "model": entry.label}
                row |= {"seed": trial.all_settings["seed"], "error": trial.error}
                row["warnings"] = " ".join(result.warnings) if result else ""
                rows.append(row | (result.metrics if result else {}))
                if result:
                    inputs = [x for x in result.data if x.name != result.settings.get("model")]
                    whole.draw_on(replace(result, data=inputs) if entry.ranked else result)
            if causes := [trial.error for trial in entry.trials if trial.error]:
                whole.warnings.append(f"{name}, {entry.label}: failed. {causes[0]}")
            elif mean_metric(entry.runs, "converged") < 1:
                whole.warnings.append(f"{name}, {entry.label}: not every seed converged.")
    if not whole.data:
        raise InputError(f"Every model failed. {whole.warnings[0]}")
    return pd.DataFrame(rows)


def _title(name: str, entries: Sequence[Entry]) -> str:
    results = (result for entry in entries for result in entry.results if result)
    simulated = any(source.simulated for result in results for source in result.data)
    return f"{name} (simulated)" if simulated else name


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
        "learner": [x for x in entries if x.standing(rule).sane],
        "too few sane fields": [x for x in entries if not x.standing(rule).sane],
    }
    places = {entry.label: float(i) for i, entry in enumerate(entries)}
    series = []
    for (label, group), role in zip(groups.items(), ("model", "control"), strict=True):
        if group:
            standings = [entry.standing(rule) for entry in group]
            means, lows, highs = np.transpose([(x.score, x.low, x.high) for x in standings])
            x = [places[entry.label] for entry in group]
            series.append(
                Series(label=label, x=x, y=means, low=lows, high=highs, kind="points", role=role)
            )
    limits = (-0.5, len(entries) - 0.5)
    return Plot(series=series, title=title, ylabel=rule.label, xticks=places, xlim=limits)
