import json
import re

import numpy as np
import pandas as pd
import pytest

import cortexrun
from cortexrun import InputError
from cortexrun.sweeps.plan import Plan
from cortexrun.sweeps.selection import Candidate, Rule, winners
from cortexrun.sweeps.trials import Trial, locked

pytestmark = pytest.mark.usefixtures("toy")

PLAN = {
    "experiment": "toy",
    "settings": {"steps": 20},
    "grid": {"algo": ["ica", "kmeans"], "components": [6, 12], "units": [6, 8], "seed": [0, 1]},
    "selection": {"fresh_seeds": 0},
}


def test_rows_equal_single_runs_and_failures_have_their_cause(toy, tmp_path):
    toy.SAMPLED.clear()
    cortexrun.sweep(PLAN, tmp_path)
    assert len(toy.SAMPLED) == 2  # once for each seed
    table = pd.read_csv(tmp_path / "sweep.csv")
    failed = table[table["error"].notna()]
    assert len(table) == 16
    assert failed[["algo", "components", "units"]].to_numpy().tolist() == [["ica", 6, 8]] * 2
    assert "at most a unit per component" in failed["error"].iloc[0]
    row = table.iloc[-1]
    alone = cortexrun.run("toy", algo="kmeans", components=12, units=8, seed=1, steps=20)
    assert row[list(alone.metrics)].to_dict() == pytest.approx(alone.metrics, rel=1e-12)


def test_an_interrupted_sweep_resumes_to_the_same_table(tmp_path, monkeypatch):
    cortexrun.sweep(PLAN, tmp_path / "whole")
    record, stored = Trial.record, []

    def interrupt(trial, outcome):
        record(trial, outcome)
        if not isinstance(outcome, Exception):
            stored.append(trial.folder)
            if len(stored) in (3, 9):
                raise KeyboardInterrupt

    monkeypatch.setattr(Trial, "record", interrupt)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            cortexrun.sweep(PLAN, tmp_path / "broken")
        assert not (tmp_path / "broken/sweep.csv").exists()
    cortexrun.sweep(PLAN, tmp_path / "broken")
    assert len(stored) == len(set(stored)) == 14
    assert (tmp_path / "broken/sweep.csv").read_text() == (tmp_path / "whole/sweep.csv").read_text()


def test_a_changed_plan_or_stimulus_is_never_mixed_with_old_rows(tmp_path):
    rng, out = np.random.default_rng(0), tmp_path / "out"
    np.save(tmp_path / "a.npy", rng.laplace(size=(300, 3, 4)))
    plan = PLAN | {"settings": {"data": [str(tmp_path / "a.npy")]}, "grid": {"seed": [0, 1]}}
    old = cortexrun.sweep(plan, out).tables["sweep"].rows
    with pytest.raises(InputError, match=r"begun with other .*grid"):
        cortexrun.sweep(plan | {"grid": {"seed": [1, 2]}}, out)
    np.save(tmp_path / "a.npy", rng.laplace(size=(300, 3, 4)))
    with pytest.raises(InputError, match="other data"):
        cortexrun.sweep(plan, out)
    new = cortexrun.sweep(plan, out, overwrite=True).tables["sweep"].rows
    assert len(new) == 2
    assert not set(old["focus"]) & set(new["focus"])


def test_a_folder_in_use_or_with_other_files_is_refused(tmp_path):
    with locked(tmp_path), pytest.raises(InputError, match="Another command"):
        cortexrun.sweep(PLAN, tmp_path)
    (tmp_path / "sweep.csv").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        cortexrun.sweep(PLAN, tmp_path)


