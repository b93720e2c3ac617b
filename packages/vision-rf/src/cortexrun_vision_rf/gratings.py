"""Tuning curves from responses to drifting gratings, measured as a physiologist would."""

import math
from typing import NamedTuple

import numpy as np
import torch

from cortexrun.toolkit import Respond, responses
from cortexrun_vision_rf.widths import first_fall

ORIENTATIONS_DEG = np.arange(0.0, 180.0, 5.0)
_PHASES = 9  # An odd number samples a rectified cycle twice as finely as an even one.
_STEPS_PER_OCTAVE = 4
_CRITERION = 0.5**0.5  # Both studies read their widths at 0.707 of the peak.
_VALUES_AT_ONCE = 2**22  # of stimuli, or of responses


class Tuning(NamedTuple):
    """Responses over a drift cycle, (units, frequencies, orientations): mean and first harmonic."""

    frequencies: np.ndarray  # cycles per pixel
    f0: np.ndarray
    f1: np.ndarray


def gratings(shape: tuple[int, ...], frequencies: torch.Tensor) -> torch.Tensor:
    """Return gratings (frequencies, orientations, phases, rows, columns) of unit RMS."""
    angles = frequencies.new_tensor(ORIENTATIONS_DEG).deg2rad()[:, None, None, None]
    rows, columns = (torch.arange(side, device=angles.device) for side in shape)
    across = rows[:, None] * angles.cos() + columns * angles.sin()
    place = 2 * math.pi * frequencies.view(-1, 1, 1, 1, 1) * across
    even, odd = 2**0.5 * _harmonic(place.device)[..., None, None]
    return (place.cos().float() * even).addcmul_(place.sin().float(), odd, value=-1)


def _harmonic(device: torch.device) -> torch.Tensor:
    """Return the cosine and the sine of each phase, (2, phases)."""
    phases = torch.arange(_PHASES, device=device) * (2 * math.pi / _PHASES)
    return torch.stack([phases.cos(), phases.sin()])


def probe(respond: Respond, blank: np.ndarray, contrast: float, device: str = "cpu") -> Tuning:
    """Show gratings of this root mean square on a `blank` (rows, columns).

    The rate is the response above that to the blank, rectified. Frequencies run from a quarter of
    a cycle per field to the Nyquist limit.
    """
    steps = np.arange(round(_STEPS_PER_OCTAVE * np.log2(2 * max(blank.shape))), -1, -1)
    frequencies = 0.5 / 2 ** (steps / _STEPS_PER_OCTAVE)
    screen = torch.tensor(blank, dtype=torch.float32, device=device)
    baseline = responses(respond, screen[None])
    values = len(ORIENTATIONS_DEG) * _PHASES * max(blank.size, baseline.numel())
    f0, f1 = [], []
    for some in torch.tensor(frequencies, device=device).split(max(1, _VALUES_AT_ONCE // values)):
        stimuli = gratings(blank.shape, some).mul_(contrast).add_(screen)
        rates = (responses(respond, stimuli.flatten(0, 2)) - baseline).clamp_(min=0)
        rates = rates.unflatten(0, stimuli.shape[:3])
        f0.append(rates.mean(dim=2))
        f1.append(2 / _PHASES * torch.hypot(*(_harmonic(rates.device).to(rates) @ rates).unbind(2)))
    return Tuning(
        frequencies, *(torch.cat(x).permute(2, 0, 1).double().cpu().numpy() for x in (f0, f1))
    )


def best_grating(tuning: Tuning) -> tuple[np.ndarray, ...]:
    """Return the index of each unit, of its best frequency and of its best orientation."""
    flat = tuning.f0.reshape(len(tuning.f0), -1)
    return np.arange(len(flat)), *np.unravel_index(flat.argmax(axis=1), tuning.f0.shape[1:])


def tuning_curves(tuning: Tuning) -> tuple[np.ndarray, np.ndarray]:
    """Return the curves through each unit's best grating, peaking at 1; NaN for a silent unit.

    The orientation curves (units, orientations) start at the best orientation. The frequency
    curves are (units, frequencies).
    """
    unit, frequency, orientation = best_grating(tuning)
    peak = tuning.f0[unit, frequency, orientation]
    peak = np.where(peak > 0, peak, np.nan)[:, None]
    turned = (orientation[:, None] + np.arange(len(ORIENTATIONS_DEG))) % len(ORIENTATIONS_DEG)
    by_orientation = tuning.f0[unit[:, None], frequency[:, None], turned]
    return by_orientation / peak, tuning.f0[unit, :, orientation] / peak


def tuning_measures(tuning: Tuning) -> dict[str, np.ndarray]:
    """Return the measures of Ringach et al. (2002) and Schiller et al. (1976), each (units,)."""
    best = best_grating(tuning)
    by_orientation, by_frequency = tuning_curves(tuning)
    silent = np.isnan(by_orientation[:, 0])
    resultant = by_orientation @ np.exp(2j * np.deg2rad(ORIENTATIONS_DEG))
    step_deg, opposite = ORIENTATIONS_DEG[1], len(ORIENTATIONS_DEG) // 2
    both_ways = np.stack([by_orientation, np.roll(by_orientation[:, ::-1], 1, axis=1)], axis=1)
    half_bandwidth = step_deg * _fall(both_ways).mean(axis=1)

    # Past the ends of the range a curve keeps its last value, so that it has no crossing there.
    outwards = np.arange(len(tuning.frequencies)) * np.array([[-1], [1]])
    index = (best[1][:, None, None] + outwards).clip(0, len(tuning.frequencies) - 1)
    sides = by_frequency[best[0][:, None, None], index]
    octaves = _fall(sides).sum(axis=1) / _STEPS_PER_OCTAVE
    peak_octaves = _vertex(sides[:, 0, 1], sides[:, 1, 1]) / _STEPS_PER_OCTAVE
    peak_turn = _vertex(by_orientation[:, -1], by_orientation[:, 1]) * step_deg
    measures = {
        "circular_variance": 1 - np.abs(resultant) / by_orientation.sum(axis=1),
        "half_bandwidth_deg": np.minimum(half_bandwidth, 180),
        "orthogonal_to_preferred": by_orientation[:, opposite],
        "sf_selectivity": np.where(np.isfinite(octaves), 100 / 2**octaves, np.nan),
        "f1_over_f0": tuning.f1[best] / np.where(silent, 1, tuning.f0[best]),
        "grating_orientation_deg": (ORIENTATIONS_DEG[best[2]] + peak_turn) % 180,
        "grating_sf_cycles_per_px": np.minimum(tuning.frequencies[best[1]] * 2**peak_octaves, 0.5),
    }
    return {name: np.where(silent, np.nan, values) for name, values in measures.items()}


def _fall(curves: np.ndarray) -> np.ndarray:
    return first_fall(
        torch.from_numpy(curves), torch.full((len(curves),), _CRITERION, device="cpu")
    ).numpy()


def _vertex(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return the offset, in samples, of the top of a parabola through (before, 1, after)."""
    return np.asarray((after - before) / np.maximum(2 * (2 - before - after), 1e-12))
