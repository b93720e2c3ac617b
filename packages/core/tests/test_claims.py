"""Verdicts on a paper's claims, and the search and the pooling behind those of Saxe et al."""

import numpy as np
import pandas as pd
import pytest

import cortexrun
from cortexrun import Reproduction, Score
from cortexrun.commands.saxe2011.pooling import pooled
from cortexrun.commands.saxe2011.transfer import fewer_parameters
from cortexrun.stats import mean_interval
from cortexrun.toolkit import judge, judge_bound


def score(value, reach, **facts):
    return Score(name="x", label="X", value=value, low=value - reach, high=value + reach, **facts)


@pytest.mark.parametrize(
    ("value", "reach", "facts", "verdict"),
    [
        (3, 1, {}, "reproduced"),  # nearer the cells
        (5.5, 1, {}, "reproduced"),
        (7, 1, {}, "not reproduced"),
        (8, 4, {}, "undecided"),  # a wide interval that merely reaches the paper's
        (5, 4, {}, "undecided"),
        (7, 1, {"floor95": 7.5}, "reproduced"),
        (9, 5, {"floor95": 10}, "undecided"),
        (5, 1, {"control": 4}, "random does better"),
        (7, 1, {"control": 4}, "not reproduced"),
        (3, 1, {"goal": 3.0}, "not reproduced"),  # the cells' own slope is not the paper's
        (4.5, 1, {"goal": 3.0}, "reproduced"),
        (7, 1, {"goal": "higher"}, "reproduced"),
        (3, 1, {"goal": "higher"}, "not reproduced"),
        (5, np.nan, {}, "undecided"),
        (np.nan, 1, {}, "not reproduced"),
        (5, 1, {"paper": np.nan}, "no reference"),
    ],
)
def test_a_number_is_judged_by_both_sampling_errors(value, reach, facts, verdict):
    facts = {"paper": 5, "paper_margin": 1} | facts
    assert judge(score(value, reach, **facts)).verdict == verdict


@pytest.mark.parametrize(
    ("value", "control", "verdict"),
    [
        (3, 0, "reproduced"),
        (3, 4, "random does better"),
        (1.5, 0, "undecided"),
        (-1, 0, "not reproduced"),
    ],
)
def test_a_claim_in_words_needs_its_whole_interval_beyond_the_bound(value, control, verdict):
    assert judge_bound(score(value, 1, goal="higher", control=control), 1).verdict == verdict


@pytest.mark.parametrize(
    ("moved", "verdict"),
    [((1.1, 1.5), "reproduced"), ((1.5, 1.1), "not reproduced"), ((1.3, np.nan), "reproduced")],
)
def test_fewer_parameters_transfer_better_if_they_lose_less(moved, verdict):
    rng = np.random.default_rng(0)
    ratios = {"ica": moved[0], "kmeans": 1.2, "sparse-rbm": moved[1], "sparse-autoencoder": 1.3}
    rows = [
        [algo, source, "b", seed, 7 * (1 if source == "b" else ratio + rng.normal(0, 0.01))]
        for algo, ratio in ratios.items()
        for source in "ab"
        for seed in range(5)
    ]
    table = pd.DataFrame(rows, columns=["algo", "settings_from", "sense", "seed", "score"])
    assert fewer_parameters(table).verdict == verdict


def test_pooling_stops_at_the_papers_units_and_allows_for_seeds(toy):
    runs = [cortexrun.run("toy", seed=seed) for seed in range(3)]
    assert len(pooled(runs, 20).fields) == 20
    steady = pooled(runs, 36).scores[0]
    assert pooled(runs, 144).scores[0].paper_margin == pytest.approx(steady.paper_margin / 2)
    runs[0].metrics[steady.name] += 3
    mean, _, high = mean_interval([run.metrics[steady.name] for run in runs])
    assert pooled(runs, 36).scores[0].high == pytest.approx(steady.value + high - mean)


def test_the_search_and_the_report_share_no_seed(toy, tmp_path):
    result = toy.Toy.reproduce(Reproduction(tmp_path))
    searched = result.tables["sweep"].rows
    assert searched["algo"].value_counts().tolist() == [2, 1, 1, 1, 1]
    fresh = [cortexrun.load(x.parent) for x in tmp_path.glob("winners/models/*/result.json")]
    assert not {run.settings["seed"] for run in fresh} & set(searched["seed"])
    assert result.metrics["units_kept"] == toy.Toy.published.units
