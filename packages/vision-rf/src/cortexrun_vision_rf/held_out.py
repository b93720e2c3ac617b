"""Grating tuning against the macaque data that the paper did not use, and that no setting saw."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from cortexrun import Measurement
from cortexrun.figures import Figure, Plot, Series
from cortexrun.lazy import np
from cortexrun.stats import Histogram, plot_histogram, score_histograms
from cortexrun_vision_rf import histograms, physiology

TUNING_COLUMNS = ("circular_variance", "half_bandwidth_deg", "orthogonal_to_preferred")
CELL_COLUMNS = (*TUNING_COLUMNS, "sf_selectivity", "grating_orientation_deg", "orientation_deg")


class _Comparison(NamedTuple):
    name: str
    label: str
    unit: str
    values: np.ndarray
    published: Histogram
    own: np.ndarray | None
    citation: str


def compare(
    units: Mapping[str, np.ndarray], scale: float, cells: Mapping[str, np.ndarray], seed: int
) -> Measurement:
    """Score the output of `gratings.tuning_measures`, at `scale` arcmin per pixel."""
    scores, panels, citations = [], [], []
    for item in _comparisons(units, scale, cells):
        reference = item.published if item.own is None else item.published.following(item.own)
        label = f"Gratings: {item.label} against {reference.label}"
        label += " (held out)" if item.own is None else ""
        scores.append(score_histograms(f"{item.name}_l1", label, [(item.values, reference)], seed))
        panel = plot_histogram(item.values, reference, f"{item.label.capitalize()} ({item.unit})")
        panels.append(histograms.with_octave_axis(panel) if item.unit == "cycles/deg" else panel)
        citations += [item.citation] if item.own is None else []
    responsive = np.isfinite(units["circular_variance"]).sum()
    selective = np.isfinite(units["sf_selectivity"]).sum()
    caption = (
        f"{responsive} of {len(units['circular_variance'])} units respond to gratings. The "
        f"selectivity index needs a fall on both sides of the best frequency, which {selective} "
        "have. The last bin of half bandwidth holds the untuned. No setting was chosen on these "
        "macaque data."
    )
    return Measurement(
        scores=scores,
        metrics={"responsive_units": responsive, "sf_selective_units": selective},
        figures=[
            Figure(
                name="grating-tuning", title="Tuning to gratings", caption=caption, panels=panels
            )
        ],
        citations=list(dict.fromkeys(citations)),
    )


def example_curves(
    orientations: np.ndarray,
    by_orientation: np.ndarray,
    frequencies: np.ndarray,
    by_frequency: np.ndarray,
    caption: str,
) -> Figure:
    """Plot the tuning curves (units, samples) of the first few units that respond."""
    shown = np.flatnonzero(np.isfinite(by_orientation[:, 0]))[:4]

    def series(x: np.ndarray, curves: np.ndarray) -> list[Series]:
        return [Series(label=f"unit {i}", x=x, y=curves[i], role="other") for i in shown]

    panels = [
        Plot(
            series=series(orientations - 90, np.fft.fftshift(by_orientation, axes=1)),
            xlabel="Orientation from the best (deg)",
            ylabel="Mean rate / peak",
            control=False,
        ),
        Plot(
            series=series(frequencies, by_frequency),
            xlabel="Spatial frequency (cycles/pixel)",
            ylabel="Mean rate / peak",
            xlog=True,
            control=False,
        ),
    ]
    return Figure(
        name="tuning-curves", title="Tuning curves", caption=caption, panels=panels, columns=2
    )


def _comparisons(
    units: Mapping[str, np.ndarray], scale: float, cells: Mapping[str, np.ndarray]
) -> list[_Comparison]:
    def by_column(
        column: str, label: str, unit: str, published: Histogram, cite: str
    ) -> _Comparison:
        name = column.removesuffix("_deg")
        return _Comparison(name, label, unit, units[column], published, cells.get(column), cite)

    labels = [
        ("circular variance", "0 to 1"),
        ("half bandwidth", "deg"),
        ("orthogonal ratio", "0 to 1"),
    ]
    own_angles = cells.get("grating_orientation_deg", cells.get("orientation_deg"))
    return [
        *(
            by_column(
                column, *label, physiology.orientation_tuning(column), physiology.RINGACH_TUNING
            )
            for column, label in zip(TUNING_COLUMNS, labels, strict=True)
        ),
        by_column(
            "sf_selectivity",
            "frequency index",
            "0 to 100",
            physiology.sf_selectivity(),
            physiology.SCHILLER,
        ),
        _Comparison(
            "parafoveal_peak_sf",
            "parafoveal peak",
            "cycles/deg",
            60 * units["grating_sf_cycles_per_px"] / scale,
            physiology.parafoveal_peak_sf(),
            None,
            physiology.DE_VALOIS_FREQUENCY,
        ),
        _Comparison(
            "preferred_orientation",
            "best orientation",
            "deg",
            _wrapped(units["grating_orientation_deg"]),
            physiology.preferred_orientation(),
            None if own_angles is None else _wrapped(own_angles),
            physiology.DE_VALOIS_ORIENTATION,
        ),
    ]


def _wrapped(degrees: np.ndarray) -> np.ndarray:
    """Bring angles into -22.5 to 157.5, the range of the published bins."""
    return np.asarray((degrees + 22.5) % 180 - 22.5)
