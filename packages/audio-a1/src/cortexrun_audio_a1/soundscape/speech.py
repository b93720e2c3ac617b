"""Simulated speech: syllables of voiced formants, hisses, closures and bursts, with pauses."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from cortexrun_audio_a1.soundscape.synthesis import FRAME_S, SECONDS, Parameters, Synthesiser, gain

_OFF_DB = -60.0
# The ranges of the first three formants.
_CONSONANT_HZ = ((220, 380), (900, 2200), (2000, 3000))
_VOWEL_HZ = ((320, 780), (900, 2200), (2300, 3000))


class _Phone(NamedTuple):
    seconds: float
    voice_db: float
    hiss_db: float
    hiss_hz: float
    f1_hz: float
    f2_hz: float
    f3_hz: float


def _formants(ranges: tuple[tuple[int, int], ...], rng: np.random.Generator) -> list[float]:
    return [low + (high - low) * rng.random() for low, high in ranges]


def _phones(p: Parameters, rng: np.random.Generator) -> Iterator[_Phone]:
    """Yield phones without end: a consonant, a vowel, and now and then a pause."""
    while True:
        kind, voiced, pause = rng.random(3).tolist()
        normal = rng.standard_normal(5).tolist()
        stress, loudness = (p["stress_db"] * x for x in normal[:2])
        lengths = [math.exp(0.35 * x) for x in normal[2:]]
        hiss_db, hiss_hz = p["hiss_db"] + loudness, 2000 * 3.5 ** rng.random()
        place = _formants(_CONSONANT_HZ, rng)
        hum_db = -18.0 if voiced < 0.4 else _OFF_DB
        if kind < 0.35:  # a stop: closure, then burst
            yield _Phone(0.06 * lengths[0], hum_db - 8, _OFF_DB, hiss_hz, *place)
            yield _Phone(0.03 * lengths[0], hum_db, hiss_db, hiss_hz / 1.5, *place)
        elif kind < 0.65:  # a fricative
            yield _Phone(0.1 * lengths[0], hum_db, hiss_db, hiss_hz, *place)
        else:  # a nasal or a glide
            yield _Phone(0.07 * lengths[0], stress - 7, _OFF_DB, hiss_hz, *place)
        vowel = _formants(_VOWEL_HZ, rng)
        for glided in (vowel * rng.lognormal(0, 0.1, (2, 3))).tolist():
            yield _Phone(0.06 * lengths[1], stress, _OFF_DB, hiss_hz, *glided)
        if pause < 0.12:
            yield _Phone(p["pause_s"] * lengths[2], _OFF_DB, _OFF_DB, hiss_hz, *vowel)


def scene(index: int, p: Parameters, synth: Synthesiser) -> np.ndarray:
    """Return the short-time spectra of clip number `index`: low and high voices take turns."""
    phones = np.array(list(islice(_phones(p, synth.rng), 200)))
    current = np.searchsorted(np.cumsum(phones[:, 0]) * p["phone_length"], SECONDS)
    tracks = phones[current, 1:].T
    frame_ms = 1000 * FRAME_S
    voice, hiss = gaussian_filter1d(gain(tracks[:2]), p["onset_ms"] / frame_ms)[..., None]
    pitch_hz, size = ((115, 1.0), (205, 1.15))[index % 2]
    hiss_hz, f1, f2, f3 = size * gaussian_filter1d(tracks[2:], 18 / frame_ms)

    intonation = (
        0.15 * synth.rng.standard_normal() + 0.18 * synth.wander(0.25) + 0.02 * synth.wander(0.02)
    )
    source = synth.buzz(pitch_hz * 2**intonation) + synth.noise() * gain(
        p["breath_db"] + 4 * synth.octaves
    )
    width = p["formant_width_hz"]
    tract = synth.resonance(f1, width) + 0.4 * synth.resonance(f2, 1.3 * width)
    tract += 0.2 * synth.resonance(f3, 1.8 * width) + 0.1 * synth.resonance(
        3600 * size, 2.5 * width
    )
    tract *= gain(p["effort_db"] * np.outer(synth.wander(0.12), synth.octaves + 1))
    spoken = source * tract * voice + synth.noise() * synth.resonance(hiss_hz, hiss_hz / 3) * hiss

    room = synth.noise() * gain(
        p["background_db"] + 5 * synth.rng.standard_normal() - 3 * synth.octaves
    )
    microphone = gain(p["colour_db"] * synth.colour() + 2 * synth.rng.standard_normal())
    return (synth.reverberate(spoken, p["echo_db"], 0.03) + room) * microphone
