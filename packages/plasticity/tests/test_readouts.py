import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from cortexrun import InputError
from cortexrun_plasticity import readouts
from cortexrun_plasticity.effects import Estimate, verdict
from cortexrun_plasticity.published import published
from cortexrun_plasticity.reproduce.fitted_dose import dose_for

quick = settings(derandomize=True, max_examples=40, deadline=None)
CHANNELS = np.geomspace(300, 8000, 64)


def units(**columns):
    return pd.DataFrame({"unused": False, **columns})


@quick
@given(st.integers(0, 180))
def test_the_orientation_bin_is_five_degrees_either_side_across_the_wrap(target):
    readout, angles = readouts.orientation(target), np.arange(0.25, 180, 0.5)
    member = readout.membership(units(peak_orientation_deg=angles))
    near = np.cos(np.radians(2 * (angles - target))) > np.cos(np.radians(10))
    assert (member[:, readout.target] == near).all()
    assert (member.sum(axis=0) == 20).all()
    assert readout.centres[readout.target] == target % 180


@quick
@given(st.integers(0, 63))
def test_the_tone_bin_is_the_nearest_channel_and_its_neighbours(channel):
    readout = readouts.best_frequency({"centres_hz": CHANNELS}, 1.01 * CHANNELS[channel])
    member = readout.membership(units(best_channel=np.arange(64)))
    assert (member[:, readout.target] == (abs(np.arange(64) - channel) <= 1)).all()
    assert (member.sum(axis=1) == 1).all()
    assert member.any(axis=0).all()


def test_a_tone_outside_the_filterbank_is_refused():
    with pytest.raises(InputError, match="outside the filterbank"):
        readouts.best_frequency({"centres_hz": CHANNELS}, 100)


def test_unused_and_unmeasured_units_count_in_the_total_alone():
    table = units(size=[0.9, 1.2, 50, np.nan]).assign(unused=[False, True, False, False])
    readout = readouts.histogram("size", [2, 0, 1], target=1.1)
    assert readout.shares(table).tolist() == [0, 0.25, 0.25]
    assert (readout.target, readout.axes["xlabel"]) == (1, "size")


@pytest.mark.parametrize(
    ("shares", "spanned", "excited", "peak", "expected"),
    [
        ([0, 0, 0.2, 0.1, 0], 2, 2, "digit 3 tip", [0, 0, 1, 0]),
        ([0.4, 0.6, 0, 0, 0], 2, 2, "digit 2", [1, 0, 0, 0]),
        ([0, 0, 0.5, 0.4, 0], 2, 1, "digit 3", [0] * 4),  # the difference between two digits
        ([0, 0.5, 0, 0.4, 0], 2, 2, "digit 2", [0] * 4),
        ([0, 0.2, 0.4, 0.4, 0], 3, 3, "digit 3", [0] * 4),
        ([0, 0, 0.9, 0.1, 0], 1, 1, "digit 3", [0] * 4),
        ([0, 0, 0.2, 0.2, 0], 2, 2, "palm", [0] * 4),
    ],
)
def test_only_fields_on_two_adjacent_digits_count(shares, spanned, excited, peak, expected):
    readout = readouts.digit_pairs({"labels": [[1]]}, "3-4")
    row = [*shares, spanned, excited, peak]
    table = pd.DataFrame([row], columns=readout.columns).assign(unused=False)
    assert readout.shares(table).tolist() == expected


def test_the_papers_numbers_are_offered_only_for_its_own_target():
    figure = published("goggle", readouts.orientation(90))
    assert figure.at_target()["altered"] == 0.1094
    assert figure.histograms()["normal"].sum() == pytest.approx(1, abs=0.005)
    assert published("goggle", readouts.orientation(40)) is None
    assert published("tone", readouts.best_frequency({"centres_hz": CHANNELS}, 4000)) is None


def test_the_interval_is_the_paired_t_interval():
    normal, altered = np.random.default_rng(0).random((2, 6))
    peer = stats.ttest_rel(altered, normal).confidence_interval()
    assert Estimate.of(altered - normal, units=100)[1:] == pytest.approx(peer)


@pytest.mark.parametrize(
    ("change", "by_whitening", "expected"),
    [
        ([0.2, 0.21, 0.19], [0, 0.01, 0], "rises"),
        ([0.2, 0.21, 0.19], [0.3, 0.2, 0.25], "rises with whitening"),
        ([0, 0, 0], [-0.3, -0.3, -0.3], "undecided"),
        ([-0.2, -0.21, -0.19], [0, 0, 0], "falls"),
        ([0.3, 0.01, -0.01], [0, 0, 0], "undecided"),
        ([0.01, 0.01, 0.01], [0, 0, 0], "undecided"),  # one unit each time is no certainty
        ([0.5], [0], "untested"),
    ],
)
def test_verdicts(change, by_whitening, expected):
    assert verdict(np.array(change), np.array(by_whitening), units=100) == expected


@pytest.mark.parametrize(("rise", "dose"), [(0.05, 0.14), (0.0, 0.1), (0.5, 0.4)])
def test_a_dose_is_read_between_those_tried(rise, dose):
    assert dose_for(rise, [0.1, 0.2, 0.4], [0.04, 0.06, 0.08]) == dose
