"""The skin of an open right hand, palm towards the viewer, as points in millimetres.

x runs towards the thumb, y from the wrist to the fingertips, and z out of the palm, from the
plane of the joints. Bone lengths are the adult means of Buryanov and Kotiuk (2010), Int. J.
Morphol. 28:755. Widths, spread and the relief of the palm are our own choices.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import numpy as np

from cortexrun_touch_s1.layout import PALM, TIP, Layout

FRAME_MM = 192.0
FRAME_LEFT_MM, FRAME_TOP_MM = -84.0, 186.0


@dataclass(frozen=True)
class Digit:
    """One ray of the hand. Angles are clockwise from the hand's long axis."""

    carpal_mm: tuple[float, float]
    metacarpal_mm: float
    metacarpal_deg: float
    phalanges_mm: tuple[float, ...]
    soft_tip_mm: float
    spread_deg: float
    radius_mm: float

    @cached_property
    def knuckle(self) -> np.ndarray:
        """Position (x, y) of the first joint."""
        return np.array(self.carpal_mm) + self.metacarpal_mm * heading(self.metacarpal_deg)

    @cached_property
    def joints_mm(self) -> np.ndarray:
        """Distance of each joint from the knuckle, which is the first."""
        return np.cumsum((0.0, *self.phalanges_mm[:-1]))

    @property
    def length_mm(self) -> float:
        return sum(self.phalanges_mm) + self.soft_tip_mm


DIGITS = {
    1: Digit((20, 18), 46.2, 40, (31.6, 21.7), 5.7, 42, 11.0),
    2: Digit((12, 19), 68.1, 9, (39.8, 22.4, 15.8), 3.8, 12, 9.5),
    3: Digit((1, 23), 64.6, 0, (44.6, 26.3, 17.4), 4.0, 0, 9.5),
    4: Digit((-10, 23), 58.0, -9, (41.4, 25.7, 17.3), 4.0, -12, 9.0),
    5: Digit((-21, 21), 53.7, -17, (32.7, 18.1, 16.0), 3.7, -27, 8.0),
}

# Anticlockwise and convex. The far edge is the web, half-way along the proximal phalanges.
PALM_OUTLINE_MM = (
    (-26, 2), (26, 2), (36, 24), (37, 98), (13, 107), (-11, 104), (-33, 94), (-49, 80), (-42, 24),
)  # fmt: skip
THENAR_RADIUS_MM = 17.0

# Centre (x, y), height and Gaussian width of the palm's pads, named as in Gonzalez et al. (2014).
PALM_PADS_MM = {
    "Pw1": (30, 38, 4.0, 16),
    "Pw2": (17, 90, 1.5, 9),
    "Pw3": (-8, 88, 1.5, 9),
    "Pw4": (-32, 78, 1.5, 9),
    "Pp1": (-2, 56, -3.0, 16),
    "Pp2": (-26, 32, 3.0, 16),
}
PALM_HEIGHT_MM = 10.0
CREASE_DEPTH_MM, CREASE_WIDTH_MM = 1.2, 2.5
PULP_LENGTH_MM = 16.0  # over which a fingertip thins to nothing


@dataclass(frozen=True)
class Skin:
    """Points of the skin, one per cell of a square grid that the hand covers."""

    side: int
    cell: np.ndarray  # (n,) index into the flattened grid, row 0 on top
    xyz: np.ndarray  # (n, 3) in the open hand
    digit: np.ndarray  # (n,) 1 to 5, or 0 on the palm
    region: np.ndarray  # (n,) such as "D2d" or "Pw3"
    carrier: np.ndarray  # (n,) the digit whose bones move the point, or 0
    local: np.ndarray  # (n, 3) across the carrier towards the thumb, along it from the knuckle, z


def heading(degrees: float | np.ndarray) -> np.ndarray:
    """Return the unit vector (..., 2) at an angle clockwise from the y axis."""
    return np.stack([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))], axis=-1)


def _across_and_along(
    xy: np.ndarray, origin: np.ndarray, degrees: float
) -> tuple[np.ndarray, np.ndarray]:
    return (xy - origin) @ heading(degrees + 90), (xy - origin) @ heading(degrees)


