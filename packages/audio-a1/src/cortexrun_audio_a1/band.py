"""Whether a recording's sound lies within the channels, or leaves them only its hiss."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from scipy import fft

from cortexrun_audio_a1.waveforms import Block

_WINDOW_S = 0.03  # at least
# How many times the power within the channels may lie above them, and below them, where wind and
# handling put most of the power of many good recordings.
_MOST_ABOVE, _MOST_BELOW = 10, 1000
_BINS_HZ = np.geomspace(10, 1e6, 201)  # in which the lost power is located


class BandMeter:
    """Adds up a recording's power below, within and above the range from `low_hz` to `high_hz`."""

    def __init__(self, low_hz: float, high_hz: float) -> None:
        self._low_hz, self._high_hz = low_hz, high_hz
        self._below = self._within = self._above = 0.0
        self._spectrum = np.zeros(len(_BINS_HZ) - 1)

    def metered(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Pass blocks on unchanged, measuring each."""
        for block in blocks:
            self._add(block)
            yield block

    def _add(self, block: Block) -> None:
        size = 2 ** math.ceil(math.log2(_WINDOW_S * block.rate))
        windows = block.values[: len(block.values) // size * size].reshape(-1, size)
        if not len(windows):
            return
        tapered = windows - windows.mean(axis=1, keepdims=True)
        tapered *= np.hanning(size).astype(np.float32) / size
        power = np.square(np.abs(fft.rfft(tapered)))
        hz = fft.rfftfreq(size, 1 / block.rate)
        # The lowest filter's skirt reaches some way below its centre.
        low, high = np.searchsorted(hz, [0.8 * self._low_hz, self._high_hz], side="right")
        spectrum, above = power.sum(axis=0, dtype=np.float64), power[:, high:].sum(axis=1)
        within = spectrum[low:high].sum()
        # Hiss above the channels is steady, and no stronger for each hertz than it is within them.
        hiss = min(np.median(above) * len(above), within * (len(hz) - high) / max(1, high - low))
        self._below += spectrum[:low].sum()
        self._within += within
        self._above += above.sum() - hiss
        self._spectrum += np.histogram(hz.clip(_BINS_HZ[0]), _BINS_HZ, weights=spectrum)[0]

    def lost_hz(self) -> float | None:
        """Return the frequency around which the sound lies, if that is outside the channels."""
        if self._above > _MOST_ABOVE * self._within:
            side = _BINS_HZ[1:] > self._high_hz
        elif self._below > _MOST_BELOW * self._within:
            side = _BINS_HZ[1:] < self._low_hz
        else:
            return None
        return float(_BINS_HZ[1:][np.argmax(side * self._spectrum / np.diff(_BINS_HZ))])
