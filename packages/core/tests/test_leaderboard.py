"""`cortex-run leaderboard` ranks what single runs would give."""

import numpy as np
import pytest

import cortexrun
from cortexrun.learners import training

pytestmark = pytest.mark.usefixtures("toy")


def test_the_table_holds_the_means_of_single_runs_best_first(command, tmp_path):
    flags = (
        "leaderboard",
        "--algos",
        "random",
        "ica",
        "--seeds",
        2,
        "--ablations",
        "--out",
        tmp_path / "board",
    )
    status, printed, _ = command(*flags)
    assert status == 0
    assert "Best overall: ica, which is ahead of every other learner" in printed
    board = cortexrun.load(tmp_path / "board")
    table = board.tables["toy"]
    assert table.title == "toy (simulated)"
    assert table.rows["Learner"].tolist() == ["ica", "random", "--preset paper"]

    def mean(**settings):
        runs = [cortexrun.run("toy", seed=seed, **settings) for seed in (100, 101)]
        return np.mean([run.metrics["focus_l1"] for run in runs])

    expected = [mean(algo="ica"), mean(algo="random"), mean(preset="paper")]
    assert table.rows["Score"].tolist() == pytest.approx(expected)
    ablated = board.tables["toy-ablations"].rows
    assert ablated["Score"].tolist() == pytest.approx([expected[0], mean(density=1.0)])
    assert board.tables["ranks"].rows.columns.tolist()[1:] == ["toy", "other-toy", "Mean rank"]


def test_a_learner_that_fails_comes_last_and_says_why(command, tmp_path):
    own = tmp_path / "broken.py"
    own.write_text("class Broken:\n    def fit(self, data, generator): ...\nTwin = Broken\n")
    algos = ("--algos", f"{own}:Broken", f"{own}:Twin", "random")
    command("leaderboard", "--senses", "toy", *algos, "--seeds", 1, "--out", tmp_path / "board")
    board = cortexrun.load(tmp_path / "board")
    assert board.tables["ranks"].rows["Learner"][0] == "random"
    assert board.tables["ranks"].rows["toy"].tolist() == [1, 2, 2]
    assert "fit must return weights" in board.warnings[0]


def test_a_tie_and_a_fit_that_had_not_converged_are_named(command, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_converged", lambda *_: False)
    twin = tmp_path / "twin.py"
    twin.write_text("from cortexrun.learners.rules.ica import Ica")
    algos = ("--algos", "random", "ica", f"{twin}:Ica")
    command("leaderboard", *algos, "--seeds", 2, "--out", tmp_path / "board")
    board = cortexrun.load(tmp_path / "board")
    assert board.notes[0].startswith("Undecided overall")
    assert board.tables["ranks"].rows["toy"].tolist() == [1, 1, 3]
    assert board.tables["toy-overall"].rows["Verdict"].tolist() == ["undecided", "better", "better"]
    assert "toy, ica: not every seed converged." in board.warnings
    runs = board.tables["leaderboard"].rows.set_index(["sense", "model"])
    assert "had not converged" in runs["warnings"].sort_index()["toy", "ica"].iloc[0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--data", "smell=x"), "KEY is toy or other-toy"),
        (("--algos", "icq"), "icq"),
        (("--data", "other-toy=no-such-folder"), "no-such-folder"),
    ],
)
def test_bad_flags_fail_before_any_work(command, tmp_path, flags, message):
    status, _, error = command("leaderboard", *flags, "--out", tmp_path / "board")
    assert (status, message in error) == (2, True)
    assert not (tmp_path / "board").exists()


def test_a_map_is_drawn_with_each_unit_in_its_place():
    result = cortexrun.run("toy", algo="topographic-ica", steps=10)
    assert result.units.loc[7, ["map_row", "map_column"]].tolist() == [2, 1]
    (mosaic,) = next(figure for figure in result.figures if figure.name == "map").panels
    assert (mosaic.columns, mosaic.tiles) == (3, list(range(12)))
