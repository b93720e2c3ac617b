"""Temporal prediction finds what predicts, and topographic ICA what is active together."""

import numpy as np
import pytest
import scipy.signal
import scipy.stats
import torch

import cortexrun
from cortexrun.learners.rules.topographic_ica import neighbourhoods


def echoes(samples=4000):
    """Channel 1's last frame repeats its frame 3. Channel 0 is louder, and is only noise."""
    data = np.random.default_rng(0).normal(size=(samples, 3, 7))
    data[:, 0] *= 1.5
    data[:, 1, -1] = data[:, 1, 3] + 0.3 * data[:, 1, -1]
    return data


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_prediction_reads_the_planted_cause_and_never_the_future(precision):
    options = {"future": 1, "weight_cost": 2e-3, "learning_rate": 0.03, "precision": precision}
    with pytest.warns(UserWarning, match="unused"):  # one cause needs few units
        model = cortexrun.fit("temporal-prediction", echoes(), units=8, steps=400, **options)
    energy = model.filters[~model.unused].reshape(-1, 3, 7) ** 2
    shares = energy / energy.sum(axis=(1, 2), keepdims=True)
    assert shares[:, 1, 3].min() > 0.95
    assert shares[:, :, -1].max() < 1e-3


@pytest.mark.filterwarnings("ignore:.*(converge|unused)")
def test_dropping_components_does_not_give_the_future_away():
    noise = np.random.default_rng(0).normal(size=(4000, 4, 46))
    smooth = scipy.signal.lfilter([1], [1, -0.9], noise)[..., 30:]
    options = {"units": 16, "steps": 200, "learning_rate": 0.02, "components": 24}
    model = cortexrun.fit("temporal-prediction", smooth, **options)
    energy = model.filters[~model.unused].reshape(-1, 4, 16) ** 2
    assert (energy[..., -3:].sum(axis=(1, 2)) / energy.sum(axis=(1, 2))).max() < 2e-3


def test_prediction_says_when_there_is_no_past_or_nothing_to_predict():
    with pytest.raises(cortexrun.InputError, match="largest value that works is 6"):
        cortexrun.fit("temporal-prediction", echoes(100), future=7)
    with pytest.raises(cortexrun.LearningError, match="predicts anything"):
        cortexrun.fit("temporal-prediction", echoes(500), units=4, weight_cost=10.0, steps=300)


@pytest.mark.parametrize(("units", "columns"), [(25, 5), (23, 5), (4, 2), (1, 1)])
def test_every_unit_has_the_same_neighbourhood(units, columns):
    pools = neighbourhoods(units, columns, reach=1)
    assert torch.equal(pools, pools.T)
    assert torch.allclose(pools.sum(dim=1), torch.ones(units))
    assert (pools > 0).sum(dim=1).unique().tolist() == [min(9, units)]


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_topographic_ica_unmixes_sources_and_puts_those_that_share_energy_side_by_side(precision):
    rng = np.random.default_rng(0)
    pools = neighbourhoods(36, 6, reach=1).numpy()
    variances = rng.exponential(size=(20_000, 36)) ** 2 @ pools
    sources = rng.normal(size=(20_000, 36)) * np.sqrt(variances)
    mixing = scipy.stats.ortho_group.rvs(36, random_state=rng)
    options = {"steps": 300, "batch_size": 1024, "learning_rate": 3.0, "precision": precision}
    model = cortexrun.fit("topographic-ica", sources @ mixing, **options)
    cosines = np.abs(model.bases @ mixing.T) / np.linalg.norm(model.bases, axis=1, keepdims=True)
    assert np.median(cosines.max(axis=1)) > 0.9
    found, pairs = cosines.argmax(axis=1), (pools > 0) & ~np.eye(36, dtype=bool)
    # By chance 0.23 of neighbours, give or take 0.035, are neighbours among the sources too. No
    # rotation can swap two units, so a map always keeps some folds.
    assert pairs[np.ix_(found, found)][pairs].mean() > 0.38
