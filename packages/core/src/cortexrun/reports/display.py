"""How scores and tables read as text, in the terminal and in the report alike."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

from cortexrun.findings import Findings, Score
from cortexrun.lazy import pd

_INTERVAL_KEY = "Intervals are 95 % intervals over units; they leave out how far seeds vary."
L1_KEY = (
    "L1 is the distance between two histograms that each sum to 1: the sum of their differences "
    "over the bins, from 0 if they are equal to 2 if they do not overlap."
)
_FLOOR_KEY = (
    "Floor is the sampling floor: the L1 that a perfect model would score by chance, with this "
    "many cells and units."
)
_FITS_KEY = "A score fits the cells if sampling noise can explain its distance from them."
_CONTROL_KEY = (
    "Random is the score of the random control; the verdict against it is undecided where the "
    "two intervals leave room for a tie."
)
LONG = 24
"""The letters from which a cell of the report's tables is wrapped."""
_PAGE_LETTERS = 132  # a table that fits a window of 1200 pixels
_MOST_ROWS_PRINTED = 60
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


def listed(items: Sequence[str]) -> str:
    """Join items as a sentence does."""
    return " and ".join(filter(None, (", ".join(items[:-1]), items[-1])))


def headings(before: Sequence[str], names: Iterable[str], after: Sequence[str] = ()) -> list[str]:
    """Return a header with users' names between fixed headings, from which they are kept apart."""
    return [*before, *(f"{x}/" if x in (*before, *after) else x for x in names), *after]


def terms(scores: Sequence[Score]) -> str:
    """Define L1 and the floor, if any of the scores has them."""
    used = {
        L1_KEY: any(score.unit == "L1" for score in scores),
        _FLOOR_KEY: any(not math.isnan(score.floor) for score in scores),
    }
    return " ".join(sentence for sentence, needed in used.items() if needed)


def score_key(result: Findings) -> str:
    """Return the sentences that explain a result's table of scores."""
    header = score_grid(result.scores)[0]
    by_column = {
        "Floor": "In brackets is the most that it would score 95 times in 100.",
        "Fits cells": _FITS_KEY,
        "Against random": _CONTROL_KEY,
    }
    sentences = [result.score_key or _INTERVAL_KEY, terms(result.scores)]
    sentences += [sentence for name, sentence in by_column.items() if name in header]
    return " ".join(filter(None, sentences))


def score_grid(scores: Sequence[Score]) -> Grid:
    """Lay out scores, leaving out the columns that none of them fills."""
    columns = {
        "Measure": [labelled(x) for x in scores],
        "Goal": [goal(x) for x in scores],
        "Score": [text(x.value) for x in scores],
        "Interval": [interval(x) for x in scores],
        "Floor": [
            "-" if math.isnan(x.floor) else f"{x.floor:.2f} ({x.floor95:.2f})" for x in scores
        ],
        "Fits cells": [{True: "yes", False: "no", None: "-"}[x.fits_cells()] for x in scores],
        "Random": [text(x.control) for x in scores],
        "Against random": [text(x.against_control()) for x in scores],
        "Paper": [text(x.paper) for x in scores],
    }
    filled = {name: cells for name, cells in columns.items() if set(cells) != {"-"}}
    return list(filled), [list(row) for row in zip(*filled.values(), strict=True)]


def blocks(grid: Grid) -> list[Grid]:
    """Split a table that is too wide for a page. Each block repeats the first column."""
    header, rows = grid
    widths = [
        2 + min(LONG, max(map(len, [*name.split(), *cells]), default=0))
        for name, *cells in zip(header, *rows, strict=True)
    ]
    groups = [[0]]
    for index, width in enumerate(widths[1:], start=1):
        if sum(widths[i] for i in groups[-1]) + width > _PAGE_LETTERS:
            groups.append([0])
        groups[-1].append(index)
    return [([header[i] for i in x], [[row[i] for i in x] for row in rows]) for x in groups]


def table_grid(table: pd.DataFrame) -> Grid:
    """Lay out a table."""
    rows = table.itertuples(index=False)
    return [str(name) for name in table], [[text(value) for value in row] for row in rows]


def simulated(result: Findings) -> str:
    """Return the words that mark a result made from simulated data, or nothing."""
    names = list(dict.fromkeys(source.name for source in result.data if source.simulated))
    return f"Simulated data: {', '.join(names)}" if names else ""


def print_result(result: Findings) -> None:
    """Print a result's verdict, and then its scores, tables, notes and warnings."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 140

    def show(grid: Grid, caption: str) -> None:
        for header, rows in blocks(grid):
            table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
            for name in header:
                table.add_column(name, overflow="fold")
            for row in rows:
                table.add_row(*row)
            console.print(table)
        if caption:
            console.print(caption, style="dim", end="\n\n")

    console.print(result.title, style="bold")
    if result.notes:
        console.print(result.notes[0], end="\n" if result.scores else "\n\n")
    if result.scores:
        show(score_grid(result.scores), score_key(result))
    for table in result.tables.values():
        if table.title and 0 < len(table.rows) <= _MOST_ROWS_PRINTED:
            console.print(": ".join(filter(None, (table.section, table.title))), style="bold")
            show(table_grid(table.rows), table.caption)
    for note in filter(None, [*result.notes[1:], simulated(result)]):
        console.print(note)
    for warning in result.warnings:
        console.print(f"Warning: {warning}", style="yellow")
