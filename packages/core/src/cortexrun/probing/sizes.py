"""The measures of a size tuning curve."""

from __future__ import annotations

from cortexrun.lazy import np

LEAST_INDEX = 0.1  # sizes are read only from cells suppressed by more than this


def suppression_index(curves: np.ndarray) -> np.ndarray:
    """Return (peak - response to the largest disc) / peak of curves (units, diameters)."""
    peak = curves.max(axis=1)
    return np.asarray(1 - curves[:, -1].clip(min=0) / np.where(peak > 0, peak, np.nan))


def size_measures(curves: np.ndarray, diameters: np.ndarray) -> dict[str, np.ndarray]:
    """Return the measures of Cavanaugh et al. (2002), each (units,); NaN where they do not apply.

    The summation field is the smallest disc that gives 95 % of the peak. The surround ends at the
    first disc past the peak that is within 5 % of the last. Both are interpolated, in octaves.
    """
    index = suppression_index(curves)
    summation, surround = np.full((2, len(curves)), np.nan)
    for unit in np.flatnonzero(index > LEAST_INDEX):
        curve, peak = curves[unit], curves[unit].argmax()
        summation[unit] = _first_reaching(curve, 0.95 * curve[peak], diameters)
        surround[unit] = _first_reaching(-curve[peak:], -1.05 * curve[-1], diameters[peak:])
    return {
        "suppression_index": index,
        "summation_field_px": summation,
        "surround_diameter_px": surround,
        "surround_to_summation": surround / summation,
    }


def _first_reaching(curve: np.ndarray, level: float, diameters: np.ndarray) -> float:
    last = int(np.argmax(curve >= level))
    step = slice(max(0, last - 1), last + 1)
    return float(2 ** np.interp(level, curve[step], np.log2(diameters[step])))
