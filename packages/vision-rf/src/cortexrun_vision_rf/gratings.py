"""Tuning curves from responses to drifting gratings, measured as a physiologist would."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cortexrun.toolkit import track
from cortexrun_vision_rf.displays import Display, Eye
from cortexrun_vision_rf.widths import first_fall

ORIENTATIONS_DEG = np.arange(0.0, 180.0, 7.5)
_STEPS_PER_OCTAVE = 3
# Just under the Nyquist limit, and such that no period is a whole number of a network's strides.
_FINEST = 0.47
_PHASES = 7  # An odd number samples a rectified cycle twice as finely as an even one.
_FINER = 3  # Curves are read at so many points for each step between gratings.
_CRITERION = 0.5**0.5  # Both studies read their widths at 0.707 of the peak.
_ROUNDING = 1e-5  # of a layer's largest response: a smaller change from the blank is none
_SIZE_STEPS, _SIZE_PHASES = 8, 4
_PIXELS_AT_ONCE = 2**18


class Tuning(NamedTuple):
    """Rates over a drift cycle, less the `spontaneous` rate (units,).

    Their mean `f0` and complex first harmonic `f1` are (units, frequencies, orientations).
    """

    frequencies: np.ndarray  # cycles per pixel
    f0: np.ndarray
    f1: np.ndarray
    spontaneous: np.ndarray


def drifting(
    shape: tuple[int, ...], frequencies: np.ndarray, degrees: np.ndarray, phases: np.ndarray
) -> Tensor:
    """Return gratings (gratings, phases, rows, columns) from -1 to 1.

    `frequencies` and `degrees` are (gratings,), and `phases` in radians are (phases,) or
    (gratings, phases).
    """
    wave = 2 * math.pi * frequencies * np.exp(1j * np.deg2rad(degrees))
    down = (wave.real[:, None] * np.arange(shape[0]))[:, None] + phases[..., None]
    across = (wave.imag[:, None] * np.arange(shape[1]))[:, None]
    # cos(a + b) = cos a cos b - sin a sin b, for every row and column at once.
    rows = np.stack([np.cos(down), -np.sin(down)], axis=-1).astype(np.float32)
    columns = np.stack([np.cos(across), np.sin(across)], axis=-2).astype(np.float32)
    return torch.from_numpy(rows @ columns)


def probe(display: Display) -> dict[str, Tuning]:
    """Fill the screen with gratings, from half a cycle per field to near the Nyquist limit.

    A rate is the response above that to a blank, plus any spontaneous rate, and never negative.
    """
    frequencies, phases = _frequencies(display.field_px), _cycle(_PHASES)
    screen = display.shape, display.field_px
    lots = _seen_gratings(display.eye, *screen) if display.eye else _all_gratings(*screen)
    shown = [display.respond(lot) for lot in lots]
    harmonics = np.stack([np.ones(_PHASES), 2 * np.cos(phases), 2 * np.sin(phases)]) / _PHASES
    found = {}
    for layer, blank in display.blank().items():
        responses = torch.cat([part[layer] for part in shown])
        evoked, spontaneous = _evoked(responses, blank, layer in display.firing)
        parts = evoked.new_tensor(harmonics) @ evoked.unflatten(0, (-1, _PHASES))
        f0, cosine, sine = parts.permute(1, 2, 0).unflatten(2, (len(frequencies), -1)).numpy()
        found[layer] = Tuning(frequencies, f0, cosine + 1j * sine, spontaneous.numpy())
    return found


def _frequencies(field_px: int) -> np.ndarray:
    steps = np.arange(round(_STEPS_PER_OCTAVE * np.log2(field_px)), -1, -1)
    return _FINEST / 2 ** (steps / _STEPS_PER_OCTAVE)


def _all_gratings(shape: tuple[int, ...], field_px: int) -> Iterator[Tensor]:
    """Yield lots of gratings, in order of frequency, then of orientation, then of phase."""
    grid = np.reshape(np.meshgrid(_frequencies(field_px), ORIENTATIONS_DEG, indexing="ij"), (2, -1))
    at_once = max(1, _PIXELS_AT_ONCE // (_PHASES * math.prod(shape)))
    for start in track(range(0, grid.shape[1], at_once), "Gratings"):
        frequencies, degrees = grid[:, start : start + at_once]
        yield drifting(shape, frequencies, degrees, _cycle(_PHASES)).flatten(0, 1)


@lru_cache(maxsize=1)  # a model and its control, or all those of a sweep, have one eye
def _seen_gratings(eye: Eye, shape: tuple[int, ...], field_px: int) -> list[Tensor]:
    return [torch.cat([eye(lot) for lot in _all_gratings(shape, field_px)])]


def size_curves(
    display: Display, layer: str, tuning: Tuning, units: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Show some `units` their best grating in growing discs at their `centres` (units, 2).

    Return the diameters in pixels, of which the last covers the screen, and the mean evoked rates
    (units, diameters).
    """
    diameters = np.geomspace(3, 2 * max(display.shape), _SIZE_STEPS)
    best = tuple(index[units] for index in best_grating(tuning))
    phases = np.angle(tuning.f1[best])[:, None] + _cycle(_SIZE_PHASES)
    positions, curves = np.indices(display.shape), []
    for index, unit in enumerate(track(units, "Discs")):
        grating = tuning.frequencies[best[1][[index]]], ORIENTATIONS_DEG[best[2][[index]]]
        radius = np.hypot(*(positions - centres[index][:, None, None]))
        discs = np.subtract.outer(diameters / 2 + 0.5, radius).clip(0, 1).astype(np.float32)
        discs[-1] = 1
        patterns = torch.from_numpy(discs[:, None]) * drifting(
            display.shape, *grating, phases[index]
        )
        curves.append(display.show(patterns.flatten(0, 1))[layer][:, unit])
    if not curves:
        return diameters, np.empty((0, _SIZE_STEPS))
    blank = display.blank()[layer][:, units]
    evoked, _ = _evoked(torch.stack(curves, dim=1), blank, layer in display.firing)
    return diameters, evoked.view(_SIZE_STEPS, _SIZE_PHASES, -1).mean(dim=1).T.double().numpy()


