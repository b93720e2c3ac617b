"""`cortex-run compare`: several models side by side, and which of each pair is better."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from cortexrun.differences import Difference, Models, conditions
from cortexrun.errors import InputError
from cortexrun.figures import Figure, Plot, Series
from cortexrun.files import user_path
from cortexrun.findings import Findings, Score, Table
from cortexrun.interfaces.experiment import Experiment, Names
from cortexrun.lazy import pd
from cortexrun.reports import display, pairs
from cortexrun.results import Result, load
from cortexrun.senses.maps import fields_mosaic
from cortexrun.stats import mean_interval
from cortexrun.support.cache import digest
from cortexrun.support.groups import grouped
from cortexrun.sweeps.ranking import settings_used
from cortexrun.sweeps.selection import seedless

MAX_MODELS = 100
_MOST_SENTENCES = 6
_MOST_DRAWN, _MOST_PANELS, _TILES = 20, 24, 24
_KEY = (
    "Each score has its 95 % interval: over seeds if the model has several runs, and else over "
    "units. Scores that were made against different cells, or measured differently, have rows of "
    "their own. * marks a score that is undecided against the model's random control, and † one "
    "that is worse than it."
)
_MARKS = {"undecided": " *", "worse": " †"}

Rows = dict[str, dict[str, Score]]
"""For each measure, the score of each model that has it."""


class Compare(Experiment):
    """Say which of several models is better, measure by measure."""

    name = "compare"
    positional = ("runs",)

    runs: Names = Field(
        min_length=1,
        max_length=1000,
        description="Run or sweep folders. Runs that differ only in seed count as one model.",
    )

    def run(self) -> Result:
        runs = list(_opened([user_path(x) for x in self.runs]))
        groups = _by_model(runs)
        by_chance = len(groups) == 1 < len(runs) <= MAX_MODELS
        groups = [[run] for run in runs] if by_chance else groups
        _require_few(len(groups), "These folders hold")
        models = _named(groups)
        rows = _rows(models)
        found, tables = pairs.pair_tables(models)
        tables["summary"] = _summary(rows, models)
        tables["differences"] = pairs.settings_table(
            {name: _settings(own) for name, own in models.items()}
        )
        tables["compare"] = Table(pd.DataFrame(_long_rows(models)))
        result = Result(f"Comparison of {len(runs)} runs", _verdicts(found), tables=tables)
        if by_chance:
            result.notes.append("These runs differ only in seed, so they differ only by chance.")
        for name, own in models.items():
            seeds = f", with {len(own)} seeds" if len(own) > 1 else ""
            result.notes.append(f'{name} stands for "{own[0].title}"{seeds}.')
            result.warnings += dict.fromkeys(f"{name}: {x}" for run in own for x in run.warnings)
            for run in own:
                result.draw_on(run)
        if len(models) <= _MOST_DRAWN:
            _add_figures(result, rows, models)
        return result


@dataclass(frozen=True)
class _Run:
    """A run, and the name of its folder or of its place in a sweep."""

    name: str
    findings: Findings


def _opened(paths: Sequence[Path]) -> Iterator[_Run]:
    """Open each folder once, and each model of a sweep."""
    paths = list({path.resolve(): path for path in paths}.values())
    short = len({path.name for path in paths} - {""}) == len(paths)
    for path in paths:
        name, run = path.name if short else str(path), load(path)
        if "sweep" not in run.tables or "grid" not in run.settings:
            yield _Run(name, run)
            continue
        table = run.tables["sweep"].rows
        axes = [
            x for x in table.loc[:, :"folder"] if x not in ("seed", "selection_score", "folder")
        ]
        _require_few(len(table[axes].drop_duplicates()) if axes else 1, f"The sweep {path} holds")
        for folder in table["folder"][table["error"] == ""]:
            model = load(path / "models" / folder)
            point = pairs.as_flags({x: model.settings[x] for x in axes if x in model.settings})
            yield _Run(point if point and len(paths) == 1 else f"{name} {point}".strip(), model)


def _require_few(models: int, subject: str) -> None:
    if models > MAX_MODELS:
        raise InputError(
            f"{subject} {models:,} models, and `compare` takes {MAX_MODELS}. Give fewer folders: "
            "a sweep's are under models/ and winners/models/, and sweep.csv names them."
        )


def _by_model(runs: Sequence[_Run]) -> list[list[_Run]]:
    """Group the runs that differ only in seed. A seed's second run is no new evidence."""
    keys, repeats = [], Counter[str]()
    for run in (x.findings for x in runs):
        model = digest([seedless(run.settings), [x.checksum for x in run.data], run.versions])
        seeded = f"{model} {run.settings.get('seed')}"
        repeats[seeded] += 1
        keys.append([model, repeats[seeded]])
    return [[runs[i] for i in group] for group in grouped(range(len(runs)), keys.__getitem__)]


def _named(groups: Sequence[Sequence[_Run]]) -> Models:
    """Name each model by what its runs' names have in common."""
    models: dict[str, list[Findings]] = {}
    for group in groups:
        names = list(dict.fromkeys(run.name for run in group))
        letters = itertools.takewhile(lambda x: len(set(x)) == 1, zip(*names, strict=False))
        start = "".join(x[0] for x in letters)
        name = start if len(names) == 1 else f"{start}…" if start else f"{names[0]} and others"
        if name in models:
            name = f"{names[0]} ({len(models) + 1})"
        models[name] = [run.findings for run in group]
    return models


def _settings(runs: Sequence[Findings]) -> dict[str, Any]:
    seeds = {"seed": [run.settings["seed"] for run in runs]} if len(runs) > 1 else {}
    return settings_used(runs[0].settings) | seeds


