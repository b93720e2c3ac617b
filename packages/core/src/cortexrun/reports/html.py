"""The report: one self-contained page, drawn from a result."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from cortexrun.figures import Figure
from cortexrun.findings import Findings
from cortexrun.reports import display
from cortexrun.reports.figure_files import as_svg, save_figure
from cortexrun.support.names import printable
from cortexrun.support.progress import track

_NOTEBOOK_FIGURES = 8
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("cortexrun.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.globals |= {"blocks": display.blocks, "LONG": display.LONG}


def write_report(result: Findings, folder: Path) -> None:
    """Write report.html and figures/ into a folder."""
    (folder / "figures").mkdir()
    svgs = [
        save_figure(figure, result.arrays, folder / "figures", _stamp(result, figure))
        for figure in track(result.figures, "Drawing")
    ]
    page = printable(_html(result, svgs, saved=True))
    (folder / "report.html").write_text(page, encoding="utf-8")


def result_html(result: Findings) -> str:
    """Return the report as a notebook shows it, with its first few figures."""
    figures = result.figures[:_NOTEBOOK_FIGURES]
    svgs = [as_svg(figure, result.arrays, _stamp(result, figure)) for figure in figures]
    return printable(_html(result, svgs, saved=False))


def _stamp(result: Findings, figure: Figure) -> str:
    return "simulated data" if result.shows_simulated(figure) else ""


def _html(result: Findings, svgs: Sequence[bytes], *, saved: bool) -> str:
    tables = {
        name: table for name, table in result.tables.items() if table.title and len(table.rows)
    }
    figures = result.figures[: len(svgs)]
    order = [x.section for x in tables.values()] + [x.section for x in figures]
    sections: dict[str, dict[str, list[Any]]] = {
        name: {"tables": [], "figures": []} for name in sorted(dict.fromkeys(order), key=bool)
    }
    for name, table in tables.items():
        sections[table.section]["tables"].append((name, table, display.table_grid(table.rows)))
    number = 0
    for name, section in sections.items():  # numbered in the order in which they are shown
        for figure, svg in zip(figures, svgs, strict=True):
            if figure.section == name:
                number += 1
                section["figures"].append((number, figure, base64.b64encode(svg).decode()))
    scored = {name for score in result.scores for name in score.metrics()}
    citations = [*result.citations, *(source.citation for source in result.data)]
    return _TEMPLATES.get_template("report.html" if saved else "result.html").render(
        result=result,
        saved=saved,
        simulated=display.simulated(result),
        scores=display.score_grid(result.scores),
        score_key=display.score_key(result),
        sections=sections,
        undrawn=len(result.figures) - len(svgs),
        metrics={k: display.text(x) for k, x in result.metrics.items() if k not in scored},
        seconds={stage: f"{x:.1f}" for stage, x in result.seconds.items()},
        citations=list(dict.fromkeys(filter(None, citations))),
    )
