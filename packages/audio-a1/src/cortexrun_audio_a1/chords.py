"""A network's spectrotemporal fields, by reverse correlation with random chords."""

import numpy as np
import torch
from torch import Tensor

from cortexrun.toolkit import track
from cortexrun_audio_a1.electrode import NetworkListener

STEP_S = 0.010
LAGS = 32
LEVEL_SD_DB = 8.0
_SECONDS, _SOUNDS_AT_ONCE = 600, 100


def chord_sounds(levels: Tensor, hz: np.ndarray, samples: int, rate: int) -> np.ndarray:
    """Return sums of tones (sounds, samples), for `levels` (sounds, steps, tones) in SDs.

    Step k has its levels k times `STEP_S` into the sound, and fades into the next.
    """
    times = np.arange(samples) / rate
    phases = np.random.default_rng(0).random((len(hz), 1))
    tones = torch.tensor(np.sin(2 * np.pi * (np.outer(hz, times) + phases)), dtype=torch.float32)
    amplitudes, waves = 10 ** (levels * LEVEL_SD_DB / 20), torch.zeros(len(levels), samples)
    for step in range(levels.shape[1]):
        near = np.flatnonzero(np.abs(times / STEP_S - step) < 1)
        fade = torch.tensor(np.cos(np.pi / 2 * (times[near] / STEP_S - step)) ** 2).float()
        waves[:, near] += amplitudes[:, step] @ (tones[:, near] * fade)
    return (waves * (0.8 / len(hz) ** 0.5)).numpy()


def correlate(listener: NetworkListener, seed: int) -> dict[str, np.ndarray]:
    """Return each layer's fields (units, tones, lags), with the earliest sound first.

    Their middle lag is the one to which the layer as a whole responds most.
    """
    generator, seconds = torch.Generator().manual_seed(seed), listener.samples / listener.rate
    steps, hz = round(seconds / STEP_S) + 1, listener.centres_hz
    frames = listener.frames_within(seconds / 2 - (LAGS / 2 + 1) * STEP_S, STEP_S)
    sums = dict.fromkeys(frames, torch.zeros(()))
    for _ in track(range(round(_SECONDS / seconds / _SOUNDS_AT_ONCE) or 1), "Random chords"):
        levels = torch.randn(_SOUNDS_AT_ONCE, steps, len(hz), generator=generator)
        waves = chord_sounds(levels, hz, listener.samples, listener.rate)
        for layer, responses in listener.record(waves, frames).items():
            delays = listener.times_s(layer, frames[layer])
            heard = _windows(levels, (seconds / 2 + delays) / STEP_S)
            change = responses - responses[0]  # so that a constant unit gives exactly zero
            change = (change - change.mean(dim=0)).transpose(0, 1).flatten(1)
            sums[layer] = sums[layer] + change @ heard.flatten(2).flatten(0, 1) / change.shape[1]
    return {layer: x.view(-1, LAGS, len(hz)).mT.contiguous().numpy() for layer, x in sums.items()}


def _windows(levels: Tensor, middles: np.ndarray) -> Tensor:
    """Return the levels (sounds, middles, lags, tones) around steps that need not be whole."""
    places = torch.tensor(middles[:, None] + np.arange(LAGS) - LAGS // 2, dtype=torch.float32)
    places = places.clamp(0, levels.shape[1] - 1.001)
    before = places.long()
    return levels[:, before].lerp_(levels[:, before + 1], (places - before)[..., None])
