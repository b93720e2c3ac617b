"""Modulation transfer functions and sweep preference, against the cat's (Miller et al. 2002)."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cortexrun import Fields, Measurement, Score
from cortexrun.figures import Figure, Heatmap, Plot, Series
from cortexrun.stats import bootstrap, decibels, l1_distance, plot_histogram, score_histograms
from cortexrun.toolkit import Curves
from cortexrun_audio_a1 import physiology
from cortexrun_audio_a1.comparisons.population import (
    Population,
    bins_at,
    distribution,
    per_unit,
    users_column,
)
from cortexrun_audio_a1.modulation import (
    SCORED_DENSITY,
    SCORED_RATE_HZ,
    Curve,
    Transfer,
    curve_error_db,
    ripple_transfer,
)

_AXES = {
    "temporal": (SCORED_RATE_HZ, "Rate", "Hz"),
    "spectral": (SCORED_DENSITY, "Density", "cycles/octave"),
}
# The least that fields must cover for a curve to have a shape of its own: one cycle of the cat's
# best rate, and of the density at which the cat's gain has halved; and half of the scored range.
_LEAST_SECONDS = 0.068
_LEAST_OCTAVES = 1.25
_LEAST_RANGE = 0.5
_FLAT_DB = 0.5  # a curve's peak could lie anywhere that it is this near its top


def measure(fields: Fields, exponent: int) -> Measurement:
    """Compare the linear fields' MTFs with the cat's, and with the paper's model."""
    units = Population.of(fields)
    if not len(units.values):
        return Measurement()
    octaves = np.log2(units.centres_hz)
    frame_s = fields.geometry["frame_s"]
    transfer = ripple_transfer(units.values, octaves, frame_s, exponent, fields.device)
    unresolved = _unresolved(transfer, units.values.shape[2] * frame_s, np.ptp(octaves))
    found = compare(transfer, fields, with_paper=True, unresolved=unresolved)
    scores, panels, columns = list(found.scores), list(found.figures[0].panels), {}
    density, rate = transfer.best_ripple()
    for axis, column, values, centres in (
        ("temporal", "best_rate_hz", rate, np.arange(2.5, 50, 5)),
        ("spectral", "best_density_cycles_per_octave", density, np.arange(0.125, 4, 0.25)),
    ):
        _, quantity, unit = _AXES[axis]
        columns[column] = values * np.nan if axis in unresolved else values
        plot, own_scores = distribution(
            fields, column, columns[column], bins_at(centres), f"Best {quantity.lower()}", unit
        )
        scores += own_scores
        panels.append(plot)
    return replace(
        found,
        units=per_unit(columns | dict(found.units), units.usable),
        scores=scores,
        figures=[found.figures[0].model_copy(update={"panels": panels})],
    )


def _unresolved(transfer: Transfer, seconds: float, octaves: float) -> dict[str, str]:
    """Return, for each axis of modulation that fields of this size cannot resolve, the reason."""
    reasons = {}
    for axis, top in (("temporal", transfer.speeds_hz[-1]), ("spectral", transfer.densities[-1])):
        limit, _, unit = _AXES[axis]
        if top < _LEAST_RANGE * limit:
            reasons[axis] = f"their bins reach {top:.3g} {unit}, under half of the cat's {limit:g}"
    if seconds < _LEAST_SECONDS:
        reasons["temporal"] = (
            f"they last {1000 * seconds:g} ms, under one cycle of the cat's best rate "
            f"({1000 * _LEAST_SECONDS:g} ms)"
        )
    if octaves < _LEAST_OCTAVES:
        reasons["spectral"] = f"they span {octaves:.2g} octaves, and need {_LEAST_OCTAVES}"
    return reasons


