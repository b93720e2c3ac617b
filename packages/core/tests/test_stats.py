import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from cortexrun import Score, stats

counts = st.lists(st.integers(0, 50), min_size=4, max_size=4).filter(any)
CELLS = stats.Histogram(np.arange(4.0), np.array([10.0, 20, 30, 40]), cells=100)


@settings(derandomize=True)
@given(counts, counts, counts)
def test_l1_is_a_scale_free_distance(a, b, c):
    distance = stats.l1_distance
    assert 0 <= distance(a, b) == distance(b, a) <= 2 + 1e-12
    assert distance(a, c) <= distance(a, b) + distance(b, c) + 1e-12
    assert distance(a, 3 * np.array(a)) < 1e-12


def test_values_go_to_the_nearest_centre_with_open_ends():
    found = CELLS.of([-np.inf, -9, 0.49, 0.51, 2.2, 99, np.inf, np.nan])
    assert found.weights.tolist() == [3, 1, 1, 2]
    assert found.cells == 7


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e4, 1e4), st.floats(0.3, 1e3))
def test_bins_follow_a_users_cells_wherever_they_lie(centre, spread):
    theirs, alike = np.random.default_rng(0).normal(centre, spread, (2, 400))
    cells = CELLS.following([*theirs, 1e9, np.nan])
    assert cells.cells == 401
    assert 4 <= len(cells.centres) <= 10
    assert stats.l1_distance(cells.of(alike).weights, cells.weights) < 0.25
    for shift in (-12, 12):
        assert stats.l1_distance(cells.of(alike + shift * spread).weights, cells.weights) > 1.98


def test_floor_matches_the_normal_approximation():
    spread = np.sqrt(CELLS.shares * (1 - CELLS.shares) * (1 / 100 + 1 / 300))
    expected = np.sqrt(2 / np.pi) * spread.sum()
    assert stats.sampling_floor(CELLS, 300, 0)[0] == pytest.approx(expected, rel=0.03)


def test_a_perfect_model_is_under_the_95th_percentile_19_times_in_20():
    rng = np.random.default_rng(1)
    cells, units = (rng.multinomial(n, CELLS.shares, 2000) for n in (100, 60))
    under = stats.l1_distance(cells, units) <= stats.sampling_floor(CELLS, 60, 0)[1]
    assert under.mean() == pytest.approx(0.95, abs=0.02)


def test_the_floor_is_unknown_without_a_count_of_cells():
    cells = stats.Histogram(CELLS.centres, CELLS.weights)
    assert np.isnan(stats.score_histograms("x", "X", [([1.0, 2.0], cells)], 0).floor)


def test_intervals_cover_the_true_distance():
    rng, truth = np.random.default_rng(0), np.array([0.4, 0.3, 0.2, 0.1])
    draws = (rng.choice(4, 100, p=truth) for _ in range(100))
    scores = [stats.score_histograms("x", "X", [(x, CELLS)], 0) for x in draws]
    assert np.mean([x.low <= 0.8 <= x.high for x in scores]) >= 0.88
    assert np.mean([x.high - x.low for x in scores]) < 0.45


def test_nothing_measured_gives_no_score():
    assert np.isnan(stats.score_histograms("x", "X", [([np.nan] * 3, CELLS)], 0).value)


def test_interval_over_runs_agrees_with_scipy():
    values = [1.0, 2.5, 2.0, 4.0]
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert stats.mean_interval([*values, np.nan])[1:] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("goal", "control", "verdict"),
    [
        ("lower", 7, "better"),
        ("lower", 6.2, "undecided"),  # beyond the score's own interval, but it has one too
        ("lower", 3, "worse"),
        ("higher", 3, "better"),
        ("higher", 7, "worse"),
        (10.0, 15.5, "undecided"),
        (10.0, 17, "better"),
        (10.0, 10, "worse"),
        ("lower", np.nan, None),
        (None, 0, None),
    ],
)
def test_a_score_is_judged_against_its_control_by_both_intervals(goal, control, verdict):
    def score(value):
        return Score(name="x", label="X", value=value, low=value - 1, high=value + 1, goal=goal)

    assert score(5).beside(score(control)).against_control() == verdict


@pytest.mark.parametrize(("members", "units"), [(2, 2), (0, 30), (17, 40)])
def test_a_share_has_wilsons_interval(members, units):
    from scipy.stats import binomtest

    expected = binomtest(members, units).proportion_ci(method="wilson")
    found = stats.share_interval(np.arange(units) < members)
    assert found == pytest.approx([members / units, *expected], abs=1e-6)


@pytest.mark.parametrize(
    ("facts", "fits"),
    [
        ({"floor95": 5.5}, True),
        ({"floor95": 4.5}, False),
        ({}, None),
        ({"goal": 5.9}, True),
        ({"goal": 7.0, "goal_sd": 1}, True),
        ({"goal": 7.0, "goal_sd": 0.5}, False),
        ({"goal": 7.0}, None),
    ],
)
def test_a_score_fits_the_cells_if_the_noise_of_units_and_cells_explains_it(facts, fits):
    assert Score(name="x", label="X", value=5, low=4, high=6, **facts).fits_cells() is fits
