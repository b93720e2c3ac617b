"""The lateral weights between tiled fields, and the drive that they give on natural images."""

import math
from collections.abc import Iterator
from itertools import groupby, islice

import numpy as np
import torch
from torch import Tensor

from cortexrun.hardware import matmul
from cortexrun.toolkit import track
from cortexrun_vision_cnnex.laterals.hebbian import HebbianRule
from cortexrun_vision_cnnex.surround.scenes import Scenes
from cortexrun_vision_cnnex.surround.sheet import Sheet

_BATCH = 10  # images whose maps go in together: an update has a fixed cost, in the weights' number


def learn_weights(
    sheet: Sheet, scenes: Scenes, reach: int, places: int, rng: np.random.Generator
) -> Tensor:
    """Return equation 3's weights (onto, from, size, size), on the CPU."""
    rule = HebbianRule(2 * reach + 1)
    views = track(scenes.views(places, 0, rng), "Learning the weights", len(scenes))
    for _, alike in groupby((sheet.maps(x) for x, _ in views), key=lambda x: x.shape[1:]):
        while batch := list(islice(alike, _BATCH)):
            rule.update(torch.cat(batch).permute(0, 3, 1, 2))
    return rule.weights()


def offsets(reach: int) -> np.ndarray:
    """Return each place's rows and columns from the middle one, (2, places), in patches."""
    return np.indices((2 * reach + 1, 2 * reach + 1)).reshape(2, -1) - reach


def reach_of(weights: Tensor) -> int:
    """Return the reach of weights (places, onto, from)."""
    return math.isqrt(len(weights)) // 2


def rings(reach: int) -> np.ndarray:
    """Return the square ring that each place lies on, (places,): 0 is the unit's own place."""
    return np.asarray(np.abs(offsets(reach)).max(axis=0))


def by_place(weights: Tensor) -> Tensor:
    """Lay weights (onto, from, size, size) out as (places, onto, from)."""
    return weights.flatten(2).permute(2, 0, 1).contiguous()


def ring_drives(maps: Tensor, weights: Tensor, where: Tensor) -> Tensor:
    """Return each ring's weighted sum of rates, (reach, chosen places, units), nearest first.

    `maps` are (views, down, across, units), `weights` (places, onto, from), and `where` gives the
    view, row and column (3, chosen places).
    """
    reach = reach_of(weights)
    view, row, column = where
    drives = maps.new_zeros(reach + 1, len(view), maps.shape[-1])
    for ring, (down, across), weight in zip(rings(reach), offsets(reach).T, weights, strict=True):
        drives[ring] += matmul(maps[view, row + down, column + across], weight.T)
    return drives[1:]


def held_out(
    scenes: Scenes, reach: int, places: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Yield views of an image, and places (3, chosen places) in them that have a whole surround."""
    for views, count in scenes.views(places, reach, rng):
        inner = (len(views), *(n // scenes.side - 2 * reach for n in views.shape[1:]))
        chosen = np.unravel_index(rng.permutation(np.prod(inner))[:count], inner)
        yield views, torch.tensor(np.stack(chosen) + np.array([[0], [reach], [reach]]))