def test_the_winner_is_scored_on_fresh_seeds_and_the_other_half(tmp_path):
    plan = PLAN | {"settings": {"half": "odd"}, "selection": {"fresh_seeds": 2}}
    result = cortexrun.sweep(plan | {"grid": {"components": [4, 12], "seed": [0, 1]}}, tmp_path)
    table, (best,) = result.tables["sweep"].rows, result.tables["winners"].rows.to_dict("records")
    means = table.groupby("components")["focus_l1"].mean()
    assert (best["Settings"], best["In the sweep"]) == (
        f"--components {means.idxmin()}",
        means.min(),
    )
    fresh = [cortexrun.load(x.parent) for x in (tmp_path / "winners").rglob("result.json")]
    assert {(x.settings["seed"], x.settings["half"]) for x in fresh} == {
        (1001, "even"),
        (1002, "even"),
    }
    assert best["Fresh"] == pytest.approx(np.mean([x.metrics["focus_l1"] for x in fresh]))


def test_standardised_errors_weigh_measures_equally(toy):
    class Two(toy.OtherToy):
        selection = ("db", "l1")

    rule = Rule.from_errors(Two, [[0, 0.2], [10, 0.1], [20, 0.0], [np.nan, np.nan]])
    assert [rule.combine(x) for x in ([0, 0.2], [20, 0.0], [10, 0.0])] == pytest.approx([2, 2, 1])


def test_noise_cannot_win():
    noise, sane = (Candidate({}, {"algo": "ica"}, *x) for x in ((0.2, 10), (0.5, 90)))
    assert winners([noise, sane], 70) == [sane]
    assert winners([noise, sane], 95) == [sane]
    assert winners([noise, sane], None) == [noise]


def test_a_setting_applies_only_to_the_learners_that_have_it():
    grid = {"algo": ["ica", "sparse-coding"], "penalty": [1, 2], "noise-floor": [0]}
    points = [point for point, _ in Plan(experiment="toy", grid=grid).expand()]
    assert [point.get("penalty") for point in points] == [None, 1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('experiment = "toy"\n[grid]\nunit = [1]', "Did you mean --units"),
        ('experiment = "toy"\n[grid]\nunits = 1', "grid.units"),
        ('experiment = "toy"\n[grid]\nunits = []', "no values"),
        ('experiment = "toy"\n[grid]\nunits = [2, 0]', "--units 0"),
        ('experiment = "toy"\n[settings]\nseed = 1\n[grid]\nseed = [1]', "both fixed"),
        ('experiment = "toy"\n[selection]\nsettings = { dta = ["x"] }', "Did you mean --data"),
        ('experiment = "toy"\n[setings]\nseed = 1', "setings"),
        ('experiment = "toy"\n[settings]\ndata = "C:\\Users"', "single quotes"),
        ('experiment = "toy"\n[settings]\ndata = ["D:\\new"]', "single quotes"),
        (f'experiment = "toy"\n[grid]\nseed = {[*range(1001)]}\nunits = {[*range(1000)]}', "limit"),
    ],
    ids=range(10),
)
def test_a_bad_sweep_file_is_refused_before_any_work(command, tmp_path, text, message):
    (tmp_path / "sweep.toml").write_text(text)
    status, _, err = command("sweep", tmp_path / "sweep.toml", "--out", tmp_path / "out")
    assert status == 2
    assert message in err
    assert not (tmp_path / "out").exists()


def test_reproduce_joins_every_sense_and_the_cross_modality_matrix(command, tmp_path):
    status, out, _ = command("reproduce", "saxe2011", "--quick", "--out", tmp_path)
    assert status == 0
    result = cortexrun.load(tmp_path)
    assert "substitutes" in out
    assert all(figure.simulated for figure in result.figures)
    assert result.tables["toy-claims"].rows["Verdict"].tolist()[1] == "no reference"
    matrix = result.tables["transfer-matrix"].rows
    assert matrix.shape == (10, 4)
    moved = json.loads(
        cortexrun.load(tmp_path / "work/toy").tables["winning-settings"].rows["settings"][0]
    )
    again = cortexrun.run("other-toy", **moved | {"half": "even", "seed": 2000})
    weight = result.metrics["other-toy/weight_focus_l1"]
    row = matrix[(matrix["Sense"] == "other-toy") & (matrix["Learner"] == moved["algo"])]
    assert row["Settings of toy"].item() == pytest.approx(weight * again.metrics["focus_l1"])