def compare(
    transfer: Transfer, fields: Fields, *, with_paper: bool, unresolved: Mapping[str, str] = {}
) -> Measurement:
    """Score the composite of some units' MTFs. `units` in the result covers only those units.

    The scores of an axis in `unresolved`, and with them sweep preference, are left without a value.
    """
    transfer = transfer.normalised()
    scores, plots, warnings, curves, metrics = [], [], [], {}, {}
    for axis, x, gain in (
        ("temporal", transfer.speeds_hz, transfer.temporal()),
        ("spectral", transfer.densities, transfer.spectral()),
    ):
        score, plot = _marginal(axis, x, gain, fields.seed, with_paper and x[-1] >= _AXES[axis][0])
        scores.append(score)
        plots.append(plot)
        if axis not in unresolved:
            curves[f"{axis}_mtf"] = Curves(x, gain, plot.xlabel)
        if np.isfinite(score.paper) and axis not in unresolved:
            ours, limit = Curve(x, decibels(gain.sum(axis=0))), _AXES[axis][0]
            distance = curve_error_db(ours, physiology.paper_mtf(axis), limit)
            metrics[f"{score.name}_from_paper"] = float(distance)
        if x[-1] < _AXES[axis][0] and axis not in unresolved:
            warnings.append(
                f"The fields resolve {axis} modulation only up to {x[-1]:.3g} {_AXES[axis][2]}, so "
                "that error covers a shorter range than the paper's."
            )
    scores.append(_temporal_peak(transfer, fields.seed, with_paper))

    blank = dict.fromkeys(("value", "low", "high"), np.nan)
    scores = [
        x.model_copy(update=blank) if x.name.startswith((*unresolved,)) else x for x in scores
    ]

    asymmetry = transfer.asymmetry() * (np.nan if unresolved else 1)
    cells, theirs = physiology.cat_asymmetry(), users_column(fields, "sweep_asymmetry")
    paper = physiology.paper_asymmetry() if with_paper and theirs is None else None
    if theirs is not None:
        cells = cells.following(theirs)
    scores.append(
        score_histograms(
            "asymmetry_l1",
            f"Sweep preference, against {cells.label}",
            [(asymmetry, cells)],
            fields.seed,
            paper=np.nan if paper is None else float(l1_distance(paper, cells.weights)),
        )
    )
    composite = transfer.gain.mean(axis=0)
    heatmap = Heatmap(
        x=transfer.rates_hz,
        y=transfer.densities,
        values=composite / composite.max(),
        xlabel="Rate (Hz; positive is upward)",
        ylabel="Density (cycles/octave)",
        label="Composite MTF (peak = 1)",
        limits=(0, 1),
    )
    sweeps = plot_histogram(asymmetry, cells, "Sweep preference (-1 down, 1 up)", paper)
    figure = Figure(
        name="a1-modulation",
        title="Modulation transfer functions",
        caption="The composite is the mean of the units' MTFs, each scaled to the same total. The "
        "two curves are its sums over density and over rate. Cat data: Miller et al. (2002).",
        panels=[heatmap, *plots, sweeps],
    )
    return Measurement(
        units={"sweep_asymmetry": asymmetry},
        scores=scores,
        metrics=metrics,
        figures=[figure],
        notes=[
            f"The fields cannot resolve {axis} modulation or sweep preference: {reason}."
            for axis, reason in unresolved.items()
        ],
        warnings=warnings,
        citations=[physiology.MILLER],
        curves=curves,
    )


def _marginal(
    axis: str, x: np.ndarray, gain: np.ndarray, seed: int, with_paper: bool
) -> tuple[Score, Plot]:
    """Compare the sum of the units' curves, `gain` (units, points), with the cat's."""
    limit, quantity, unit = _AXES[axis]
    cat, paper = physiology.cat_mtf(axis), physiology.paper_mtf(axis)
    value, low, high = bootstrap(
        lambda counts: curve_error_db(Curve(x, decibels(counts @ gain)), cat, limit),
        len(gain),
        seed,
    )
    score = Score(
        name=f"{axis}_mtf_db",
        label=f"{axis.capitalize()} MTF, RMS error against {physiology.CAT}",
        value=value,
        low=max(low, 0),
        high=high,
        unit="dB",
        against=physiology.CAT + (f" up to {x[-1]:.3g} {unit}" if x[-1] < limit else ""),
        paper=float(curve_error_db(paper, cat, limit)) if with_paper else np.nan,
    )
    series = [
        Series(label=physiology.CAT, x=cat.x, y=cat.db, role="animal"),
        Series(label="model", x=x, y=decibels(gain.sum(axis=0))),
    ]
    if with_paper:
        series.append(Series(label="paper's model", x=paper.x, y=paper.db, role="paper"))
    ylabel = f"{axis.capitalize()} MTF (dB)"
    return score, Plot(series=series, xlabel=f"{quantity} ({unit})", ylabel=ylabel)


def _temporal_peak(transfer: Transfer, seed: int, with_paper: bool) -> Score:
    def peak_hz(curve: Curve) -> float:
        return float(curve.x[curve.db == curve.db.max()].mean())

    paper = physiology.paper_mtf("temporal")
    gain, cat_hz = transfer.temporal(), peak_hz(physiology.cat_mtf("temporal"))
    value, low, high = bootstrap(
        lambda counts: transfer.speeds_hz[(counts @ gain).argmax(axis=1)], len(gain), seed
    )
    return Score(
        name="temporal_peak_hz",
        label=f"Temporal MTF, peak ({physiology.CAT}: {cat_hz:.0f} Hz)",
        value=value,
        low=max(low, 0),
        high=high,
        unit="Hz",
        goal=cat_hz,
        against=physiology.CAT,
        paper=peak_hz(paper) if with_paper else np.nan,
        paper_margin=np.ptp(paper.x[paper.db >= -_FLAT_DB]) / 2,
    )
