"""Which of two models is better: `compare`, and the differences behind it."""

import numpy as np
import pandas as pd
import pytest

import cortexrun
from cortexrun import InputError, Result, Score, Source, Table, stats
from cortexrun.differences import differences

CELLS = stats.Histogram(np.arange(8.0), np.array([4, 9, 16, 22, 20, 15, 9, 5]), cells=100)


def run_of(rng, centre=4.5, units=200, measures=1, cells=CELLS):
    """A run whose units are drawn from a normal distribution, and scored as a sense would."""
    samples = [[(rng.normal(centre, 1.2, units), cells)] for _ in range(measures)]
    scores = [stats.score_histograms(f"m{i}", "M", x, seed=0) for i, x in enumerate(samples)]
    return Result("run", scores=scores)


def planted(value, half=0.1, **more):
    return Score(name="s", label="S", value=value, low=value - half, high=value + half, **more)


def verdicts(**models):
    return [x.verdict for x in differences(models)]


def saved(folder, *scores, **more):
    return Result(folder.name, scores=list(scores), **more).save(folder, report=False)


@pytest.mark.parametrize("measures", [1, 4])
def test_two_seeds_of_one_model_differ_about_one_time_in_twenty(measures):
    rng = np.random.default_rng(measures)
    runs = [run_of(rng, measures=measures) for _ in range(600 // measures)]
    pairs = [(runs[i], runs[i - 1 - step]) for i in range(len(runs)) for step in range(measures)]
    rate = np.mean([set(verdicts(a=[a], b=[b])) != {"undecided"} for a, b in pairs])
    assert 0.02 < rate < 0.09  # three standard errors; uncorrected, four measures would give 0.19


@pytest.mark.parametrize("seeds", [3, 5])
def test_so_do_two_sets_of_seeds_that_vary_more_than_their_units_show(seeds):
    rng = np.random.default_rng(0)
    runs = [Result("run", scores=[planted(x, half=1.96 / 3)]) for x in rng.normal(size=600)]
    draws = [rng.choice(runs, (2, seeds), replace=False).tolist() for _ in range(500)]
    assert 0.02 < np.mean([verdicts(a=a, b=b) != ["undecided"] for a, b in draws]) < 0.08


def test_a_model_that_is_nearer_to_the_cells_is_better():
    rng = np.random.default_rng(0)
    near, far = run_of(rng, centre=3.5), run_of(rng, centre=5.5)
    (found,) = differences({"near": [near], "far": [far]})
    assert found.low < found.value == near.scores[0].value - far.scores[0].value < found.high < 0
    assert (found.verdict, verdicts(far=[far], near=[near])) == ("better", ["worse"])


@pytest.mark.parametrize(("cells", "verdict"), [(15, "undecided"), (100_000, "better")])
def test_few_cells_cannot_decide_between_models_on_either_side_of_them(cells, verdict):
    rng, few = np.random.default_rng(0), stats.Histogram(CELLS.centres, CELLS.weights, cells)
    a, b = ([run_of(rng, x, units=3000, cells=few) for _ in range(3)] for x in (3.0, 4.6))
    assert verdicts(a=a, b=b) == [verdict]


def test_more_units_alone_do_not_make_a_model_better():
    rng = np.random.default_rng(0)

    def perfect(units):
        values = rng.choice(CELLS.centres, units, p=CELLS.shares)
        return Result("run", scores=[stats.score_histograms("m", "M", [(values, CELLS)], 0)])

    many, few = ([perfect(units) for _ in range(20)] for units in (1000, 15))
    assert verdicts(many=many, few=few) == ["undecided"]


@pytest.mark.parametrize(
    ("goal", "verdict", "difference"),
    [("lower", "better", -1), ("higher", "worse", -1), (1.9, "worse", 0.8)],
)
def test_the_goal_decides_which_way_is_better(goal, verdict, difference):
    (found,) = differences({k: [Result(k, scores=[planted(int(k), goal=goal)])] for k in "12"})
    assert (found.verdict, found.value) == (verdict, pytest.approx(difference))
    assert found.high - found.value == pytest.approx(0.1 * 2**0.5)


def test_predictions_are_paired_over_neurons(tmp_path):
    from scipy.stats import ttest_rel

    rng = np.random.default_rng(0)
    first = rng.uniform(0.2, 0.9, 40)
    second = first + rng.normal(0.02, 0.01, 40)
    for name, values, order in (("a", first, range(40)), ("b", second, rng.permutation(40))):
        units = pd.DataFrame({"neuron": range(40), "cc_norm": values}).iloc[order]
        mean, low, high = stats.mean_interval(values)
        score = Score(name="cc_norm", label="CC", value=mean, low=low, high=high, goal="higher")
        saved(tmp_path / name, score, tables={"units": Table(units)})
    result = cortexrun.run("compare", runs=[tmp_path / "b", tmp_path / "a"])
    (row,) = result.tables["pairs"].rows.to_dict("records")
    assert row["verdict"] == "better"
    assert (row["low"], row["high"]) == pytest.approx(
        ttest_rel(second, first).confidence_interval()
    )


def cells_file(checksum):
    return {"settings": {"cells": "c.csv"}, "data": [Source(name="c.csv", checksum=checksum)]}


@pytest.mark.parametrize(
    ("scores", "runs", "reason"),
    [
        (({"against": "macaque"}, {"against": "your cells 1a"}), ({}, {}), "different cells"),
        (({}, {}), (cells_file("1"), cells_file("2")), "different cells"),
        (({}, {}), (cells_file("1"), {}), "different cells"),
        (({"method": {"--level": "1"}}, {"method": {"--level": "2"}}), ({}, {}), "--level"),
        (({}, {}), [{"settings": {"experiment": x}} for x in "xy"], "different senses"),
        (({"against": "macaque"}, {}), ({}, {}), "rerun it"),
    ],
)
def test_unlike_scores_are_not_ranked_and_share_no_row(tmp_path, scores, runs, reason):
    folders = [saved(tmp_path / f"r{i}", planted(i, **scores[i]), **runs[i]) for i in (0, 1)]
    result = cortexrun.run("compare", runs=folders)
    assert "cannot be ranked" in result.notes[0]
    assert reason in result.notes[0]
    assert (result.tables["summary"].rows[["r0", "r1"]] == "-").sum(axis=1).tolist() == [1, 1]


@pytest.mark.usefixtures("toy")
def test_runs_that_differ_only_in_seed_are_one_model_and_a_sweep_gives_the_same(tmp_path):
    grid = {"algo": ["ica", "random"], "seed": [0, 1, 2]}
    folders = [
        cortexrun.run("toy", algo=algo, seed=seed).save(tmp_path / f"{algo}-{seed}", report=False)
        for algo in grid["algo"]
        for seed in grid["seed"]
    ]
    result = cortexrun.run("compare", runs=folders)
    assert result.notes[0].startswith("ica-… is better than random-… on 2 of 2 measures")
    plan = {"experiment": "toy", "grid": grid, "selection": {"fresh_seeds": 0}}
    swept = cortexrun.sweep(plan, tmp_path / "sweep")
    again = cortexrun.run("compare", runs=[tmp_path / "sweep"])
    assert again.notes[0].startswith("--algo ica is better than --algo random on 2 of 2")
    expected = result.tables["pairs"].rows["high"].tolist()
    assert [x.tables["pairs"].rows["high"].tolist() for x in (swept, again)] == [expected] * 2
    assert "only by chance" in cortexrun.run("compare", runs=folders[:2]).notes[1]


def test_a_seeds_second_run_is_no_further_seed(tmp_path):
    folders = [saved(tmp_path / x, planted(1), settings={"seed": 0}) for x in "ab"]
    folders.append(saved(tmp_path / "c", planted(2), settings={"seed": 0, "units": 1}))
    assert len(cortexrun.run("compare", runs=folders).tables["pairs"].rows) == 3


def test_too_many_models_are_refused(tmp_path):
    table = Table(pd.DataFrame({"units": range(101), "folder": "x", "error": ""}))
    saved(tmp_path / "sweep", settings={"grid": {}}, tables={"sweep": table})
    with pytest.raises(InputError, match="holds 101 models"):
        cortexrun.run("compare", runs=[tmp_path / "sweep"])


def test_no_interval_of_a_percentage_passes_what_is_possible(tmp_path):
    folders = [
        saved(
            tmp_path / f"{model}{seed}",
            planted(value, unit="%", goal="higher"),
            settings={"algo": model, "seed": seed},
        )
        for model, values in {"a": (99, 70), "b": (1, 30)}.items()
        for seed, value in enumerate(values)
    ]
    tables = cortexrun.run("compare", runs=folders).tables
    assert tables["pairs"].rows.loc[0, ["difference", "high"]].tolist() == [69, 100]
    assert "84.50 (0 to 100)" in tables["summary"].rows.loc[0].tolist()


def test_models_with_nothing_to_rank_are_given_no_key_to_intervals(tmp_path):
    folders = [
        saved(tmp_path / name, planted(1, against=name), settings={"cells": name}) for name in "ab"
    ]
    caption = cortexrun.run("compare", runs=folders).tables["verdicts"].caption
    assert caption.startswith("These models have no score that can be ranked.")