def _digit_height(digit: Digit, across: np.ndarray, along: np.ndarray) -> np.ndarray:
    """Return the skin's z: a tapering, creased cylinder with a rounded end. NaN off the digit."""
    radius = digit.radius_mm * (1.05 - 0.15 * along / digit.length_mm)
    outline = np.clip((along - digit.length_mm) / radius + 1, 0, None)
    inside = 1 - (across / radius) ** 2 - outline**2
    pulp = np.clip((along - digit.length_mm) / PULP_LENGTH_MM + 1, 0, 1)
    creases = np.exp(-0.5 * ((along[:, None] - digit.joints_mm[1:]) / CREASE_WIDTH_MM) ** 2)
    thickness = radius * (1 - 0.35 * pulp**2) - CREASE_DEPTH_MM * creases.sum(axis=1)
    return np.where((inside > 0) & (along > 0), thickness * np.sqrt(np.abs(inside)), np.nan)


def _palm_height(xy: np.ndarray) -> np.ndarray:
    """Return the skin's z: pads round a hollow, falling away at the edge. NaN off the palm."""
    corners = np.array([*PALM_OUTLINE_MM, PALM_OUTLINE_MM[0]], dtype=float)
    inward = [
        (xy - a) @ np.array([a[1] - b[1], b[0] - a[0]]) / np.linalg.norm(b - a)
        for a, b in pairwise(corners)
    ]
    thumb = DIGITS[1]
    across, along = _across_and_along(xy, np.array(thumb.carpal_mm), thumb.metacarpal_deg)
    beyond = along - np.clip(along, 4, thumb.metacarpal_mm - 8)
    margin = np.maximum(np.min(inward, axis=0), THENAR_RADIUS_MM - np.hypot(across, beyond))
    height = PALM_HEIGHT_MM + sum(
        rise * np.exp(-0.5 * ((xy - (x, y)) ** 2).sum(axis=1) / width**2)
        for x, y, rise, width in PALM_PADS_MM.values()
    )
    rounding = np.sqrt(1 - (1 - np.clip(margin / PALM_HEIGHT_MM, 0, 1)) ** 2)
    return np.where(margin > 0, height * rounding, np.nan)


@cache
def skin(side: int) -> Skin:
    """Sample the hand on a grid of `side` x `side` cells that spans `FRAME_MM`."""
    steps = (np.arange(side) + 0.5) * FRAME_MM / side
    xy = np.stack(np.meshgrid(FRAME_LEFT_MM + steps, FRAME_TOP_MM - steps), -1).reshape(-1, 2)
    z = _palm_height(xy)
    on_palm = np.isfinite(z)
    pad_centres = np.array([pad[:2] for pad in PALM_PADS_MM.values()])
    nearest_pad = ((xy[:, None] - pad_centres) ** 2).sum(axis=-1).argmin(axis=1)
    region = np.array(list(PALM_PADS_MM))[nearest_pad]
    digit_of, carrier = np.zeros((2, len(xy)), dtype=int)
    local = np.zeros((len(xy), 3))
    off_axis = np.full(len(xy), np.inf)
    for number, digit in DIGITS.items():
        across, along = _across_and_along(xy, digit.knuckle, digit.spread_deg)
        height = _digit_height(digit, across, along)
        free = np.isfinite(height) & ~on_palm
        z = np.fmax(z, height)
        digit_of[free] = number
        segments = "pd" if number == 1 else "pmd"
        names = np.array([f"D{number}{segment}" for segment in segments])
        region[free] = names[np.searchsorted(digit.joints_mm, along[free]) - 1]
        # The far end of the palm lies over the proximal phalanges and folds with them.
        nearest = np.abs(across) < np.minimum(off_axis, 2 * digit.radius_mm)
        carried = free | (on_palm & (along > 0) & nearest)
        off_axis[carried], carrier[carried] = np.abs(across[carried]), number
        local[carried, :2] = np.stack([across, along], axis=1)[carried]
    local[:, 2] = z
    cell = np.flatnonzero(np.isfinite(z))
    xyz = np.column_stack([xy, z]).astype(np.float32)
    return Skin(
        side, cell, xyz[cell], digit_of[cell], region[cell], carrier[cell],
        local[cell].astype(np.float32),
    )  # fmt: skip


def hand_layout(size: int) -> Layout:
    """Return the parts of the simulated hand on a map of `size` x `size` pixels."""
    points = skin(size)
    labels = np.zeros(size * size, dtype=int)
    distal = np.char.endswith(points.region, "d")
    labels[points.cell] = np.where(points.digit == 0, PALM, points.digit + TIP * distal)
    return Layout(labels.reshape(size, size), FRAME_MM / size)
