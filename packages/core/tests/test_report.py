"""Figures and the page that holds them."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from cortexrun import Result, Score
from cortexrun.figures import Figure, Heatmap, Plot, Series
from cortexrun.reports import drawing


def drawn(*panels, columns=3):
    with drawing.styled():
        return drawing.draw(Figure(name="x", title="X", panels=panels, columns=columns), {})


def line(role="model", **more):
    return Series(**{"label": role, "x": [1, 2, 3], "y": [3, 1, 2], "role": role, **more})


def test_each_bar_reaches_its_own_value_and_a_missing_one_is_absent():
    canvas = drawn(Plot(series=[line("animal", kind="bars", x=[1, 2, 4], y=[3, np.nan, -2])]))
    inside = canvas.axes[0].patches[0].get_path().contains_point
    assert all(map(inside, [(1, 2.9), (4, -1.9)]))
    assert not any(map(inside, [(1, 3.1), (1.5, 0.1), (2, 0.1), (4, -2.1), (4, 0.1)]))


@pytest.mark.parametrize("kind", ["line", "points"])
def test_the_roles_differ_without_colour(kind):
    dense = {"x": range(40), "y": range(40), "kind": kind}
    series = [line(role, **dense) for role in ("model", "animal", "paper", "control")]
    series += [line("other", label=f"other {n}", **dense) for n in range(5 * (kind == "line"))]
    lines = drawn(Plot(series=series)).axes[0].lines
    assert len({(x.get_linestyle(), x.get_marker()) for x in lines}) == len(series)


@pytest.mark.parametrize(("count", "width"), [(1, 3.5), (8, 7.2)])
def test_a_figure_and_all_its_text_fit_a_journals_page(count, width):
    series = [line(label=f"a rather long label for line {n}") for n in range(4)]
    panel = Plot(series=series, title="A long title " * 5, xlabel="Time (s)", ylabel="Rate (Hz)")
    canvas = drawn(*[panel] * count, columns=2)
    with drawing.styled():
        ink = canvas.get_tightbbox(FigureCanvasAgg(canvas).get_renderer())
    assert min(ink.x0, ink.y0) >= 0
    assert ink.x1 <= canvas.get_figwidth() == width
    assert ink.y1 <= canvas.get_figheight() < 9.2


@pytest.mark.parametrize(("limits", "bars"), [((0, 9), 1), (None, 2)])
def test_heat_maps_share_a_colour_bar_only_if_they_share_its_scale(limits, bars):
    panels = [Heatmap(x=[0, 1], y=[0], values=[[1, top]], limits=limits) for top in (2, 9)]
    assert len(drawn(*panels).axes) == 2 + bars


def test_a_report_opens_with_its_verdict_and_links_to_files_that_hold_its_numbers(tmp_path):
    result = Result(
        "Title",
        notes=["The verdict.", "A detail."],
        scores=[Score(name="a", label="A", value=0.5, low=0.4, high=0.6, control=0.55)],
        figures=[Figure(name="f", title="F", panels=[Plot(series=[line()], xlabel="Å (µm²)")])],
        citations=["Someone's paper"],
    )
    page = (result.save(tmp_path) / "report.html").read_text(encoding="utf-8")
    assert 'class="verdict">The verdict.' in page
    assert page.index("A detail.") < page.index("0.55 *") < page.index("Someone&#39;s paper")
    pdf, _, csv = (tmp_path / name for name in re.findall(r'href="(.*?)"', page))
    assert b"/FontFile2" in pdf.read_bytes()  # embedded TrueType, as journals ask
    assert pd.read_csv(csv)["y"].tolist() == [3, 1, 2]
