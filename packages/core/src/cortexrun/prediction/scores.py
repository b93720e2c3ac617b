"""Mean responses with their noise, and how well predictions correlate with them.

The responses are held as rows: one for each bin of each stimulus, with a column for each neuron.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cortexrun.lazy import np
from cortexrun.stats import RESAMPLES

FEWEST_GROUPS = 5  # that can be resampled for an interval


@dataclass(frozen=True)
class Responses:
    """The `mean` over repeats (rows, neurons), NaN where there is none, and each row's `stimulus`.

    `noise` is the variance that so few repeats leave in that mean, NaN without any repeats.
    `drift` is the part of it that each repeat has in common over the bins of a stimulus.
    """

    mean: np.ndarray
    noise: np.ndarray
    drift: np.ndarray
    stimulus: np.ndarray

    def of(self, rows: np.ndarray) -> Responses:
        """Return some of the rows."""
        return Responses(self.mean[rows], self.noise[rows], self.drift[rows], self.stimulus[rows])

    def ceilings(self, *, within: bool = False) -> np.ndarray:
        """Return the correlation (neurons,) that the true rate would have with the mean response.

        It is the root of signal power over total power (Schoppe et al. 2016), and NaN without
        repeats. `within` counts as signal only what varies within each stimulus, as deepSTRF does.
        """
        total = _variance(self.mean)
        if within:
            parts = [self.of(self.stimulus == index) for index in np.unique(self.stimulus)]
            powers = np.array([_variance(x.mean) - x._noise_about_own_mean() for x in parts])
            weights = np.array([np.isfinite(x.mean).sum(axis=0) for x in parts]) * ~np.isnan(powers)
            signal = _ratio((np.nan_to_num(powers) * weights).sum(axis=0), weights.sum(axis=0))
        else:
            signal = total - _mean(self.noise)
        return np.sqrt(np.maximum(_ratio(signal, total), 0))

    def _noise_about_own_mean(self) -> np.ndarray:
        bins = np.isfinite(self.noise).sum(axis=0)
        return (_mean(self.noise) - _mean(self.drift)) * _ratio(bins, bins - 1)


def smoothed(counts: np.ndarray, width_bins: float) -> np.ndarray:
    """Smooth along the last axis with a Hann window, leaving NaN as it is.

    The window spans the largest even number of bins within the width.
    """
    from scipy.ndimage import convolve1d

    window = np.hanning(2 * int(width_bins / 2 + 1e-9) + 1)[1:-1]
    if len(window) < 2:
        return counts
    known = ~np.isnan(counts)
    sums = convolve1d(np.where(known, counts, 0), window, mode="constant")
    weights = convolve1d(known.astype(counts.dtype), window, mode="constant")
    return np.asarray(np.where(known, sums / np.where(known, weights, 1), np.nan))


def summarise(counts: Sequence[np.ndarray], smooth_bins: float = 0) -> Responses:
    """Average each neuron's counts (stimuli, repeats, bins) over its repeats."""
    stimuli, bins = len(counts[0]), max(one.shape[2] for one in counts)
    found = np.full((3, stimuli, bins, len(counts)), np.nan)
    for index, one in enumerate(counts):
        trials = smoothed(np.asarray(one, np.result_type(one, np.float32)), smooth_bins)
        repeats, mean = np.isfinite(trials).sum(axis=1), _mean(trials, axis=1)
        residuals = trials - mean[:, None]
        offsets = _mean(residuals, axis=2)[..., None]
        squares = [np.nansum(np.square(x), axis=1) for x in (residuals, offsets)]
        variances = [_ratio(x, repeats - 1) for x in squares]
        # A stimulus that was shown once is taken to be as noisy as the others.
        noises = [_ratio(np.where(repeats == 1, _mean(x.ravel()), x), repeats) for x in variances]
        found[:, :, : one.shape[2], index] = mean, *noises
    mean, noise, drift = found.reshape(3, stimuli * bins, -1)
    return Responses(mean, noise, drift, np.repeat(np.arange(stimuli), bins))


def correlations(
    predictions: np.ndarray, mean: np.ndarray, groups: np.ndarray, seed: int
) -> np.ndarray:
    """Return each neuron's correlation over all rows, and then over resampled groups of rows.

    The result is (1 + resamples, neurons); with too few groups it is the same in every row. A
    constant prediction scores zero, and a constant response NaN.
    """
    known = np.isfinite(mean)
    y = np.nan_to_num(mean - _mean(mean))
    p = np.nan_to_num(predictions - _mean(np.where(known, predictions, np.nan))) * known
    labels, member = np.unique(groups, return_inverse=True)
    drawn = np.ones((1 + RESAMPLES, len(labels)))
    if len(labels) >= FEWEST_GROUPS:
        drawn[1:] = _draws(len(labels), np.random.default_rng([seed, 0]))

    def summed(values: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(labels), values.shape[1]))
        np.add.at(sums, member, values)
        return np.asarray(drawn @ sums)

    rows, sum_p, sum_y = summed(known), summed(p), summed(y)
    power_p, power_y = (summed(x**2) - _ratio(s**2, rows) for x, s in ((p, sum_p), (y, sum_y)))
    shared = summed(p * y) - _ratio(sum_p * sum_y, rows)
    found = np.nan_to_num(_ratio(shared, np.sqrt(np.maximum(power_p * power_y, 0))))
    return np.where(power_y > 1e-20 * summed(np.nan_to_num(mean) ** 2), found, np.nan)


def mean_with_interval(values: np.ndarray, seed: int) -> tuple[float, float, float]:
    """Return the mean over neurons of what `correlations` gives, and its 95 % interval.

    The neurons are resampled together with the groups, alike for every model, so the interval of
    a difference is paired.
    """
    values = values[:, np.isfinite(values[0])]
    if not values.size:
        return np.nan, np.nan, np.nan
    weights = _draws(values.shape[1], np.random.default_rng([seed, 1])) * np.isfinite(values[1:])
    means = _ratio((np.nan_to_num(values[1:]) * weights).sum(axis=1), weights.sum(axis=1))
    low, high = np.nanquantile(means, [0.025, 0.975])
    value = float(values[0].mean())
    return (value, float(low), float(high)) if high - low > 1e-12 else (value, np.nan, np.nan)


def _draws(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.multinomial(count, np.full(count, 1 / count), RESAMPLES)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Divide, giving NaN where `below` is not positive."""
    return np.asarray(above / np.where(below > 0, below, np.nan))


def _mean(values: np.ndarray, axis: int = 0) -> np.ndarray:
    return _ratio(np.nansum(values, axis=axis, dtype=float), np.isfinite(values).sum(axis=axis))


def _variance(values: np.ndarray) -> np.ndarray:
    squares = (values - _mean(values)) ** 2
    return _ratio(np.nansum(squares, axis=0), np.isfinite(values).sum(axis=0) - 1)
