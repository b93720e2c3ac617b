"""Figures and the page that holds them."""

import errno
import itertools
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

import cortexrun
from cortexrun import InputError, Result, Score, Table
from cortexrun.figures import Figure, Heatmap, Mosaic, Plot, Series
from cortexrun.reports import drawing
from cortexrun.reports.opening import opening

TILES = {"fields": np.random.default_rng(0).standard_normal((6, 8, 5))}


def drawn(*panels, columns=3):
    with drawing.styled():
        return drawing.draw(Figure(name="x", title="X", panels=panels, columns=columns), TILES)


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
    lines = drawn(Plot(series=series)).axes[0].lines[: len(series)]
    assert len({(x.get_linestyle(), x.get_marker()) for x in lines}) == len(series)


def texts(canvas):
    """Return each text around the panels, with its box in inches."""
    renderer = FigureCanvasAgg(canvas).get_renderer()
    found = [x for axes in canvas.axes for x in axes.get_children() if isinstance(x, Text)]
    inches = canvas.dpi_scale_trans.inverted()
    return [
        (x.get_text(), x.get_window_extent(renderer).transformed(inches))
        for x in found
        if x.get_text()
    ]


WORDY = {"title": "A long title " * 4, "xlabel": "Time since the onset (s)", "ylabel": "Rate " * 9}
NAMED = {f"my_learner.py:Variant{n}": n for n in range(1, 4)}
PANELS = [
    Plot(series=[line(label=f"a rather long label for line {n}") for n in range(4)], **WORDY),
    Plot(series=[line(y=[1e-4, 3e-3, 2e4])], xticks=NAMED, ylog=True),
    Heatmap(x=[1, 2, 3], y=[1, 2, 3], values=np.eye(3), yticks=NAMED, label="Mean error " * 3),
    Mosaic(**WORDY),
]


@pytest.mark.parametrize("panel", PANELS, ids=range(len(PANELS)))
@pytest.mark.parametrize("count", [1, 6])
def test_all_text_fits_a_journals_page_and_none_overlaps(panel, count):
    canvas = drawn(*[panel] * count, columns=2)
    with drawing.styled():
        ink = canvas.get_tightbbox(FigureCanvasAgg(canvas).get_renderer())
        placed = texts(canvas)
    assert min(ink.x0, ink.y0) >= 0
    assert ink.x1 <= canvas.get_figwidth() in (3.5, 7.2)
    assert ink.y1 <= canvas.get_figheight() < 9.2
    assert len(placed) > 3 * count
    assert [(a, b) for (a, x), (b, y) in itertools.combinations(placed, 2) if x.overlaps(y)] == []


@pytest.mark.parametrize("log", [False, True])
def test_each_tick_stands_at_the_value_that_it_names(log):
    canvas = drawn(Plot(series=[line(x=[1, 20, 400], y=[-0.3, 0.1, 0.25])], xlog=log))
    (axes,) = canvas.axes
    to_data = canvas.dpi_scale_trans + axes.transData.inverted()
    ticks = [(float(text.replace("\N{MINUS SIGN}", "-")), box) for text, box in texts(canvas)]
    assert len(ticks) >= 6
    for value, box in ticks:
        x, y = to_data.transform(box.get_points().mean(axis=0))
        named = y if x < axes.get_xlim()[0] else x
        assert named == pytest.approx(value, rel=0.02, abs=0.01)


