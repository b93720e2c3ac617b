"""Drawing the marks of one panel: a plot, a heat map or a mosaic."""

import itertools
import math
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from cortexrun.figures import Heatmap, Mosaic, Plot, Series

_PALETTES = {"signed": "RdBu_r", "signed-grey": "gray", "grey": "gray"}
_OUTSIDE_GREY = 191
# Colour, line style and marker. Any two differ in more than colour.
_LOOKS = {
    "model": ("#0b4f8a", "-", "o"),
    "animal": ("#b8431b", "--", "^"),
    "paper": ("#1b7a4a", "-.", "s"),
    "control": ("#666666", ":", "x"),
}
_OTHER_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#000000", "#56b4e9")
_OTHER_LINES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_OTHER_MARKERS = "osD^vP<X>"


Ticks = list[tuple[str, float]]
"""Labels, each with its position."""


class ColourScale(NamedTuple):
    """What a colour bar shows."""

    label: str
    colours: str
    low: float
    high: float


def number_ticks(low: float, high: float, most: int = 5, *, log: bool = False) -> Ticks:
    """Return round numbers between two limits, at up to `most` steps."""
    low, high = sorted((low, high))
    if log and high / low > 4:
        roomy = 60 if high < 1000 else 15  # labels of four digits need more space
        subs = (1, 2, 5) if high / low < roomy else (1, 3) if high / low < 600 else (1,)
        values = LogLocator(subs=subs, numticks=9).tick_values(low, high)
    else:
        values = MaxNLocator(most, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
    slack = 1e-9 * (low if log else high - low)
    inside = [0.0 if abs(x) < slack else x for x in values if low - slack <= x <= high + slack]
    return [(f"{x:.7g}".replace("-", "\N{MINUS SIGN}"), x) for x in inside]


def draw_plot(axes: Axes, panel: Plot, others: dict[str, int]) -> list[Any]:
    """Draw a plot, and return a mark of each series for the legend.

    `others` numbers the labels of the role `other`, so that each keeps its look in all panels.
    """
    marks = []
    bars = [series for series in panel.series if series.kind == "bars"]
    for series in panel.series:
        look: tuple[str, Any, str]
        if series.role == "other":
            n = others.setdefault(series.label, len(others))
            look = _OTHER_COLOURS[n % 7], _OTHER_LINES[n % 5], _OTHER_MARKERS[n % 9]
        else:
            look = _LOOKS[series.role]
        if series.kind == "bars":
            place = bars.index(series)
            marks.append(_bars(axes, series, look[0], place, len(bars), log=panel.xlog))
        else:
            marks.append(_marks(axes, series, *look))
    if panel.xlog and axes.xaxis.get_data_interval()[1] > 0:
        axes.set_xscale("log")
    if panel.ylog and axes.yaxis.get_data_interval()[1] > 0:
        axes.set_yscale("log")
    if panel.xlim:
        axes.set_xlim(panel.xlim)
    if panel.ylim:
        axes.set_ylim(panel.ylim)
    return marks


def _marks(axes: Axes, series: Series, colour: str, line: Any, marker: str) -> Any:
    style: dict[str, Any] = {"color": colour}
    style["zorder"] = 4 if series.role == "animal" else 3 if series.role == "model" else 2
    if series.kind == "points":
        face = colour if series.role == "animal" else "none"
        style |= {"linestyle": "", "marker": marker, "mfc": face, "mew": 0.7}
        style["markersize"] = 3 if len(series.x) > 12 else 4.5
    else:
        marked = series.role == "other" or len(series.x) == 1
        style |= {"linestyle": line, "marker": marker if marked else None}
        style["markevery"] = 1 if len(series.x) <= 25 else len(series.x) // 10
    (mark,) = axes.plot(series.x, series.y, **style)
    if series.low is not None and series.high is not None:
        if series.kind == "points":
            axes.vlines(series.x, series.low, series.high, color=colour, linewidth=0.7)
        else:
            axes.fill_between(series.x, series.low, series.high, color=colour, alpha=0.18, lw=0)
    return mark


def _bars(axes: Axes, series: Series, colour: str, place: int, count: int, *, log: bool) -> Any:
    centres = np.log(series.x) if log else np.array(series.x)
    gaps = np.abs(np.diff(centres)) if len(centres) > 1 else np.ones(1)
    width = 0.88 * np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]])[: len(centres)] / count
    left = centres + width * (place - count / 2)
    left, right = (np.exp(x) if log else x for x in (left, left + width))
    style: dict[str, Any] = {"facecolor": "#c4c4c4", "linewidth": 0}
    if series.role != "animal":
        hatch = ("", "////", "....", "xxxx", "\\\\\\\\")[place % 5]
        style |= {"facecolor": colour, "hatch": hatch, "edgecolor": "white"}
    # One outline for all the bars, which is many times quicker than a rectangle for each.
    x = np.column_stack([left, left, right, right]).ravel()
    y = np.outer(np.nan_to_num(series.y), [0, 1, 1, 0]).ravel()
    (mark,) = axes.fill(x, y, **style)
    mark.sticky_edges.y.append(0)
    if series.low is not None and series.high is not None:
        axes.vlines((left + right) / 2, series.low, series.high, color="black", linewidth=0.7)
    return mark


