"""`cortex-run leaderboard` ranks what single runs would give."""

import numpy as np
import pytest

import cortexrun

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


def test_ties_share_a_rank_and_a_fit_that_had_not_converged_is_named(tmp_path):
    own = tmp_path / "own.py"
    own.write_text(
        "import cortexrun\n"
        "class A(cortexrun.Learner):\n"
        "    def fit(self, data, generator):\n"
        "        return cortexrun.Weights(data[: self.units], converged=False)\n"
        "B = C = D = E = F = A\n"
    )
    twins = [f"{own}:{name}" for name in "ABCDEF"]
    board = cortexrun.run("leaderboard", senses=["toy"], algos=[*twins, "random"], seeds=2)
    assert board.notes[0].startswith("Undecided overall")
    assert board.tables["ranks"].rows.set_index("Learner")["toy"][twins].tolist() == [1] * 6
    assert (len(board.tables["toy-first"].rows), len(board.tables["toy-overall"].rows)) == (6, 21)
    assert f"toy, {twins[0]}: not every seed converged." in board.warnings
    assert "had not converged" in board.tables["leaderboard"].rows["warnings"][0]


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
