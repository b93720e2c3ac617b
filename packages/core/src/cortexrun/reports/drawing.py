"""Drawing figures with matplotlib, and writing out their numbers."""

import io
import itertools
import math
import string
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure as Canvas
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend_handler import HandlerTuple
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from cortexrun.figures import Figure, Heatmap, Mosaic, Plot, Series
from cortexrun.reports import typeface
from cortexrun.tables import write_table

COLUMN_INCHES, WIDTH_INCHES = 3.5, 7.2  # one journal column, and two
_PAGE_INCHES, _LEAST_INCHES = 8.4, 1.6  # the height of a page's panels, and of the lowest plot
_SLANTED_LETTERS = 14
_STYLE: dict[Any, Any] = {
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # spares a search for what the title would cover
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "legend.fontsize": 6.5,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 2.5,
    "pdf.fonttype": 42,
    "svg.hashsalt": "cortexrun",
    "text.parse_math": False,  # a dollar in a file name stays text
}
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


def styled() -> AbstractContextManager[None]:
    """Return the context in which to draw and save a figure, whatever the user's own style."""
    return matplotlib.style.context(["default", _STYLE, {"font.family": typeface.family()}])


def as_svg(figure: Figure, arrays: Mapping[str, np.ndarray], stamp: str = "") -> bytes:
    """Draw a figure as SVG."""
    with styled():
        return _svg(draw(figure, arrays, stamp))


def save_figure(
    figure: Figure, arrays: Mapping[str, np.ndarray], folder: Path, stamp: str
) -> bytes:
    """Write a figure as PDF, CSV and SVG, and return the SVG. `stamp` is printed in its corner."""
    with styled():
        canvas = draw(figure, arrays, stamp)
        svg = _svg(canvas)
        canvas.savefig(folder / f"{figure.name}.pdf", metadata={"CreationDate": None})
    (folder / f"{figure.name}.svg").write_bytes(svg)
    write_table(pd.concat(_numbers(figure, arrays)), folder / f"{figure.name}.csv")
    return svg


def _svg(canvas: Canvas) -> bytes:
    canvas.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return file.getvalue()


def draw(figure: Figure, arrays: Mapping[str, np.ndarray], stamp: str = "") -> Canvas:
    """Lay out a figure's panels, one or two journal columns wide, with one legend below."""
    panels = figure.panels
    columns = min(figure.columns, len(panels))
    rows = [panels[i : i + columns] for i in range(0, len(panels), columns)]
    wide = columns > 1 or all(isinstance(panel, Mosaic) for panel in panels)
    width = (WIDTH_INCHES if wide else COLUMN_INCHES) / columns
    heights = [max(_height(panel, arrays, width) for panel in row) for row in rows]
    shrink = min(1, _PAGE_INCHES / sum(heights))
    heights = [max(height * shrink, min(height, _LEAST_INCHES)) for height in heights]
    for index, row in enumerate(rows):  # room for turned labels
        lines = [x for panel in row for label in _turned(panel, width) for x in label.split("\n")]
        heights[index] += 0.045 * max(map(len, lines), default=0)
    canvas = Canvas(figsize=(width * columns, sum(heights) + 0.2), layout="constrained", dpi=150)
    FigureCanvasAgg(canvas)  # keeps one renderer, and with it the sizes of the texts
    grid = canvas.add_gridspec(len(rows), columns, height_ratios=heights)
    roles = {series.role for x in panels if isinstance(x, Plot) for series in x.series}
    others = {"": 0} if "model" in roles else {}  # their first look is much like the model's
    legend: dict[str, dict[str, Any]] = {}
    scales: dict[Any, list[QuadMesh]] = {}
    for index, panel in enumerate(panels):
        axes = canvas.add_subplot(grid[divmod(index, columns)])
        if isinstance(panel, Plot):
            for series, handle in zip(panel.series, _plot(axes, panel, others), strict=True):
                legend.setdefault(series.label, {}).setdefault(series.kind, handle)
        elif isinstance(panel, Heatmap):
            mesh = _heatmap(axes, panel)
            scales.setdefault((panel.label, panel.diverging, mesh.get_clim()), []).append(mesh)
        else:
            _mosaic(axes, panel, arrays[panel.array])
        letter = f"({string.ascii_lowercase[index]})" if 1 < len(panels) <= 26 else ""
        _label(axes, panel, letter, width)
    for (label, *_), meshes in scales.items():
        # Panels that all have one scale share its bar.
        for group in [meshes] if len(meshes) == len(panels) else [[mesh] for mesh in meshes]:
            beside: Any = [mesh.axes for mesh in group]
            canvas.colorbar(group[0], ax=beside, label=label, aspect=25)
    _legend(canvas, {label: tuple(marks.values()) for label, marks in legend.items() if label})
    if stamp:
        canvas.suptitle(stamp, x=0.995, ha="right", fontsize=7)
    _freeze_layout(canvas)
    return canvas


