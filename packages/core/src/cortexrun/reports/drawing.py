"""Drawing a whole figure with matplotlib: its panels, their labels, colour bars and legend."""

import math
import string
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure as Canvas
from matplotlib.legend_handler import HandlerTuple

from cortexrun.figures import Figure, Heatmap, Mosaic, Plot
from cortexrun.reports import layout, panels
from cortexrun.reports.edges import Edge
from cortexrun.reports.layout import FONT_POINTS, GAP, LINE, TICK, Box, text_height, text_width
from cortexrun.reports.panels import ColourScale, Ticks

COLUMN_INCHES, WIDTH_INCHES = 3.5, 7.2  # one journal column, and two
_BAR_INCHES, _TALLEST_BAR_INCHES = 0.08, 1.6
_SLANT_DEG, _LONGEST_SLANTED_INCHES = 35, 0.9
_STYLE: dict[Any, Any] = {
    "font.size": FONT_POINTS,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "axes.titlesize": FONT_POINTS,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # spares a search for what the title would cover
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "legend.fontsize": 6.5,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 2.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "cortexrun",
    "text.parse_math": False,  # a dollar in a file name stays text
}


def styled() -> AbstractContextManager[None]:
    """Return the context in which to draw and save a figure, whatever the user's own style."""
    return matplotlib.style.context(["default", _STYLE])


@dataclass
class _Drawn:
    """A panel whose marks are on its axes."""

    panel: Plot | Heatmap | Mosaic
    axes: Axes
    scale: ColourScale | None = None
    scale_bar: tuple[str, int] | None = None
    """Its label, and its length in a tile's columns."""


def draw(figure: Figure, arrays: Mapping[str, np.ndarray], stamp: str = "") -> Canvas:
    """Lay out a figure's panels, one or two journal columns wide, with one legend below."""
    columns = min(figure.columns, len(figure.panels))
    wide = columns > 1 or all(isinstance(panel, Mosaic) for panel in figure.panels)
    width = WIDTH_INCHES if wide else COLUMN_INCHES
    canvas = Canvas(figsize=(width, width), dpi=150)
    drawn, marks = _draw_panels(canvas, figure, arrays)
    if len({x.scale for x in drawn}) == 1:  # one colour bar serves them all
        for other in drawn[: columns - 1] + drawn[columns:]:
            other.scale = None
    letters = string.ascii_lowercase if 1 < len(drawn) <= 26 else ""
    cells = [_label(x, letters[i : i + 1], width / columns) for i, x in enumerate(drawn)]
    boxes, height = layout.arrange(cells, columns, width)
    above = LINE if stamp else 0
    canvas.set_figheight(above + height + _legend(canvas, marks))
    for one, box in zip(drawn, boxes, strict=True):
        _place(canvas, one.axes, box, above)
        if one.scale:
            tall = min(box.height, _TALLEST_BAR_INCHES)
            beside = Box(box.left + box.width + GAP, box.top, _BAR_INCHES, tall)
            _place(canvas, _colour_bar(canvas, one.scale), beside, above)
    if stamp:
        y = 1 - GAP / 2 / canvas.get_figheight()
        canvas.text(0.995, y, stamp, ha="right", va="top", fontsize=7)
    return canvas


def _draw_panels(
    canvas: Canvas, figure: Figure, arrays: Mapping[str, np.ndarray]
) -> tuple[list[_Drawn], dict[str, Any]]:
    """Draw each panel on axes of its own. Return them, and the marks of each label."""
    roles = {series.role for x in figure.panels if isinstance(x, Plot) for series in x.series}
    others = {"": 0} if "model" in roles else {}  # their first look is much like the model's
    marks: dict[str, dict[str, Any]] = {}
    drawn = []
    for panel in figure.panels:
        one = _Drawn(panel, _bare_axes(canvas))
        if isinstance(panel, Plot):
            handles = panels.draw_plot(one.axes, panel, others)
            for series, handle in zip(panel.series, handles, strict=True):
                marks.setdefault(series.label, {}).setdefault(series.kind, handle)
        elif isinstance(panel, Heatmap):
            one.scale = panels.draw_heatmap(one.axes, panel)
        else:
            one.scale = panels.draw_mosaic(one.axes, panel, arrays[panel.array])
            if panel.xticks is None:
                length = arrays[panel.array].shape[2]
                unit = "pixels" if panel.aspect == 1 else "bins"
                one.scale_bar = panel.tile_width or f"{length} {unit}", length
        drawn.append(one)
    return drawn, {label: tuple(kinds.values()) for label, kinds in marks.items() if label}


