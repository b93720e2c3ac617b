"""How scores and tables read as text, in the terminal and in the report alike."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

from cortexrun.findings import Findings, Score
from cortexrun.lazy import pd

_INTERVAL_KEY = "Intervals are 95 % bootstrap intervals over units."
_FLOOR_KEY = (
    " The floor is the distance that a perfect model would show with this many cells and units, "
    "with its 95th percentile in brackets."
)
Grid = tuple[list[str], list[list[str]]]
"""A header and rows of text."""


def text(value: Any) -> str:
    """Spell a value to three significant digits or more, and a missing one as a dash."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "-"
    if isinstance(value, Integral) or not isinstance(value, Real):
        return str(value)
    number = float(value)
    if number.is_integer() or abs(number) >= 1000:
        return f"{number:.0f}"
    return f"{number:.2f}" if abs(number) >= 1 else f"{number:.3g}"


def labelled(score: Score) -> str:
    """Return a score's label with its unit."""
    return f"{score.label} ({score.unit})" if score.unit else score.label


def interval(score: Score) -> str:
    """Spell a score's interval."""
    return "-" if math.isnan(score.low) else f"{text(score.low)} to {text(score.high)}"


def goal(score: Score) -> str:
    """Spell what is better for a score."""
    return f"near {text(score.goal)}" if isinstance(score.goal, float) else text(score.goal)


def score_key(result: Findings) -> str:
    """Return the sentences that explain a result's table of scores."""
    starred = any(score.matched_by_control() for score in result.scores)
    floors = any(not math.isnan(score.floor) for score in result.scores)
    key = result.score_key or _INTERVAL_KEY + _FLOOR_KEY * floors
    return key + " * marks a score that the random control matches." * starred


def score_grid(scores: Sequence[Score]) -> Grid:
    """Lay out scores, leaving out the columns that none of them fills."""
    columns = {
        "Measure": [labelled(x) for x in scores],
        "Best": [goal(x) for x in scores],
        "Score": [text(x.value) for x in scores],
        "Interval": [interval(x) for x in scores],
        "Floor": [
            "-" if math.isnan(x.floor) else f"{x.floor:.2f} ({x.floor95:.2f})" for x in scores
        ],
        "Random": [text(x.control) + " *" * x.matched_by_control() for x in scores],
        "Paper": [text(x.paper) for x in scores],
    }
    filled = {name: cells for name, cells in columns.items() if set(cells) != {"-"}}
    return list(filled), [list(row) for row in zip(*filled.values(), strict=True)]


def table_grid(table: pd.DataFrame) -> Grid:
    """Lay out a table."""
    rows = table.itertuples(index=False)
    return [str(name) for name in table], [[text(value) for value in row] for row in rows]


def simulated(result: Findings) -> str:
    """Return the words that mark a result made from simulated data, or nothing."""
    names = list(dict.fromkeys(source.name for source in result.data if source.simulated))
    return f"Simulated data: {', '.join(names)}" if names else ""


def print_result(result: Findings) -> None:
    """Print a result's scores, tables, verdict and warnings."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 140

    def show(grid: Grid, caption: str) -> None:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for name in grid[0]:
            table.add_column(name, overflow="fold")
        for row in grid[1]:
            table.add_row(*row)
        console.print(table)
        if caption:
            console.print(caption, style="dim", end="\n\n")

    console.print(result.title, style="bold")
    if result.scores:
        show(score_grid(result.scores), score_key(result))
    for table in result.tables.values():
        if table.title and 0 < len(table.rows) <= 60:
            console.print(": ".join(filter(None, (table.section, table.title))), style="bold")
            show(table_grid(table.rows), table.caption)
    for note in filter(None, [*result.notes, simulated(result)]):
        console.print(note)
    for warning in result.warnings:
        console.print(f"Warning: {warning}", style="yellow")
