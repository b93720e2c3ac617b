"""`cortex-run compare`: several runs in one table and one page."""

from __future__ import annotations

import math
from collections import Counter
from pathlib import Path

from pydantic import Field

from cortexrun.figures import Figure, Plot, Series
from cortexrun.findings import Score, Table
from cortexrun.interfaces.experiment import Experiment, Names
from cortexrun.lazy import pd
from cortexrun.reports import display
from cortexrun.results import Result, load
from cortexrun.senses.maps import fields_mosaic


class Compare(Experiment):
    """Put several runs in one table and one page."""

    name = "compare"
    positional = ("runs",)

    runs: Names = Field(min_length=1, max_length=100, description="Run folders.")

    def run(self) -> Result:
        paths = list(dict.fromkeys(map(Path, self.runs)))
        short = len({path.name for path in paths} - {""}) == len(paths)
        runs = {path.name if short else str(path): load(path) for path in paths}
        # A run without scores, such as a network's, is compared by its metrics.
        scores = {
            name: run.scores
            or [Score(name=k, label=k, value=x, goal=None) for k, x in run.metrics.items()]
            for name, run in runs.items()
        }
        rows = [{"run": name, **x.model_dump()} for name, found in scores.items() for x in found]
        return Result(
            title=f"Comparison of {len(runs)} runs",
            notes=[*_verdict(scores), *(f"In {name}: {run.title}." for name, run in runs.items())],
            tables={
                "summary": Table(_summary(scores), "Scores", _KEY),
                "differences": Table(_differences(runs), "Settings that differ"),
                "compare": Table(pd.DataFrame(rows)),
            },
            figures=[*_score_figure(scores), *_field_figure(runs)],
            arrays={
                f"fields-{i}": x.fields for i, x in enumerate(runs.values()) if fields_mosaic(x)
            },
            data=list(dict.fromkeys(source for run in runs.values() for source in run.data)),
            citations=[citation for run in runs.values() for citation in run.citations],
            warnings=[f"{name}: {text}" for name, run in runs.items() for text in run.warnings],
        )


_KEY = "Each score has its 95 % interval. * marks one that the run's random control matches."


def _by_measure(scores: dict[str, list[Score]]) -> dict[str, dict[str, Score]]:
    measures: dict[str, dict[str, Score]] = {}
    for run, found in scores.items():
        for score in found:
            measures.setdefault(display.labelled(score), {})[run] = score
    return measures


def _verdict(scores: dict[str, list[Score]]) -> list[str]:
    """Count the scores, among those that every run has, on which each run alone is best."""
    shared = [
        found
        for found in _by_measure(scores).values()
        if len(found) == len(scores) > 1
        and all(x.goal is not None and not math.isnan(x.value) for x in found.values())
    ]
    wins, clear = Counter[str](), Counter[str]()
    for found in shared:
        (name, best), *others = sorted(found.items(), key=lambda x: x[1].error(x[1].value))
        if best.error(best.value) < others[0][1].error(others[0][1].value):
            wins[name] += 1
            clear[name] += all(_errors(best)[1] < _errors(x)[0] for _, x in others)
    if not wins:
        return [f"No run is best on any of {len(shared)} shared scores."] * bool(shared)
    counts = [
        f"{name} on {n} ({clear[name]} clear of the intervals)" for name, n in wins.most_common()
    ]
    return [f"Best of {len(scores)} runs, on {len(shared)} shared scores: {', '.join(counts)}."]


def _errors(score: Score) -> tuple[float, float]:
    """Return the least and the greatest error within a score's interval; NaN if it has none."""
    low, high = sorted(map(score.error, (score.low, score.high)))
    spans_goal = isinstance(score.goal, float) and score.low <= score.goal <= score.high
    return 0.0 if spans_goal else low, high


def _span(values: list[float]) -> str:
    known = sorted(x for x in values if not math.isnan(x)) or [math.nan]
    return " to ".join(dict.fromkeys(display.text(x) for x in (known[0], known[-1])))


def _summary(scores: dict[str, list[Score]]) -> pd.DataFrame:
    def cell(score: Score | None) -> str:
        if score is None:
            return "-"
        bounds = "" if math.isnan(score.low) else f" ({display.interval(score)})"
        return display.text(score.value) + bounds + " *" * score.matched_by_control()

    rows = [
        [label, display.goal(next(iter(found.values())))]
        + [cell(found.get(run)) for run in scores]
        + [_span([getattr(x, k) for x in found.values()]) for k in ("floor", "control", "paper")]
        for label, found in _by_measure(scores).items()
    ]
    fixed = ["Measure", "Best", "Floor", "Random", "Paper"]
    names = [f"{run}/" if run in fixed else run for run in scores]
    return pd.DataFrame(rows, columns=[*fixed[:2], *names, *fixed[2:]])


def _differences(runs: dict[str, Result]) -> pd.DataFrame:
    names = dict.fromkeys(name for run in runs.values() for name in run.settings)
    rows = [[name, *(str(run.settings.get(name, "-")) for run in runs.values())] for name in names]
    rows = [row for row in rows if len(set(row[1:])) > 1]
    return pd.DataFrame(rows, columns=["Setting ", *runs])


def _score_figure(scores: dict[str, list[Score]]) -> list[Figure]:
    places = {run: float(i) for i, run in enumerate(scores)}
    panels = []
    for found in list(_by_measure(scores).values())[:24]:
        x, first = [places[run] for run in found], next(iter(found.values()))
        numbers = pd.DataFrame([score.model_dump() for score in found.values()])
        series = [
            Series(
                label="score",
                x=x,
                y=numbers["value"],
                low=numbers["low"],
                high=numbers["high"],
                kind="points",
            ),
            Series(
                label="random control", x=x, y=numbers["control"], kind="points", role="control"
            ),
            Series(label="paper", x=x, y=numbers["paper"], kind="points", role="paper"),
        ]
        limits = (-0.5, len(places) - 0.5)
        panels.append(
            Plot(
                series=series,
                title=first.label,
                ylabel=first.unit or "Score",
                xticks=places,
                xlim=limits,
            )
        )
    columns = 3 if max(map(len, scores)) <= 12 else 2  # long names need the room
    return [Figure(name="scores", title="Scores", panels=panels, columns=columns)] if panels else []


def _field_figure(runs: dict[str, Result]) -> list[Figure]:
    panels = [
        mosaic.model_copy(
            update={
                "array": f"fields-{i}",
                "title": name,
                "tiles": list(range(min(24, len(run.fields)))),
                "columns": 12,
            }
        )
        for i, (name, run) in enumerate(runs.items())
        if (mosaic := fields_mosaic(run))
    ]
    title = "The first fields of each run"
    return [Figure(name="fields", title=title, panels=panels, columns=1)] if panels else []
