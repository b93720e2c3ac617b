from dataclasses import replace

import numpy as np
import pytest
import torch

import cortexrun
from cortexrun.interfaces.experiment import build
from cortexrun.learners.whitening import Whitening
from cortexrun_plasticity.pairs import pipelines_of, prepare_both
from cortexrun_plasticity.training_sets import aligned

# Sparse coding restarts idle atoms, so that its units follow the toy's input both ways.
LEARNER = {"algo": "sparse-coding", "steps": 80, "seeds": 3, "whitening": "normal", "share": 0.9}


def prepared(rearing):
    experiment = build("plasticity", {"rearing": rearing})
    return prepare_both(experiment, *pipelines_of([experiment])[0])


def test_alignment_undoes_a_change_in_the_components_order_and_sign(stripes):
    normal, _, _ = prepared(stripes)
    turn = np.roll(np.diag(np.float32([1, -1] * 4)), 3, axis=0)
    old = normal.problem.whitening
    problem = replace(
        normal.problem,
        data=normal.problem.data @ torch.from_numpy(turn.T),
        whitening=Whitening(old.mean, turn @ old.matrix, turn @ old.inverse),
    )
    back = aligned(replace(normal, problem=problem), normal).problem
    np.testing.assert_allclose(back.data, normal.problem.data, atol=1e-4)


def test_aligned_data_is_white_and_gives_the_same_samples_back(stripes):
    normal, altered, _ = prepared(stripes)
    before, after = altered.problem, aligned(altered, normal).problem
    np.testing.assert_allclose(np.cov(after.data.T, bias=True), np.eye(8), atol=1e-3)
    samples = [x.data.numpy() @ x.whitening.inverse for x in (before, after)]
    np.testing.assert_allclose(*samples, atol=1e-4)
    np.testing.assert_allclose(samples[0] @ after.whitening.matrix.T, after.data, atol=1e-3)


def test_an_effect_sets_in_and_recovers(stripes, tmp_path):
    phases = ["normal:2", "altered:4", "normal:8"]
    result = cortexrun.run(
        "plasticity-schedule", rearing=stripes, phases=phases, out=tmp_path, **LEARNER
    )
    change = result.tables["schedule"].rows.set_index("age")["change"]
    assert change[1] == change[2] == 0
    assert change[6] > 0.1
    assert change[14] < change[6] / 2


@pytest.mark.parametrize("algo", ["sparse-autoencoder", "ica"])
def test_a_model_that_has_stopped_learning_changes_by_whitening_alone(stripes, algo):
    settings = {"phases": ["normal:1", "altered:2"], "half_life": 0.01, "seeds": 2, "algo": algo}
    rows = cortexrun.run("plasticity-schedule", rearing=stripes, **settings).tables["schedule"].rows
    np.testing.assert_allclose(rows["change"], rows["whitening_alone"])


def test_only_a_falling_rate_closes_the_critical_period(stripes, tmp_path):
    settings = {"onsets": [0, 8], "exposure": 3, "half_life": 0.5, "out": tmp_path}
    found = cortexrun.run("plasticity-critical-period", rearing=stripes, **settings, **LEARNER)
    assert found.metrics["falling_change_at_0"] > 0.1
    assert found.metrics["falling_change_at_8"] < 0.03
    assert found.metrics["constant_change_at_8"] > 0.1
    assert [note.endswith(": a critical period.") for note in found.notes] == [True, False]
