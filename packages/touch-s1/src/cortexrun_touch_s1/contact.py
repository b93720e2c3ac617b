"""Bring skin and object together, and say how deep the object sinks in at each point.

The skin is a bed of independent springs: it is touched wherever the undeformed surface would lie
inside the object. Every function handles a batch of n grasps. The object is placed, and joints
are closed, against a fixed coarse sample of the skin, so that a seed gives the same grasps on a
map of any size.
"""

from dataclasses import dataclass

import numpy as np

from cortexrun_touch_s1.grips import Lean, Press, Wrap
from cortexrun_touch_s1.hand import DIGITS, Skin, heading, skin
from cortexrun_touch_s1.objects import Objects

COARSE_SIDE = 80
POINTS_AT_ONCE = 2**15  # so that the work on them stays in the processor's cache
APPROACH_STEPS = 8
SEATED_MM = 1e-3  # an object that moves less than this in a step has arrived
TILT_SD_DEG = 8.0  # between the object's face and the skin
OFF_CENTRE = 0.8  # a digit lands within this share of the object's half-length and half-width
FLEXION_DEG = ((-10, 90), (-5, 110), (-10, 80))  # range of each finger joint, knuckle first
FLEXION_STEPS = 12
FUSED_ROCK_MM = 5.0  # how far one of a pair can come forward to meet the object
FUSED_ROLL = 0.2  # a double-width pad lies flatter on the object


@dataclass(frozen=True)
class Placed:
    """Objects with a position (n, 3) and a rotation (n, 3, 3) in the frame of some skin."""

    objects: Objects
    centre: np.ndarray
    rotation: np.ndarray

    def depth(self, points: np.ndarray) -> np.ndarray:
        """Return how far `points`, (m, 3) or (n, m, 3), lie inside the object, (n, m) in mm."""
        back = self.rotation.mT
        motion = np.concatenate([back, -back @ self.centre[..., None]], axis=2, dtype=np.float32)
        lifted = np.ones((*points.shape[:-2], 4, points.shape[-2]), np.float32)
        lifted[..., :3, :] = points.mT  # a last row of ones makes turning and shifting one product
        lifted = np.broadcast_to(lifted, (len(motion), *lifted.shape[-2:]))
        depths = np.empty((len(motion), lifted.shape[-1]), np.float32)
        step = 1 + POINTS_AT_ONCE // lifted.shape[-1]
        for some in (slice(start, start + step) for start in range(0, len(motion), step)):
            depths[some] = -self.objects.take(some).distance((motion[some] @ lifted[some]).mT)
        return depths

    def take(self, rows: np.ndarray) -> Placed:
        """Return some of the objects."""
        return Placed(self.objects.take(rows), self.centre[rows], self.rotation[rows])


def seat(
    objects: Objects,
    points: np.ndarray,
    target: np.ndarray,
    approach: np.ndarray,
    rotation: np.ndarray,
    depth_mm: np.ndarray,
) -> Placed:
    """Lower each object along `approach` towards `target` until it sinks `depth_mm` into `points`.

    Each step moves by the distance left to the skin, so the object cannot jump through it.
    """
    depth_mm = np.minimum(depth_mm, 0.7 * objects.half_mm.min(axis=1))
    height = np.linalg.norm(objects.half_mm, axis=1) + 20
    moving = np.arange(len(height))
    for _ in range(APPROACH_STEPS):
        placed = Placed(objects, target + height[:, None] * approach, rotation).take(moving)
        step = np.maximum(placed.depth(points).max(axis=1) - depth_mm[moving], -height[moving])
        height[moving] += step
        moving = moving[np.abs(step) > SEATED_MM]
        if not len(moving):
            break
    return Placed(objects, target + height[:, None] * approach, rotation)


def _about(axis: str, degrees: np.ndarray) -> np.ndarray:
    """Return rotations (n, 3, 3) about the x, y or z axis. Importing scipy's takes longer."""
    fixed = "xyz".index(axis)
    first, second = (fixed + 1) % 3, (fixed + 2) % 3
    sine, cosine = heading(degrees).T
    rotation = np.tile(np.eye(3), (len(degrees), 1, 1))
    rotation[:, first, first], rotation[:, first, second] = cosine, -sine
    rotation[:, second, first], rotation[:, second, second] = sine, cosine
    return rotation