def test_resuming_keeps_the_users_own_files(tmp_path):
    cortexrun.sweep(PLAN | {"grid": {"units": [4, 6]}}, tmp_path)
    (tmp_path / "figures/mine.svg").write_text("mine")
    cortexrun.sweep(PLAN | {"grid": {"seed": [0]}}, tmp_path, overwrite=True)
    assert [path.name for path in (tmp_path / "figures").iterdir()] == ["mine.svg"]


def test_a_learner_that_breaks_fails_alone(tmp_path):
    (tmp_path / "own.py").write_text(
        "import torch, cortexrun\n"
        "class Own(cortexrun.Learner):\n"
        "    def fit(self, data, generator):\n"
        "        return cortexrun.Weights(data[: self.units], state={'x': 'not a tensor'})\n"
        "class Fine(cortexrun.Learner):\n"
        "    def fit(self, data, generator):\n"
        "        reversed_rows = data[: self.units].numpy()[::-1]\n"
        "        return cortexrun.Weights(reversed_rows, converged=torch.tensor(False))\n"
    )
    algos = [f"{tmp_path}/own.py:Own", f"{tmp_path}/own.py:Fine", "pca"]
    plan = PLAN | {"settings": {}, "grid": {"algo": algos}}
    table = cortexrun.sweep(plan, tmp_path / "out", keep="runs").tables["sweep"].rows
    assert (table["error"] != "").tolist() == [True, False, False]
    assert "not converged" in table["warnings"][1]


def test_a_learners_name_stays_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "=<script>.py").write_text("from cortexrun.learners.rules.controls import Pca")
    cortexrun.sweep(PLAN | {"settings": {}, "grid": {"algo": ["=<script>.py:Pca"]}}, "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "=&lt;script&gt;.py" in page
    assert "<script>" not in page
    for name in ("sweep", "winners"):
        assert pd.read_csv(f"out/{name}.csv").iloc[0, 0] == "'=<script>.py:Pca"


def test_winners_are_judged_afresh_and_every_setting_that_differs_is_named(tmp_path):
    plan = {"experiment": "toy", "settings": {"noise_floor": 5, "units": 8}}
    plan["grid"] = {"algo": ["kmeans", "random", "ica"]}
    result = cortexrun.sweep(plan, tmp_path / "sweep")
    winners = result.tables["winners"].rows
    assert winners["Fresh"].is_monotonic_increasing
    assert f"{winners['Learner'][0]} ({winners['Fresh'][0]:.3g})" in result.notes[0]
    assert re.search(r"also differ in --noise-floor \(.*ica 0", result.notes[0])
    for algo in ("kmeans", "ica"):
        assert set(cortexrun.run("toy", algo=algo).citations) <= set(result.citations)


def test_a_lead_in_the_sweep_alone_is_undecided(tmp_path):
    (tmp_path / "twin.py").write_text("from cortexrun.learners.rules.controls import Random")
    grid = {"algo": ["random", f"{tmp_path}/twin.py:Random"]}
    for seeds in (0, 2):
        plan = {"experiment": "toy", "grid": grid, "selection": {"fresh_seeds": seeds}}
        assert cortexrun.sweep(plan, tmp_path / str(seeds)).notes[0].startswith("Undecided")


def test_no_winner_is_chosen_among_scores_against_different_cells(tmp_path):
    for name, low in (("a", 0.1), ("b", 0.5)):
        pd.DataFrame({"focus": np.linspace(low, 1, 30)}).to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    grid = {"cells": [str(tmp_path / "a.csv"), str(tmp_path / "b.csv")]}
    result = cortexrun.sweep({"experiment": "toy", "grid": grid}, tmp_path / "sweep")
    assert "different cells" in result.notes[0]
    assert "winners" not in result.tables
