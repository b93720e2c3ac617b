"""The statistics of a corpus to which the simulated ones are calibrated. All are in dB."""

from collections.abc import Sequence

import numpy as np
from scipy import fft

from cortexrun_audio_a1.cochlea import Cochlea, working_rate
from cortexrun_audio_a1.filterbank import centre_frequencies
from cortexrun_audio_a1.listening import listen, respond
from cortexrun_audio_a1.segments import survey
from cortexrun_audio_a1.waveforms import Clip

CENTRES_HZ = centre_frequencies()
FRAMES = 25
RATES_HZ = fft.rfftfreq(FRAMES, Cochlea.frame_s)
CYCLES_PER_CHANNEL = fft.rfftfreq(len(CENTRES_HZ))
PERCENTILES = np.array([5, 25, 50, 75, 95, 99])
FLOOR = 10 ** (-50 / 20)


def sound_statistics(recordings: Sequence[Clip]) -> dict[str, np.ndarray]:
    """Return statistics of the levelled gammatonegram, over the segments that hold no silence.

    - `spectrum`: each channel's mean level, (64,).
    - `temporal`, `spectral`: the level's modulation power at each of RATES_HZ, and at each of
      CYCLES_PER_CHANNEL.
    - `levels`: PERCENTILES of the level about its channel's mean; how sparse the sound is.
    - `changes`: the size of the change in level over 30 ms, at the same percentiles.
    """
    cochlea = Cochlea(tuple(CENTRES_HZ), working_rate(8000))
    envelopes = [listen(recording, cochlea).envelope for recording in recordings]
    found = survey(envelopes, cochlea.framing, FRAMES, -60, 0)
    parts = []
    for recording, starts in zip(recordings, found.starts, strict=True):
        if len(starts):
            frames = np.concatenate(list(respond(recording, cochlea, found.level)))
            parts.append(frames[starts[::FRAMES, None] + np.arange(FRAMES)])
    level = 20 * np.log10(np.concatenate(parts) + FLOOR)  # (segments, frames, channels)
    spectrum = level.mean(axis=(0, 1), dtype=np.float64)
    level -= spectrum

    def modulation(axis: int) -> np.ndarray:
        lines = np.moveaxis(level, axis, -1)
        taper = np.hanning(lines.shape[-1] + 2)[1:-1].astype(np.float32)
        power = np.abs(fft.rfft((lines - lines.mean(axis=-1, keepdims=True)) * taper)) ** 2
        return 10 * np.log10(power.mean(axis=(0, 1), dtype=np.float64) / np.sum(taper**2))

    changes = np.abs(level[:, 3::3] - level[:, :-3:3])
    return {
        "spectrum": spectrum,
        "temporal": modulation(1),
        "spectral": modulation(2),
        "levels": np.percentile(level[:, ::3], PERCENTILES),
        "changes": 20 * np.log10(np.percentile(changes, PERCENTILES)),
    }


def mismatch_db(ours: dict[str, np.ndarray], real: dict[str, np.ndarray]) -> dict[str, float]:
    """Return the RMS difference of each statistic."""
    return {name: float(np.sqrt(np.mean((ours[name] - real[name]) ** 2))) for name in real}
