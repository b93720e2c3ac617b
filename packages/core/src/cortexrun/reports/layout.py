"""Where a figure's panels go. All lengths are in inches.

Margins follow from the texts around each panel. Matplotlib's layout engines find them by drawing
every tick several times, which takes longer than all the rest of a report.
"""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

FONT_POINTS = 7.5
LINE = 0.13  # the height of a line of text
TICK = 0.09  # a tick and the gap to its label
GAP = 0.06
_LETTERS_PER_INCH = 16
_PAGE, _LEAST = 8.4, 1.2  # the height of a page, and the least to which a panel shrinks


@dataclass
class Cell:
    """The margins that a panel needs, and its height over its width if that is fixed."""

    left: float = 0.0
    right: float = 0.0
    top: float = 0.0
    bottom: float = 0.0
    shape: float | None = None


@dataclass(frozen=True)
class Box:
    """A panel's place, from the top left corner of the figure."""

    left: float
    top: float
    width: float
    height: float


def text_width(texts: Iterable[str]) -> float:
    """Return the width of the widest line of some texts."""
    return max((_line_width(line) for text in texts for line in text.splitlines()), default=0.0)


def text_height(text: str) -> float:
    """Return the height of a text's lines."""
    return LINE * len(text.splitlines())


def wrapped(text: str, room: float) -> str:
    """Break a text into lines that fit."""
    letters = _LETTERS_PER_INCH * room
    if len(text) < 0.7 * letters or text_width([text]) <= room:
        return text
    return textwrap.fill(text, max(10, int(letters)))


def plot_height(width: float) -> float:
    """Return the height of a plot in a column of this width."""
    return min(2.2, max(1.2, 0.62 * width))


def arrange(cells: Sequence[Cell], columns: int, width: float) -> tuple[list[Box], float]:
    """Place cells of equal width in a grid. Return their boxes, and the height of them all."""
    lefts = [GAP + max(x.left for x in cells[i::columns]) for i in range(columns)]
    rights = [GAP + max(x.right for x in cells[i::columns]) for i in range(columns)]
    inner = max(0.3, (width - sum(lefts) - sum(rights)) / columns)
    rows = [cells[i : i + columns] for i in range(0, len(cells), columns)]
    tops = [GAP + max(x.top for x in row) for row in rows]
    bottoms = [GAP + max(x.bottom for x in row) for row in rows]
    usual = plot_height(width / columns)
    heights = [max(inner * x.shape if x.shape else usual for x in row) for row in rows]
    shrink = min(1, (_PAGE - sum(tops) - sum(bottoms)) / sum(heights))
    boxes, y = [], 0.0
    for row, top, bottom, wanted in zip(rows, tops, bottoms, heights, strict=True):
        height = max(wanted * shrink, min(wanted, _LEAST))
        for i, cell in enumerate(row):
            x = sum(lefts[: i + 1]) + sum(rights[:i]) + i * inner
            if cell.shape:
                narrowed = min(inner, height / cell.shape)
                boxes.append(Box(x, y + top, narrowed, narrowed * cell.shape))
            else:
                boxes.append(Box(x, y + top, inner, height))
        y += top + height + bottom
    return boxes, y


@lru_cache(maxsize=4096)
def _line_width(line: str) -> float:
    font = FontProperties(size=FONT_POINTS)
    return float(text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]) / 72
