"""Each neuron's receptive field: its weights on the receptors alone."""

from __future__ import annotations

from typing import Any

from cortexrun.lazy import np
from cortexrun.prediction import ridge
from cortexrun.prediction.task import Task
from cortexrun.senses.denoising import NO_SIGNAL, denoise

LEAST_CORRELATION = 0.1
"""Of the held-out responses with the receptors alone, for the weights to describe a neuron."""
MAX_SIDE = 64
"""Of the window that is cut from a larger map in space."""


def weights(task: Task) -> np.ndarray:
    """Return the weights (neurons, rows, columns) that all the stimuli give."""
    assert task.receptors.fields
    found = ridge.weights(task.used_rows(task.receptors), task.responses.mean, task.folds)
    return np.ascontiguousarray(task.receptors.fields(found), np.float32)


def cleaned(maps: np.ndarray, correlations: Any, task: Task) -> tuple[np.ndarray, dict[int, str]]:
    """Return what stands above the noise in the weights, and why any neuron has no field."""
    maps = maps if task.timing else np.stack([_window(one) for one in maps])
    predicted = np.flatnonzero(np.asarray(correlations) > LEAST_CORRELATION)
    fields = np.zeros_like(maps)
    if len(predicted):
        fields[predicted] = denoise(maps[predicted]).fields
    return fields, dict.fromkeys(np.flatnonzero(~fields.any(axis=(1, 2))).tolist(), NO_SIGNAL)


def _window(field: np.ndarray) -> np.ndarray:
    """Return the part of a map around the place where its energy is densest."""
    from scipy.ndimage import gaussian_filter

    if max(field.shape) <= MAX_SIDE:
        return field
    density = gaussian_filter(field**2, MAX_SIDE / 12, mode="constant")
    centre, sides = (
        np.unravel_index(density.argmax(), field.shape),
        np.minimum(field.shape, MAX_SIDE),
    )
    top, left = np.clip(centre - sides // 2, 0, field.shape - sides)
    return field[top : top + sides[0], left : left + sides[1]]
