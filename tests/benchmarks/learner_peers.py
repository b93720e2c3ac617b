"""Each learner's peers, as functions from (data, units, effort) to weights, and the qualities."""

import os
import warnings

import numpy as np

from cortexrun.learners.adapters import find_learner

PENALTY, ACTIVE = 1.0, 8
SPAMS_THREADS = int(os.environ.get("OMP_NUM_THREADS", -1))  # left alone, it takes every core


def ours(algo, **settings):
    def fit(data, units, steps):
        import cortexrun

        options = {"units": units, "whiten": False, "device": "cpu"} | settings
        with warnings.catch_warnings(action="ignore"):
            model = cortexrun.fit(algo, data, **options, **({"steps": steps} if steps else {}))
        return layer_parameters(model) or model.filters

    return fit


def layer_parameters(model):
    """Return the weights and both biases of our autoencoder or RBM, and None for other models."""
    state = {name: tensor.numpy() for name, tensor in model.weights.state.items()}
    if "bias" not in state:
        return None
    return state["weights"], state["bias"], state.get("visible_bias", 0)


def sklearn_ica(data, units, iterations):
    from sklearn.decomposition import FastICA

    return FastICA(whiten=False, max_iter=iterations, random_state=0).fit(data).components_


def sklearn_ica_on_one_thread(data, units, iterations):
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        return sklearn_ica(data, units, iterations)


def picard_ica(data, units, iterations):
    from picard import picard

    options = {"whiten": False, "centering": False, "ortho": True, "extended": False}
    return picard(data.T, **options, max_iter=iterations, random_state=0)[1]


def ica_quality(unmixing, data):
    return (-_from_gaussian(data @ unmixing.T),)


def _from_gaussian(sources):
    """The mean distance in log cosh of unit-variance sources from a Gaussian."""
    size = np.abs(sources)
    log_cosh = size + np.log1p(np.exp(-2 * size))
    return np.abs(log_cosh.mean(axis=0, dtype=float) - np.log(2) - 0.3745672075).mean()


def _start(data, units):
    """Small random centroids: on whitened images they end lower than any start on samples."""
    return 0.01 * np.random.default_rng(0).standard_normal((units, data.shape[1]), np.float32)


def sklearn_kmeans(data, units, iterations):
    from sklearn.cluster import KMeans

    return KMeans(units, init=_start(data, units), max_iter=iterations).fit(data).cluster_centers_


def intel_kmeans(data, units, iterations):
    from sklearnex.cluster import KMeans

    return KMeans(units, init=_start(data, units), max_iter=iterations).fit(data).cluster_centers_


def minibatch_kmeans(data, units, epochs):
    from sklearn.cluster import MiniBatchKMeans

    options = {"batch_size": 4096, "max_no_improvement": None, "compute_labels": False}
    model = MiniBatchKMeans(
        units,
        init=_start(data, units),
        max_iter=epochs,
        reassignment_ratio=0,
        random_state=0,
        **options,
    )
    return model.fit(data).cluster_centers_


def faiss_kmeans(data, units, iterations):
    import faiss

    model = faiss.Kmeans(data.shape[1], units, niter=iterations, max_points_per_centroid=10**7)
    model.train(data, init_centroids=_start(data, units))
    return model.centroids


def kmeans_quality(centroids, data):
    """Inertia per sample."""
    gain = (2 * data @ centroids.T - (centroids**2).sum(axis=1)).max(axis=1)
    return (((data**2).sum(axis=1) - gain).mean(dtype=float),)


def _spams_dictionary(data, units, batches, **objective):
    import spams

    options = {"K": units, "batchsize": 512, "verbose": False, "numThreads": SPAMS_THREADS}
    # Forgetting old batches, it gets further in 1,000 than its default does in 4,000.
    options |= {"modeParam": 2, "rho": max(0.8, 1 - 70 / batches)}
    return spams.trainDL(np.asfortranarray(data.T), iter=batches, **options, **objective).T


def spams_coding(data, units, batches):
    return _spams_dictionary(data, units, batches, mode=2, lambda1=PENALTY)


def spams_pursuit(data, units, batches):
    return _spams_dictionary(data, units, batches, mode=3, lambda1=ACTIVE)


def pursuit_quality(atoms, held_out):
    """The error on held-out samples, with codes from scikit-learn's orthogonal matching pursuit."""
    from sklearn.decomposition import sparse_encode

    atoms = (atoms / np.linalg.norm(atoms, axis=1, keepdims=True)).astype(float)
    codes = sparse_encode(held_out.astype(float), atoms, algorithm="omp", n_nonzero_coefs=ACTIVE)
    return (0.5 * np.square(held_out - codes @ atoms).sum(axis=1).mean(),)


def coding_quality(atoms, held_out):
    """The objective on held-out samples, with exact codes from LARS."""
    import spams

    atoms, held_out = atoms.astype(float), held_out.astype(float)
    columns = np.asfortranarray(held_out.T), np.asfortranarray(atoms.T)
    codes = spams.lasso(*columns, lambda1=PENALTY, numThreads=SPAMS_THREADS).toarray().T
    error = 0.5 * np.square(held_out - codes @ atoms).sum() + PENALTY * np.abs(codes).sum()
    return (error / len(held_out),)


def _defaults(algo, **settings):

    return find_learner(algo)(**settings)


def plain_torch(algo, **settings):
    """A learner's maths at these settings in float32 PyTorch, as it is usually written."""

    def fit(data, units, steps):
        import eager_learners
        import torch

        spec = _defaults(algo, units=units, steps=steps, **settings)
        return [x.numpy() for x in eager_learners.fit(spec, torch.from_numpy(data))]

    return fit


def layer_quality(algo, **settings):
    """Reconstruction error, and how sparse the units' inputs are, held out.

    The first settles while the fields are still noise. The second, minus the inputs' distance from
    a Gaussian, goes on falling for as long as the fields sharpen.
    """

    def quality(parameters, held_out):
        from scipy.special import expit

        spec, (weights, bias, visible) = _defaults(algo, **settings), parameters
        gain = getattr(spec, "visible_scale", 1) ** -2
        inputs = held_out @ weights.T
        hidden = expit(gain * inputs + bias)
        decoder = getattr(spec, "decoder_gain", 1) * weights
        error = (hidden - spec.target_activation) @ decoder + visible - held_out
        sparseness = _from_gaussian(inputs / inputs.std(axis=0))
        return np.square(error).sum(axis=1).mean() / 2, -sparseness

    return quality
