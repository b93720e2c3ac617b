"""Gammatone filters: their design, and the kernels that run them on a processor or a GPU.

The filters are Slaney's (1993) cascade of four second-order sections, with the bandwidths of
Glasberg and Moore (1990).
"""

import math
from functools import lru_cache
from typing import Literal

import numba
import numpy as np

from cortexrun.lazy import torch

EAR_Q = 9.26449
MIN_BANDWIDTH_HZ = 24.7

_RINGING = 30  # time constants, by which t^3 exp(-t) is below float32's resolution
_GPU_VALUES = 2**26  # filtered at once

Spacing = Literal["erb", "linear", "log"]


def centre_frequencies(
    channels: int = 64, low_hz: float = 300.0, high_hz: float = 8000.0, spacing: Spacing = "erb"
) -> np.ndarray:
    """Return the channels' centres in Hz, rising from `low_hz` to one step short of `high_hz`."""
    if spacing == "linear":
        return np.linspace(low_hz, high_hz, channels, endpoint=False)
    offset = EAR_Q * MIN_BANDWIDTH_HZ if spacing == "erb" else 0.0
    return np.geomspace(low_hz + offset, high_hz + offset, channels, endpoint=False) - offset


def design_filters(centres_hz: np.ndarray, rate: float) -> np.ndarray:
    """Return the coefficients, (7, channels): input gain, a1, a2, and the four sections' b1.

    Section k is (1 + b1[k] / z) / (1 + a1 / z + a2 / z^2). The gain is 1 at the centre.
    """
    angle = 2 * np.pi * centres_hz / rate
    radius = np.exp(-2 * np.pi * 1.019 * (centres_hz / EAR_Q + MIN_BANDWIDTH_HZ) / rate)
    a1, a2 = -2 * radius * np.cos(angle), radius**2
    roots = np.array([[1 + 2**0.5], [-1 - 2**0.5], [2**0.5 - 1], [1 - 2**0.5]])
    b1 = -radius * (np.cos(angle) + roots * np.sin(angle))
    return np.vstack([1 / np.abs(_cascade(a1, a2, b1, np.exp(-1j * angle))), a1, a2, b1])


def frequency_response(design: np.ndarray, size: int) -> np.ndarray:
    """Return each filter's complex gain at the bins of a real FFT of `size`: (channels, bins)."""
    gain, a1, a2, *b1 = design[..., None]
    return gain * _cascade(a1, a2, np.array(b1), np.exp(-2j * np.pi * np.fft.rfftfreq(size)))


def _cascade(a1: np.ndarray, a2: np.ndarray, b1: np.ndarray, delay: np.ndarray) -> np.ndarray:
    """Return the four sections' joint response where 1 / z is `delay`."""
    return np.prod((1 + b1 * delay) / (1 + a1 * delay + a2 * delay**2), axis=0)


# Channels are filtered 64 at a time. With a constant stride, the compiler can tell that the rows
# of `bank` do not overlap, and turns the loop over channels into vector instructions.
_LANES = 64
_COEFFICIENTS, _STATES = 7, 8
_ENERGY = (_COEFFICIENTS + _STATES) * _LANES


@numba.njit(nogil=True, cache=True, fastmath={"contract"})
def _filter_energy(wave: np.ndarray, edges: np.ndarray, bank: np.ndarray, out: np.ndarray) -> None:
    """Write the output energy between each two `edges` of `wave` to `out`, (spans, _LANES).

    `bank` is flat, in rows of _LANES: the coefficients, two states a section, and a running sum.
    """
    for span in range(len(edges) - 1):
        for x in wave[edges[span] : edges[span + 1]]:
            for c in range(_LANES):
                a1, a2 = bank[_LANES + c], bank[2 * _LANES + c]
                signal = x * bank[c]
                for k in range(4):
                    state = (_COEFFICIENTS + 2 * k) * _LANES + c
                    output = signal + bank[state]
                    ahead = bank[state + _LANES] + bank[(3 + k) * _LANES + c] * signal
                    bank[state] = ahead - a1 * output
                    bank[state + _LANES] = -a2 * output
                    signal = output
                bank[_ENERGY + c] += signal * signal
        for c in range(_LANES):
            out[span, c] = bank[_ENERGY + c]
            bank[_ENERGY + c] = 0
        # In digital silence the states would decay into denormal numbers, which are slow.
        for state in range(_COEFFICIENTS * _LANES, _ENERGY):
            if abs(bank[state]) < 1e-24:
                bank[state] = 0


class Recursion:
    """The processor's kernel: the sections are run sample by sample."""

    def __init__(self, design: np.ndarray, dtype: type) -> None:
        self._channels = design.shape[1]
        groups = math.ceil(self._channels / _LANES)
        rows = np.zeros((_COEFFICIENTS + _STATES + 1, groups * _LANES), dtype)
        rows[:_COEFFICIENTS, : self._channels] = design
        self._banks = [group.flatten() for group in np.hsplit(rows, groups)]

    def __call__(self, wave: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Return the output energy between each two `edges`, (spans, channels)."""
        energy = np.empty((len(self._banks), len(edges) - 1, _LANES), wave.dtype)
        for bank, out in zip(self._banks, energy, strict=True):
            _filter_energy(wave, edges, bank, out)
        return np.hstack(list(energy))[:, : self._channels]


class Convolution:
    """A GPU's kernel, which is called as the processor's is: overlap-save with Fourier transforms.

    A recursion along time would leave a GPU idle.
    """

    def __init__(self, design: np.ndarray, device: str) -> None:
        self._response, self._taps = _response_on_device(tuple(map(tuple, design)), device)
        self._past = torch.zeros(self._taps, device=device)

    def __call__(self, wave: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Return the output energy between each two `edges`, (spans, channels)."""
        device, taps, size = self._past.device, self._taps, 2 * (self._response.shape[1] - 1)
        new = torch.tensor(wave[: edges[-1]], dtype=torch.float32, device=device)
        sound = torch.cat([self._past, new])
        self._past = sound[-taps:]
        # Each frame repeats the last `taps` samples, whose outputs wrap around and are dropped.
        frames = torch.nn.functional.pad(sound, (0, size - taps)).unfold(0, size, size - taps)
        ends = torch.tensor(edges, device=device)
        spectra, energy = torch.fft.rfft(frames), []
        for response in self._response.split(max(1, _GPU_VALUES // frames.numel())):
            output = torch.fft.irfft(response[:, None] * spectra)[..., taps:].flatten(1)
            running = torch.nn.functional.pad(output.square(), (1, 0)).cumsum(
                1, dtype=torch.float64
            )
            energy.append(running[:, ends].diff().clamp(min=0))
        return torch.cat(energy).T.cpu().numpy().astype(wave.dtype)


@lru_cache(maxsize=1)
def _response_on_device(
    design: tuple[tuple[float, ...], ...], device: str
) -> tuple[torch.Tensor, int]:
    """Return each filter's response, (channels, bins), and how many samples the longest rings."""
    slowest_pole = math.sqrt(max(design[2]))
    taps = math.ceil(_RINGING / -math.log(slowest_pole))
    response = frequency_response(np.array(design), 2 ** math.ceil(math.log2(4 * taps)))
    return torch.tensor(response, dtype=torch.complex64, device=device), taps