def _label(axes: Axes, panel: Plot | Heatmap | Mosaic, letter: str, width: float) -> None:
    axes.set(xlabel=panel.xlabel, ylabel=panel.ylabel)
    room = 17 * (width - {Plot: 0.55, Heatmap: 0.8, Mosaic: 0}[type(panel)])  # letters of a title
    axes.set_title(textwrap.fill(f"{letter} {panel.title}".strip(), max(18, int(room))))
    for axis, ticks in ((axes.xaxis, panel.xticks), (axes.yaxis, panel.yticks)):
        if ticks is not None:
            axis.set_ticks(list(ticks.values()), list(ticks))
            axis.set_ticks([], minor=True)
    if turned := _turned(panel, width):
        # Long slanted labels would push the panel aside.
        long = max(map(len, turned)) > _SLANTED_LETTERS
        look: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticklabels(turned, **({"rotation": 90} if long else look))


def _turned(panel: Plot | Heatmap | Mosaic, width: float) -> list[str]:
    """Return the labels of the x axis if they do not fit side by side, the longest on two lines."""
    labels = list(panel.xticks or ())
    if sum(len(x) + 1 for x in labels) <= (7 if isinstance(panel, Heatmap) else 13) * width:
        return []
    if len(labels) > 2.5 * width:
        return labels
    return [textwrap.fill(x, max(_SLANTED_LETTERS + 4, len(x) // 2 + 4)) for x in labels]


def _legend(canvas: Canvas, marks: dict[str, Any]) -> None:
    """List each label once, with its line, its points and its bars side by side."""
    if not marks:
        return
    length = 0.6 + 1.8 * max(map(len, marks.values()))
    fit = max(1, int(canvas.get_figwidth() * 18 // (max(map(len, marks)) + 2 * length + 4)))
    lines = math.ceil(len(marks) / fit)
    canvas.set_figheight(canvas.get_figheight() + 0.14 * lines)
    place: Any = "outside lower center"
    canvas.legend(
        list(marks.values()),
        list(marks),
        loc=place,
        ncols=math.ceil(len(marks) / lines),
        handlelength=length,
        handler_map={tuple: HandlerTuple(ndivide=None)},
    )


def _freeze_layout(canvas: Canvas) -> None:
    """Lay out the figure once. Left to itself, each save would do so and draw everything twice."""
    for axes in canvas.axes:
        for spine in axes.spines.values():
            spine.set_in_layout(False)  # measuring one lays out all of its ticks again
    ConstrainedLayoutEngine().execute(canvas)
    canvas.set_layout_engine(None)


def _height(
    panel: Plot | Heatmap | Mosaic, arrays: Mapping[str, np.ndarray], width: float
) -> float:
    if not isinstance(panel, Mosaic):
        return min(2.8, max(1.7, 0.85 * width))
    rows, columns = _sheet(panel, arrays[panel.array]).shape[:2]
    return float(min(8.0, width * panel.aspect * rows / columns + 0.3))


def _plot(axes: Axes, panel: Plot, others: dict[str, int]) -> list[Any]:
    """Draw a plot, and return a mark of each series for the legend."""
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
    for axis, log, scale in (
        (axes.xaxis, panel.xlog, axes.set_xscale),
        (axes.yaxis, panel.ylog, axes.set_yscale),
    ):
        if log and axis.get_data_interval()[1] > 0:
            scale("log")
            low, high = axis.get_view_interval()
            subs = (1, 2, 5) if high / low < 60 else (1, 3) if high / low < 600 else (1,)
            axis.set_major_locator(LogLocator(subs=subs))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_locator(NullLocator())
        else:
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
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


def _heatmap(axes: Axes, panel: Heatmap) -> QuadMesh:
    values = np.ma.masked_invalid(panel.values)
    limits = panel.limits or (None, None)
    if panel.diverging and not panel.limits and values.count():
        limits = (-abs(values).max(), abs(values).max())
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
    return mesh


def _edges(centres: list[float]) -> np.ndarray:
    if len(centres) == 1:
        return centres[0] + np.array([-0.5, 0.5])
    padded = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return np.asarray((padded[1:] + padded[:-1]) / 2)


def _tiles(panel: Mosaic, array: np.ndarray) -> list[int]:
    return list(range(min(100, len(array)))) if panel.tiles is None else panel.tiles


def _sheet(panel: Mosaic, array: np.ndarray) -> np.ndarray:
    """Colour the tiles and lay them out with white gaps, as (rows, columns, RGB)."""
    tiles = array[_tiles(panel, array)].astype(np.float32)
    if tiles.ndim == 3:
        if panel.palette != "grey":
            peak = np.abs(tiles).max(axis=None if panel.shared_scale else (1, 2), keepdims=True)
            tiles = 0.5 + 0.5 * tiles / np.where(peak > 0, peak, 1)
        tiles = mpl.colormaps["RdBu_r" if panel.palette == "signed" else "gray"](tiles)[..., :3]
    if panel.outline is not None:
        tiles = np.where(np.array(panel.outline)[..., None], tiles, 0.75)
    if panel.origin == "lower":
        tiles = tiles[:, ::-1]
    count, height, width, _ = tiles.shape
    wanted = math.sqrt(2.5 * count * height * panel.aspect / width)
    # Prefer a width near that one which leaves no row part empty.
    columns = panel.columns or min(
        range(1, count + 1), key=lambda n: abs(math.log(n / wanted)) + 0.3 * bool(count % n)
    )
    gap = max(1, width // 16)
    margins = (0, -count % columns), (0, max(1, round(gap / panel.aspect))), (0, gap), (0, 0)
    tiles = np.pad(tiles.clip(0, 1), margins, constant_values=1)
    rows = tiles.reshape(-1, columns, *tiles.shape[1:]).swapaxes(1, 2)
    return rows.reshape(-1, columns * tiles.shape[2], 3)


def _mosaic(axes: Axes, panel: Mosaic, array: np.ndarray) -> None:
    axes.imshow(_sheet(panel, array), aspect=panel.aspect, interpolation="none")
    axes.set(xticks=[], yticks=[], frame_on=False)


def _numbers(figure: Figure, arrays: Mapping[str, np.ndarray]) -> Iterator[pd.DataFrame]:
    """Yield what each panel shows, as rows of one long table."""
    for number, panel in enumerate(figure.panels, start=1):
        where = {"panel": number, "x_label": panel.xlabel, "y_label": panel.ylabel}
        if isinstance(panel, Plot):
            for series in panel.series:
                columns = series.model_dump(include={"x", "y", "low", "high"}, exclude_none=True)
                yield pd.DataFrame({**where, "series": series.label, **columns})
            yield pd.DataFrame()
        elif isinstance(panel, Heatmap):
            x, y = (grid.ravel() for grid in np.meshgrid(panel.x, panel.y))
            values = np.ravel(panel.values)
            yield pd.DataFrame({**where, "series": panel.label, "x": x, "y": y, "value": values})
        else:  # the numbers are in the array's own file
            tiles = _tiles(panel, arrays[panel.array])
            yield pd.DataFrame({"panel": number, "series": f"{panel.array}.npy", "tile": tiles})
