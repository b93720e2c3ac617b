"""Histogram distances, bootstrap intervals over units, and sampling floors."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from cortexrun.figures import Plot, Series
from cortexrun.findings import Z95 as Z95
from cortexrun.findings import Counts, Score
from cortexrun.lazy import np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

RESAMPLES = 1000
YOUR_CELLS = "your cells"
_PAIRINGS = 4  # of each drawn histogram of cells with a drawn histogram of units


@dataclass(frozen=True)
class Histogram:
    """The cells' distribution: `weights` at any scale over bins at `centres`, from `cells` cells.

    A value goes to the nearest centre, or between the inner `edges` (bins - 1,) where those are
    given. The end bins are open. `cells` is None if the count is unknown. `log` says that the bins
    are even on a logarithmic axis.
    """

    centres: np.ndarray
    weights: np.ndarray
    cells: int | None = None
    label: str = "cells"
    edges: np.ndarray | None = None
    log: bool = False

    @property
    def shares(self) -> np.ndarray:
        """The weights, summing to 1."""
        return np.asarray(self.weights / self.weights.sum())

    @property
    def inner_edges(self) -> np.ndarray:
        """The borders between the bins, (bins - 1,)."""
        return (self.centres[1:] + self.centres[:-1]) / 2 if self.edges is None else self.edges

    def membership(self, values: ArrayLike) -> np.ndarray:
        """Return (values, bins), 1 in each value's bin. NaN is in no bin."""
        values = np.asarray(values, dtype=float)
        inside = np.eye(len(self.centres))[np.searchsorted(self.inner_edges, values, side="right")]
        return np.asarray(inside * ~np.isnan(values)[:, None])

    def of(self, values: ArrayLike, label: str = YOUR_CELLS) -> Histogram:
        """Return the histogram of other values over the same bins."""
        counts = self.membership(values).sum(axis=0)
        return replace(self, weights=counts, cells=int(counts.sum()), label=label)

    def distance(self, values: ArrayLike, weights: ArrayLike | None) -> float:
        """Return the L1 distance of values from other weights over these bins; NaN with none."""
        return math.nan if weights is None else float(l1_distance(self.of(values).weights, weights))

    def following(self, values: ArrayLike) -> Histogram:
        """Return the histogram of a user's own cells, over bins that cover those cells.

        These bins are continued to wherever the cells lie, and are merged or split in twos if the
        cells would fill too many or too few. One more bin at each end takes all that lies beyond.
        """
        with np.errstate(divide="ignore"):
            places, edges = (
                np.log(x) if self.log else np.asarray(x, dtype=float)
                for x in (values, self.inner_edges)
            )
        places = places[np.isfinite(places)]
        if not len(places) or len(edges) < 2:
            return self.of(values)
        # Cells beyond Tukey's outer fences go to the end bins, or one of them would set the width.
        lower, upper = np.quantile(places, [0.25, 0.75])
        width = np.ptp(edges) / (len(edges) - 1)
        reach = max(3 * (upper - lower), width)
        places = places[(lower - reach <= places) & (places <= upper + reach)]
        fewest = min(4, len(places) // 5)
        for _ in range(2):
            width /= 2 if np.ptp(places) < fewest * width else 1
        while np.ptp(places) > 1.5 * len(self.centres) * width:
            width *= 2
        first, last = np.floor((np.array([places.min(), places.max()]) - edges[0]) / width)
        edges = edges[0] + width * np.arange(first, last + 2)
        centres = np.append(edges - width / 2, edges[-1] + width / 2)
        if self.log:
            centres, edges = np.exp(centres), np.exp(edges)
        return replace(self, centres=centres, edges=edges).of(values)


def l1_distance(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Return the L1 distance (0 to 2) between histograms (..., bins), each scaled to sum to 1.

    An empty histogram gives NaN.
    """
    with np.errstate(invalid="ignore"):
        p, q = (x / x.sum(axis=-1, keepdims=True) for x in map(np.asarray, (first, second)))
    return np.asarray(np.abs(p - q).sum(axis=-1))


def decibels(gain: np.ndarray) -> np.ndarray:
    """Return 10 log10 of curves, (..., points), each relative to its own peak."""
    return 10 * np.log10(np.maximum(gain / gain.max(axis=-1, keepdims=True), 1e-12))


def bootstrap(
    statistic: Callable[[np.ndarray], np.ndarray], units: int, seed: int
) -> tuple[float, float, float]:
    """Return a statistic of all units, and the ends of its 95 % interval over resampled units.

    `statistic` maps counts (resamples, units), how often each unit was drawn, to (resamples,).
    Resampling adds noise, which inflates any distance, so the resamples are moved until their
    median is the statistic itself.
    """
    if units == 0:
        return math.nan, math.nan, math.nan
    counts = _resamples(units, seed).astype(float)
    with np.errstate(invalid="ignore", divide="ignore"):
        value, resampled = float(statistic(np.ones((1, units)))[0]), statistic(counts)
    resampled = resampled[np.isfinite(resampled)]
    if not math.isfinite(value) or len(resampled) == 0:
        return value, math.nan, math.nan
    low, median, high = np.quantile(resampled, [0.025, 0.5, 0.975])
    return value, float(value + low - median), float(value + high - median)


# Drawing is most of the cost of an interval or a floor, and a sweep asks for the same draws often.
@lru_cache(maxsize=128)
def _resamples(units: int, seed: int) -> np.ndarray:
    drawn = np.random.default_rng(seed).integers(units, size=(RESAMPLES, units), dtype=np.int32)
    drawn += np.arange(0, drawn.size, units, dtype=np.int32)[:, None]
    counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
    return counts.astype(np.min_scalar_type(counts.max()))


def share_interval(members: np.ndarray) -> np.ndarray:
    """Return the share of units that are `members`, (units,), and the ends of its 95 % interval.

    It is Wilson's interval. Resampling would give no width where all the units agree, however few.
    """
    if not len(members):
        return np.full(3, np.nan)
    share, pull = members.mean(), Z95**2 / len(members)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = (share + pull / 2 + np.array([-reach, reach])) / (1 + pull)
    return np.array([share, np.clip(low, 0, share), np.clip(high, share, 1)])


def evenly(ordered: np.ndarray, most: int) -> np.ndarray:
    """Return up to `most` of some ordered units, at even steps from the first to the last."""
    return ordered[np.linspace(0, len(ordered) - 1, min(len(ordered), most)).round().astype(int)]


def mean_interval(
    values: ArrayLike, limits: tuple[float, float] = (-math.inf, math.inf)
) -> tuple[float, float, float]:
    """Return the mean of independent runs' values, and its 95 % t interval. NaN is left out.

    The interval ends at `limits`, unless some of the values lie beyond them.
    """
    from scipy.special import stdtrit

    known = np.asarray(values, dtype=float)
    known = known[~np.isnan(known)]
    if len(known) < 2:
        return float(known[0]) if len(known) else math.nan, math.nan, math.nan
    reach = stdtrit(len(known) - 1, 0.975) * known.std(ddof=1) / math.sqrt(len(known))
    low, high = known.mean() - reach, known.mean() + reach
    if limits[0] <= known.min() and known.max() <= limits[1]:
        low, high = np.clip([low, high], *limits)
    return float(known.mean()), float(low), float(high)


def perfect_distances(cells: Histogram, units: int, seed: int) -> np.ndarray:
    """Draw the L1 distances (draws,) between the cells and the units of a perfect model.

    Both are samples, of their own sizes, from the cells' distribution. NaN if a size is unknown.
    """
    if not cells.cells or not units:
        return np.full(_PAIRINGS * RESAMPLES, np.nan)
    shares = tuple(cells.shares)
    theirs, ours = (_drawn(shares, n, seed, i) for i, n in enumerate((cells.cells, units)))
    gaps = [np.abs(theirs - np.roll(ours, i, axis=1)).sum(axis=0) for i in range(_PAIRINGS)]
    return np.concatenate(gaps)


@lru_cache(maxsize=256)
def _drawn(shares: tuple[float, ...], size: int, seed: int, stream: int) -> np.ndarray:
    """Return the shares (bins, draws) in samples of this size. Each histogram has its own draws."""
    rng = np.random.default_rng([seed, stream, *np.array(shares).view(np.uint64).tolist()])
    return np.ascontiguousarray(rng.multinomial(size, shares, RESAMPLES).T / size)


def sampling_floor(cells: Histogram, units: int, seed: int) -> tuple[float, float]:
    """Return the mean and the 95th percentile of a perfect model's L1 distance."""
    distances = perfect_distances(cells, units, seed)
    return float(distances.mean()), float(np.quantile(distances, 0.95))


def score_histograms(
    name: str,
    label: str,
    pairs: list[tuple[ArrayLike, Histogram]],
    seed: int,
    paper: float = math.nan,
) -> Score:
    """Score the mean L1 distance over pairs of values (units,) and the cells' histogram.

    NaN values, of units that could not be measured, are left out.
    """
    members = [(cells.membership(values), cells) for values, cells in pairs]
    value, low, high = bootstrap(
        lambda counts: np.mean([l1_distance(counts @ m, c.weights) for m, c in members], axis=0),
        len(members[0][0]),
        seed,
    )
    perfect = np.mean([perfect_distances(c, int(m.sum()), seed) for m, c in members], axis=0)
    return Score(
        name=name,
        label=label,
        value=value,
        low=np.clip(low, 0, 2),
        high=np.clip(high, 0, 2),
        unit="L1",
        histograms=[
            Counts(units=m.sum(axis=0).tolist(), cell_shares=c.shares.tolist(), cells=c.cells)
            for m, c in members
        ],
        floor=perfect.mean(),
        floor95=np.quantile(perfect, 0.95),
        paper=paper,
        against=" and ".join(dict.fromkeys(cells.label for _, cells in pairs)),
    )


def plot_histogram(
    values: ArrayLike, cells: Histogram, xlabel: str, paper: ArrayLike | None = None
) -> Plot:
    """Plot the units' values over the cells' bars, and the paper's weights (bins,) if given."""
    counts = cells.of(values).weights
    total = max(counts.sum(), 1)
    x, y = cells.centres, 100 * counts / total
    error = np.sqrt(y * (100 - y) / total)
    series = [
        Series(label=cells.label, x=x, y=100 * cells.shares, kind="bars", role="animal"),
        Series(label="model", x=x, y=y, low=y - error, high=y + error),
    ]
    if paper is not None:
        percent = 100 * np.asarray(paper) / np.asarray(paper).sum()
        series.append(Series(label="paper's model", x=x, y=percent, role="paper"))
    return Plot(series=series, xlabel=xlabel, ylabel="Units or cells (%)")
