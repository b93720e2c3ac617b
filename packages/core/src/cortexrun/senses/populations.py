"""Two populations of fields set directly against each other, measure by measure."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence

from cortexrun.figures import Figure, Plot, Series
from cortexrun.findings import Findings, Table
from cortexrun.interfaces.analysis import Analysis, Curves, Measurement
from cortexrun.lazy import np, pd
from cortexrun.stats import RESAMPLES, decibels

_FEWEST_UNITS = 3
_LEVEL = 0.05
_CAPTION = (
    "For a measure of each unit, the effect is Cliff's delta with its 95 % interval: the chance "
    "that one of these units exceeds one of the others, less the chance of the reverse. Its test "
    "is Kolmogorov and Smirnov's. For a curve, the effect is the RMS gap in dB, beside the median "
    "gap when units are dealt to the two sides at random, which also gives its test. Holm's p "
    "allows for the number of rows. Units are taken to be independent, and bins given in pixels "
    "to be of one size."
)


def add_comparison(
    result: Findings,
    analyses: Sequence[Analysis],
    these: Sequence[Measurement],
    others: Sequence[Measurement],
    other_name: str,
    seed: int,
) -> None:
    """Add a table, a figure, metrics and an opening sentence on how two populations differ."""
    rng, rows, panels = np.random.default_rng(seed), [], []
    for analysis, ours, theirs in zip(analyses, these, others, strict=True):
        first, second = analysis.compared(ours), analysis.compared(theirs)
        for name in (name for name in first if name in second):
            pair = [values[~np.isnan(values)] for values in (first[name], second[name])]
            if min(map(len, pair)) >= _FEWEST_UNITS:
                rows.append({"measure": name, **_compare_values(pair[0], pair[1], rng)})
                panels.append(_cumulative_plot(name, pair[0], pair[1]))
        for name in (name for name in ours.curves if name in theirs.curves):
            curves = ours.curves[name], theirs.curves[name]
            if min(len(x.gain) for x in curves) >= _FEWEST_UNITS:
                rows.append({"measure": name, **_compare_curves(*curves, rng)})
                panels.append(_curves_plot(name, *curves))
    if not rows:
        result.notes.insert(
            0, f"These fields and {other_name} share no measure of {_FEWEST_UNITS} units each."
        )
        return
    table = pd.DataFrame(rows)
    table["p"] = table.pop("p")  # after the columns that only some rows have
    table["p_holm"] = _holm(table["p"].to_numpy())
    differing = table["measure"][table["p_holm"] < _LEVEL].tolist()
    result.notes.insert(
        0,
        f"These fields differ from {other_name} in {len(differing)} of {len(table)} measures "
        f"(Holm's p below {_LEVEL})" + (f": {', '.join(differing)}." if differing else "."),
    )
    result.metrics["against_differing"] = len(differing)
    for column in ("effect", "p", "p_holm"):
        names = "against_" + table["measure"] + f"_{column}"
        result.metrics |= dict(zip(names, table[column], strict=True))
    title = f"Against {other_name}"
    result.tables["against"] = Table(table, title, _CAPTION)
    result.figures.append(Figure(name="against", title=title, panels=list(panels)))


def _compare_values(
    these: np.ndarray, others: np.ndarray, rng: np.random.Generator
) -> dict[str, float]:
    from scipy.stats import ks_2samp

    these, others = np.sort(these), np.sort(others)
    below, not_above = (np.searchsorted(others, these, side=side) for side in ("left", "right"))

    def delta(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """Take counts (resamples, units) of how often each unit is drawn."""
        ranks = np.pad(theirs.cumsum(axis=1), [(0, 0), (1, 0)]) / len(others)
        return (ours * (ranks[:, below] + ranks[:, not_above] - 1)).mean(axis=1)

    sizes = len(these), len(others)
    resampled = delta(*(rng.multinomial(n, np.full(n, 1 / n), RESAMPLES) for n in sizes))
    low, high = np.quantile(resampled, [0.025, 0.975])
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        p = ks_2samp(these, others).pvalue  # it warns when it turns to its asymptotic method
    return {
        "units": len(these),
        "other_units": len(others),
        "median": np.median(these),
        "other_median": np.median(others),
        "effect": delta(*(np.ones((1, n)) for n in sizes))[0],
        "low": low,
        "high": high,
        "p": p,
    }


def _compare_curves(these: Curves, others: Curves, rng: np.random.Generator) -> dict[str, float]:
    grid = np.linspace(0, min(these.x[-1], others.x[-1]), 64)
    gain = np.array([np.interp(grid, c.x, unit) for c in (these, others) for unit in c.gain])
    gain /= gain.sum(axis=1, keepdims=True)
    ours = np.arange(len(gain)) < len(these.gain)
    sides = np.vstack([ours, rng.permuted(np.tile(ours, (2 * RESAMPLES - 1, 1)), axis=1)])
    gaps = np.sqrt(np.mean((decibels(sides @ gain) - decibels(~sides @ gain)) ** 2, axis=1))
    return {
        "units": len(these.gain),
        "other_units": len(others.gain),
        "effect": gaps[0],
        "by_chance": np.median(gaps),
        "p": np.mean((gaps > gaps[0]) | np.isclose(gaps, gaps[0])),
    }


def _holm(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p)
    raised = np.maximum.accumulate(np.sort(p) * np.arange(len(p), 0, -1))
    return np.minimum(raised, 1)[np.argsort(order)]


def _cumulative_plot(name: str, these: np.ndarray, others: np.ndarray) -> Plot:
    def steps(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ordered, percent = np.sort(values), 100 * np.arange(1, len(values) + 1) / len(values)
        return ordered[np.abs(ordered) < math.inf], percent[np.abs(ordered) < math.inf]

    return _two_lines(steps(these), steps(others), name, "Cumulative units (%)")


def _curves_plot(name: str, these: Curves, others: Curves) -> Plot:
    lines = [(curves.x, decibels(curves.gain.sum(axis=0))) for curves in (these, others)]
    return _two_lines(lines[0], lines[1], these.xlabel, f"{name} (dB)")


def _two_lines(
    these: Sequence[np.ndarray], others: Sequence[np.ndarray], xlabel: str, ylabel: str
) -> Plot:
    series = [
        Series(label="these fields", x=these[0], y=these[1]),
        Series(label="the others", x=others[0], y=others[1], role="other"),
    ]
    return Plot(series=series, xlabel=xlabel, ylabel=ylabel, control=False)
