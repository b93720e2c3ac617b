import json
from importlib.resources import files

import numpy as np
import pytest

from cortexrun import InputError
from cortexrun_audio_a1.datasets import Sounds
from cortexrun_audio_a1.recordings import SoundFile
from cortexrun_audio_a1.soundscape import simulate
from cortexrun_audio_a1.soundscape.statistics import mismatch_db, sound_statistics
from cortexrun_audio_a1.sources import SIMULATED, resolve

TARGETS = json.loads((files("cortexrun_audio_a1") / "data/sound_statistics.json").read_text())


@pytest.mark.parametrize("corpus", SIMULATED)
def test_fresh_clips_have_the_statistics_of_real_sound(corpus):
    mismatch = mismatch_db(sound_statistics(simulate(corpus, seed=7)), TARGETS[corpus])
    # Two halves of the real recordings differ by up to 1.9 dB, and 0.6 dB in modulation.
    assert max(mismatch.values()) < 3
    assert max(mismatch["temporal"], mismatch["spectral"]) < 1.5


@pytest.mark.parametrize("corpus", SIMULATED)
def test_clips_follow_their_seed_and_are_called_simulated(corpus):
    first, again, other = (next(simulate(corpus, seed)[3].blocks(20_000)) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert abs(np.corrcoef(first, other)[0, 1]) < 0.1
    assert resolve(corpus).source.simulated


@pytest.mark.parametrize(
    ("corpus", "folder"), [(SIMULATED[0], "natural"), (SIMULATED[1], "speech")]
)
def test_the_stored_targets_are_those_of_the_real_recordings(real_data, corpus, folder):
    recordings = [SoundFile(path) for path in resolve(str(real_data / "sounds" / folder)).files]
    assert max(mismatch_db(sound_statistics(recordings), TARGETS[corpus]).values()) < 0.05


WIDE = Sounds(
    channels=34, low_hz=500, high_hz=22_627, spacing="log", compression="none", adaptation_ms=0
)


def test_simulated_nature_reaches_channels_that_simulated_speech_cannot():
    clips = simulate("simulated-nature", 0, clips=10, high_hz=WIDE.high_hz)
    sheets = [WIDE.sheet(np.concatenate(list(clip.blocks(48_000))), 48_000) for clip in clips]
    level_db = 20 * np.log10(np.median(np.hstack(sheets), axis=1))
    assert 5 < level_db[20] - level_db[-1] < 35  # at 4.7 and 20 kHz; real recordings give 31
    with pytest.raises(InputError, match="--data simulated-nature"):
        WIDE.corpus("simulated-speech")


def test_simulated_nature_has_the_spectrum_of_real_recordings_up_to_20_khz(real_data):
    def level_db(source):
        values = WIDE.sample(WIDE.corpus(str(source)), 2000, 0).values
        return (20 * np.log10(values + 10**-2.5)).mean(axis=(0, 2))

    gap = level_db("simulated-nature") - level_db(real_data / "sounds/natural")
    assert np.sqrt(np.mean(gap**2)) < 2.5, gap
