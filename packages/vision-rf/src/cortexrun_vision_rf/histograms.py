"""The five measures against macaque simple cells, and the pixel scale that two of them share."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cortexrun import Measurement
from cortexrun.figures import Figure, Plot
from cortexrun.lazy import np, pd
from cortexrun.stats import Histogram, l1_distance, plot_histogram, score_histograms
from cortexrun_vision_rf import physiology


class Quantity(NamedTuple):
    """One of the five: its name in the published table, its column of units.csv, and its label."""

    name: str
    column: str
    label: str
    unit: str


FIVE = (
    Quantity("sf_bandwidth", "sf_bandwidth_octaves", "Frequency bandwidth", "octaves"),
    Quantity("orientation_bandwidth", "orientation_bandwidth_deg", "Orientation bandwidth", "deg"),
    Quantity("aspect_ratio", "aspect_ratio", "Aspect ratio", "along/across"),
    Quantity("length", "length_arcmin", "Length", "arcmin"),
    Quantity("peak_sf", "peak_sf_cycles_per_deg", "Peak frequency", "cycles/deg"),
)
IN_PIXELS = {"length_arcmin": "length_px", "peak_sf_cycles_per_deg": "peak_sf_cycles_per_px"}
CELL_COLUMNS = (*(measure.column for measure in FIVE), *IN_PIXELS.values())

Columns = Mapping[str, "np.ndarray"]


def reasons_to_drop(table: pd.DataFrame) -> np.ndarray:
    """Say for each unit why it lacks one of the five measures, or "" if it has them all."""
    reasons = {
        "the field is constant": table["peak_sf_cycles_per_px"].isna(),
        "the spectrum peaks at zero frequency": table["peak_sf_cycles_per_px"] == 0,
        "the spectrum is above half height at Nyquist": table["sf_bandwidth_octaves"].isna(),
        "the orientation tuning has no width": table["orientation_bandwidth_deg"].isna(),
        "the envelope never falls to half height": table["aspect_ratio"].isna(),
    }
    return np.select(list(reasons.values()), list(reasons), default="")


def in_visual_angle(column: str, pixel_values: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    """Convert lengths or frequencies from pixels, at `scale` arcmin per pixel."""
    return np.asarray(pixel_values * (scale if column == "length_arcmin" else 60 / scale))


def fit_scale(table: pd.DataFrame, cells: Columns, to: Sequence[Quantity] = FIVE[3:]) -> float:
    """Return the arcmin per pixel that minimises the summed L1 of length and peak frequency.

    If the user's cells give only one of the two, it alone sets the scale: they may be of an animal
    that sees far more coarsely than the macaque.
    """
    measured = table[reasons_to_drop(table) == ""]
    if measured.empty:
        return math.nan
    scales = np.geomspace(0.05, 5000, 801)  # steps of 1.4 %
    error = np.zeros(len(scales))
    for measure in [x for x in to if x.column in cells] or to:
        reference = _reference(measure, cells)
        # Moving the bin edges is much cheaper than binning every unit at every scale.
        per_pixel = in_visual_angle(measure.column, np.ones(1), scales)
        edges = reference.inner_edges / per_pixel[:, None]
        below = np.searchsorted(np.sort(measured[IN_PIXELS[measure.column]]), edges)
        error += l1_distance(np.diff(below, prepend=0, append=len(measured)), reference.weights)
    best = scales[np.isclose(error, error.min())]
    return float(best[len(best) // 2])


def compare(table: pd.DataFrame, scale: float, cells: Columns, seed: int) -> Measurement:
    """Score the units of a `measure_widths` table that have all five measures."""
    return _compare(table, dict.fromkeys(IN_PIXELS, scale), cells, seed)


def compare_as_in_paper(table: pd.DataFrame, side: int, seed: int) -> Measurement:
    """Score a table with pixels taken for arcmin, and cycles per patch for cycles per degree.

    One more score fits a scale to each of the two, which the authors' code leaves to be done.
    """
    found = _compare(table, dict(zip(IN_PIXELS, (1, 60 / side), strict=True)), {}, seed)
    scales = {measure.column: fit_scale(table, {}, [measure]) for measure in FIVE[3:]}
    fitted = _compare(table, scales, {}, seed)
    names = {"name": "two_scales_l1", "label": "Mean of the five, with two fitted scales"}
    return replace(
        found,
        scores=[*found.scores, fitted.scores[0].model_copy(update=names)],
        metrics={**found.metrics, "two_scales_l1_from_paper": fitted.metrics["mean_l1_from_paper"]},
    )


def _compare(
    table: pd.DataFrame, scales: Mapping[str, float], cells: Columns, seed: int
) -> Measurement:
    angular = {
        c: in_visual_angle(c, table[px].to_numpy(), scales[c]) for c, px in IN_PIXELS.items()
    }
    # The user's cells may be given in the model's pixels too.
    cells = {
        c: in_visual_angle(c, cells[px], scales[c]) for c, px in IN_PIXELS.items() if px in cells
    } | dict(cells)
    dropped = reasons_to_drop(table)
    measured = table.assign(**angular)[dropped == ""]
    pairs, scores, panels, from_paper = [], [], [], []
    for measure in FIVE:
        values, reference = measured[measure.column].to_numpy(), _reference(measure, cells)
        paper = None if measure.column in cells else physiology.paper_model(measure.name)
        paper_l1 = math.nan if paper is None else float(l1_distance(paper, reference.weights))
        label = f"{measure.label} against {reference.label}"
        from_paper.append(reference.distance(values, paper))
        pairs.append((values, reference))
        scores.append(score_histograms(f"{measure.name}_l1", label, pairs[-1:], seed, paper_l1))
        panel = plot_histogram(values, reference, f"{measure.label} ({measure.unit})", paper)
        panels.append(with_octave_axis(panel) if measure.name == "peak_sf" else panel)
    paper_mean = float(np.mean([score.paper for score in scores]))
    mean = score_histograms("mean_l1", "Mean of the five histograms", pairs, seed, paper_mean)
    published = any(measure.column not in cells for measure in FIVE)
    caption = f"The {len(measured)} of {len(table)} units that have all five measures. "
    caption += "The end bins take all values beyond them; error bars are standard errors."
    if published:
        caption += (
            " The macaque histograms come without a cell count: their sampling floors assume "
            f"{physiology.ASSUMED_CELLS} cells."
        )
    figure = Figure(name="five-measures", title="Five measures", caption=caption, panels=panels)
    citations = [physiology.DE_VALOIS_FREQUENCY, physiology.VAN_HATEREN]
    return Measurement(
        units=angular,
        dropped=dropped.tolist(),
        scores=[mean, *scores],
        metrics={"mean_l1_from_paper": float(np.mean(from_paper))},
        figures=[figure],
        citations=citations if published else [],
    )


def with_octave_axis(panel: Plot) -> Plot:
    """Return a histogram of frequencies redrawn on a log2 axis, where its bins are even."""
    series = [one.model_copy(update={"x": np.log2(one.x).tolist()}) for one in panel.series]
    octaves = range(round(series[0].x[0]), math.ceil(series[0].x[-1]))
    ticks = {f"{2.0**octave:.3g}": float(octave) for octave in octaves}
    return panel.model_copy(update={"series": series, "xticks": ticks})


def _reference(measure: Quantity, cells: Columns) -> Histogram:
    published = physiology.simple_cells(measure.name)
    return published.following(cells[measure.column]) if measure.column in cells else published