def _scores(run: Findings) -> list[Score]:
    """Return a run's scores or, for one that has none, its metrics."""
    return run.scores or [
        Score(name=k, label=k, value=x, goal=None) for k, x in run.metrics.items()
    ]


def _long_rows(models: Models) -> Iterator[dict[str, Any]]:
    for name, runs in models.items():
        for run in runs:
            for score in _scores(run):
                numbers = score.model_dump(exclude={"histograms", "method"})
                yield {"run": name, "seed": run.settings.get("seed"), **numbers}


def _rows(models: Models) -> Rows:
    """Give each measure a row, or several if its scores are not all alike."""
    measures: dict[str, dict[tuple[tuple[str, str], ...], dict[str, Score]]] = {}
    for name, runs in models.items():
        by_seed = [{score.name: score for score in _scores(run)} for run in runs]
        for score in by_seed[0].values():
            kind = tuple(sorted(conditions(runs[0], score).items()))
            kinds = measures.setdefault(display.labelled(score), {})
            kinds.setdefault(kind, {})[name] = _mean([x.get(score.name) for x in by_seed], score)
    rows: Rows = {}
    for label, kinds in measures.items():
        shared = set.intersection(*map(set, kinds))
        for kind, scores in kinds.items():
            own = [
                f"{k} {x}"[:40] for k, x in kind if (k, x) not in shared and x not in ("", "None")
            ]
            distinct = ", ".join([label, *own])
            rows[f"{distinct} ({len(rows) + 1})" if distinct in rows else distinct] = scores
    return rows


def _mean(by_seed: Sequence[Score | None], first: Score) -> Score:
    """Average a score over seeds; NaN unless every seed has it."""

    def over_seeds(part: str) -> tuple[float, float, float]:
        values = [getattr(score, part, math.nan) for score in by_seed]
        return mean_interval([] if any(map(math.isnan, values)) else values, first.limits())

    if len(by_seed) == 1:
        return first
    names = "value", "low", "high", "control", "control_low", "control_high", "floor"
    means = *over_seeds("value"), *over_seeds("control"), over_seeds("floor")[0]
    return first.model_copy(update=dict(zip(names, means, strict=True)))


def _verdicts(found: Sequence[Difference]) -> list[str]:
    by_pair = pairs.by_pair(found)
    sentences = [pairs.pair_sentence(*pair, group) for pair, group in by_pair.items()]
    if len(by_pair) <= 1:
        return sentences
    decided = sum(x.verdict in ("better", "worse") for x in found)
    undecided = sum(x.verdict == "undecided" for x in found)
    return [
        f"The differences among {len(by_pair)} pairs of models: {decided} clear, {undecided} "
        f"undecided and {len(found) - decided - undecided} not compared.",
        *(sentences if len(sentences) <= _MOST_SENTENCES else ()),
    ]


def _span(values: list[float]) -> str:
    known = sorted(x for x in values if not math.isnan(x)) or [math.nan]
    return " to ".join(dict.fromkeys(display.text(x) for x in (known[0], known[-1])))


def _summary(rows: Rows, models: Models) -> Table:
    def cell(score: Score | None) -> str:
        if score is None:
            return "-"
        bounds = "" if math.isnan(score.low) else f" ({display.interval(score)})"
        return display.text(score.value) + bounds + _MARKS.get(score.against_control() or "", "")

    cells = [
        [label, display.goal(next(iter(scores.values())))]
        + [cell(scores.get(name)) for name in models]
        + [_span([getattr(x, k) for x in scores.values()]) for k in ("floor", "control", "paper")]
        for label, scores in rows.items()
    ]
    header = display.headings(["Measure", "Goal"], models, ["Floor", "Random", "Paper"])
    terms = display.terms([score for scores in rows.values() for score in scores.values()])
    return Table(pd.DataFrame(cells, columns=header), "Scores", f"{_KEY} {terms}")


def _add_figures(result: Result, rows: Rows, models: Models) -> None:
    places = {name: float(i) for i, name in enumerate(models)}
    plots = [_plot(label, scores, places) for label, scores in list(rows.items())[:_MOST_PANELS]]
    if plots:
        columns = 3 if max(map(len, models)) <= 12 and len(models) <= 10 else 2
        result.figures.append(Figure(name="scores", title="Scores", panels=plots, columns=columns))
    mosaics = []
    for index, (name, (run, *_)) in enumerate(models.items()):
        if mosaic := fields_mosaic(run):
            result.arrays[array := f"fields-{index}"] = run.fields
            tiles = list(range(min(_TILES, len(run.fields))))
            changes = {"array": array, "title": name, "tiles": tiles, "columns": _TILES // 2}
            mosaics.append(mosaic.model_copy(update=changes))
    if mosaics:
        title = "The first fields of each model"
        result.figures.append(Figure(name="fields", title=title, panels=mosaics, columns=1))


def _plot(label: str, scores: dict[str, Score], places: dict[str, float]) -> Plot:
    x, unit = [places[name] for name in scores], next(iter(scores.values())).unit
    value, low, high, control, paper = (
        [getattr(score, part) for score in scores.values()]
        for part in ("value", "low", "high", "control", "paper")
    )
    series = [
        Series(label="score", x=x, y=value, low=low, high=high, kind="points"),
        Series(label="random control", x=x, y=control, kind="points", role="control"),
        Series(label="paper's model", x=x, y=paper, kind="points", role="paper"),
    ]
    limits = (-0.5, len(places) - 0.5)
    return Plot(series=series, title=label, ylabel=unit or "Score", xticks=places, xlim=limits)
