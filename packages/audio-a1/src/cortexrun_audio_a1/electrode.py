"""An electrode that listens: sounds in, each layer's responses out, for a run or a network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import fft
from torch import Tensor

from cortexrun import InputError
from cortexrun.toolkit import (
    NetworkSubject,
    RunSubject,
    Subject,
    cached,
    code_checksum,
    in_threads,
    track,
)
from cortexrun_audio_a1.cochlea import Cochlea
from cortexrun_audio_a1.speaker import RMS, Ear, Speaker

Sounds = Callable[[int], np.ndarray]
"""Makes one of several lots of waveforms, (sounds, samples), from its number."""

FAINT = 0.03  # the amplitude of the noise in which bursts and tones are played
_READINGS, _READING_STEP = 4, 3  # of a run's lasting response, and the frames between them
_NETWORK_READINGS_S = 0.15, 0.02  # their reach from the sound's middle, and their step


def pink_noise(samples: int, rate: int, low_hz: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the frequencies and the spectrum of one frozen noise, of mean absolute amplitude 1.

    It starts half an octave below `low_hz`.
    """
    hz = np.maximum(fft.rfftfreq(samples, 1 / rate), 1e-9)
    turns = np.exp(2j * np.pi * np.random.default_rng(0).random(len(hz)))
    spectrum = turns / np.sqrt(hz) * (hz > low_hz / 2**0.5)
    return hz, spectrum / np.abs(fft.irfft(spectrum, samples)).mean()