def _label(drawn: _Drawn, letter: str, room: float) -> layout.Cell:
    """Add the texts around a panel in a column `room` inches wide, and return their margins."""
    panel, axes, cell = drawn.panel, drawn.axes, layout.Cell()
    mosaic = isinstance(panel, Mosaic)
    if isinstance(panel, Mosaic):
        cell.shape = panel.aspect * abs(axes.viewLim.height / axes.viewLim.width)
    height = 0.6 * room * cell.shape if cell.shape else layout.plot_height(room)
    left, below = Edge(axes, "left"), Edge(axes, "bottom")
    left.add_ticks(_ticks(axes.yaxis, panel.yticks, 0 if mosaic else 5))
    left.add_label(layout.wrapped(panel.ylabel, height + 2 * LINE))
    if drawn.scale:
        bar_ticks = text_width(label for label, _ in _bar_ticks(drawn.scale))
        cell.right = GAP + _BAR_INCHES + TICK + bar_ticks + text_height(_bar_label(drawn.scale))
    room = max(0.5, room - left.depth - cell.right - 3 * GAP)

    ticks = _ticks(axes.xaxis, panel.xticks, 0 if mosaic else 5 if room > 1.2 else 3)
    ticks, turn = _turned(ticks, room) if panel.xticks else (ticks, 0)
    below.add_ticks(ticks, turn)
    if drawn.scale_bar:
        below.add_scale_bar(*drawn.scale_bar)
    below.add_label(layout.wrapped(panel.xlabel, room + LINE))
    title = layout.wrapped(f"({letter}) {panel.title}".strip() if letter else panel.title, room)
    axes.set_title(title, pad=4)

    labels = [label for label, _ in ticks]  # those at the ends reach beyond the panel
    overhang = text_width(labels[:2]) * (math.cos(math.radians(turn)) if turn else 0.5)
    cell.left, cell.bottom = max(left.depth, overhang), below.depth
    cell.right = max(cell.right, 0 if turn else min(2 * GAP, text_width(labels[-1:]) / 2))
    cell.top = GAP + text_height(title)
    return cell


def _ticks(axis: Axis, given: Mapping[str, float] | None, most: int) -> Ticks:
    """Return the given ticks, and widen the limits to hold them, or else round numbers."""
    limits = axis.get_view_interval()
    if given:
        axis.set_view_interval(min(*limits, *given.values()), max(*limits, *given.values()))
    if given is not None or not most:
        return list((given or {}).items())
    return panels.number_ticks(limits[0], limits[1], most, log=axis.get_scale() == "log")


def _turned(ticks: Ticks, room: float) -> tuple[Ticks, int]:
    """Return the x ticks, and the degrees by which to turn labels that do not fit side by side."""
    widest, each = text_width(label for label, _ in ticks), room / len(ticks)
    if widest + GAP / 2 <= each:
        return ticks, 0
    if each > 2.5 * LINE:
        ticks = [(layout.wrapped(label, max(1.2, 0.6 * widest)), place) for label, place in ticks]
    # Long slanted labels would push the panel aside.
    return ticks, _SLANT_DEG if widest < _LONGEST_SLANTED_INCHES and each > 1.4 * LINE else 90


def _bar_ticks(scale: ColourScale) -> Ticks:
    return panels.number_ticks(scale.low, scale.high, 4) if scale.low < scale.high else []


def _bar_label(scale: ColourScale) -> str:
    return layout.wrapped(scale.label, _TALLEST_BAR_INCHES)


def _colour_bar(canvas: Canvas, scale: ColourScale) -> Axes:
    axes = _bare_axes(canvas)
    extent = (0, 1, scale.low, scale.high) if scale.low < scale.high else None
    shades = np.linspace(0, 1, 256)[:, None]
    axes.imshow(
        shades, scale.colours, aspect="auto", interpolation="none", origin="lower", extent=extent
    )
    axes.spines[:].set_visible(True)
    right = Edge(axes, "right")
    right.add_ticks(_bar_ticks(scale))
    right.add_label(_bar_label(scale))
    return axes


def _bare_axes(canvas: Canvas) -> Axes:
    axes = canvas.add_axes((0, 0, 1, 1))
    axes.xaxis.set_visible(False)
    axes.yaxis.set_visible(False)
    return axes


def _place(canvas: Canvas, axes: Axes, box: Box, above: float) -> None:
    width, height = canvas.get_size_inches()
    bottom = height - above - box.top - box.height
    axes.set_position((box.left / width, bottom / height, box.width / width, box.height / height))


def _legend(canvas: Canvas, marks: dict[str, Any]) -> float:
    """List each label once, with its line, points and bars side by side. Return the height."""
    if not marks:
        return 0
    length = 0.6 + 1.8 * max(map(len, marks.values()))  # in letters' heights, of 0.09 inches
    beside = 0.09 * (length + 2.8)
    labels = [layout.wrapped(label, canvas.get_figwidth() - beside) for label in marks]
    fit = max(1, int(canvas.get_figwidth() // (0.9 * text_width(labels) + beside)))
    rows = math.ceil(len(marks) / fit)
    canvas.legend(
        list(marks.values()),
        labels,
        loc="lower center",
        ncols=math.ceil(len(marks) / rows),
        handlelength=length,
        handler_map={tuple: HandlerTuple(ndivide=None)},
    )
    return GAP + 1.1 * rows * max(map(text_height, labels))
