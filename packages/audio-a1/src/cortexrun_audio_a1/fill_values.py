"""Finding the values, such as NaN or -9999, that recorders and archives write for missing sound."""

import numpy as np

_IMPOSSIBLE = 1e15  # NetCDF fills with 1e37, and many archives with 1e20
_SMALLEST_CODE = 99  # as in -99, -999 and 9999
_HELD_S = 0.005
_LOUD = 0.05  # of full scale


def find_fill(track: np.ndarray, rate: int) -> int | None:
    """Return the index of a fill value, if any, in `track`: (samples,), with a full scale of 1."""
    peak = np.maximum(track.max(), -track.min())
    if not peak < _IMPOSSIBLE:
        return int(np.argmin(np.abs(track) < _IMPOSSIBLE))
    if peak >= _SMALLEST_CODE:
        at_peak = np.abs(track) == peak
        rest = np.abs(track[~at_peak])
        # A code recurs exactly or is a whole number, and lies far beyond all the sound around it.
        is_code = np.count_nonzero(at_peak) > 1 or peak % 1 == 0
        if is_code and 0 < rest.max(initial=0) < peak / 10:
            return int(at_peak.argmax())
    return _find_held(track, max(8, round(_HELD_S * rate)))


def _find_held(track: np.ndarray, length: int) -> int | None:
    """Return the start of a loud, constant stretch to which the sound jumps, and back from which.

    Clipped sound is constant too, but it rises to its limit and falls from it by degrees.
    """
    pieces = track[: len(track) // length * length].reshape(-1, length)
    likely = pieces[(pieces[:, 0] == pieces[:, -1]) & (np.abs(pieces[:, 0]) > _LOUD)]
    for value in np.unique(likely[np.ptp(likely, axis=1) == 0, 0]):
        runs = np.flatnonzero(np.diff(track == value, prepend=False, append=False)).reshape(-1, 2)
        for start, end in runs[runs[:, 1] - runs[:, 0] >= 2 * length]:
            sides = (track[max(0, start - length) : start], track[end : end + length])
            jumps = [_lies_apart(side, value) for side in sides if len(side) == length]
            if jumps and all(jumps):
                return int(start)
    return None


def _lies_apart(sound: np.ndarray, value: float) -> bool:
    """Say whether `sound` keeps changing, and stays well away from `value`."""
    changing = np.count_nonzero(np.diff(sound)) > len(sound) / 2
    return bool(changing and abs(value - sound.mean()) > max(_LOUD, 2.5 * sound.std()))