def _cycle(count: int) -> np.ndarray:
    return np.arange(count) * (2 * math.pi / count)


def _evoked(responses: Tensor, blank: Tensor, firing: bool) -> tuple[Tensor, Tensor]:
    """Turn responses (stimuli, units) into rates less the spontaneous one, and return both."""
    rounding = _ROUNDING * torch.maximum(responses.amax(dim=0), blank[0].abs())
    spontaneous = blank[0] if firing else torch.zeros_like(blank[0])
    evoked = responses.sub_(blank).clamp_(min=-spontaneous)
    return evoked.mul_(evoked.amax(dim=0) > rounding), spontaneous


def best_grating(tuning: Tuning) -> tuple[np.ndarray, ...]:
    """Return the index of each unit, of its best frequency and of its best orientation."""
    flat = tuning.f0.reshape(len(tuning.f0), -1)
    return np.arange(len(flat)), *np.unravel_index(flat.argmax(axis=1), tuning.f0.shape[1:])


class Curves(NamedTuple):
    """Rates through each unit's best grating, (units, points), peaking at 1; NaN if it is silent.

    The orientation curves start at the best orientation, and include the spontaneous rate, as in
    Ringach et al. (2002). The frequency curves do not.
    """

    turns_deg: np.ndarray
    by_orientation: np.ndarray
    frequencies: np.ndarray
    by_frequency: np.ndarray
    best_deg: np.ndarray


def tuning_curves(tuning: Tuning) -> Curves:
    """Return the curves, with cubic interpolation between the gratings that were shown."""
    unit, frequency, orientation = best_grating(tuning)
    responds = np.where(tuning.f0[unit, frequency, orientation] > 0, 1.0, np.nan)[:, None]
    around = np.pad(tuning.f0[unit, frequency], [(0, 0), (1, 2)], "wrap")
    rates = _finer(around + tuning.spontaneous[:, None]) * responds
    turns = np.arange(rates.shape[1]) * (180 / rates.shape[1])
    peak = np.nan_to_num(rates).argmax(axis=1)
    rates = rates[unit[:, None], (peak[:, None] + np.arange(len(turns))) % len(turns)]
    along = _finer(np.pad(tuning.f0[unit, :, orientation], [(0, 0), (1, 3)], "edge"))
    along = along[:, : 1 - _FINER - _FINER] * responds
    frequencies = np.geomspace(tuning.frequencies[0], tuning.frequencies[-1], along.shape[1])
    by_frequency = along / along.max(axis=1, keepdims=True)
    return Curves(turns, rates / rates[:, :1], frequencies, by_frequency, turns[peak])


