"""Probing with moving ripples: sounds played through the cochlea to the units' real responses."""

from dataclasses import asdict
from functools import lru_cache

import numpy as np
import torch
from scipy import fft, special

from cortexrun.toolkit import Respond, cached, code_checksum, in_threads, responses
from cortexrun_audio_a1.cochlea import Cochlea
from cortexrun_audio_a1.modulation import MAX_DENSITY, MAX_RATE_HZ, Transfer

RATES_HZ = np.linspace(-MAX_RATE_HZ, MAX_RATE_HZ, 21)
DENSITIES = np.linspace(0, MAX_DENSITY, 9)
PHASES = np.arange(8) * 2 * np.pi / 8
# Responses are read this many frames before the sound ends.
READ_AT = np.array([0, 7, 14, 21])
# From trough to peak. The level then has a spread of 14 dB, about that of natural sound.
DEPTH_DB = 40.0
HARMONICS = np.arange(7)


def rippled_noise(samples: int, rate: int, low_hz: float, densities: np.ndarray) -> np.ndarray:
    """Return one frozen pink noise times exp(2 pi i density octaves): (densities, samples).

    The noise has a mean absolute amplitude of 1, as a levelled corpus has, and starts half an
    octave below `low_hz`. The real and imaginary parts are the cosine- and sine-weighted noise.
    """
    rng = np.random.default_rng(0)
    hz = np.maximum(fft.rfftfreq(samples, 1 / rate), 1e-9)
    spectrum = np.exp(2j * np.pi * rng.random(len(hz))) / np.sqrt(hz) * (hz > low_hz / 2**0.5)
    spectrum /= np.abs(fft.irfft(spectrum, samples)).mean()
    angle = 2 * np.pi * np.outer(densities, np.log2(hz))
    cosine, sine = (fft.irfft(spectrum * part(angle), samples) for part in (np.cos, np.sin))
    return (cosine + 1j * sine).astype(np.complex64)


def heard_ripples(cochlea: Cochlea, frames: int) -> np.ndarray:
    """Return the cochlea's output, (densities, rates, phases, readings, channels, frames).

    A ripple is noise whose level in dB follows cos(2 pi (density octaves - rate seconds) + phase).
    All have one frozen carrier, whose own fluctuations therefore cancel across phases.
    """
    settle_s = 0.05 + min(2 * cochlea.adaptation_ms / 1000, 2.0)
    read_s = (frames + READ_AT.max() - 0.5) * cochlea.frame_s + cochlea.window_s
    samples = round((settle_s + read_s) * cochlea.rate)
    seconds = np.arange(samples) / cochlea.rate
    # exp(a cos x) = I0(a) + 2 I1(a) cos x + 2 I2(a) cos 2x + ..., here scaled to a mean of 1.
    bessel = special.iv(HARMONICS, DEPTH_DB / 40 * np.log(10))
    weights = np.where(HARMONICS, 2, 1) * bessel / bessel[0]
    turns = (weights * np.exp(1j * np.outer(PHASES, HARMONICS))).astype(np.complex64)
    cycles = RATES_HZ[:, None, None] * np.outer(HARMONICS, seconds)
    motion = np.exp(-2j * np.pi * cycles).astype(np.complex64)

    shape = (len(DENSITIES), len(RATES_HZ), len(PHASES), len(READ_AT))
    heard = np.empty((*shape, len(cochlea.centres_hz), frames), np.float32)

    def listen(row: int) -> None:
        densities = DENSITIES[row] * HARMONICS
        noise = rippled_noise(samples, cochlea.rate, cochlea.centres_hz[0], densities)
        for segments, moving in zip(heard[row], motion, strict=True):
            for phase, wave in enumerate((turns @ (noise * moving)).real):
                output = cochlea(wave).T
                ends = output.shape[1] - READ_AT
                segments[phase] = [output[:, end - frames : end] for end in ends]

    in_threads(listen, range(len(DENSITIES)), "Filtering ripples")
    return heard


@lru_cache(maxsize=1)
def _kept_ripples(cochlea: Cochlea, frames: int, device: str) -> torch.Tensor:
    """Return `heard_ripples` on a device. Every model behind one cochlea hears the same ones."""
    key = ["ripples", code_checksum(Cochlea), asdict(cochlea), frames]
    arrays, _ = cached(key, lambda: ({"heard": heard_ripples(cochlea, frames)}, None))
    return torch.as_tensor(arrays["heard"], device=device)


def probe_ripples(respond: Respond, cochlea: Cochlea, frames: int, device: str = "cpu") -> Transfer:
    """Return the power of the part of each unit's response that follows the ripple's phase.

    `respond` takes segments, (stimuli, channels, frames), to responses, (stimuli, units).
    """
    heard = _kept_ripples(cochlea, frames, device)
    response = responses(respond, heard.flatten(0, 3)).unflatten(0, heard.shape[:4])
    change = response - response[:, :, :1]  # a response that never changes gives exactly zero
    # An earlier reading meets the ripple at another phase.
    phase = PHASES[:, None] + 2 * np.pi * RATES_HZ[:, None, None] * READ_AT * cochlea.frame_s
    harmonic = 2 * np.exp(-1j * phase) / (len(PHASES) * len(READ_AT))
    parts = change.new_tensor(np.stack([harmonic.real, harmonic.imag], axis=1)).flatten(2)
    power = (parts @ change.flatten(2, 3)).double().square().sum(dim=2)
    return Transfer(power.permute(2, 0, 1).contiguous().cpu().numpy(), DENSITIES, RATES_HZ)