@pytest.mark.parametrize("origin", ["upper", "lower"])
def test_a_mosaics_axes_count_the_bins_of_its_lower_left_tile(origin, monkeypatch):
    fields = np.zeros((4, 8, 5))
    fields[2, 6, 3] = 1
    monkeypatch.setitem(TILES, "fields", fields)
    canvas = drawn(Mosaic(columns=2, origin=origin, palette="grey", tile_width="2 mm"))
    FigureCanvasAgg(canvas).draw()
    pixels = np.asarray(canvas.canvas.buffer_rgba())[::-1, :, 0]
    places = canvas.axes[0].transData.transform([(3, 6), (3, 5), (2, 6)]).astype(int)
    assert [pixels[y, x] for x, y in places] == [255, 0, 0]
    assert {"2 mm", "Intensity"} <= {text for text, _ in texts(canvas)}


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
    assert page.index("A detail.") < page.index("undecided") < page.index("Someone&#39;s paper")
    pdf, _, csv = (tmp_path / name for name in re.findall(r'href="(.*?)"', page))
    assert b"/FontFile2" in pdf.read_bytes()  # embedded TrueType, as journals ask
    assert pd.read_csv(csv)["y"].tolist() == [3, 1, 2]


def test_a_full_disk_while_drawing_is_named(tmp_path, monkeypatch):
    def write_bytes(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    result = Result("Title", figures=[Figure(name="f", title="F", panels=[Plot(series=[line()])])])
    with pytest.raises(InputError, match=r"No space left on device\. Free space"):
        result.save(tmp_path / "run")
    assert list(tmp_path.iterdir()) == []


def test_redraw_replaces_labels_and_keeps_the_run_as_it_was(tmp_path):
    panel = Plot(series=[line()], xlabel="Weight (peak = 1)")
    figures = [Figure(name="f", title="F", panels=[panel])]
    Result("T", figures=figures, settings={"seed": 3}).save(tmp_path / "run", report=False)
    labels = ["model=Mouse <V1> #1 $", "Weight (peak = 1)=w = \x07"]
    cortexrun.run("redraw", folder=tmp_path / "run", labels=labels, out=tmp_path / "new")
    shown = {x.text for x in ElementTree.parse(tmp_path / "new/figures/f.svg").iter()}
    assert {"Mouse <V1> #1 $", "w = ?"} <= shown
    assert cortexrun.load(tmp_path / "new").settings == {"seed": 3}
    with pytest.raises(InputError, match=r"one of .*model"):
        cortexrun.run("redraw", folder=tmp_path / "run", labels="modle=x")


def test_a_wide_table_is_shown_in_blocks_that_each_name_their_rows():
    rows = pd.DataFrame(
        {"Measure": ["m"]} | {f"run{i}": [f"{i} (0.451 to 0.573)"] for i in range(12)}
    )
    page = Result("T", tables={"wide": Table(rows, "Wide")})._repr_html_()
    assert page.count("<th>Measure</th>") == 2
    assert re.findall(r"<td>(\d+) ", page) == [str(i) for i in range(12)]


@pytest.mark.usefixtures("toy")
def test_a_run_prints_first_how_near_the_cells_it_is_and_defines_its_terms(command, tmp_path):
    np.save(tmp_path / "mine.npy", cortexrun.run("toy").fields)
    _, printed, _ = command("measure", "toy", tmp_path / "mine.npy", "--out", tmp_path / "out")
    assert printed.splitlines()[1].startswith("These fields match the cells")
    assert "learning" not in printed
    assert all(x in " ".join(printed.split()) for x in ("L1 is the distance", "sampling floor"))


def test_the_opening_names_a_negative_score_that_cannot_be_tested():
    slope = Score(name="s", label="Slope", value=-1, low=-2, high=-0.5, goal=1.0, against="cats")
    assert "Slope is -1." in " ".join(opening([slope]))


@pytest.mark.parametrize(
    ("numbers", "fits"),
    [
        ({"value": 0.3, "floor95": 0.4, "unit": "L1"}, True),
        ({"value": 1.1, "floor95": 1.3, "unit": "L1"}, None),
        ({"value": 1.5, "floor95": 1.3, "unit": "L1"}, False),
        ({"value": 17, "low": 14, "high": 20, "goal": 15.0}, True),
        ({"value": 50, "low": 4, "high": 54, "goal": 15.0}, None),
    ],
)
def test_a_score_too_imprecise_to_miss_is_no_match(numbers, fits):
    assert cortexrun.Score(name="x", label="x", **numbers).fits_cells() is fits
