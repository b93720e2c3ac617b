"""The linear read-out: a ridge regression and an output curve for each neuron.

All that is chosen for a scored fold is chosen by cross-validation among the other folds.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from cortexrun.lazy import np
from cortexrun.prediction.curves import through_curves
from cortexrun.prediction.folds import Folds
from cortexrun.support.groups import grouped
from cortexrun.support.progress import track

PENALTIES = tuple(10 ** (half / 2) for half in range(-10, 1))
"""As shares of the features' total power."""
_POPULATION = 2.0  # how much the mean neuron's errors count beside its own, in choosing a penalty
_FEW_MISSING = 0.1  # a neuron that lacks at most this share of rows is given its mean in them


@dataclass(frozen=True)
class Fit:
    """`predictions` (rows, neurons), less the mean of the responses fitted; NaN if not scored.

    `errors` holds for each scored fold the error of cross-validation among the others.
    """

    predictions: np.ndarray
    errors: dict[int, float]


def predict(rows: np.ndarray, responses: np.ndarray, folds: Folds) -> Fit:
    """Predict the scored folds' responses (rows, neurons) from features (rows, columns)."""
    predictions = np.full(responses.shape, np.nan, np.float32)
    errors = dict.fromkeys(folds.scored, 0.0)
    for neurons, ridge in _ridges(rows, responses, folds):
        for fold in track(folds.scored, "Fitting"):
            choice, error = ridge.choose({fold})
            others = [x for x in folds.labels if x != fold]
            inner = [ridge.predict(x, {fold, x}, choice) for x in others]
            wanted = [ridge.wanted(x, {fold, x}) for x in others]
            curved = through_curves(ridge.predict(fold, {fold}, choice), inner, wanted)
            predictions[np.ix_(folds.of_row == fold, neurons)] = curved
            errors[fold] += error
    return Fit(predictions, errors)


def weights(rows: np.ndarray, responses: np.ndarray, folds: Folds) -> np.ndarray:
    """Return the weights (columns, neurons) from all rows, at cross-validated penalties."""
    found = np.zeros((rows.shape[1], responses.shape[1]), np.float32)
    for neurons, ridge in _ridges(rows, responses, folds):
        found[:, neurons] = ridge.chosen_weights((), ridge.choose(())[0])[0]
    return found


def _ridges(
    rows: np.ndarray, responses: np.ndarray, folds: Folds
) -> Iterator[tuple[list[int], _Ridge]]:
    """Yield a regression for each set of neurons that were recorded in the same rows."""
    seen = np.isfinite(responses)
    seen[:, seen.mean(axis=0) >= 1 - _FEW_MISSING] = True
    for neurons in grouped(range(seen.shape[1]), lambda i: np.packbits(seen[:, i]).tobytes().hex()):
        yield neurons, _Ridge(rows, responses[:, neurons], folds, seen[:, neurons[0]])


class _Ridge:
    """Regressions on any set of folds, from sums that are taken once for each fold."""

    def __init__(
        self, rows: np.ndarray, responses: np.ndarray, folds: Folds, seen: np.ndarray
    ) -> None:
        self.rows, self.folds = rows, folds
        self.members = {x: np.flatnonzero(folds.of_row == x) for x in folds.labels}
        known = np.isfinite(responses)
        typical = np.nansum(responses, axis=0) / known.sum(axis=0).clip(1)
        self.responses = (responses - typical).astype(np.float32)  # for single precision alone
        self._errors: dict[frozenset[int], dict[int, np.ndarray]] = {}
        self.sums = {}
        for fold, members in self.members.items():
            used = members[seen[members]]
            x, y, has = rows[used], np.nan_to_num(self.responses[used]), known[used]
            by_neuron = x.sum(axis=0)[:, None] if has.all() else x.T @ has.astype(np.float32)
            counts = np.float32(len(used)), has.sum(axis=0, dtype=np.float32)
            self.sums[fold] = *counts, x.sum(axis=0), y.sum(axis=0), x.T @ x, x.T @ y, by_neuron

    def choose(self, held: Collection[int]) -> tuple[np.ndarray, float]:
        """Return each neuron's penalty (neurons,) by the folds not `held`, and their log error."""
        others = [x for x in self.folds.labels if x not in held]
        errors = sum(self._errors_without(frozenset({x, *held}))[x] for x in others)
        logs = np.log(np.maximum(errors, 1e-30))
        choice = (logs + _POPULATION * logs.mean(axis=1, keepdims=True)).argmin(axis=0)
        return choice, float(np.take_along_axis(logs, choice[None], axis=0).sum())

    def chosen_weights(
        self, held: Collection[int], choice: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights (columns, neurons) at those penalties, and the features' mean."""
        gram, cross, mean = self._moments(held)
        for index in np.unique(choice):
            cross[:, choice == index] = _solve(gram, cross[:, choice == index], PENALTIES[index])
        return cross, mean

    def predict(self, fold: int, held: Collection[int], choice: np.ndarray) -> np.ndarray:
        """Predict a fold's `wanted` from the folds that are not `held`."""
        found, mean = self.chosen_weights(held, choice)
        return np.asarray(self.rows[self.members[fold]] @ found - mean @ found)

    def wanted(self, fold: int, held: Collection[int]) -> np.ndarray:
        """Return a fold's responses less their mean over the folds that are not `held`."""
        counts, sums = self._total(held, 1), self._total(held, 3)
        return np.asarray(self.responses[self.members[fold]] - sums / counts.clip(1))

    def _errors_without(self, held: frozenset[int]) -> dict[int, np.ndarray]:
        """Return the squared errors (penalties, neurons) on each of the `held` folds."""
        if held not in self._errors:
            gram, cross, mean = self._moments(held)
            # The error of a fold that is never trained on chooses nothing.
            useful = held - {*self.folds.scored} if len(self.folds.scored) < len(held) else held
            parts = {x: (self.rows[self.members[x]] - mean, self.wanted(x, held)) for x in useful}
            errors = {x: np.empty((len(PENALTIES), cross.shape[1])) for x in useful}
            for index, penalty in enumerate(PENALTIES):
                found = _solve(gram, cross, penalty)
                for fold, (x, y) in parts.items():
                    errors[fold][index] = np.nansum(np.square(x @ found - y), axis=0, dtype=float)
            self._errors[held] = errors
        return self._errors[held]

    def _total(self, held: Collection[int], index: int) -> np.ndarray:
        return np.asarray(sum(x[index] for fold, x in self.sums.items() if fold not in held))

    def _moments(self, held: Collection[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the centred products of the features with themselves and with the responses."""
        count, counts, sum_x, sum_y, gram, cross, by_neuron = (
            self._total(held, index) for index in range(7)
        )
        mean = sum_x / max(count, 1)
        return gram - np.outer(sum_x, mean), cross - by_neuron * (sum_y / counts.clip(1)), mean


def _solve(gram: np.ndarray, cross: np.ndarray, penalty: float) -> np.ndarray:
    from scipy.linalg import LinAlgError, cho_factor, cho_solve

    normal = gram.copy()
    normal.flat[:: len(gram) + 1] += penalty * np.trace(gram)
    try:
        factor = cho_factor(normal.T, lower=True, overwrite_a=True, check_finite=False)
    except LinAlgError:  # the features do not vary in these folds
        return np.zeros_like(cross)
    return np.asarray(cho_solve(factor, cross, check_finite=False))
