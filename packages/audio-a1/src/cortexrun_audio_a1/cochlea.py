"""The receptor model: a front end, compression and adaptation, applied to a stream of sound."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numba
import numpy as np

from cortexrun_audio_a1.front_ends import Framing, FrontEnd, start_front_end

Compression = Literal["none", "cube-root", "log"]


def working_rate(high_hz: float) -> int:
    """Return the rate in Hz to which every recording is resampled before filtering.

    It leaves room for the top filter's upper skirt, and puts a whole number of samples in 5 ms.
    """
    return 200 * math.ceil(2.5 * high_hz / 200)


def compress(amplitude: np.ndarray, compression: Compression, floor_db: float) -> np.ndarray:
    """Compress RMS amplitudes, given in units of the corpus's mean amplitude. Zero stays zero.

    The logarithm turns linear below `floor_db`, which acts as a threshold of hearing.
    """
    if compression == "log":
        return np.log1p(amplitude / 10 ** (floor_db / 20))
    return np.cbrt(amplitude) if compression == "cube-root" else amplitude


@numba.njit(nogil=True, cache=True)
def running_mean(frames: np.ndarray, keep: float, mean: np.ndarray) -> np.ndarray:
    """Return the exponential running mean of (frames, channels), going on from `mean`, (channels,).

    At each frame the mean keeps a share `keep` of its last value.
    """
    means = np.empty(frames.shape, mean.dtype)
    for frame in range(len(frames)):
        for channel in range(len(mean)):
            means[frame, channel] = keep * mean[channel] + (1 - keep) * frames[frame, channel]
        mean = means[frame]
    return means


@dataclass(frozen=True)
class Cochlea:
    """Gammatone filters, a compression, and optionally adaptation to the recent mean.

    Adaptation subtracts each channel's exponential running mean, and then rectifies if asked.
    """

    centres_hz: tuple[float, ...]
    rate: int
    compression: Compression = "none"
    floor_db: float = -40.0
    adaptation_ms: float = 0.0
    rectify: bool = True
    front_end: FrontEnd = "filterbank"
    frame_s: float = 0.010
    window_s: float = 0.025

    @property
    def framing(self) -> Framing:
        """Where the frames lie in a waveform at `self.rate`."""
        return Framing(self.rate, self.frame_s, self.window_s)

    def start_front_end(self, device: str = "cpu") -> Callable[[np.ndarray], np.ndarray]:
        """Return what turns one waveform's successive blocks into (frames, channels)."""
        return start_front_end(self.front_end, self.centres_hz, self.framing, device)

    def transduce(self, amplitudes: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Compress and adapt successive blocks, (frames, channels), of a levelled gammatonegram."""
        state = None
        for block in amplitudes:
            frames = compress(block, self.compression, self.floor_db)
            if self.adaptation_ms and len(frames):
                keep = math.exp(-1000 * self.frame_s / self.adaptation_ms)
                if state is None:  # A recording's start is not an onset: begin adapted.
                    state = frames[0].astype(float)
                means = running_mean(frames, keep, state)
                frames, state = (frames - means).astype(np.float32), means[-1]
                if self.rectify:
                    np.maximum(frames, 0, out=frames)
            yield frames

    def stream(self, blocks: Iterable[np.ndarray], device: str = "cpu") -> Iterator[np.ndarray]:
        """Yield the response, (frames, channels), to successive blocks of one levelled waveform."""
        return self.transduce(map(self.start_front_end(device), blocks))

    def __call__(self, wave: np.ndarray) -> np.ndarray:
        """Return the response, (frames, channels), to a whole levelled waveform at `self.rate`."""
        return next(self.stream([wave]))
