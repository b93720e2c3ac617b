"""Matching pursuit finds planted codes and dictionaries, and wiring cost shortens its fields."""

import numpy as np
import pytest
import scipy.stats
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import orthogonal_mp

import cortexrun
from cortexrun.learners.rules.matching_pursuit import pursue


def unit_rows(rng, *shape):
    rows = rng.normal(size=shape)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def codes_of(data, atoms, rounds):
    return pursue(torch.tensor(data)[None], torch.tensor(atoms)[None], rounds)[0].numpy()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 30), st.integers(1, 12))
def test_pursuit_is_the_textbook_loop_on_residuals(seed, units, rounds):
    rng = np.random.default_rng(seed)
    data, atoms = rng.normal(size=(5, 10)), unit_rows(rng, units, 10)
    expected, residuals = np.zeros((5, units)), data.copy()
    for code, residual in zip(expected, residuals, strict=True):
        for _ in range(rounds):
            best = np.abs(atoms @ residual).argmax()
            code[best] += atoms[best] @ residual
            residual -= (atoms[best] @ residual) * atoms[best]
    np.testing.assert_allclose(codes_of(data, atoms, rounds), expected, atol=1e-5)


def test_pursuit_of_orthogonal_atoms_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    data, atoms = rng.normal(size=(600, 16)), scipy.stats.ortho_group.rvs(16, random_state=rng)
    expected = orthogonal_mp(atoms.T, data.T, n_nonzero_coefs=4).T
    np.testing.assert_allclose(codes_of(data, atoms, 4), expected, atol=1e-5)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_overcomplete_dictionary_is_recovered(precision):
    rng = np.random.default_rng(0)
    atoms = unit_rows(rng, 48, 24)
    chosen = rng.random((6000, 48)).argsort(axis=1) < 2
    data = (rng.laplace(size=chosen.shape) * chosen) @ atoms + 0.02 * rng.normal(size=(6000, 24))
    options = {"active": 2, "steps": 80, "batch_size": 512, "precision": precision}
    model = cortexrun.fit("matching-pursuit", data, units=48, whiten=False, **options)
    # Random directions reach a cosine of about 0.5.
    assert np.median(np.abs(atoms @ model.bases.T).max(axis=1)) > 0.99
    assert np.count_nonzero(model.transform(data), axis=1).max() == 2


@pytest.mark.filterwarnings("ignore:.*converged")
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_wiring_cost_makes_fields_compact_where_the_data_is_indifferent(scale):
    data = scale * np.random.default_rng(0).normal(size=(3000, 6, 6))
    places = np.indices((6, 6)).reshape(2, -1).T

    def radius(cost):
        model = cortexrun.fit("matching-pursuit", data, units=12, steps=40, wiring_cost=cost)
        energy = model.filters**2 / (model.filters**2).sum(axis=1, keepdims=True)
        return np.sqrt(energy @ (places**2).sum(axis=1) - ((energy @ places) ** 2).sum(axis=1))

    # Energy that is spread evenly over 6 x 6 has a radius of 2.4.
    assert np.median(radius(0.0)) > 2
    assert radius(2.0).max() < 1
