"""Playing waveforms to a run or to a network."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from cortexrun import Dataset, InputError
from cortexrun.lazy import np, torch
from cortexrun.toolkit import Presentation, Receptors, as_numpy, in_threads
from cortexrun_audio_a1.datasets import Sounds

RMS = 0.05  # of what is played to a network: speech is recorded at about this level
_MOST_TRACKS = 8  # a last axis this short holds tracks, not samples


def as_waves(stimuli: Any) -> np.ndarray:
    """Return one waveform, a stack or a list as float32 (sounds, samples), in mono.

    Shorter sounds are followed by silence. Integers are taken as 16 bits, or if they pass that 32.
    """
    from cortexrun_audio_a1.waveforms import as_mono

    if not (isinstance(stimuli, list | tuple) and stimuli and np.ndim(stimuli[0])):
        stimuli = as_numpy(stimuli) if len(stimuli) else np.empty(0)
        if stimuli.ndim == 3 and stimuli.shape[1] <= _MOST_TRACKS < stimuli.shape[2]:
            stimuli = stimuli.swapaxes(1, 2)
        if stimuli.ndim == 1 or (stimuli.ndim == 2 and stimuli.shape[1] <= _MOST_TRACKS):
            stimuli = [stimuli]
    given = [as_numpy(one) for one in stimuli]
    if not all(one.size and one.dtype.kind in "if" for one in given):
        raise InputError("Give waveforms of signed numbers, (sounds, samples).")
    peak = max(np.abs(one, dtype=float).max() for one in given)
    waves = np.zeros((len(given), max(map(len, given))), np.float32)
    for wave, one in zip(waves, given, strict=True):
        full_scale = 1 if one.dtype.kind == "f" else 2**15 if peak <= 2**15 else 2**31
        wave[: len(one)] = as_mono(one) / full_scale
    return waves


def _required(rate: float | None) -> float:
    from cortexrun_audio_a1.waveforms import MAX_RATE_HZ, MIN_RATE_HZ

    if rate is None or not MIN_RATE_HZ <= rate <= MAX_RATE_HZ:
        raise InputError(f"rate={rate}: give the waveforms' sampling rate in Hz, as rate=44100.")
    return rate


@dataclass(frozen=True)
class Ear(Receptors):
    """A dataset's cochlea, which has heard silence before each sound.

    Window j of a sheet ends j + 1 frames into the sound, so there is one for each whole frame.
    """

    axes = 1

    dataset: Sounds

    @property
    def frame_ms(self) -> float:
        return self.dataset.frame_ms

    def level(self, stimuli: Any, rate: float | None) -> float:
        return self.dataset.level(as_waves(stimuli), _required(rate))

    def sheets(self, stimuli: Any, rate: float | None, level: float | None) -> np.ndarray:
        waves, hz, ear = as_waves(stimuli), _required(rate), self.dataset
        frames = math.floor(1000 * waves.shape[1] / hz / ear.frame_ms + 1e-9) + ear.frames - 1
        # Whole frames of extra silence let adaptation start from it, however short a field is.
        extra = math.ceil(ear.window_ms / ear.frame_ms)
        lead_ms = ear.window_ms + (extra + ear.frames - 2) * ear.frame_ms
        silence = round(lead_ms * hz / 1000), math.ceil(ear.frame_ms * hz / 1000)

        def hear(wave: np.ndarray) -> np.ndarray:
            own = ear.level([wave], hz) if level is None else level
            return ear.sheet(np.pad(wave, silence), hz, own)[:, extra : extra + frames]

        return np.stack(in_threads(hear, list(waves), "Listening"))


class Speaker(Presentation):
    """Waveforms (sounds, samples) at the rate that a network takes."""

    name = "speaker"
    axes = 1

    rate: int = Field(
        default=16_000, ge=2000, le=400_000, description="Sampling rate of a network's sound, Hz."
    )
    seconds: float = Field(
        default=1.0,
        ge=0.5,
        le=30,
        description="Length of each sound with which a network is tried.",
    )

    @classmethod
    def check_samples(cls, settings: Mapping[str, Any], mean: np.ndarray, samples: Any) -> None:
        """Refuse segments of a plain gammatonegram, if the run compressed or adapted its own.

        They are never negative, and neighbouring channels overlap. Adaptation would have left many
        bins at zero or below, and compression would have raised faint ones.
        """
        values = as_numpy(samples[:256])
        if not values.size or values.size != len(values) * mean.size or not values.min() >= 0:
            return
        values = values.reshape(-1, *mean.shape).astype(float)
        smooth = np.square(np.diff(values, axis=1)).mean() < values.var()
        about_mean = np.linalg.norm(values.mean(axis=0) - mean) < 0.5 * np.linalg.norm(mean)
        if not smooth or about_mean:
            return
        sounding = values.swapaxes(1, 2)[values.any(axis=1)]
        unadapted = settings["adaptation_ms"] and (sounding > 0).mean() > 0.99
        faint = settings["compression"] == "log" and values.max() < 0.05 * mean.mean()
        if unadapted or faint:
            raise InputError(
                "These look like segments of a plain gammatonegram, but this run learned from "
                "levelled, compressed and adapted sound. Give the waveform to "
                "`result.respond(wave, rate=...)`, which does all of that."
            )

    def extent(self) -> tuple[int, ...]:
        return (round(self.seconds * self.rate),)

    def receptors(self, dataset: Dataset, run: Any) -> Ear:
        assert isinstance(dataset, Sounds)
        return Ear(dataset)

    def for_network(self, stimuli: Any, rate: float | None, channels: int | None) -> torch.Tensor:
        """Resample the waveforms. With no `rate`, they are at the network's own."""
        import soxr

        waves = as_waves(stimuli)
        if rate is not None and _required(rate) != self.rate:
            waves = np.stack([soxr.resample(wave, rate, self.rate) for wave in waves])
        return torch.from_numpy(waves)

    def examples(self, count: int, seed: int) -> np.ndarray:
        """Return the start of each of some simulated scenes, of nature and of speech."""
        from cortexrun_audio_a1.soundscape import SCENES, simulate

        clips = [x for scene in SCENES for x in simulate(scene, seed, -(-count // len(SCENES)))]
        waves = np.stack(
            [np.resize(np.concatenate([*x.blocks(self.rate)]), self.extent()) for x in clips]
        )
        return np.asarray(waves[:count] * np.float32(RMS / waves.std()))
