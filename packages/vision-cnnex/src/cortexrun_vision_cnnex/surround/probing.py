"""Drifting gratings behind masks, centred on one unit at a time."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cortexrun_vision_cnnex.surround.sheet import Sheet, tiled

PHASES = 8
ORIENTATIONS_DEG = np.arange(0.0, 180.0, 5.0)
STEPS_PER_OCTAVE = 8


class Grating(NamedTuple):
    """Stripes at an angle: 0 is horizontal and 90 vertical, anticlockwise on screen."""

    orientation_deg: float
    cycles_per_px: float


def axes(positions: np.ndarray, degrees: float | np.ndarray) -> np.ndarray:
    """Turn rows and columns (2, ...) into positions along and across stripes at this angle."""
    rows, columns = positions
    cos, sin = np.cos(np.deg2rad(degrees)), np.sin(np.deg2rad(degrees))
    return np.stack([columns * cos - rows * sin, rows * cos + columns * sin])


def drift(grating: Grating, positions: np.ndarray) -> np.ndarray:
    """Return one cycle (phases, ...) of unit root mean square, at rows and columns (2, ...)."""
    across = axes(positions, grating.orientation_deg)[1]
    cycles = np.add.outer(np.arange(PHASES) / PHASES, grating.cycles_per_px * across)
    return np.asarray(2**0.5 * np.cos((2 * np.pi * cycles).astype(np.float32)))


def first_harmonic(rates: Tensor) -> Tensor:
    """Return the amplitude at the drift frequency of rates (..., phases): a simple cell's F1."""
    return 2 * torch.fft.rfft(rates)[..., 1].abs() / PHASES


def preferred_gratings(sheet: Sheet, contrast: float) -> list[Grating]:
    """Return the full-field grating that drives each unit best, without laterals."""
    steps = np.arange(round(STEPS_PER_OCTAVE * np.log2(sheet.side)) + 1)
    frequencies = 0.5 / 2 ** (steps / STEPS_PER_OCTAVE)  # down to half a cycle a patch
    positions = np.indices((sheet.side, sheet.side))
    gratings, responses = [], []
    for frequency in frequencies[1:]:  # at the Nyquist limit a grating cannot drift
        gratings += (row := [Grating(angle, frequency) for angle in ORIENTATIONS_DEG])
        rates = sheet.rates(contrast * np.stack([drift(x, positions) for x in row]))
        responses.append(first_harmonic(rates.mT))
    return [gratings[best] for best in torch.cat(responses).argmax(dim=0).tolist()]


def screen(sheet: Sheet, reach: int, centre: np.ndarray) -> np.ndarray:
    """Return each pixel's row and column (2, places, side, side) from a point in the middle patch.

    The screen covers the places that can reach the middle one.
    """
    width = (2 * reach + 1) * sheet.side
    positions = np.indices((width, width)) - (reach * sheet.side + centre)[:, None, None]
    return tiled(positions.astype(np.float32), sheet.side).reshape(2, -1, sheet.side, sheet.side)


def record(
    sheet: Sheet, unit: int, weights: Tensor, layers: Sequence[tuple[np.ndarray, np.ndarray]]
) -> tuple[Tensor, Tensor]:
    """Return a unit's classical rate (stimuli, phases) and its drives (routes, stimuli, phases).

    `weights` (routes, places, units) lead onto the unit, which is in the middle place. A stimulus
    is the sum over layers of a mask (stimuli, places, side, side) times a drifting grating (phases,
    places, side, side). A place is computed only when it differs from the stimulus before,
    or from a blank.
    """
    masks = np.stack([mask for mask, _ in layers], axis=2)
    fresh = np.diff(masks, axis=0, prepend=np.float32(0)).any(axis=(2, 3, 4))
    stimulus, place = np.nonzero(fresh)
    patches = reduce(np.add, (mask[stimulus, place] * wave[:, place] for mask, wave in layers))
    rates = sheet.rates(patches)
    inputs = torch.einsum("pfu,rfu->rfp", rates, weights[:, place])
    # Each place reads the patch that was last computed for it. Number 0 is the blank.
    newest = np.maximum.accumulate(fresh * fresh.cumsum().reshape(fresh.shape))
    own, inputs = (functional.pad(x, (0, 0, 1, 0)) for x in (rates[..., unit].T, inputs))
    return own[newest[:, newest.shape[1] // 2]], inputs[:, newest].sum(dim=2)
