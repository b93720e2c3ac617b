"""Simulated nature: harmonic calls, birdsong, transients and ambient textures."""

import numpy as np

from cortexrun_audio_a1.soundscape.synthesis import FRAMES, SECONDS, Parameters, Synthesiser, gain


def _events(
    length_s: float, gap_s: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return three tracks: the current event's number, its age in seconds, and its length."""
    lengths = length_s * rng.lognormal(0, 0.4, FRAMES)
    periods = lengths + gap_s * rng.exponential(1, FRAMES)
    onsets = np.cumsum(periods) - periods - rng.random() * periods[0]
    number = np.searchsorted(onsets, SECONDS, side="right") - 1
    return number, SECONDS - onsets[number], lengths[number]


def _calls(
    pitch_hz: float, length_s: float, gap_s: float, p: Parameters, synth: Synthesiser
) -> np.ndarray:
    """Return harmonic calls whose pitch arches, and glides up or down with equal chance."""
    number, age, length = _events(length_s * p["call_length"], gap_s * p["call_length"], synth.rng)
    progress = np.minimum(age / length, 1)
    offset, glide, arch, level = synth.rng.standard_normal((4, FRAMES))[:, number]
    contour = 0.8 * offset + glide * (progress - 0.5) + (1 + arch) * progress * (1 - progress)
    pitch = pitch_hz * 2 ** (p["glide_octaves"] * contour + 0.015 * synth.wander(0.03))
    envelope = (1 - np.exp(-age / 0.012)) * np.sqrt(1 - progress)
    envelope = envelope.astype(np.float32) * gain(4 * level + p["flutter_db"] * synth.wander(0.05))
    source = synth.buzz(np.minimum(pitch, 9000)) + synth.noise() * gain(p["breath_db"])
    # The mouth opens and closes, and carries the main resonance with it.
    mouth_hz = max(pitch_hz, synth.rng.uniform(700, 1800)) * 2 ** (0.25 * synth.wander(0.2))
    tract = synth.resonance(mouth_hz, mouth_hz / 2) * gain(p["colour_db"] * synth.colour())
    return 4 * source * tract * envelope[:, None]


def _barks(p: Parameters, synth: Synthesiser) -> np.ndarray:
    return _calls(synth.rng.uniform(250, 700), 0.18, 0.35, p, synth)


def _cries(p: Parameters, synth: Synthesiser) -> np.ndarray:
    return _calls(synth.rng.uniform(350, 800), 0.7, 0.3, p, synth)


def _birdsong(p: Parameters, synth: Synthesiser) -> np.ndarray:
    return 0.3 * _calls(synth.rng.uniform(2000, 5500), 0.1, 0.1, p, synth)


def _transients(p: Parameters, synth: Synthesiser) -> np.ndarray:
    """Return clicks and bursts that start at once and die away, each of its own colour."""
    decay_s = 0.004 * 20 ** synth.rng.random()
    number, age, length = _events(4 * decay_s, 0.05 + 4 * decay_s, synth.rng)
    level = 7 * synth.rng.standard_normal(FRAMES)[number] + p["transient_db"] - 35 * age / length
    shapes = synth.colour(FRAMES)[number]
    return synth.noise() * gain(np.maximum(level, -100)[:, None] + p["colour_db"] * shapes)


def _texture(p: Parameters, synth: Synthesiser) -> np.ndarray:
    """Return rain, surf or wind: coloured noise that swells, under a patter of drops."""
    shapes = synth.colour(2)
    steady = 0.5 * p["colour_db"] * shapes[0] + synth.rng.normal(-3, 1.5) * synth.octaves
    swell = p["swell_db"] * synth.rng.random() * synth.wander(0.7)[:, None] * (1 + 0.4 * shapes[1])
    patter = p["patter_db"] * synth.rng.random() * (synth.rng.exponential(1, FRAMES) - 1)
    return synth.noise() * gain(steady + swell + patter[:, None])


# Each clip's foreground, in turn; None leaves the texture alone.
_FOREGROUNDS = (_barks, None, _cries, _transients, None, _birdsong, _cries, None, _transients, None)


def scene(index: int, p: Parameters, synth: Synthesiser) -> np.ndarray:
    """Return the short-time spectra of clip number `index`."""
    # Levels follow an even, fixed sequence, so that no corpus is ruled by one loud clip.
    level_db = p["level_range_db"] * ((index * 0.618034) % 1 - 0.5)
    texture = _texture(p, synth)
    foreground = _FOREGROUNDS[index % len(_FOREGROUNDS)]
    if foreground is None:
        return texture * gain(level_db + p["texture_db"])
    background = texture * gain(p["background_db"] + 6 * synth.rng.standard_normal())
    echoing = synth.reverberate(foreground(p, synth), p["echo_db"], 0.05)
    return (echoing + background) * gain(level_db)
