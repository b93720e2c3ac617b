"""Probing with moving ripples, played as sound."""

from functools import lru_cache

import numpy as np
from scipy import fft, special

from cortexrun_audio_a1.electrode import Listener, pink_noise
from cortexrun_audio_a1.modulation import MAX_DENSITY, MAX_RATE_HZ, Transfer

RATES_HZ = np.linspace(-MAX_RATE_HZ, MAX_RATE_HZ, 21)
DENSITIES = np.linspace(0, MAX_DENSITY, 9)
PHASES = np.arange(4) * np.pi / 2
# From trough to peak. The level then has a spread of 14 dB, about that of natural sound.
DEPTH_DB = 40.0
HARMONICS = np.arange(7)


def ripple_sounds(density: float, samples: int, rate: int, low_hz: float) -> np.ndarray:
    """Return the ripples of one density at every rate and phase, (rates * phases, samples).

    A ripple is noise whose level in dB follows cos(2 pi (density octaves - rate seconds) + phase).
    All have one frozen carrier, whose own fluctuations therefore cancel across phases.
    """
    hz, spectrum = pink_noise(samples, rate, low_hz)
    angle = 2 * np.pi * np.outer(density * HARMONICS, np.log2(hz))
    cosine, sine = (fft.irfft(spectrum * part(angle), samples) for part in (np.cos, np.sin))
    noise = (cosine + 1j * sine).astype(np.complex64)
    # exp(a cos x) = I0(a) + 2 I1(a) cos x + 2 I2(a) cos 2x + ..., here scaled to a mean of 1.
    bessel = special.iv(HARMONICS, DEPTH_DB / 40 * np.log(10))
    weights = np.where(HARMONICS, 2, 1) * bessel / bessel[0]
    turns = (weights * np.exp(1j * np.outer(PHASES, HARMONICS))).astype(np.complex64)
    return np.concatenate([(turns @ (noise * x)).real for x in _motion(samples, rate)])


@lru_cache(maxsize=1)
def _motion(samples: int, rate: int) -> np.ndarray:
    """Return the turning of each harmonic at each rate, (rates, harmonics, samples)."""
    cycles = RATES_HZ[:, None, None] * np.outer(HARMONICS, np.arange(samples) / rate)
    angles = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
    return np.cos(angles) - 1j * np.sin(angles)


def probe_ripples(listener: Listener) -> dict[str, Transfer]:
    """Return the power of the part of each unit's response that follows the ripple's phase."""

    def sounds(lot: int) -> np.ndarray:
        low_hz = listener.centres_hz[0]
        return ripple_sounds(DENSITIES[lot], listener.samples, listener.rate, low_hz)

    found = {}
    for layer, responses in listener.lasting(sounds, len(DENSITIES), "ripples").items():
        by_phase = responses.unflatten(0, (len(DENSITIES), len(RATES_HZ), len(PHASES))).numpy()
        # Opposite phases differ by twice the first harmonic's cosine part, or its sine part.
        cosine, sine = np.moveaxis(by_phase[:, :, :2] - by_phase[:, :, 2:], 2, 0) / 2
        # A later reading meets the ripple at another phase.
        turns = np.exp(2j * np.pi * np.outer(RATES_HZ, listener.readings_s(layer)))
        harmonic = np.einsum("drut,rt->udr", cosine - 1j * sine, turns / turns.shape[1])
        found[layer] = Transfer(np.abs(harmonic) ** 2, DENSITIES, RATES_HZ)
    return found
