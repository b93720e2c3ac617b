"""A simulated population: neurons with planted fields and latencies, and Poisson spikes."""

import numpy as np

from cortexrun import Source
from cortexrun.toolkit import Neurons, SpikeTimes, Stimuli, code_checksum
from cortexrun_audio_a1.datasets import Sounds
from cortexrun_audio_a1.soundscape import SCENES, simulate
from cortexrun_audio_a1.speaker import Ear

NEURONS, SOUNDS, REPEATS, SECONDS, RATE_HZ = 16, 12, 10, 2, 16_000
MEAN_SPIKES_HZ = 30
EAR = Sounds(channels=32, frame_ms=5, window_ms=10, frames=20, adaptation_ms=60, front_end="fft")
BEST_HZ = np.geomspace(600, 5000, NEURONS)
LATENCIES_MS = np.resize([15.0, 20.0, 25.0, 35.0], NEURONS)


def fields(centres_hz: np.ndarray, lags_ms: np.ndarray) -> np.ndarray:
    """Return the planted fields, (neurons, channels, lags): excitation, and then inhibition."""
    octaves = np.log2(centres_hz / BEST_HZ[:, None])[..., None]
    delay = (lags_ms - LATENCIES_MS[:, None])[:, None]
    course = np.exp(-0.5 * (delay / 8) ** 2) - 0.4 * np.exp(-0.5 * ((delay - 30) / 14) ** 2)
    return np.asarray(np.exp(-0.5 * (octaves / 0.25) ** 2) * course)


def population(bin_ms: float) -> Neurons:
    """Play simulated sounds to the planted neurons."""
    clips = [x for scene in SCENES for x in simulate(scene, 2**32, SOUNDS // len(SCENES))]
    waves = [np.concatenate([*x.blocks(RATE_HZ)])[: SECONDS * RATE_HZ] for x in clips]
    waves = [wave / wave.std() for wave in waves]
    ear, lags_ms = Ear(EAR), EAR.frame_ms * np.arange(EAR.frames)[::-1]
    sheets = ear.sheets(waves, RATE_HZ, ear.level(waves, RATE_HZ))
    windows = np.lib.stride_tricks.sliding_window_view(sheets, EAR.frames, axis=2)
    planted = fields(np.array(EAR.cochlea().centres_hz), lags_ms)
    rng, counts = np.random.default_rng(0), []
    for drive in np.tensordot(planted, windows, ((1, 2), (1, 3))):
        rate = np.logaddexp(0, 3 * (drive - drive.mean()) / drive.std())
        expected = MEAN_SPIKES_HZ * EAR.frame_ms / 1000 * rate / rate.mean()
        spikes = rng.poisson(np.repeat(expected, REPEATS, axis=0))
        frames = [np.repeat(np.arange(len(trial)), trial) for trial in spikes]
        times = [EAR.frame_ms * (x + rng.random(len(x))) for x in frames]
        trials = SpikeTimes.of_one(times, np.repeat(np.arange(SOUNDS), REPEATS))
        counts += trials.counts(SOUNDS, 0, bin_ms, max(1, int(1000 * SECONDS / bin_ms)))
    source = Source(name="simulated neurons", checksum=code_checksum(Sounds), simulated=True)
    stimuli = Stimuli(waves, [clip.name for clip in clips], RATE_HZ)
    return Neurons(stimuli, counts, [str(x) for x in range(NEURONS)], [source], bin_ms)
