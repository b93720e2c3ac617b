from dataclasses import replace

import numpy as np
import torch

from cortexrun.interfaces.experiment import build
from cortexrun.learners.model import fit_model
from cortexrun_plasticity.pairs import pipelines_of, prepare_both
from cortexrun_plasticity.training_sets import aligned


def prepared(experiment):
    return prepare_both(experiment, *pipelines_of([experiment])[0])


def test_mixtures_of_the_same_corpora_each_get_their_own_whitening(stripes):
    for recorded in ("30", "120"):
        settings = {"data": ["30", "120"], "altered_data": [recorded], "share": 0.4}
        _, altered, _ = prepared(build("plasticity", {"rearing": stripes, **settings}))
        np.testing.assert_allclose(np.cov(altered.problem.data.T, bias=True), np.eye(8), atol=1e-2)


def test_a_wiring_cost_acts_on_the_same_receptors_behind_a_turned_whitening(stripes):
    settings = {"algo": "matching-pursuit", "wiring_cost": 0.5, "steps": 5, "precision": "float32"}
    job = build("plasticity", {"rearing": stripes, "active": 2, "noise_floor": 4, **settings})
    learner, (normal, altered, _) = job.sense().learner(), prepared(job)
    young = fit_model(learner, normal.problem, 0).weights
    turned = aligned(altered, normal).problem
    turn = torch.from_numpy(turned.whitening.matrix @ altered.problem.whitening.inverse.T)
    same_fields = replace(young, state=young.state | {"atoms": young.state["atoms"] @ turn})

    behind_turned = fit_model(learner, replace(turned, start=young), 1)
    behind_own = fit_model(learner, replace(altered.problem, start=same_fields), 1)

    # Rounding may change which atom a sample takes. Five steps move a filter much further.
    error = np.linalg.norm(behind_turned.filters - behind_own.filters)
    assert error < 0.01 * np.linalg.norm(behind_own.filters)
