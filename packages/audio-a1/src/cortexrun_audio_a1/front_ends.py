"""The two ways from a waveform to a gammatonegram: an amplitude for each channel and frame.

Saxe et al. (2011, supplement 1.2) used Ellis's (2009) Gammatonegram toolbox, with 25 ms windows
every 10 ms. It can run the filters themselves, but by default weights the bins of an FFT.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft

from cortexrun import InputError, hardware
from cortexrun_audio_a1.filterbank import (
    Convolution,
    Recursion,
    Spacing,
    centre_frequencies,
    design_filters,
    frequency_response,
)
from cortexrun_audio_a1.waveforms import as_mono

FrontEnd = Literal["filterbank", "fft"]

_FFT_VALUES = 2**17  # transformed at once, which keeps them in the processor's cache


@dataclass(frozen=True)
class Framing:
    """Where the frames lie in a waveform of `rate` Hz.

    Frame k starts at the sample nearest to k steps, so that rounding never adds up.
    """

    rate: float
    frame_s: float
    window_s: float

    @property
    def window(self) -> int:
        """The length of a frame in samples."""
        return math.floor(self.window_s * self.rate + 0.5)

    def starts(self, first: int, last_sample: int) -> np.ndarray:
        """Return the first sample of each frame from number `first` on, up to `last_sample`."""
        hop = self.frame_s * self.rate
        starts = np.floor(np.arange(first, last_sample / hop + 2) * hop + 0.5).astype(np.int64)
        return starts[starts <= last_sample]


class Filtered:
    """Turns successive blocks of one waveform into frames of each filter's RMS output.

    The waveform is cut into spans wherever a frame starts or ends, so a frame is a sum of spans.
    """

    def __init__(self, centres_hz: tuple[float, ...], framing: Framing, device: str) -> None:
        self._framing = framing
        # Poles close to 1 need double precision.
        dtype = np.float32 if framing.rate / min(centres_hz) <= 200 else np.float64
        design = _design(centres_hz, framing.rate)
        self.kernel = Recursion(design, dtype) if device == "cpu" else Convolution(design, device)
        self._unfiltered = np.empty(0, dtype)
        self._edges = np.zeros(1, np.int64)  # of the spans that unfinished frames still need
        self._spans = np.empty((0, len(centres_hz)), dtype)
        self._frames_done = 0

    def __call__(self, block: np.ndarray) -> np.ndarray:
        """Return the frames that `block`, (samples,), completes: (frames, channels), float32."""
        wave = np.concatenate([self._unfiltered, block], dtype=self._unfiltered.dtype)
        begin, window = self._edges[-1], self._framing.window
        starts = self._framing.starts(self._frames_done, begin + len(wave))
        ends = starts[starts + window <= begin + len(wave)] + window
        edges = np.union1d(self._edges, np.concatenate([starts, ends]))
        energy = self.kernel(wave, edges[len(self._edges) - 1 :] - begin)
        spans = np.concatenate([self._spans, energy])
        first_spans = np.searchsorted(edges, starts)
        frames = _frame_rms(spans, first_spans, np.searchsorted(edges, ends), window)

        needed = first_spans[len(ends)] if len(ends) < len(starts) else len(spans)
        self._unfiltered = wave[edges[-1] - begin :].copy()
        self._edges, self._spans = edges[needed:], spans[needed:].copy()
        self._frames_done += len(ends)
        return frames


@numba.njit(nogil=True, cache=True)
def _frame_rms(spans: np.ndarray, firsts: np.ndarray, ends: np.ndarray, window: int) -> np.ndarray:
    """Return the RMS of the frames that hold the energies `spans[firsts[k] : ends[k]]`."""
    energy = np.zeros((len(ends), spans.shape[1]), np.float32)
    for frame in range(len(ends)):
        for span in range(firsts[frame], ends[frame]):
            for channel in range(spans.shape[1]):
                energy[frame, channel] += spans[span, channel]
    return np.sqrt(energy / np.float32(window))


class Weighted:
    """Turns successive blocks of one waveform into frames of gammatone-weighted FFT amplitudes.

    Each frame is tapered by a Hann window and padded to a power of two at least twice as long. A
    channel sums the bins' amplitudes, each times its filter's gain there, over the FFT's length.
    """

    def __init__(self, centres_hz: tuple[float, ...], framing: Framing) -> None:
        self._framing = framing
        self._size = 2 ** math.ceil(math.log2(2 * framing.window))
        self._taper = np.hanning(framing.window + 1)[:-1].astype(np.float32)
        self._weights = _weights(centres_hz, framing.rate, self._size)
        self._held = np.empty(0, np.float32)
        self._samples_dropped = self._frames_done = 0

    def __call__(self, block: np.ndarray) -> np.ndarray:
        """Return the frames that `block`, (samples,), completes: (frames, channels), float32."""
        wave, window = np.concatenate([self._held, block], dtype=np.float32), self._framing.window
        last_start = self._samples_dropped + len(wave) - window
        starts = self._framing.starts(self._frames_done, last_start) - self._samples_dropped
        frames = np.empty((len(starts), self._weights.shape[1]), np.float32)
        at_once = max(1, _FFT_VALUES // self._size)
        for first in range(0, len(starts), at_once):
            some = slice(first, first + at_once)
            tapered = sliding_window_view(wave, window)[starts[some]] * self._taper
            frames[some] = np.abs(fft.rfft(tapered, self._size)) @ self._weights
        self._held = wave[-window:].copy()
        self._samples_dropped += len(wave) - len(self._held)
        self._frames_done += len(starts)
        return frames


@lru_cache(maxsize=4)
def _design(centres_hz: tuple[float, ...], rate: float) -> np.ndarray:
    return design_filters(np.array(centres_hz), rate)


@lru_cache(maxsize=4)
def _weights(centres_hz: tuple[float, ...], rate: float, size: int) -> np.ndarray:
    """Return each bin's weight in each channel, (bins, channels)."""
    return (np.abs(frequency_response(_design(centres_hz, rate), size)).T / size).astype(np.float32)