@dataclass(frozen=True)
class Listener(ABC):
    """It plays waveforms of `samples` at `rate` Hz, whose usual mean absolute amplitude is 1.

    `centres_hz` (channels,) are the frequencies at which the model is worth testing.
    """

    rate: int
    samples: int
    centres_hz: np.ndarray

    @abstractmethod
    def whole(self, waves: np.ndarray) -> dict[str, Tensor]:
        """Return each layer's responses, (sounds, units, frames)."""

    @abstractmethod
    def lasting(self, sounds: Sounds, lots: int, name: str) -> dict[str, Tensor]:
        """Return the responses (sounds, units, readings) once the sounds' onset has passed.

        The `name` stands for these sounds in the cache.
        """

    @abstractmethod
    def readings_s(self, layer: str) -> np.ndarray:
        """Return the times of a layer's lasting responses, (readings,), from any one moment."""

    @cached_property
    def background(self) -> np.ndarray:
        """A faint noise, (samples,), so that a logarithm does not magnify a tone's far skirts."""
        spectrum = pink_noise(self.samples, self.rate, self.centres_hz[0])[1]
        return np.asarray(FAINT * fft.irfft(spectrum, self.samples), np.float32)

    def evoked(self, waves: np.ndarray) -> dict[str, Tensor]:
        """Return what waveforms add to the background's response, (sounds, units, frames)."""
        found = self.whole(np.concatenate([0 * waves[:1], waves]) + self.background)
        return {layer: x[1:] - x[0] for layer, x in found.items()}

    def pips(self, hz: np.ndarray, seconds: float) -> np.ndarray:
        """Return tones (tones, samples) that end in the middle, with ramps of 10 ms."""
        times = (np.arange(self.samples) - self.samples // 2) / self.rate + seconds
        ramps = np.sin(np.pi / 2 * (np.minimum(times, seconds - times) / 0.01).clip(0, 1)) ** 2
        phases = 2 * np.pi * np.random.default_rng(0).random((len(hz), 1))
        return np.asarray(
            np.pi / 2 * ramps * np.sin(2 * np.pi * np.outer(hz, times) + phases), np.float32
        )


def listener(subject: Subject) -> Listener:
    """Return the electrode for a run or a network."""
    assert isinstance(subject.receptors, Ear)
    cochlea = subject.receptors.dataset.cochlea()
    centres_hz = np.array(cochlea.centres_hz)
    if isinstance(subject, RunSubject):
        frames = subject.model.shape[1] + (_READINGS - 1) * _READING_STEP
        settle_s = 0.05 + min(2 * cochlea.adaptation_ms / 1000, 2.0)
        seconds = settle_s + (frames - 0.5) * cochlea.frame_s + cochlea.window_s
        samples = round(seconds * cochlea.rate)
        return RunListener(cochlea.rate, samples, centres_hz, subject, cochlea, frames)
    assert isinstance(subject, NetworkSubject)
    speaker = subject.presentation
    assert isinstance(speaker, Speaker)
    heard = centres_hz[centres_hz < 0.49 * speaker.rate]
    return NetworkListener(speaker.rate, speaker.extent()[0], heard, subject)


@dataclass(frozen=True)
class RunListener(Listener):
    """A run behind its `cochlea`. Its lasting responses are read from the last `frames`."""

    run: RunSubject
    cochlea: Cochlea
    frames: int

    def whole(self, waves: np.ndarray) -> dict[str, Tensor]:
        return self.run.respond(waves, rate=self.rate, level=1.0)

    def lasting(self, sounds: Sounds, lots: int, name: str) -> dict[str, Tensor]:
        def hear(lot: int) -> list[np.ndarray]:
            return [self.cochlea(wave)[-self.frames :].T for wave in sounds(lot)]

        def sheets() -> tuple[dict[str, np.ndarray], None]:
            return {"sheets": np.concatenate(in_threads(hear, range(lots), "Listening"))}, None

        # Every model behind one cochlea hears the same.
        key = [name, code_checksum(Cochlea), asdict(self.cochlea), self.frames]
        heard = cached(key, sheets)[0]["sheets"]
        return replace(self.run, stride=_READING_STEP).respond_to_sheets(heard)

    def readings_s(self, layer: str) -> np.ndarray:
        return np.arange(_READINGS) * _READING_STEP * self.cochlea.frame_s


@dataclass(frozen=True)
class NetworkListener(Listener):
    """A network. Of a layer that has bands of frequency, the middle band is recorded."""

    network: NetworkSubject

    def whole(self, waves: np.ndarray) -> dict[str, Tensor]:
        return self.record(waves, dict.fromkeys(self.network.layers, slice(None)))

    def lasting(self, sounds: Sounds, lots: int, name: str) -> dict[str, Tensor]:
        frames = self.frames_within(*_NETWORK_READINGS_S)
        parts = [self.record(sounds(lot), frames) for lot in track(range(lots), "Playing")]
        return {layer: torch.cat([part[layer] for part in parts]) for layer in frames}

    def readings_s(self, layer: str) -> np.ndarray:
        return self.times_s(layer, self.frames_within(*_NETWORK_READINGS_S)[layer])

    def times_s(self, layer: str, frames: slice) -> np.ndarray:
        """Return the moments to which some frames listen, counted from the sound's middle."""
        middle, per_second, count = self.clocks[layer]
        return np.asarray((np.arange(count)[frames] - middle) / per_second)

    def record(self, waves: np.ndarray, frames: Mapping[str, slice]) -> dict[str, Tensor]:
        """Return the responses (sounds, units, frames) in each layer's chosen `frames`."""

        def keep(layer: str, responses: Tensor) -> Tensor:
            band = responses[:, :, responses.shape[2] // 2] if responses.ndim == 4 else responses
            return band[..., frames[layer]]

        return self.network.record(torch.tensor(waves, dtype=torch.float32) * (0.8 * RMS), keep)

    def frames_within(self, reach_s: float, step_s: float) -> dict[str, slice]:
        """Choose frames about `step_s` apart that listen within `reach_s` of the sound's middle."""
        chosen = {}
        for layer, (middle, per_second, count) in self.clocks.items():
            first = min(math.ceil(middle - reach_s * per_second), round(middle))
            last = max(math.floor(middle + reach_s * per_second), round(middle))
            step = max(1, round(step_s * per_second))
            chosen[layer] = slice(max(0, first), min(count, last + 1), step)
        return chosen

    @cached_property
    def clocks(self) -> dict[str, tuple[float, float, int]]:
        """Each layer's frame that hears the sound's middle, its frames a second, and their number.

        Bursts of noise at known times show these, whatever the strides, padding and latency.
        """
        size = round(0.02 * self.rate)
        burst = np.hanning(size) * np.resize(self.background, size) * (3 / FAINT)
        starts = np.linspace(0.28 * self.samples, 0.72 * self.samples, 24).astype(int) - size // 2
        waves = np.zeros((len(starts), self.samples), np.float32)
        for wave, start in zip(waves, starts, strict=True):
            wave[start : start + size] = burst
        seconds, clocks = (starts + (size - self.samples) / 2) / self.rate, {}
        for layer, evoked in self.evoked(waves).items():
            if not evoked.any():
                raise InputError(f"--layer {layer} does not respond to sound. Choose another.")
            # A change that all frames share, as from scaling each sound, has no time.
            energy = (evoked - evoked.median(dim=2, keepdim=True).values).square().sum(dim=1)
            weights = energy.double().square().numpy() + 1e-300
            centroids = weights @ np.arange(weights.shape[1]) / weights.sum(axis=1)
            per_second, middle = np.polyfit(seconds, centroids, 1)
            clocks[layer] = middle, max(per_second, self.rate / self.samples), weights.shape[1]
        return clocks
