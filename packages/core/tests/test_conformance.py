import time
from pathlib import Path

import pytest
import torch

import cortexrun
from cortexrun import Experiment, Learner, Result, registry
from cortexrun.reports import html
from cortexrun.testing import NotRunWarning, check, components

LEARNERS = [x for x in components("cortexrun") if issubclass(x, Learner)]


@pytest.mark.parametrize("learner", LEARNERS, ids=lambda cls: cls.name)
def test_cores_learners_conform(learner):
    check(learner)


@pytest.fixture
def inputs(toy, tmp_path, monkeypatch):
    """Give each of core's commands something to read."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(html, "write_report", lambda *_: None)
    for sense in ("toy", "other-toy"):
        Path(f"{sense}.toml").write_text(f"experiment = '{sense}'\nselection.fresh_seeds = 0")
        cortexrun.run("sweep", file=f"{sense}.toml", out=sense)
    cortexrun.run("toy", out="run")
    return {
        "measure": {"sense": "toy", "file": "run/fields.npy"},
        "predict": {"sense": "toy", "model": "run"},
        "probe": {"sense": "toy", "model": "run"},
        "compare": {"runs": ["run"]},
        "rerun": {"stored": "run"},
        "redraw": {"folder": "run"},
        "sweep": {"file": "toy.toml"},
        "transfer": {"sweeps": ["toy", "other-toy"], "seeds": 1},
        "leaderboard": {"senses": ["toy"], "algos": ["ica", "random"], "seeds": 2, "units": 8},
        "reproduce": {"paper": "saxe2011", "quick": True},
    }


@pytest.mark.filterwarnings("error::cortexrun.testing.NotRunWarning")
@pytest.mark.parametrize(
    "command", [x for x in components("cortexrun") if x not in LEARNERS], ids=lambda cls: cls.name
)
def test_cores_commands_conform(inputs, command):
    check(command, **inputs.get(command.name, {}))


class Unsteady(Experiment):
    """Finds another number every time."""

    name = "unsteady"

    def run(self):
        return Result("Unsteady", metrics={"time": time.perf_counter_ns()})


def test_the_kit_runs_an_experiment_or_says_that_it_cannot(toy, monkeypatch):
    registry.experiments()["unsteady"] = Unsteady
    with pytest.warns(NotRunWarning, match="unsteady was not run"):
        check(Unsteady)
    monkeypatch.setattr(Unsteady, "small", {})
    with pytest.raises(AssertionError, match="gave other metrics"):
        check(Unsteady)


@pytest.mark.parametrize("name", ["Spots", "Focus", "Toy"])
def test_the_toy_plugin_conforms(toy, name):
    check(getattr(toy, name))


def test_the_kit_catches_a_learner_that_ignores_its_generator():
    class Careless(Learner):
        """Draws from the global generator."""

        name = "careless"

        def fit(self, data, generator):
            return torch.randn(self.units, data.shape[1])

    with pytest.raises(AssertionError, match="two different fits"):
        check(Careless)