def start_front_end(
    kind: FrontEnd, centres_hz: tuple[float, ...], framing: Framing, device: str = "cpu"
) -> Filtered | Weighted:
    """Return a front end that has heard nothing yet. The FFT always runs on the processor."""
    if kind == "fft":
        return Weighted(centres_hz, framing)
    return Filtered(centres_hz, framing, device)


def gammatonegram(
    wave: ArrayLike,
    rate: float,
    *,
    channels: int = 64,
    low_hz: float = 300.0,
    high_hz: float = 8000.0,
    spacing: Spacing = "erb",
    frame_ms: float = 10.0,
    window_ms: float = 25.0,
    front_end: FrontEnd = "filterbank",
    device: str = "cpu",
) -> np.ndarray:
    """Return the amplitude in each channel, (channels, frames), lowest frequency first.

    `wave` is (samples,) or (samples, tracks), and `rate` is in Hz. Frame k starts k times
    `frame_ms` into the sound, at any rate, and lasts `window_ms`. The `filterbank` front end gives
    each filter's RMS output, and `fft` weights a Hann-windowed FFT's amplitudes by each filter's
    gain. `device` is cpu, cuda or auto.
    """
    samples = as_mono(wave)
    if not 0 < low_hz < high_hz or channels < 1:
        raise InputError(
            f"There cannot be {channels} channels from low_hz={low_hz:g} to high_hz={high_hz:g}. "
            "Give at least one channel, and 0 < low_hz < high_hz."
        )
    centres_hz = tuple(centre_frequencies(channels, low_hz, high_hz, spacing))
    if not rate > 2 * centres_hz[-1]:
        raise InputError(
            f"A rate of {rate:g} Hz holds nothing above {rate / 2:g} Hz, but the top channel lies "
            f"at {centres_hz[-1]:.0f} Hz. Pass high_hz={rate / 2:g}."
        )
    if not 1000 / rate <= frame_ms <= window_ms < math.inf:
        raise InputError(
            f"frame_ms={frame_ms:g} must last at least one sample, and at most "
            f"window_ms={window_ms:g}."
        )
    if front_end not in ("filterbank", "fft"):
        raise InputError(f"front_end={front_end!r}: choose 'filterbank' or 'fft'.")
    framing = Framing(rate, frame_ms / 1000, window_ms / 1000)
    if len(samples) < framing.window:
        raise InputError(
            f"wave has {len(samples)} samples, and one {window_ms:g} ms frame needs "
            f"{framing.window}."
        )
    # Naming the processor must not cost the import of torch.
    device = device if device == "cpu" else hardware.device(device).type
    # Filtering at unit scale keeps the squares within single precision's range.
    peak = max(float(samples.max()), -float(samples.min())) or 1.0
    frames = start_front_end(front_end, centres_hz, framing, device)(samples / peak)
    return np.ascontiguousarray(frames.T) * peak
