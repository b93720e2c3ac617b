"""`cortex-run leaderboard` ranks what single runs would give."""

import numpy as np
import pytest

import cortexrun
from cortexrun.commands.leaderboard.contest import Entry
from cortexrun.commands.leaderboard.held_out_ranks import HeldOutTest

pytestmark = pytest.mark.usefixtures("toy")


def test_the_table_holds_the_means_of_single_runs_best_first(command, tmp_path):
    flags = ["leaderboard", "--algos", "random", "ica", "--seeds", 2, "--units", 12, "--search", 1]
    flags += ["--ablations", "--no-predict", "--out", tmp_path / "board"]
    status, printed, _ = command(*flags)
    assert status == 0
    assert "Best overall: ica, which alone is first" in printed
    board = cortexrun.load(tmp_path / "board")
    table = board.tables["toy"]
    assert table.title == "toy (simulated): histograms"
    assert "toy. It has no test on held-out neurons." in board.notes[1]
    assert table.rows["Learner"].tolist() == ["ica", "random"]

    def mean(**settings):
        runs = [cortexrun.run("toy", seed=seed, **settings) for seed in (100, 101)]
        return np.mean([run.metrics["focus_l1"] for run in runs])

    expected = [mean(algo="ica"), mean(algo="random")]
    assert table.rows["Score"].tolist() == pytest.approx(expected)
    ablated = board.tables["toy-ablations"].rows
    assert ablated["Score"].tolist() == pytest.approx([expected[0], mean(density=1.0)])
    assert board.tables["ranks"].rows.columns.tolist()[1:] == ["toy", "other-toy", "Mean rank"]


def test_every_learner_has_the_same_units_and_a_search_on_other_seeds(tmp_path):
    own = tmp_path / "own.py"
    own.write_text(
        "import cortexrun, torch\n"
        "class Own(cortexrun.Learner):\n"
        "    grid = {'spots': [False, True]}\n"
        "    spots: bool = False\n"
        "    def learn(self, problem, generator):\n"
        "        mixed = torch.randn(self.units, problem.data.shape[1], generator=generator)\n"
        "        spots = torch.tensor(problem.whitening.inverse).T[: self.units]\n"
        "        return spots if self.spots else mixed\n"
    )
    algos, out = [f"{own}:Own", "kmeans"], tmp_path / "board"
    flags = {
        "senses": ["toy"],
        "algos": algos,
        "units": 10,
        "seeds": 2,
        "search": 4,
        "predict": False,
    }
    board = cortexrun.run("leaderboard", out=out, **flags)
    assert board.tables["leaderboard"].rows["units"].tolist() == [10] * 4
    assert "--spots True" in board.tables["settings"].rows["settings"][0]
    runs = [cortexrun.load(folder).settings for folder in out.glob("models/[!.]*")]
    seeds = sorted(run["seed"] for run in runs if run["algo"] == algos[0])
    assert seeds == [100, 101, 102, 102, 102, 102]


def test_predictions_lead_and_their_search_never_sees_the_test(tmp_path):
    cortexrun.run("toy", algo="kmeans", out=tmp_path / "other")
    (file := tmp_path / "neurons.toml").write_text(
        "[toy]\ndesign.skip = [0, 1, 2, 3, 4, 5, 6, 7]\ntest.test = [0, 1, 2, 3, 4, 5, 6, 7]\n"
        f"references.other.model = '{tmp_path / 'other'}'"
    )
    flags = {"senses": ["toy"], "algos": ["kmeans", "ica"], "units": 12, "seeds": 1, "search": 2}
    board = cortexrun.run("leaderboard", held_out=file, out=tmp_path / "board", **flags)
    assert list(board.tables)[:2] == ["ranks", "toy-held-out"]
    rows = board.tables["toy-held-out"].rows.set_index("Model")
    model = cortexrun.run("toy", algo="ica", seed=100)
    alone = cortexrun.run("predict", sense="toy", model=model, test=range(8), seed=100)
    assert rows.loc["ica", "CCnorm (simulated)"] == pytest.approx(alone.metrics["cc_norm"])
    assert rows.loc["other", "CCnorm rank"] == "reference"
    assert "says nothing of cortex" in board.notes[1]
    runs = [cortexrun.load(x).settings for x in tmp_path.glob("board/models/[!.]*")]
    searched = [x for x in runs if x["experiment"] == "predict" and x["seed"] == 101]
    assert [(len(x["skip"]), x["test"]) for x in searched] == [(8, [])] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no neurons"),
        ("[smell]", "is not one of toy"),
        ("[toy]\ntests.test = [1]", "toy.tests"),
        ("[toy]\nneurons.smoth-ms = 1", "Did you mean --smooth-ms"),
        ("[toy]\ndesign.test = [1]\ntest.test = [1]", "the same `design` and `test`"),
    ],
)
def test_a_bad_file_of_neurons_fails_before_any_work(tmp_path, text, message):
    (file := tmp_path / "neurons.toml").write_text(text)
    with pytest.raises(cortexrun.InputError, match=message):
        cortexrun.run("leaderboard", held_out=file, out=tmp_path / "board")
    assert not (tmp_path / "board").exists()


def test_a_learner_that_fails_comes_last_and_says_why(command, tmp_path):
    own = tmp_path / "broken.py"
    own.write_text("class Broken:\n    def fit(self, data, generator): ...\nTwin = Broken\n")
    algos = ("--algos", f"{own}:Broken", f"{own}:Twin", "random")
    command(
        "leaderboard",
        "--senses",
        "toy",
        *algos,
        "--seeds",
        1,
        "--units",
        12,
        "--out",
        tmp_path / "board",
    )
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
    board = cortexrun.run(
        "leaderboard", senses=["toy"], algos=[*twins, "random"], seeds=2, units=12
    )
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


def test_an_erratic_learner_does_not_rank_above_steadier_and_better_ones():
    def entry(label, scores):
        made = Entry(label, [])
        made.results = [
            cortexrun.Result(
                "",
                scores=[cortexrun.Score(name="r", label="r", value=x, goal="higher")],
                metrics={"r": x},
            )
            for x in scores
        ]
        return made

    scores = {"best": [0.9, 0.901, 0.902], "next": [0.8, 0.801, 0.802], "erratic": [0.2, 0.7, 1.0]}
    test = HeldOutTest("r", "r", "r", [entry(*x) for x in scores.items()], higher=True)
    assert test.ranks() == {"best": 1, "next": 2, "erratic": 2}