def _turn(rng: np.random.Generator, yaw_deg: np.ndarray) -> np.ndarray:
    tilts = rng.normal(0, TILT_SD_DEG, (len(yaw_deg), 2))
    return np.asarray(_about("y", tilts[:, 1]) @ _about("x", tilts[:, 0]) @ _about("z", yaw_deg))


def _side_by_side(points: Skin, digits: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and positions of digits laid together, their tips level at y = 0."""
    indices, positions = [], []
    edge = 0.9 * sum(DIGITS[number].radius_mm for number in digits)
    for number in digits:
        half_width = 0.9 * DIGITS[number].radius_mm
        own = np.flatnonzero(points.digit == number)
        indices.append(own)
        positions.append(points.local[own] + (edge - half_width, -DIGITS[number].length_mm, 0))
        edge -= 2 * half_width
    return np.concatenate(indices), np.concatenate(positions)


def press(
    rng: np.random.Generator,
    points: Skin,
    objects: Objects,
    how: Press,
    depth_mm: np.ndarray,
    fused: tuple[int, ...] = (),
) -> tuple[np.ndarray, np.ndarray]:
    """Press a digit, with any that is fused to it, on the object.

    Returns the indices (m,) of the points that moved, and their depths in the object (n, m).
    """
    n = len(depth_mm)
    digits = fused if how.digit in fused else (how.digit,)
    roll = rng.uniform(*how.roll_deg, n)
    if len(digits) == 2 and not how.sideways:
        roll *= FUSED_ROLL
    posture = _about("x", -rng.uniform(*how.pitch_deg, n)) @ _about("y", roll)
    rotation = posture @ _turn(rng, rng.uniform(0, 360, n))
    flat_face = np.maximum(objects.half_mm - objects.edge_mm[:, None], 0) * (1, 1, 0)
    landing = np.einsum(
        "nij,nj->ni", rotation, flat_face * rng.uniform(-OFF_CENTRE, OFF_CENTRE, (n, 3))
    )
    site = np.outer(-rng.uniform(*how.from_tip_mm, n), (0, 1, 0))
    placed = seat(
        objects,
        _side_by_side(skin(COARSE_SIDE), digits)[1],
        site - landing,
        posture[..., 2],
        rotation,
        depth_mm,
    )
    indices, positions = _side_by_side(points, digits)
    depths = placed.depth(positions)
    if len(digits) == 2 and not how.sideways:
        for number in digits:  # the pair rocks until both share the load
            own = points.digit[indices] == number
            short = depths.max(axis=1) - depths[:, own].max(axis=1)
            depths[:, own] += np.minimum(short, FUSED_ROCK_MM)[:, None]
    return indices, depths


def _seat_on_palm(
    rng: np.random.Generator, objects: Objects, how: Lean, depth_mm: np.ndarray
) -> Placed:
    n, coarse = len(depth_mm), skin(COARSE_SIDE)
    target = np.column_stack([rng.uniform(*how.x_mm, n), rng.uniform(*how.y_mm, n), np.zeros(n)])
    rotation = _about("z", rng.uniform(*how.yaw_deg, n))
    palm = coarse.xyz[coarse.digit == 0]
    return seat(objects, palm, target, np.array([0.0, 0.0, 1.0]), rotation, depth_mm)


def lean(
    rng: np.random.Generator,
    points: Skin,
    objects: Objects,
    how: Lean,
    depth_mm: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Bear the object on the palm; returns indices and depths, as `press` does."""
    placed = _seat_on_palm(rng, objects, how, depth_mm)
    indices = np.flatnonzero(points.digit == 0)
    return indices, placed.depth(points.xyz[indices])


def bend(
    number: int, local: np.ndarray, spread_deg: np.ndarray, flexion_deg: np.ndarray
) -> np.ndarray:
    """Pose a finger's points (m, 3) by `spread_deg` (n,) and `flexion_deg` (n, 3), to (n, m, 3)."""
    digit = DIGITS[number]
    # In the plane that the finger curls in, a point is the complex number along + i z.
    turns = np.exp(1j * np.radians(flexion_deg.cumsum(axis=1)))
    bones = turns * digit.phalanges_mm
    origins = bones.cumsum(axis=1) - bones - turns * digit.joints_mm
    # A posed point is linear in 1, `along` and z on its own link, and in `across` and 1 overall.
    own = np.searchsorted(digit.joints_mm[1:], local[:, 1]) == np.arange(3)[:, None]
    across, along, z = local.T
    terms = np.vstack([own, own * along, own * z, across, np.ones_like(z)], dtype=np.float32)
    curl, turn = np.hstack([origins, turns, 1j * turns]), np.radians(spread_deg)
    sine, cosine = np.sin(turn), np.cos(turn)
    weights = np.zeros((len(curl), 3, len(terms)), np.float32)
    weights[:, 0, :-2], weights[:, 0, -2] = curl.real * sine[:, None], cosine
    weights[:, 1, :-2], weights[:, 1, -2] = curl.real * cosine[:, None], -sine
    weights[:, 2, :-2], weights[:, :2, -1] = curl.imag, digit.knuckle
    return np.asarray(weights @ terms).mT


def close(number: int, placed: Placed, spread_deg: np.ndarray, depth_mm: np.ndarray) -> np.ndarray:
    """Flex each joint in turn until the skin beyond it sinks in by `depth_mm`; (n, 3) degrees."""
    coarse, rows = skin(COARSE_SIDE), np.arange(len(depth_mm))
    local = coarse.local[coarse.digit == number]
    flexion = np.tile([float(least) for least, _ in FLEXION_DEG], (len(rows), 1))
    for joint, limits in enumerate(FLEXION_DEG):
        beyond = local[local[:, 1] > DIGITS[number].joints_mm[joint] + 4]
        angles = np.linspace(*limits, FLEXION_STEPS)
        excess, free = np.zeros((len(rows), FLEXION_STEPS)), rows
        for step, angle in enumerate(angles):
            flexion[:, joint] = angle
            posed = bend(number, beyond, spread_deg[free], flexion[free])
            excess[free, step] = placed.take(free).depth(posed).max(axis=1) - depth_mm[free]
            if step:  # a finger that has met its object needs no further angles
                free = free[excess[free].max(axis=1) <= 0]
            if not len(free):
                break
        first = np.maximum((excess > 0).argmax(axis=1), 1)
        before, after = excess[rows, first - 1], excess[rows, first]
        share = np.clip(-before / np.maximum(after - before, 1e-6), 0, 1)
        stopped = angles[first - 1] + share * (angles[1] - angles[0])
        flexion[:, joint] = np.where((excess > 0).any(axis=1), stopped, limits[1])
    return flexion


def wrap(
    rng: np.random.Generator,
    points: Skin,
    objects: Objects,
    how: Wrap,
    depth_mm: np.ndarray,
    fused: tuple[int, ...] = (),
) -> tuple[np.ndarray, np.ndarray]:
    """Seat the object in the palm and close the fingers; returns as `press` does.

    Fused fingers lie parallel and press equally hard. Their joints are not level, so each still
    bends as the object allows.
    """
    n, fingers = len(depth_mm), (2, 3, 4, 5)
    placed = _seat_on_palm(rng, objects, how.seat, depth_mm)
    splay = rng.uniform(*how.splay, n)
    spread = {f: splay * DIGITS[f].spread_deg + rng.normal(0, 2, n) for f in fingers}
    effort = {f: depth_mm * rng.uniform(0.7, 1.1, n) for f in fingers}
    pair = fused if 1 not in fused else ()
    if pair:
        spread.update(dict.fromkeys(pair, (spread[pair[0]] + spread[pair[1]]) / 2))
        effort[pair[1]] = effort[pair[0]]
    flexion = {f: close(f, placed, spread[f], effort[f]) for f in fingers}
    moves = np.isin(points.carrier, fingers)
    parts = [np.flatnonzero(~moves & (points.digit != 1))]
    depths = [placed.depth(points.xyz[parts[0]])]
    for f in fingers:
        parts.append(np.flatnonzero(points.carrier == f))
        depths.append(placed.depth(bend(f, points.local[parts[-1]], spread[f], flexion[f])))
    return np.concatenate(parts), np.hstack(depths)
