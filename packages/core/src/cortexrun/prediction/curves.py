"""Each neuron's output curve, from its weighted sum to its response."""

from __future__ import annotations

from collections.abc import Sequence

from cortexrun.lazy import np

KNOTS = (0.2, 0.5, 0.8, 0.95)
"""Where a curve may bend, as quantiles of its input."""
STIFFNESSES = (1e-3, 1e-2, 1e-1, 1e9)
"""Penalties on leaving the identity, for each row. The last keeps the curve straight."""


def through_curves(
    drive: np.ndarray, inner: Sequence[np.ndarray], wanted: Sequence[np.ndarray]
) -> np.ndarray:
    """Pass `drive` through the piecewise-linear curves that best take `inner` to `wanted`.

    Each array is (rows, neurons), and there is one of the last two for each training fold.
    Cross-validation over those folds chooses how stiff the curves are, alike for all neurons.
    """
    starts = np.cumsum([len(x) for x in inner])[:-1]
    errors = np.zeros(len(STIFFNESSES))
    bends = np.zeros((len(STIFFNESSES), *drive.shape), np.float32)
    for neuron, (x, y) in enumerate(zip(np.vstack(inner).T, np.vstack(wanted).T, strict=True)):
        known = ~np.isnan(y)
        if known.sum() < 2 or not (spread := x[known].std(dtype=float)):
            continue
        knots = np.quantile(x[known], KNOTS)
        hinges, applied = (
            np.c_[z, np.maximum(z[:, None] - knots, 0)] / spread for z in (x, drive[:, neuron])
        )
        mean = hinges[known].mean(axis=0)
        table = np.where(known[:, None], np.c_[hinges - mean, y - x], 0)
        # Each fold's products of the hinges and, last, of what the curve should add.
        products = np.stack([part.T @ part for part in np.split(table, starts)])
        total = products.sum(axis=0)
        for index, stiffness in enumerate(STIFFNESSES):
            without = _solved(total - products, stiffness * known.sum())
            misfit = np.c_[without, -np.ones(len(products))]
            error = np.einsum("fi,fij,fj->", misfit, products, misfit)
            errors[index] += np.log(max(error, 1e-300))
            bends[index, :, neuron] = (applied - mean) @ _solved(total, stiffness * known.sum())
    return np.asarray(drive + bends[errors.argmin()])


def _solved(products: np.ndarray, penalty: float) -> np.ndarray:
    normal = products[..., :-1, :-1] + penalty * np.eye(products.shape[-1] - 1)
    return np.asarray(np.linalg.solve(normal, products[..., :-1, -1:])[..., 0])
