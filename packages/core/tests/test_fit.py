"""`cortexrun.fit` on awkward input, and the model that it returns."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.decomposition import FastICA

import cortexrun
from cortexrun import InputError, LearningError, Model

pytestmark = pytest.mark.filterwarnings("ignore:.*converged")
FIVE = ["ica", "kmeans", "sparse-coding", "sparse-autoencoder", "sparse-rbm"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    return np.round(100 * rng.laplace(size=(1500, 6)) @ rng.normal(size=(6, 6)))


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize("algo", FIVE)
@pytest.mark.parametrize(
    ("change", "scale"),
    [
        (lambda x: x * 1e-6, 1e-6),
        (lambda x: x * 1e6, 1e6),
        (lambda x: x.astype(np.int32), 1),
        (lambda x: x.astype(">f4"), 1),
        (np.asfortranarray, 1),
        (read_only, 1),
        (lambda x: torch.tensor(x, requires_grad=True), 1),
    ],
)
def test_the_form_of_the_data_does_not_matter(data, algo, change, scale):
    expected = cortexrun.fit(algo, data, units=6, steps=15).filters
    found = cortexrun.fit(algo, change(data), units=6, steps=15).filters * scale
    assert np.allclose(found, expected, atol=0.02 * np.abs(expected).max())


@pytest.mark.parametrize("algo", FIVE)
def test_unwhitened_float32_data_is_left_unchanged(data, algo):
    given = np.float32(data / 200)
    cortexrun.fit(algo, given, units=6, steps=15, whiten=False)
    assert np.array_equal(given, np.float32(data / 200))


@pytest.mark.parametrize("algo", FIVE)
@pytest.mark.parametrize("steps", [1, 5])
def test_too_few_steps_are_reported(data, algo, steps):
    with pytest.warns(UserWarning, match="had not converged"):
        assert cortexrun.fit(algo, data, units=6, steps=steps).converged is False


@pytest.mark.parametrize("algo", ["ica", "sparse-autoencoder", "sparse-rbm"])
def test_a_rate_too_small_to_arrive_is_reported(data, algo):
    assert cortexrun.fit(algo, data, units=6, steps=100, learning_rate=1e-4).converged is False


def test_more_centroids_than_distinct_points_are_reported_as_unused():
    points = np.random.default_rng(0).normal(size=(5, 3))
    with pytest.warns(UserWarning, match="3 of 8 units are unused"):
        model = cortexrun.fit("kmeans", np.tile(points, (40, 1)), units=8, whiten=False)
    assert np.allclose(
        np.sort(model.bases[~model.unused], axis=0), np.sort(points, axis=0), atol=1e-5
    )


@pytest.mark.parametrize(
    ("algo", "options", "message"),
    [
        ("sparse-coding", {"penalty": 1e3}, "Lower the penalty"),
        ("sparse-autoencoder", {"learning_rate": 1e3}, "tenth of that rate"),
        ("sparse-rbm", {"learning_rate": 300}, "tenth of that rate"),
        ("sparse-autoencoder", {"weight_decay": 20}, "--weight-decay 20"),
    ],
)
def test_a_fit_that_fails_stops_with_its_cause(data, algo, options, message):
    with pytest.raises(LearningError, match=message):
        cortexrun.fit(algo, data, units=6, steps=100, **options)


@pytest.mark.filterwarnings("ignore:.*unused")
@pytest.mark.parametrize("seed", range(3))
def test_an_rbm_on_clustered_data_marks_its_silent_units_and_goes_on(seed):
    digits = load_digits().data
    model = cortexrun.fit("sparse-rbm", digits, units=16, components=30, steps=300, seed=seed)
    silent = model.transform(digits).max(axis=0) < 1e-5
    assert model.unused[silent].all()
    assert not model.unused.all()


def test_ica_refuses_more_units_than_components(data):
    with pytest.raises(InputError, match="largest value that works is 4"):
        cortexrun.fit("ica", data, units=5, components=4)


def test_filters_and_bases_are_in_the_space_of_the_data(data):
    model, centred = cortexrun.fit("ica", data), data - data.mean(axis=0)
    assert np.allclose(model.transform(data), centred @ model.filters.T, atol=1e-3)
    assert np.allclose(model.transform(data) @ model.bases, centred, atol=0.1)
    assert torch.is_tensor(model.transform(torch.tensor(data)))


@pytest.mark.parametrize("algo", FIVE)
def test_a_saved_model_goes_on_learning_from_where_it_was(data, algo, tmp_path):
    model = cortexrun.fit(algo, data, units=6, steps=200)
    model.save(tmp_path / "model.safetensors")
    loaded = Model.load(tmp_path / "model.safetensors")
    barely = loaded.resume(data, seed=5, steps=2, learning_rate=1e-4)
    assert np.allclose(barely.filters, model.filters, atol=0.02 * np.abs(model.filters).max())
    other = np.random.default_rng(1).permuted(data, axis=0)
    assert not np.allclose(loaded.resume(other, steps=200).filters, model.filters, rtol=0.05)


def test_a_scikit_learn_estimator_is_a_learner(data):
    ours, theirs = (cortexrun.fit(x, data, units=6).transform(data) for x in ("ica", FastICA()))
    assert np.abs(np.corrcoef(ours.T, theirs.T)[:6, 6:]).max(axis=1).min() > 0.999


def test_an_estimator_that_gives_too_few_units_says_how_many_work(data):
    with pytest.raises(InputError, match=r"which is 200: give --units \d+"):
        cortexrun.fit(FastICA(n_components=3), data)


@pytest.mark.parametrize("algo", ["kmeans", "sparse-autoencoder", "sparse-rbm"])
def test_unwhitened_bases_grow_with_the_data(data, algo):
    small, large = (
        cortexrun.fit(algo, data * x, units=6, steps=15, whiten=False) for x in (1, 1024)
    )
    assert np.allclose(large.bases, 1024 * small.bases, rtol=1e-3)


def test_resuming_takes_the_new_settings(data):
    model = cortexrun.fit("sparse-rbm", data, units=6, steps=50)
    same, other = (model.resume(data, visible_scale=x).filters for x in (0.5, 1.0))
    assert not np.allclose(same, other, rtol=0.05)


def test_a_response_that_was_not_saved_is_never_replaced_by_another(data, tmp_path):
    cortexrun.fit(FastICA(), data, units=6).save(tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="cannot be saved"):
        Model.load(tmp_path / "model.safetensors", algo="random").transform(data)


@pytest.mark.parametrize("algo", FIVE)
def test_another_thread_count_gives_the_same_statistics(algo):
    samples, threads = np.random.default_rng(0).laplace(size=(4096, 40)), torch.get_num_threads()
    objectives = []
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            objectives.append(cortexrun.fit(algo, samples, units=40, steps=40).weights.objective)
    finally:
        torch.set_num_threads(threads)
    assert objectives[0] == pytest.approx(objectives[1], rel=0.01)
