import subprocess
import sys
import types

import numpy as np
import pytest

import cortexrun
from cortexrun import InputError, Learner, hookimpl, registry
from cortexrun.learners.adapters import find_learner

OWN = """
import pathlib
import torch
from sklearn.cluster import KMeans
from cortexrun import Learner

pathlib.Path(__file__).with_suffix(".ran").touch()

class Picks(Learner):
    gain: float = 1.0

    def fit(self, data, generator):
        return self.gain * data.mul_(2)[: self.units]

class Plain:
    def __init__(self, n_units):
        self.n_units = n_units

    def fit(self, data, generator):
        return data[: self.n_units].numpy()

class Wrong(Learner):
    def fit(self, data, generator):
        return torch.ones(3)

tuned = KMeans(n_init=2)
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    return tmp_path / "own.py"


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["sweep", "--help"]])
def test_help_loads_no_heavy_library(arguments):
    code = (
        "import atexit, sys; from cortexrun.cli.main import main;"
        "atexit.register(lambda: print({'torch', 'numpy', 'pandas'} & set(sys.modules)));"
        f"main({arguments})"
    )
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert out.stdout.endswith("set()\n")
    assert not out.stderr


def test_the_command_prints_scores_and_names_a_new_folder(toy, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        status, out, _ = command(
            "toy", "--algo=kmeans", "--data", "simulated", "--data", "simulated"
        )
    assert status == 0
    assert all(word in out for word in ("Interval", "Floor", "Random", "Paper", "Simulated"))
    first, _ = (cortexrun.load(folder) for folder in (tmp_path / "runs").iterdir())
    assert first.metrics["samples"] == 2000


def test_help_shows_the_chosen_learners_flags_and_defaults(toy, command):
    assert "--penalty" in command("toy", "--algo", "sparse-coding", "--help")[1]
    assert "Units to learn. Default: 7." in command("toy", "--algo", "kmeans", "--help")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["smell"], "is not installed"),
        (["toy", "--algo", "icq"], "choose one of ica"),
        (["toy", "--preset", "mine"], "best, paper"),
        (["toy", "--units", "1000000000"], "less than or equal to 20000"),
        (["toy", "--units", "many"], "--units 'many'"),
        (["toy", "--density", "nan"], "--density"),
        (["toy", "--penalty", "1"], "--penalty"),
        (["toy", "--components", "13"], "largest value that works is 12"),
        (["toy", "--data", "nowhere"], "nowhere does not exist"),
        (["toy", "--cells", "nowhere.csv"], "nowhere.csv"),
        (["toy", "--algo", "nowhere.py:X"], "no such Python file"),
        (["measure", "compare", "a.npy"], "not a sense"),
        (["compare", "nowhere"], "not a finished run"),
        (["reproduce", "saxe2012"], "Installed: saxe2011"),
        (["reproduce", "saxe2011", "--data", "pictures"], "KEY=PATH"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(
    toy, command, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    status, out, err = command(*arguments)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_running_out_of_memory_gives_one_message(toy, command, tmp_path, monkeypatch, library):
    monkeypatch.setattr(toy.Toy, "run", lambda _: __import__(library).empty(2**57))
    status, _, err = command("toy", "--out", tmp_path)
    assert (status, len(err.splitlines())) == (2, 1)
    assert "out of memory" in err


@pytest.mark.parametrize("name", ["Picks", "Plain", "KMeans", "tuned"])
def test_a_learner_in_the_users_file_runs(toy, own, name):
    result = cortexrun.run("toy", algo=f"{own}:{name}", units=5)
    assert result.fields.shape == (5, 3, 4)
    assert result.model.transform(result.fields).shape == (5, 5)
    assert result.metrics["focus_control"] == cortexrun.run("toy", units=5).metrics["focus_control"]


def test_its_settings_are_flags_and_opening_its_run_runs_no_code(toy, own, command, tmp_path):
    assert command("toy", "--algo", f"{own}:Picks", "--gain", 2, "--out", tmp_path / "run")[0] == 0
    own.with_suffix(".ran").unlink()
    own.write_text(OWN + "\n")
    model = cortexrun.load(tmp_path / "run").model
    assert model.settings["gain"] == 2
    with pytest.raises(InputError, match="never runs"):
        model.transform(np.ones((1, 12)))
    assert not own.with_suffix(".ran").exists()


def test_a_learner_that_returns_the_wrong_shape_is_told_so(toy, own):
    with pytest.raises(InputError, match=r"\(units, components\) = \(12, 12\)"):
        cortexrun.run("toy", algo=f"{own}:Wrong")


def test_measure_gives_a_runs_own_scores_and_takes_the_users_cells(toy, command, tmp_path):
    run = cortexrun.run("toy", algo="kmeans", out=tmp_path / "run")
    np.save(tmp_path / "last.npy", np.moveaxis(run.fields, 0, -1))
    assert command("measure", "toy", tmp_path / "last.npy", "--out", tmp_path / "same")[0] == 0
    assert cortexrun.load(tmp_path / "same").metrics["focus_l1"] == run.metrics["focus_l1"] > 0
    cells = tmp_path / "run/units.csv"
    own = cortexrun.run("measure", sense="toy", file=tmp_path / "last.npy", cells=cells)
    assert own.metrics["focus_l1"] == 0


class Clash(Learner):
    name = "ica"


@pytest.mark.parametrize(
    "load",
    [
        lambda: 1 / 0,
        lambda: types.SimpleNamespace(cortexrun_learners=hookimpl(lambda: [Clash])),
        lambda: types.SimpleNamespace(cortexrun_learners=hookimpl(lambda: [int])),
        lambda: types.SimpleNamespace(cortexrun_lerners=hookimpl(lambda: [])),
    ],
)
def test_a_broken_plugin_is_named_and_the_others_work(toy, load, caplog):
    registry.installed().add("broken", load)
    assert "The plugin broken failed to load" in caplog.text
    assert find_learner("ica") is not Clash
