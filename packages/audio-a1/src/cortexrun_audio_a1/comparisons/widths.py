"""Spectrum width against centre frequency, beside the macaque's (O'Connor et al. 2005)."""

from functools import partial

import numpy as np

from cortexrun import Fields, InputError, Measurement, Score
from cortexrun.figures import Figure, Plot, Series
from cortexrun.stats import YOUR_CELLS, Z95, bootstrap
from cortexrun_audio_a1 import physiology, tuning
from cortexrun_audio_a1.comparisons.population import Population, per_unit, users_column


def measure(fields: Fields) -> Measurement:
    """Compare the slopes of width against centre, on logarithmic axes."""
    units = Population.of(fields)
    spectra = tuning.preferred_spectra(units.values)
    centres, widths = tuning.centre_and_width_hz(spectra, units.centres_hz)
    centres = np.where(spectra.any(axis=1), centres, np.nan)
    ours = np.stack([centres, widths])[:, np.isfinite(widths)]
    value, low, high = _slope(ours, fields.seed)

    theirs = _users_cells(fields)
    cells = physiology.macaque_widths_hz() if theirs is None else theirs
    label = physiology.MACAQUE if theirs is None else YOUR_CELLS
    goal, goal_low, goal_high = _slope(cells, seed=0)
    paper, paper_low, paper_high = _slope(physiology.paper_widths_hz(), seed=0)
    score = Score(
        name="width_slope",
        label=f"Width against centre frequency, slope ({label}: {goal:.2f})",
        value=value,
        low=low,
        high=high,
        goal=goal,
        goal_sd=(goal_high - goal_low) / (2 * Z95),
        against=label,
        paper=paper,
        paper_margin=(paper_high - paper_low) / 2,
    )
    series = [
        Series(label="model", x=ours[0], y=ours[1], kind="points"),
        Series(label=label, x=cells[0], y=cells[1], kind="points", role="animal"),
        _line(cells, goal).model_copy(update={"label": f"{label}, fit", "role": "animal"}),
    ]
    if np.isfinite(value):
        series.append(_line(ours, value))
    plot = Plot(
        series=series,
        xlabel="Centre frequency (Hz)",
        ylabel="Spectrum width (Hz)",
        xlog=True,
        ylog=True,
        control=False,
    )
    figure = Figure(
        name="a1-widths",
        title="Spectrum width against centre frequency",
        caption="The width is that of the main lobe of the time-averaged field, at half height. "
        f"{ours.shape[1]} of {len(fields.values)} units have one that ends within the filterbank. "
        f"The cells' slope is {goal:.2f} (95 % interval {goal_low:.2f} to {goal_high:.2f}). "
        "Compare slopes, not heights, which depend on how width is defined.",
        panels=[plot],
        columns=1,
    )
    return Measurement(
        units=per_unit({"centre_frequency_hz": centres, "spectrum_width_hz": widths}, units.usable),
        scores=[score],
        metrics={
            "width_measured_share": ours.shape[1] / len(fields.values),
            "width_slope_cells": goal,
            "width_slope_cells_low": goal_low,
            "width_slope_cells_high": goal_high,
        },
        figures=[figure],
        citations=[physiology.OCONNOR] if theirs is None else [],
    )


def _slope(points: np.ndarray, seed: int) -> tuple[float, float, float]:
    """Return the slope of centres and widths, (2, points), and its 95 % interval."""
    return bootstrap(partial(tuning.log_log_slope, *points), points.shape[1], seed)


def _line(points: np.ndarray, slope: float) -> Series:
    centre, width = np.exp(np.log(points).mean(axis=1))
    ends = np.array([points[0].min(), points[0].max()])
    return Series(label="model, fit", x=ends, y=width * (ends / centre) ** slope)


def _users_cells(fields: Fields) -> np.ndarray | None:
    """Return the user's centres and widths, (2, cells), if their table has widths."""
    widths = users_column(fields, "spectrum_width_hz")
    if widths is None or fields.cells is None:
        return None
    path = fields.cells.path
    centres = fields.cells.columns.get("centre_frequency_hz")
    if centres is None:
        raise InputError(
            f"{path} has spectrum_width_hz but no centre_frequency_hz. Add that column."
        )
    points = np.stack([centres, widths])
    points = points[:, np.isfinite(points).all(axis=0)]
    if (points <= 0).any() or len(np.unique(points[0])) < 2:
        raise InputError(
            f"{path}: a slope needs centre_frequency_hz and spectrum_width_hz above zero, at two "
            "or more frequencies. Mend those columns, or remove them."
        )
    return points
