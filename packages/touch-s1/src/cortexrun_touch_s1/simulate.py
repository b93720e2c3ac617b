"""Simulated grasps: the contact maps that a powdered glove would show."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cortexrun_touch_s1 import contact
from cortexrun_touch_s1.grips import GRIPS, Grip
from cortexrun_touch_s1.hand import FRAME_MM, Skin, hand_layout, skin
from cortexrun_touch_s1.layout import Layout
from cortexrun_touch_s1.objects import draw_objects

FINE_SIDE = 120  # the skin is sampled at least this finely, then averaged into pixels
FULL_CONTACT_MM = 0.5  # the depth at which the skin takes all the powder
BATCH = 128


@dataclass(frozen=True)
class Grasps:
    """Simulated contact maps, the grip behind each, and the hand that they lie on."""

    maps: np.ndarray  # (n, size, size) float32: the share of each pixel in contact
    grips: np.ndarray  # (n,) names
    layout: Layout


def grip_shares(species: Literal["macaque", "human"]) -> np.ndarray:
    """Return how often each of `GRIPS` is used, summing to 1."""
    weights = np.array(
        [g.macaque_count if species == "macaque" else g.human_percent for g in GRIPS.values()]
    )
    return weights / weights.sum()


def grasp(
    rng: np.random.Generator,
    points: Skin,
    grip: Grip,
    n: int,
    fused: tuple[int, ...] = (),
) -> np.ndarray:
    """Hold `n` new objects in one grip; return each point's indentation, (n, n_points) in mm."""
    objects = draw_objects(rng, n, grip.shapes, grip.size_mm)
    force = rng.uniform(*grip.depth_mm, n)
    indentation = np.zeros((n, len(points.cell)), dtype=np.float32)

    def add(indices: np.ndarray, depths: np.ndarray, chance: float) -> None:
        used = rng.random((n, 1)) < chance
        rows, columns = _where((depths > 0) & used)
        touched = rows, indices[columns]
        indentation[touched] = np.maximum(indentation[touched], depths[rows, columns])

    if grip.wrap:
        add(
            *contact.wrap(rng, points, objects, grip.wrap, force, fused),
            grip.wrap.seat.chance,
        )
    for lean in grip.leans:
        add(*contact.lean(rng, points, objects, lean, force), lean.chance)
    # A fused pair presses once, as the first of its digits that the grip calls for.
    leader = next((press.digit for press in grip.presses if press.digit in fused), None)
    for press in grip.presses:
        if press.digit == leader or press.digit not in fused:
            depth = force * rng.uniform(0.75, 1.25, n)
            add(*contact.press(rng, points, objects, press, depth, fused), press.chance)
    return indentation


def _where(touched: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of a sparse mask, several times faster than `np.nonzero`."""
    return np.divmod(np.flatnonzero(touched), touched.shape[1])


def simulate_grasps(
    n: int = 1248,
    *,
    size: int = 60,
    fused: tuple[int, ...] = (),
    species: Literal["macaque", "human"] = "macaque",
    seed: int | np.random.Generator = 0,
) -> Grasps:
    """Simulate `n` grasps on maps of `size` x `size` pixels, in a species' mix of grips.

    `fused` is a pair of adjacent digits, such as (3, 4). They move as one, but are drawn where
    they always are, so maps with and without fusion share one layout.
    """
    if fused and fused not in [(first, first + 1) for first in range(1, 5)]:
        raise ValueError(f"fused is {fused}, but must be adjacent digits in order, such as (3, 4).")
    rng = np.random.default_rng(seed)
    layout = hand_layout(size)
    split = math.ceil(FINE_SIDE / size)
    points = skin(size * split)
    chosen = rng.choice(len(GRIPS), size=n, p=grip_shares(species))
    fine_row, fine_column = np.divmod(points.cell, points.side)
    pixel = fine_row // split * size + fine_column // split
    on_hand = layout.mask.ravel()[pixel]
    maps = np.zeros((n, size, size), dtype=np.float32)
    for kind, grip in enumerate(GRIPS.values()):
        rows = np.flatnonzero(chosen == kind)
        for start in range(0, len(rows), BATCH):
            some = rows[start : start + BATCH]
            indentation = grasp(rng, points, grip, len(some), fused)
            which, point = _where(indentation > 0)
            powder = np.minimum(indentation[which, point] / FULL_CONTACT_MM, 1) * on_hand[point]
            np.add.at(maps.reshape(-1), some[which] * size**2 + pixel[point], powder)
    maps /= split**2
    return Grasps(maps, np.array(list(GRIPS))[chosen], layout)


def region_contact(
    species: Literal["macaque", "human"], n_per_grip: int = 200, seed: int = 0
) -> dict[str, float]:
    """Return how often each region of the hand has 10 mm2 or more in contact."""
    rng, points = np.random.default_rng(seed), skin(FINE_SIDE)
    regions = np.unique(points.region)
    area_mm2 = (points.region[:, None] == regions) * (FRAME_MM / FINE_SIDE) ** 2
    chances = [
        ((grasp(rng, points, grip, n_per_grip) > FULL_CONTACT_MM / 2) @ area_mm2 >= 10).mean(axis=0)
        for grip in GRIPS.values()
    ]
    return dict(zip(regions.tolist(), (grip_shares(species) @ chances).tolist(), strict=True))