def _finer(curves: np.ndarray) -> np.ndarray:
    """Interpolate from the second to before the last but one of (units, points), never below 0.

    Each value's root lies on the cubic through the roots of the four points around it, which
    follows a narrow peak better than a cubic through the points themselves.
    """
    weights = np.vander(np.arange(_FINER) / _FINER, 4) @ np.linalg.inv(np.vander(np.arange(-1, 3)))
    around = np.lib.stride_tricks.sliding_window_view(np.sqrt(curves.clip(min=0)), 4, axis=1)
    return np.asarray((around @ weights.T).reshape(len(curves), -1).clip(min=0) ** 2)


def tuning_measures(tuning: Tuning, curves: Curves) -> dict[str, np.ndarray]:
    """Return the measures of Ringach et al. (2002) and Schiller et al. (1976), each (units,)."""
    best, (turns, by_orientation, frequencies, _, best_deg) = best_grating(tuning), curves
    silent = np.isnan(by_orientation[:, 0])
    resultant = by_orientation @ np.exp(2j * np.deg2rad(turns))
    both_ways = np.stack([by_orientation, np.roll(by_orientation[:, ::-1], 1, axis=1)], axis=1)

    peak, sides = _about_best_frequency(curves)
    octaves = frequency_bandwidth(curves, _CRITERION)
    peak_octaves = _vertex(sides[:, 0, 1], sides[:, 1, 1]) / _STEPS_PER_OCTAVE / _FINER
    # The middle of the two flanks is surer than the top of a broad curve.
    flanks = turns[1] * _fall(both_ways)
    peak_turn = flanks.clip(max=180) @ [0.5, -0.5]
    measures = {
        "circular_variance": 1 - np.abs(resultant) / by_orientation.sum(axis=1),
        "half_bandwidth_deg": np.minimum(flanks.mean(axis=1), 180),
        "orthogonal_to_preferred": by_orientation[:, len(turns) // 2],
        "sf_selectivity": np.where(np.isfinite(octaves), 100 / 2**octaves, np.nan),
        "f1_over_f0": np.abs(tuning.f1[best]) / np.where(silent, 1, tuning.f0[best]),
        "grating_orientation_deg": (best_deg + peak_turn) % 180,
        "grating_sf_cycles_per_px": np.minimum(frequencies[peak] * 2**peak_octaves, _FINEST),
    }
    return {name: np.where(silent, np.nan, values) for name, values in measures.items()}


def frequency_bandwidth(curves: Curves, height: float) -> np.ndarray:
    """Return the full width in octaves at a share of the peak, or infinity if there is none."""
    falls = _fall(_about_best_frequency(curves)[1], height)
    return np.asarray(falls.sum(axis=1) / _STEPS_PER_OCTAVE / _FINER)


def _about_best_frequency(curves: Curves) -> tuple[np.ndarray, np.ndarray]:
    """Return where each curve peaks, and its two sides from there outwards, (units, 2, points)."""
    peak, count = np.nan_to_num(curves.by_frequency).argmax(axis=1), len(curves.frequencies)
    # Past the ends of the range a curve keeps its last value, so that it has no crossing there.
    index = (peak[:, None, None] + np.arange(count) * np.array([[-1], [1]])).clip(0, count - 1)
    return peak, curves.by_frequency[np.arange(len(peak))[:, None, None], index]


def _fall(curves: np.ndarray, height: float = _CRITERION) -> np.ndarray:
    return first_fall(
        torch.from_numpy(curves), torch.full((len(curves),), height, device="cpu")
    ).numpy()


def _vertex(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return the offset, in samples, of the top of a parabola through (before, 1, after)."""
    return np.asarray((after - before) / np.maximum(2 * (2 - before - after), 1e-12))
