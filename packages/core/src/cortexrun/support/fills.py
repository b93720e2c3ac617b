"""Finding the values that programs write where data is missing, such as -9999."""

from __future__ import annotations

from cortexrun.lazy import np

_NEGATIVE_NINES = (-999, -9999, -99_999, -999_999, -999.9, -9999.9, -999.99, -999.25)
_ENDS_OF_TYPES = (2**15 - 1, 2**16 - 1, 2**31 - 1, 2**32 - 1, -(2**15), 1 - 2**15, -(2**31))
_LARGE, _HUGE = 1e6, 1e19
_FEW_LEVELS = 8  # a drawn pattern has so few, with wide gaps between them
_CLEAR_GAP, _WIDE_GAP = 0.25, 10  # from the data, as multiples of its range
_AT_EACH_END = 2  # some formats have one fill for "no sensor" and another for "no reading"


def fill_values(values: np.ndarray) -> list[float]:
    """Return the values in an array that stand for missing data. NaN is passed over.

    A fill is a value that programs use so, and lies apart from the data, below or above it.
    The 65535 of a saturated sensor is therefore none: other values lead up to it.
    """
    if values.dtype.itemsize == 1 or not values.size:
        return []
    low, high = (float(end.reduce(values, axis=None)) for end in (np.fmin, np.fmax))
    if not (_is_suspect(low) or _is_suspect(high)):
        return []
    levels = np.unique(values).astype(float)
    levels = levels[np.isfinite(levels)]
    counts = range(_AT_EACH_END, -1, -1)
    for below, above in ((i, j) for i in counts for j in counts if i + j <= len(levels)):
        ends = [*levels[:below].tolist(), *levels[len(levels) - above :].tolist()]
        if all(_is_fill(value, levels[below : len(levels) - above]) for value in ends):
            return ends
    return []


def _is_among(value: float, usual: tuple[float, ...]) -> bool:
    return any(abs(value - x) <= 1e-7 * abs(x) for x in usual)  # as float32 may have rounded it


def _is_usual(value: float) -> bool:
    return _is_among(value, _ENDS_OF_TYPES) or _is_among(-abs(value), _NEGATIVE_NINES)


def _is_suspect(value: float) -> bool:
    return value < 0 or value >= _LARGE or _is_usual(value)


def _is_fill(value: float, data: np.ndarray) -> bool:
    """Judge a value by the sorted, distinct values that would be left as data."""
    if not _is_suspect(value):
        return False
    certain = abs(value) >= _HUGE or _is_among(value, _NEGATIVE_NINES)
    if len(data) < 2:  # no range to judge by: 0 and 65535 are a black and white picture
        return certain and all(abs(x) < abs(value) / _WIDE_GAP for x in data)
    least, most = float(data[0]), float(data[-1])
    gap = max(least - value, value - most) / (most - least)
    if len(data) <= _FEW_LEVELS:
        return gap > _WIDE_GAP and (certain or _is_usual(value))
    if _is_among(value, _ENDS_OF_TYPES + _NEGATIVE_NINES):
        return gap > _CLEAR_GAP
    return gap > (1 if value < 0 <= least else _WIDE_GAP)  # such as -1 among readings of 500
