"""Grating tuning against macaque cells that no setting saw, simple and complex apart."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from cortexrun import Measurement, Score
from cortexrun.figures import Figure, Plot, Series
from cortexrun.lazy import np
from cortexrun.stats import Histogram, plot_histogram, score_histograms, share_interval
from cortexrun_vision_rf import histograms, physiology

if TYPE_CHECKING:
    from cortexrun_vision_rf.gratings import Curves

TUNING = {
    "circular_variance": "Circular variance (0 to 1)",
    "half_bandwidth_deg": "Half bandwidth (deg)",
    "orthogonal_to_preferred": "Orthogonal ratio (0 to 1)",
    "sf_selectivity": "Frequency index (0 to 100)",
}
CELL_COLUMNS = (*TUNING, "f1_over_f0", "grating_orientation_deg", "orientation_deg")
FEWEST_UNITS = 10  # of a class that is scored although the other class has more
_PEAK_AXIS = "Parafoveal peak (cycles/deg)"

Columns = Mapping[str, "np.ndarray"]


class _Comparison(NamedTuple):
    name: str
    axis: str
    values: np.ndarray
    cells: Histogram


def classes(f1_over_f0: np.ndarray) -> np.ndarray:
    """Call each unit simple or complex (Skottun et al. 1991), or "" if it is silent."""
    return np.select([f1_over_f0 > 1, f1_over_f0 <= 1], physiology.CLASSES, "")


def compare(units: Columns, scale: float, cells: Columns, seed: int) -> Measurement:
    """Score the output of `gratings.tuning_measures`, at `scale` arcmin per pixel."""
    kinds = classes(units["f1_over_f0"])
    counts = {kind: int((kinds == kind).sum()) for kind in physiology.CLASSES}
    responsive = sum(counts.values())
    scores: list[Score] = []
    figures = []
    for kind, count in counts.items():
        if count < min(FEWEST_UNITS, max(counts.values())) or (kind == "complex" and not count):
            continue
        items, prefix = (
            _of_class(kind, units, scale, cells),
            "complex_" if kind == "complex" else "",
        )
        pairs: list[tuple[Any, Histogram]] = [(x.values, x.cells) for x in items[: len(TUNING)]]
        label = f"Gratings, {kind} units"
        scores.append(score_histograms(f"{prefix}tuning_l1", f"{label}: mean of four", pairs, seed))
        scores += [_score(x, prefix, label, seed) for x in items]
        caption = (
            f"The {count} {kind} units against {kind} cells. The frequency index needs a fall on "
            "both sides of the best frequency. The last bin of half bandwidth holds the untuned. "
            "No setting was chosen on these macaque cells."
        )
        figures.append(_figure(f"{prefix.replace('_', '-')}grating-tuning", label, caption, items))
    items = _of_all(units, cells)
    scores += [_simple_share(kinds, cells), *(_score(x, "", "Gratings", seed) for x in items)]
    caption = (
        f"{responsive} of {len(kinds)} units respond to gratings: {counts['simple']} are simple, "
        f"with F1/F0 above 1, and {counts['complex']} are complex."
    )
    figures.append(_figure("grating-classes", "Gratings, all units", caption, items))
    metrics = {f"{kind}_units": count for kind, count in counts.items()}
    selective = np.isfinite(units["sf_selectivity"]).sum()
    return Measurement(
        units={**units, "cell_class": kinds.tolist()},
        scores=scores,
        metrics=metrics | {"responsive_units": responsive, "sf_selective_units": selective},
        figures=figures,
        notes=[caption],
        citations=[
            physiology.RINGACH_TUNING,
            physiology.SCHILLER,
            physiology.DE_VALOIS_FREQUENCY,
            physiology.DE_VALOIS_ORIENTATION,
        ],
    )


def example_curves(curves: Curves, caption: str) -> Figure:
    """Plot the tuning curves of the first few units that respond."""
    shown = np.flatnonzero(np.isfinite(curves.by_orientation[:, 0]))[:4]
    centred = np.fft.fftshift(curves.by_orientation, axes=1)
    panels = [
        examples(shown, curves.turns_deg - 90, centred[shown], "Orientation from the best (deg)"),
        examples(
            shown,
            curves.frequencies,
            curves.by_frequency[shown],
            "Spatial frequency (cycles/pixel)",
        ),
    ]
    return Figure(
        name="tuning-curves", title="Tuning curves", caption=caption, panels=panels, columns=2
    )


def examples(units: np.ndarray, x: np.ndarray, curves: np.ndarray, xlabel: str) -> Plot:
    """Plot the curves (units, points) of a few units, on a log axis if `x` is all above zero."""
    series = [
        Series(label=f"unit {unit}", x=x, y=y, role="other")
        for unit, y in zip(units, curves, strict=True)
    ]
    ylabel = "Mean rate / peak"
    return Plot(series=series, xlabel=xlabel, ylabel=ylabel, xlog=x.min() > 0, control=False)


def _of_class(kind: str, units: Columns, scale: float, cells: Columns) -> list[_Comparison]:
    """Pair a class's units with its cells. A user's cells without F1/F0 stand for both classes."""
    ours = classes(units["f1_over_f0"]) == kind
    theirs = classes(cells["f1_over_f0"]) == kind if "f1_over_f0" in cells else slice(None)
    own = {name: values[theirs] for name, values in cells.items()}
    items = [
        _Comparison(
            column.removesuffix("_deg"),
            axis,
            units[column][ours],
            _reference(physiology.grating_tuning(column, kind), own.get(column)),
        )
        for column, axis in TUNING.items()
    ]
    if math.isnan(scale):  # no linear field could give a pixel its visual angle
        return items
    peaks = 60 * units["grating_sf_cycles_per_px"][ours] / scale
    published = physiology.parafoveal_peak_sf(kind)
    return [*items, _Comparison("parafoveal_peak_sf", _PEAK_AXIS, peaks, published)]


def _of_all(units: Columns, cells: Columns) -> list[_Comparison]:
    angles = cells.get("grating_orientation_deg", cells.get("orientation_deg"))
    ratios = _reference(physiology.modulation_ratios(), cells.get("f1_over_f0"))
    preferred = _reference(
        physiology.preferred_orientation(), None if angles is None else _wrapped(angles)
    )
    ours = _wrapped(units["grating_orientation_deg"])
    return [
        _Comparison("f1_over_f0", "F1/F0 (simple above 1)", units["f1_over_f0"], ratios),
        _Comparison("preferred_orientation", "Best orientation (deg)", ours, preferred),
    ]


def _reference(published: Histogram, own: np.ndarray | None) -> Histogram:
    return published if own is None or np.isnan(own).all() else published.following(own)


def _simple_share(kinds: np.ndarray, cells: Columns) -> Score:
    ratios = cells.get("f1_over_f0", physiology.held_out_cells()["f1_over_f0"].to_numpy())
    simple = ratios[~np.isnan(ratios)] > 1
    against = _reference(physiology.modulation_ratios(), cells.get("f1_over_f0")).label
    value, low, high = 100 * share_interval(kinds[kinds != ""] == "simple")
    return Score(
        name="simple_percent",
        label=f"Gratings: simple units ({against}: {100 * simple.mean():.0f} %)",
        value=value,
        low=low,
        high=high,
        unit="%",
        goal=100 * float(simple.mean()),
        goal_sd=100 * simple.std() / math.sqrt(len(simple)),
        against=against,
    )


def _score(item: _Comparison, prefix: str, heading: str, seed: int) -> Score:
    measure = item.axis.partition(" (")[0]
    measure = measure if measure.isupper() else measure.lower()
    label = f"{heading}: {measure} against {item.cells.label}"
    return score_histograms(f"{prefix}{item.name}_l1", label, [(item.values, item.cells)], seed)


def _figure(name: str, title: str, caption: str, items: list[_Comparison]) -> Figure:
    plots = [plot_histogram(x.values, x.cells, x.axis) for x in items]
    panels = [histograms.with_octave_axis(x) if x.xlabel == _PEAK_AXIS else x for x in plots]
    return Figure(
        name=name, title=title, caption=caption, panels=panels, columns=2 + len(items) % 2
    )


def _wrapped(degrees: np.ndarray) -> np.ndarray:
    """Bring angles into -22.5 to 157.5, the range of the published bins."""
    return np.asarray((degrees + 22.5) % 180 - 22.5)
