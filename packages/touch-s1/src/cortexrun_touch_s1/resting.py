"""What a tactile glove's sensors read when nothing touches them."""

import numpy as np

MOST_MAPS = 2000  # that a level is estimated from
FEWEST_MAPS = 20  # in a file that may have a level of its own
NOISE_WIDTHS = 5  # resting readings lie within so many of these above the lowest


def resting_levels(maps: np.ndarray, files: np.ndarray) -> np.ndarray:
    """Return the resting level under maps (maps, rows, columns), in a shape that broadcasts.

    Each sensor has its own. `files` (maps,) numbers each map's file: a glove drifts between
    sessions, so each file adds a level common to all sensors.
    """
    live = np.ptp(maps, axis=0) > 0
    sensors, drift = _each_sensor(maps, live), np.zeros((len(maps), 1, 1), np.float32)
    numbers, counts = np.unique(files, return_counts=True)
    if len(numbers) == 1 or not live.any():
        return sensors
    for number in numbers[counts >= FEWEST_MAPS]:
        own = files == number
        drift[own] = np.median((_each_sensor(maps[own], live) - sensors)[live])
    return np.asarray(_each_sensor(maps - drift, live) + drift * live)


def _each_sensor(maps: np.ndarray, live: np.ndarray) -> np.ndarray:
    """Return each pixel's median among its readings that are within noise of its lowest.

    A plain median would not do, since the thumb's tip is touched in most grasps.
    """
    ranked = np.sort(maps[:: 1 + len(maps) // MOST_MAPS], axis=0)
    cut = len(ranked) // 100  # against stray readings
    lowest, middle, highest = ranked[cut], ranked[len(ranked) // 2], ranked[-1 - cut]
    if (middle - lowest).sum() > 2 * (highest - middle).sum():  # readings fall with pressure
        return -_each_sensor(-maps, live)
    # From the 1st to the 10th percentile is about one SD of Gaussian noise.
    noise = np.median((ranked[len(ranked) // 10] - lowest)[live]) if live.any() else 0
    resting = (ranked <= lowest + NOISE_WIDTHS * noise).sum(axis=0)
    return np.asarray(np.take_along_axis(ranked, resting[None] // 2, axis=0)[0])
