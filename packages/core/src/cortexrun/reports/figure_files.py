"""A figure as SVG, as PDF, and its numbers as CSV."""

import io
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import typst

from cortexrun.figures import Figure, Heatmap, Plot
from cortexrun.reports.drawing import draw, styled
from cortexrun.tables import write_table

_NOT_XML = re.compile(r"[\x00-\x09\x0b-\x1f\ud800-\udfff]")  # as a file's name may hold
_PAGE = b"""
#set document(date: none)
#set page(width: auto, height: auto, margin: 0pt)
#image(bytes(sys.inputs.svg), format: "svg")
"""


def as_svg(figure: Figure, arrays: Mapping[str, np.ndarray], stamp: str = "") -> bytes:
    """Draw a figure as SVG, in which text stays text. `stamp` is printed in its corner."""
    figure = Figure.model_validate(figure.model_dump())  # a copy's new labels were never checked
    figure = figure.relabelled({x: _NOT_XML.sub("?", x) for x in figure.labels()})
    with styled():
        canvas = draw(figure, arrays, stamp)
        canvas.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return file.getvalue()


def save_figure(
    figure: Figure, arrays: Mapping[str, np.ndarray], folder: Path, stamp: str
) -> bytes:
    """Write a figure as SVG, PDF and CSV, and return the SVG."""
    svg = as_svg(figure, arrays, stamp)
    (folder / f"{figure.name}.svg").write_bytes(svg)
    (folder / f"{figure.name}.pdf").write_bytes(_as_pdf(svg))
    write_table(pd.concat(_numbers(figure, arrays)), folder / f"{figure.name}.csv")
    return svg


def _as_pdf(svg: bytes) -> bytes:
    """Convert SVG to PDF with its font embedded, which is far quicker than drawing it again."""
    return typst.compile(_PAGE, font_paths=_fonts(), sys_inputs={"svg": svg.decode()})


@cache
def _fonts() -> typst.Fonts:
    folder = Path(mpl.get_data_path(), "fonts", "ttf")
    return typst.Fonts(
        include_system_fonts=False, include_embedded_fonts=False, font_paths=[folder]
    )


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
            tiles = panel.shown(len(arrays[panel.array]))
            yield pd.DataFrame({"panel": number, "series": f"{panel.array}.npy", "tile": tiles})