def draw_heatmap(axes: Axes, panel: Heatmap) -> ColourScale:
    """Draw a heat map."""
    values = np.ma.masked_invalid(panel.values)
    limits = panel.limits or (None, None)
    if panel.diverging and not panel.limits and values.count():
        limits = (-float(abs(values).max()), float(abs(values).max()))
    colours = "RdBu_r" if panel.diverging else "viridis"
    look: dict[str, Any] = {"edgecolors": "face", "linewidth": 0.4}  # no seams between the cells
    if values.size > 400:
        look = {"rasterized": True}
    mesh = axes.pcolormesh(_edges(panel.x), _edges(panel.y), values, cmap=colours, **look)
    mesh.set_clim(*limits)
    if panel.annotate:
        for (i, y), (j, x) in itertools.product(enumerate(panel.y), enumerate(panel.x)):
            if math.isfinite(value := panel.values[i][j]):
                dark = np.dot(mesh.to_rgba(np.array([value]))[0, :3], (0.3, 0.6, 0.1)) < 0.5
                ink = "white" if dark else "black"
                axes.text(x, y, f"{value:.2f}", ha="center", va="center", color=ink, fontsize=6)
    return ColourScale(panel.label, colours, *(x or 0.0 for x in mesh.get_clim()))


def _edges(centres: list[float]) -> np.ndarray:
    if len(centres) == 1:
        return centres[0] + np.array([-0.5, 0.5])
    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return np.asarray((padded[1:] + padded[:-1]) / 2)


def draw_mosaic(axes: Axes, panel: Mosaic, array: np.ndarray) -> ColourScale | None:
    """Draw a mosaic. The axes count the columns and rows of the tile at the lower left."""
    tiles = array[panel.shown(len(array))].astype(np.float32)
    sheet = _sheet(panel, tiles)
    rows, columns = sheet.shape[:2]
    last = tiles.shape[1] - 0.5
    bottom, top = (-0.5, rows - 0.5) if panel.origin == "lower" else (last, last - rows)
    extent = (-0.5, columns - 0.5, bottom, top)
    axes.imshow(sheet, aspect="auto", interpolation="none", extent=extent)
    axes.set_frame_on(False)
    if tiles.ndim == 4:
        return None
    colours = _PALETTES[panel.palette]
    if panel.palette == "grey":
        return ColourScale(panel.label or "Intensity", colours, 0, 1)
    if panel.shared_scale:
        peak = float(np.abs(tiles).max())
        return ColourScale(panel.label or "Weight", colours, -peak, peak)
    return ColourScale(panel.label or "Weight (peak = 1)", colours, -1, 1)


def _sheet(panel: Mosaic, tiles: np.ndarray) -> np.ndarray:
    """Colour the tiles and lay them out with white gaps, as bytes (rows, columns, RGB)."""
    if tiles.ndim == 3:
        if panel.palette != "grey":
            peak = np.abs(tiles).max(axis=None if panel.shared_scale else (1, 2), keepdims=True)
            tiles = 0.5 + 0.5 * tiles / np.where(peak > 0, peak, 1)
        tiles = mpl.colormaps[_PALETTES[panel.palette]](tiles, bytes=True)[..., :3]
    else:
        tiles = (255 * np.nan_to_num(tiles).clip(0, 1)).round().astype(np.uint8)
    if panel.outline is not None:
        tiles = np.where(np.array(panel.outline)[..., None], tiles, _OUTSIDE_GREY)
    if panel.origin == "lower":
        tiles = tiles[:, ::-1]
    count, height, width, _ = tiles.shape
    wanted = math.sqrt(2.5 * count * height * panel.aspect / width)
    # Prefer a width near that one which leaves no row part empty.
    columns = panel.columns or min(
        range(1, count + 1), key=lambda n: abs(math.log(n / wanted)) + 0.3 * bool(count % n)
    )
    gap = max(1, width // 16)
    row_gap = max(1, round(gap / panel.aspect))
    margins = (0, -count % columns), (0, row_gap), (0, gap), (0, 0)
    tiles = np.pad(tiles, margins, constant_values=255)
    rows = tiles.reshape(-1, columns, *tiles.shape[1:]).swapaxes(1, 2)
    return rows.reshape(-1, columns * tiles.shape[2], 3)[:-row_gap, :-gap]
