"""Modulation transfer functions (MTFs): how strongly fields pass ripples of each rate and density.

A ripple is cos(2 pi (density * octaves - rate * seconds)), so a positive rate sweeps upward.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

MAX_RATE_HZ = 50.0
MAX_DENSITY = 4.0  # cycles per octave
# The paper's errors are taken over the range that both its curves and the cat's cover.
SCORED_RATE_HZ = 48.8
SCORED_DENSITY = 3.5
_UNITS_AT_ONCE = 100


class Curve(NamedTuple):
    """Gains in dB, (..., points), at the rates or densities `x`, which start at zero."""

    x: np.ndarray
    db: np.ndarray


@dataclass(frozen=True)
class Transfer:
    """Each unit's MTF, (units, densities, rates), on rates that are symmetric about zero."""

    gain: np.ndarray
    densities: np.ndarray
    rates_hz: np.ndarray

    @property
    def speeds_hz(self) -> np.ndarray:
        """The rates without their sign, from zero up."""
        return self.rates_hz[len(self.rates_hz) // 2 :]

    def normalised(self) -> Transfer:
        """Return MTFs that each integrate to 1, so that every unit counts alike."""
        total = (self.spectral() @ _trapezium(self.densities)).astype(self.gain.dtype)
        return Transfer(self.gain / total[:, None, None], self.densities, self.rates_hz)

    def spectral(self) -> np.ndarray:
        """Return the MTFs integrated over rate, (units, densities)."""
        return (self.gain @ _trapezium(self.rates_hz).astype(self.gain.dtype)).astype(float)

    def temporal(self) -> np.ndarray:
        """Return the MTFs integrated over density and both directions, (units, speeds)."""
        upward, downward = self._by_direction
        return upward + downward

    def asymmetry(self) -> np.ndarray:
        """Return (upward - downward) / (upward + downward), (units,): 1 prefers upward sweeps."""
        upward, downward = (np.trapezoid(half, self.speeds_hz) for half in self._by_direction)
        return (upward - downward) / (upward + downward)

    def best_ripple(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the density and the unsigned rate in Hz of each MTF's peak, both (units,)."""
        peak = self.gain.reshape(len(self.gain), -1).argmax(axis=1)
        density, rate = np.unravel_index(peak, self.gain.shape[1:])
        return self.densities[density], np.abs(self.rates_hz[rate])

    @cached_property
    def _by_direction(self) -> tuple[np.ndarray, np.ndarray]:
        by_rate = (_trapezium(self.densities).astype(self.gain.dtype) @ self.gain).astype(float)
        zero = len(self.rates_hz) // 2
        return by_rate[:, zero:], by_rate[:, zero::-1]


def _trapezium(x: np.ndarray) -> np.ndarray:
    """Return the weight of each point in the trapezium rule."""
    return np.trapezoid(np.eye(len(x)), x)


def ripple_transfer(
    fields: np.ndarray,
    octaves: np.ndarray,
    frame_s: float,
    exponent: float = 2.0,
    device: str = "cpu",
) -> Transfer:
    """Return the Fourier magnitude of `fields`, (units, channels, frames), to `exponent`.

    The transform is evaluated at the channels' own positions, `octaves`, which need not be evenly
    spaced: it is exactly each field's response to each ripple. It stops at 50 Hz and 4 cycles per
    octave, or at the Nyquist limit of coarser fields.
    """
    top_rate = min(MAX_RATE_HZ, 0.5 / frame_s)
    top_density = min(MAX_DENSITY, 0.5 * (len(octaves) - 1) / np.ptp(octaves))
    rates_hz = np.linspace(-top_rate, top_rate, 101)
    densities = np.linspace(0, top_density, 81)
    seconds = np.arange(fields.shape[2]) * frame_s
    across, along = (
        torch.tensor(np.exp(2j * np.pi * cycles), dtype=torch.complex64, device=device)
        for cycles in (-np.outer(densities, octaves), np.outer(seconds, rates_hz))
    )
    stack = torch.tensor(np.ascontiguousarray(fields), device=device)
    gain = across.real.new_empty(len(stack), len(densities), len(rates_hz))
    for some, out in zip(stack.split(_UNITS_AT_ONCE), gain.split(_UNITS_AT_ONCE), strict=True):
        response = across @ (some / some.abs().amax(dim=(1, 2), keepdim=True)).to(across) @ along
        torch.pow(response.real.square() + response.imag.square(), exponent / 2, out=out)
    return Transfer(gain.cpu().numpy(), densities, rates_hz)


def curve_error_db(curve: Curve, cells: Curve, limit: float) -> np.ndarray:
    """Return the RMS difference, (...,), on an even grid up to `limit` that both curves cover."""
    grid = np.linspace(0, min(curve.x[-1], cells.x[-1], limit), 64)
    places = np.interp(grid, curve.x, np.arange(len(curve.x)))
    ours = curve.db @ np.maximum(1 - np.abs(places - np.arange(len(curve.x))[:, None]), 0)
    theirs = np.interp(grid, *cells)
    return np.sqrt(np.mean((ours - theirs) ** 2, axis=-1))
