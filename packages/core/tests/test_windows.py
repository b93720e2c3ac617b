import numpy as np
import pytest

from cortexrun import Corpus, InputError, Source, Stimulus, WindowedDataset
from cortexrun.testing import components

CORPUS = Corpus(Source(name="ramps", checksum="1"))


class Ramps(WindowedDataset):
    """Each value is the number of the place whose window starts there."""

    lengths: tuple[int, ...]

    def corpus(self, source):
        return CORPUS

    def stimuli(self, corpus, seed):
        first = 0
        for length in self.lengths:
            yield Stimulus(f"ramp of {length}", first + np.arange(length)[None])
            first += length - 2

    def window(self):
        return 1, 3


def test_every_place_is_equally_likely_however_long_its_stimulus():
    samples = Ramps(lengths=(3, 9, 4)).sample(CORPUS, 20_000, 0).values[:, 0]
    assert (np.diff(samples) == 1).all()
    # Ten places; a count's standard deviation is 42.
    assert np.bincount(samples[:, 0].astype(int)) == pytest.approx([2000] * 10, abs=170)


@pytest.mark.parametrize(("lengths", "message"), [((5, 2), "ramp of 2"), ((), "no stimuli")])
def test_stimuli_that_hold_no_window_are_refused(lengths, message):
    with pytest.raises(InputError, match=message):
        Ramps(lengths=lengths).sample(CORPUS, 5, 0)


def test_a_fill_value_is_refused():
    class Holed(Ramps):
        def stimuli(self, corpus, seed):
            yield Stimulus("holed", np.r_[np.arange(20.0), -9999][None])

    with pytest.raises(InputError, match="holed holds -9999"):
        Holed(lengths=()).sample(CORPUS, 5, 0)


def test_the_kit_does_not_pass_a_package_that_registers_nothing():
    with pytest.raises(AssertionError, match="entry point"):
        components("cortexrun_wiskers")
