"""Which stimuli are held out together, and when."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cortexrun.errors import InputError
from cortexrun.lazy import np, pd

ALIKE = 0.8
"""The correlation above which two stimuli count as one."""
_FEW_ROWS = 600  # up to which ten folds cost little


@dataclass(frozen=True)
class Folds:
    """Each row's fold, (rows,), and the folds that are `scored`, each from all the others."""

    of_row: np.ndarray
    scored: tuple[int, ...]

    @property
    def labels(self) -> list[int]:
        """The folds that have rows."""
        return list(map(int, np.unique(self.of_row)))


def alike(stimuli: np.ndarray) -> np.ndarray:
    """Label stimuli (stimuli, features) so that copies and near copies share a label."""
    from scipy.sparse.csgraph import connected_components

    centred = stimuli - stimuli.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    centred /= np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-30)
    return np.asarray(connected_components(centred @ centred.T > ALIKE, directed=False)[1])


def split(groups: Sequence[Any] | np.ndarray, test: Sequence[int], stimulus: np.ndarray) -> Folds:
    """Deal the groups into folds, for rows that each show a `stimulus`.

    The `test` stimuli, if any, are one more fold, and the only one that is scored.
    """
    group = pd.factorize(np.asarray(groups))[0]
    used, held = np.unique(stimulus), np.isin(np.arange(len(group)), test)
    trained = used[~held[used]]
    if torn := [i for i in trained if group[i] in group[held]]:
        twin = next(i for i in test if group[i] == group[torn[0]])
        raise InputError(
            f"--test holds out stimulus {twin} but not {torn[0]}, which is in its group or nearly "
            "the same. Hold out both, or give --groups that part them."
        )
    places, distinct = pd.factorize(group[trained])
    if len(distinct) < (2 if len(test) else 3):
        raise InputError(
            f"The stimuli to fit form {len(distinct)} group(s), too few to choose a penalty on "
            "one and score another. Give more, cut long ones into parts, or change --groups."
        )
    count = min(len(distinct), 10 if len(stimulus) <= _FEW_ROWS else 4 if len(test) else 5)
    fold = np.full(len(group), count)
    fold[trained] = places % count
    return Folds(fold[stimulus], (count,) if len(test) else tuple(range(count)))
