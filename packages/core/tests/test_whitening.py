import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.decomposition import PCA

import cortexrun
from cortexrun import InputError
from cortexrun.learners.whitening import WhiteningSettings, principal_components, resolved

CPU = torch.device("cpu")


def mixed(samples=2000, features=10, seed=0):
    rng = np.random.default_rng(seed)
    return rng.laplace(size=(samples, features)) @ rng.normal(size=(features, features)) + 3


def whiten(data, **options):
    options = WhiteningSettings(**options)
    whitening = resolved(lambda exact: principal_components([data], CPU, exact), options).whitening(
        options
    )
    return whitening, whitening.apply([data], CPU).double().numpy()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(2, 20), st.integers(-20, 20))
def test_whitened_data_has_unit_covariance(seed, features, exponent):
    _, white = whiten(mixed(500, features, seed) * 10.0**exponent)
    assert np.allclose(white.T @ white / 500, np.eye(white.shape[1]), atol=5e-3)


@pytest.mark.parametrize("shape", [(2000, 10), (30, 80)])
def test_components_agree_with_scikit_learn(shape):
    data = mixed(*shape)
    peer = PCA(5).fit(data)
    whitening, _ = whiten(data, components=5)
    variances = peer.explained_variance_ * (len(data) - 1) / len(data)
    overlap = np.abs(whitening.matrix @ peer.components_.T) * np.sqrt(variances)
    assert np.allclose(overlap, np.eye(5), atol=1e-3)


def test_parts_whiten_as_their_concatenation():
    data, options = mixed(), WhiteningSettings(components=4)
    parts = principal_components([data[:300], data[300:]], CPU).whitening(options)
    assert np.allclose(parts.matrix, whiten(data, components=4)[0].matrix, atol=1e-5)


@pytest.mark.parametrize(("features", "weak", "exact"), [(5, 1e-4, True), (300, 8e-5, False)])
def test_float32_is_used_only_where_it_whitens_as_float64_does(features, weak, exact):
    # Sparse sources repeat the same products, whose rounding errors add up: the hardest case.
    rng = np.random.default_rng(0)
    sources = (rng.random((5000, features)) < 0.05) * np.r_[1, [weak**0.5] * (features - 1)]
    data = (sources @ np.linalg.qr(rng.normal(size=(features, features))).Q).astype(np.float32)
    found = resolved(lambda x: principal_components([data], CPU, x), WhiteningSettings())
    assert found.exact == exact
    matrix = found.whitening(WhiteningSettings()).matrix.astype(float)
    covariance = np.cov(data.T.astype(float), bias=True)
    assert np.allclose(matrix @ covariance @ matrix.T, np.eye(features), atol=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_whitens_as_the_cpu_does():
    data, cuda = mixed(5000, 300).astype(np.float32), torch.device("cuda")
    on_cpu, on_cuda = (principal_components([data], device) for device in (CPU, cuda))
    assert np.allclose(on_cuda.variances[:50], on_cpu.variances[:50], rtol=1e-4)
    whitening = on_cpu.whitening(WhiteningSettings(components=50))
    white = whitening.apply([torch.from_numpy(data).to(cuda)], cuda)
    assert torch.allclose(white.cpu(), whitening.apply([data], CPU), atol=1e-3)


def test_noise_floor_follows_its_formula():
    data = mixed()
    variances = np.linalg.eigvalsh(np.cov(data.T, bias=True))[::-1]
    expected = variances[:6] / (variances[:6] + variances[2])
    _, white = whiten(data, components=6, noise_floor=3)
    assert np.allclose(white.var(axis=0), expected / expected.mean(), rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_directions_without_variance_are_dropped_and_counted(dtype):
    data = (mixed() + 100).astype(dtype)
    data -= data.mean(axis=1, keepdims=True)
    data = np.column_stack([data, np.full(len(data), 7.3, dtype)])
    model = cortexrun.fit("ica", data)
    assert model.filters.shape == (9, 11)
    assert np.abs(model.filters).max() < 100
    assert "dropped: 2 of 11" in model.warnings[0]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (mixed(), {"components": 11}, "largest value that works is 10"),
        (mixed(), {"noise_floor": 11}, "largest value that works is 10"),
        (mixed(6), {"components": 8}, "largest value that works is 5"),
        (mixed(6), {}, "at most 5"),
        (np.ones((50, 3)), {}, "never varies"),
        (np.full((50, 3), 0.1), {}, "never varies"),
        (np.where(np.arange(30).reshape(10, 3) == 14, np.nan, 1), {}, r"index \(4, 2\)"),
        (np.where(np.arange(30).reshape(10, 3) == 3, -np.inf, 1), {}, r"index \(1, 0\)"),
        (np.ones(5), {}, r"\(samples, features\)"),
        (mixed(), {"units": 10**9}, "20000"),
        (mixed(), {"unitz": 3}, "Did you mean --units"),
    ],
)
def test_bad_input_is_explained(data, options, message):
    with pytest.raises(InputError, match=message):
        cortexrun.fit("kmeans", data, **options)
