"""Each learner recovers planted structure, and agrees with an independent peer."""

import numpy as np
import pytest
import scipy.stats
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA, FastICA, MiniBatchDictionaryLearning, sparse_encode

import cortexrun


def best_cosines(planted, learned):
    planted, learned = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (planted, learned))
    return np.abs(planted @ learned.T).max(axis=1)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_ica_recovers_the_mixing_and_the_unmixing(seed, precision):
    rng = np.random.default_rng(seed)
    sources = np.column_stack([rng.laplace(size=(20_000, 6)), rng.uniform(-2, 2, (20_000, 2))])
    mixing = rng.normal(size=(8, 8))
    model = cortexrun.fit("ica", sources @ mixing + 5, seed=seed, precision=precision)
    # Random directions reach a cosine of about 0.65.
    assert best_cosines(mixing, model.bases).min() > 0.99
    assert best_cosines(np.linalg.inv(mixing).T, model.filters).min() > 0.99
    assert model.converged


def test_ica_finds_the_fixed_point_of_scikit_learn():
    rng = np.random.default_rng(0)
    data = rng.laplace(size=(4000, 10)) @ rng.normal(size=(10, 10))
    peer = FastICA(random_state=0, tol=1e-8, max_iter=1000).fit(data)
    responses = cortexrun.fit("ica", data).transform(data)
    assert best_cosines(peer.transform(data).T, responses.T).min() > 0.9999


def test_ica_with_fewer_units_finds_the_sources_among_noise():
    rng = np.random.default_rng(0)
    sources = np.column_stack([rng.laplace(size=(20_000, 3)), rng.normal(size=(20_000, 5))])
    model = cortexrun.fit("ica", sources @ (mixing := rng.normal(size=(8, 8))), units=3)
    assert best_cosines(mixing[:3], model.bases).min() > 0.99


@pytest.mark.parametrize("algo", ["ica", "sparse-coding"])
def test_open_signs_make_rare_responses_positive(algo):
    data = np.random.default_rng(0).exponential(size=(5000, 5)) ** 2
    assert (scipy.stats.skew(cortexrun.fit(algo, data, units=5).transform(data)) > 0).all()


@pytest.mark.parametrize(("clusters", "features"), [(12, 2), (30, 40)])
def test_kmeans_recovers_clusters_as_scikit_learn_does(clusters, features):
    rng = np.random.default_rng(1)
    centres = 1000 + rng.normal(size=(clusters, features)) * (60 if features == 2 else 3)
    data = centres[rng.integers(clusters, size=9000)] + rng.normal(size=(9000, features))
    model = cortexrun.fit("kmeans", data, units=clusters, whiten=False)
    distances = scipy.spatial.distance.cdist(data, model.bases, "sqeuclidean")
    peer = KMeans(clusters, n_init=3, random_state=0).fit(data)
    assert distances.min(axis=1).sum() < 1.001 * peer.inertia_
    assert scipy.spatial.distance.cdist(centres, model.bases).min(axis=1).max() < 0.6
    assert (model.transform(data).argmax(axis=1) == distances.argmin(axis=1)).mean() > 0.999


def test_kmeans_misses_no_cluster_whatever_the_seed():
    rng = np.random.default_rng(2)
    centres = 3 * rng.normal(size=(60, 40))
    data = centres[rng.integers(60, size=6000)] + rng.normal(size=(6000, 40))
    for seed in range(20):
        model = cortexrun.fit("kmeans", data, units=60, whiten=False, steps=20, seed=seed)
        assert scipy.spatial.distance.cdist(centres, model.bases).min(axis=1).max() < 1.5


def test_kmeans_keeps_every_centroid_in_use_on_heavy_tailed_white_data():
    rng = np.random.default_rng(0)
    data = rng.laplace(size=(20_000, 60)) * rng.lognormal(sigma=0.6, size=(20_000, 1))
    model = cortexrun.fit("kmeans", data, units=60)
    assert np.bincount(model.transform(data).argmax(axis=1), minlength=60).min() > 20


def test_sparse_coding_recovers_an_overcomplete_dictionary_as_well_as_scikit_learn():
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(30, 20))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = rng.laplace(size=(9000, 30)) * (rng.random((9000, 30)) < 0.1)
    train, held_out = np.split(codes @ atoms + 0.02 * rng.normal(size=(9000, 20)), [8500])
    model = cortexrun.fit("sparse-coding", train, units=30, penalty=0.2, whiten=False)
    assert np.median(best_cosines(atoms, model.bases)) > 0.99
    assert np.allclose(np.linalg.norm(model.bases, axis=1), 1, atol=1e-5)

    def objective(dictionary):
        found = sparse_encode(held_out, dictionary, algorithm="lasso_cd", alpha=0.2)
        error = 0.5 * np.square(held_out - found @ dictionary).sum() + 0.2 * np.abs(found).sum()
        return error, found

    peer = MiniBatchDictionaryLearning(
        30, alpha=0.2, max_iter=2, fit_algorithm="cd", random_state=0
    )
    ours, found = objective(model.bases.astype(float))
    assert ours < 1.01 * objective(peer.fit(train).components_)[0]
    assert np.allclose(model.transform(held_out), found, atol=5e-3)


@pytest.mark.parametrize(
    ("algo", "method"),
    [
        ("sparse-autoencoder", {}),
        ("sparse-autoencoder", {"sparsity_method": "lee"}),
        ("sparse-rbm", {}),
    ],
)
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_sigmoid_layers_recover_rare_causes_at_their_target_activation(algo, method, precision):
    rng = np.random.default_rng(0)
    causes = scipy.stats.ortho_group.rvs(16, random_state=rng)
    data = (rng.random((8000, 16)) < 0.05) @ causes + 0.03 * rng.normal(size=(8000, 16))
    options = {"target_activation": 0.05, "weight_decay": 0.1} | method
    model = cortexrun.fit(algo, data, units=24, precision=precision, **options)
    # Random directions reach a cosine of about 0.5.
    assert np.median(best_cosines(causes, model.bases)) > 0.97
    assert model.transform(data).mean() == pytest.approx(0.05, rel=0.25)


def test_the_default_rate_suits_an_autoencoder_on_data_that_is_far_from_white():
    data = np.random.default_rng(0).laplace(size=(5000, 24)) / np.arange(1, 25)
    model = cortexrun.fit("sparse-autoencoder", data, units=12, whiten=False)
    assert best_cosines(np.eye(24)[:1], model.bases) > 0.95


def test_pca_agrees_with_scikit_learn():
    data = np.random.default_rng(0).normal(size=(500, 6)) * np.arange(1, 7)
    bases = cortexrun.fit("pca", data, units=3).bases
    cosines = (bases * PCA(3).fit(data).components_).sum(axis=1) / np.linalg.norm(bases, axis=1)
    assert np.allclose(np.abs(cosines), 1, atol=1e-4)
