"""Source-filter synthesis of one clip, as short-time spectra of shape (FRAMES, bins).

A track is a value for each frame, (FRAMES,).
"""

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft

from cortexrun_audio_a1.cochlea import running_mean

Parameters = Mapping[str, float]

BASE_RATE = 20_000
FRAME_S = 128 / BASE_RATE
FRAMES = 782  # five seconds
SECONDS = np.arange(FRAMES) * FRAME_S
EQUALISER_HZ = (300, 480, 770, 1200, 2000, 3100, 5000, 6500, 8000)
# Above 10 kHz, this slope gives the simulated nature the long-term spectrum of real recordings.
TREBLE_DB_PER_OCTAVE = -14.0
_DENSITIES = np.geomspace(0.12, 2.5, 12, dtype=np.float32)  # of colours, in cycles an octave
_COLOUR_GAINS = 1 / np.sqrt(_DENSITIES * np.sum(1 / _DENSITIES))


def gain(db: ArrayLike) -> np.ndarray:
    """Return the amplitude ratio of a level in dB."""
    return np.exp(np.asarray(db, np.float32) * np.float32(np.log(10) / 20))


class Synthesiser:
    """The sources and filters of one clip, drawn from `rng`, at `rate`, a multiple of BASE_RATE.

    `hz` is the frequency of each bin, and `octaves` its distance from 1 kHz.
    """

    def __init__(self, rng: np.random.Generator, rate: int) -> None:
        self.rng, self._rate, self._hop = rng, rate, round(FRAME_S * rate)
        size = 2 * self._hop
        self.hz = np.maximum(fft.rfftfreq(size, 1 / rate), 40).astype(np.float32)
        self.octaves = np.log2(self.hz / 1000)
        # Applied on the way in and on the way out, so that half-overlapping frames sum to one.
        self._window = np.sin(np.pi * (np.arange(size) + 0.5) / size).astype(np.float32)

    def equaliser(self, parameters: Parameters) -> np.ndarray:
        """Return the gain, (bins,), that gives a corpus its long-term spectrum."""
        levels = [parameters[f"level_db_{hz}"] for hz in EQUALISER_HZ]
        treble = TREBLE_DB_PER_OCTAVE * np.log2(np.maximum(self.hz / 10_000, 1))
        return gain(np.interp(np.log(self.hz), np.log(EQUALISER_HZ), levels) + treble)

    def noise(self) -> np.ndarray:
        """Return the spectra of white noise, as loud as `buzz`."""
        wave = self.rng.random((FRAMES + 1) * self._hop, np.float32)
        wave -= 0.5
        return self._analyse(wave, 12**0.5)

    def buzz(self, pitch_hz: np.ndarray) -> np.ndarray:
        """Return the spectra of equal harmonics of the track `pitch_hz`, at an RMS of 1."""
        # The pitch runs straight from frame to frame, so the phase within a hop is a parabola.
        knots = np.r_[pitch_hz[0], pitch_hz, pitch_hz[-1]].astype(np.float64) / self._rate
        first, slope = knots[:-1], np.diff(knots) / self._hop
        totals = first * self._hop + slope * self._hop * (self._hop - 1) / 2
        before = (np.cumsum(totals) - totals) % 1
        steps = np.arange(self._hop)
        terms = np.column_stack([before, first, slope]).astype(np.float32)
        cycles = terms @ np.array([steps**0, steps + 1, steps * (steps + 1) / 2], np.float32)
        half_angle = (cycles - np.rint(cycles)) * np.float32(np.pi)
        half_angle[half_angle == 0] = 1e-9
        # The closed form of a sum of cosines, stopping short of the Nyquist frequency.
        pitch = terms[:, 1:] @ np.array([steps**0, steps], np.float32)
        doubled = 2 * np.maximum(np.floor(0.49 / pitch), 1)
        wave = np.sin((doubled + 1) * half_angle) / np.sin(half_angle) - 1
        return self._analyse((wave / np.sqrt(doubled)).ravel())

    def resonance(self, centre_hz: ArrayLike, width_hz: ArrayLike) -> np.ndarray:
        """Return a resonance's gain, 1 at its centre: (bins,), or (FRAMES, bins) for tracks."""
        centre, width = (np.asarray(x, np.float32)[..., None] for x in (centre_hz, width_hz))
        return 1 / np.sqrt(1 + ((self.hz**2 - centre**2) / (self.hz * width)) ** 2)

    def wander(self, scale_s: float) -> np.ndarray:
        """Return a random track of about unit spread that changes over `scale_s` seconds."""
        knots = self.rng.standard_normal(FRAMES)
        return np.interp(SECONDS / scale_s, np.arange(FRAMES), knots).astype(np.float32)

    def colour(self, count: int = 1) -> np.ndarray:
        """Return random spectral shapes of about unit spread, mostly broad: (count, bins)."""
        weights = self.rng.standard_normal((count, 2, len(_DENSITIES))).astype(np.float32)
        weights *= _COLOUR_GAINS
        angle = 2 * np.pi * np.outer(_DENSITIES, self.octaves)
        return weights[:, 0] @ np.cos(angle) + weights[:, 1] @ np.sin(angle)

    def reverberate(self, spectra: np.ndarray, level_db: float, decay_s: float) -> np.ndarray:
        """Add a diffuse tail, `level_db` below the sound, whose power falls by e in `decay_s`."""
        earlier = np.pad(np.abs(spectra[:-1]) ** 2, ((1, 0), (0, 0)))
        power = running_mean(earlier, np.exp(-FRAME_S / decay_s), earlier[0])
        return spectra + self.noise() * np.sqrt(power * (gain(level_db) ** 2 / self._hop))

    def overlap_add(self, spectra: np.ndarray) -> np.ndarray:
        """Return the waveform of short-time spectra, float32."""
        frames = fft.irfft(spectra.astype(np.complex64, copy=False))
        frames *= self._window
        return (frames[1:, : self._hop] + frames[:-1, self._hop :]).ravel()

    def _analyse(self, wave: np.ndarray, scale: float = 1.0) -> np.ndarray:
        frames = sliding_window_view(wave, 2 * self._hop)[:: self._hop]
        return fft.rfft(frames * (scale * self._window))
