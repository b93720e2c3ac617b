"""Things to hold: balls, rods, blocks and plates, smooth or rough, as signed distances."""

from dataclasses import dataclass

import numpy as np

# Each shape is a box with rounded edges. Rows: the ranges of its half-length, half-width and
# half-thickness, then of the radius of its edges, all as multiples of half the object's size.
SHAPES = {
    "ball": ((1.0, 1.3), (1.0, 1.0), (1.0, 1.0), (1.0, 1.0)),
    "rod": ((3.0, 6.0), (1.0, 1.0), (1.0, 1.0), (1.0, 1.0)),
    "block": ((1.0, 3.0), (0.7, 1.2), (0.7, 1.0), (0.1, 0.6)),
    "plate": ((1.5, 3.0), (1.0, 2.0), (0.15, 0.3), (0.05, 0.15)),
}
ROUGH_SHARE = 0.5
RELIEF_MM = (0.2, 0.8)  # amplitude of each of a rough object's waves
WAVELENGTH_MM = (8.0, 30.0)
N_WAVES = 3
LEAST_HALF_THICKNESS_MM = 5.0  # skin meets only the near face, and must not pass through it


@dataclass(frozen=True)
class Objects:
    """One object per grasp, centred on its own origin; z is the axis it is squeezed along."""

    half_mm: np.ndarray  # (n, 3)
    edge_mm: np.ndarray  # (n,)
    relief_mm: np.ndarray  # (n,)
    waves: np.ndarray  # (n, 3, N_WAVES) in radians per mm
    phases: np.ndarray  # (n, N_WAVES)

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Return how far `points` (n, m, 3) lie outside their object, (n, m) in mm."""
        axes = points.mT  # (n, 3, m): numpy is slow along a last axis of three
        beyond = np.abs(axes)
        beyond -= (self.half_mm - self.edge_mm[:, None])[..., None]
        distance = beyond.max(axis=1).clip(-np.inf, 0)  # numpy clips faster with both ends
        beyond.clip(0, np.inf, out=beyond)
        distance += np.sqrt(np.einsum("nim,nim->nm", beyond, beyond))
        distance -= self.edge_mm[:, None]
        rough = np.flatnonzero(self.relief_mm)
        angles = self.waves[rough].mT @ axes[rough]
        angles += self.phases[rough, :, None]
        distance[rough] += np.sin(angles, out=angles).sum(axis=1) * self.relief_mm[rough, None]
        return np.asarray(distance)

    def take(self, rows: np.ndarray | slice) -> Objects:
        """Return some of the objects."""
        return Objects(*(array[rows] for array in vars(self).values()))


def log_uniform(
    rng: np.random.Generator, limits: tuple[float, float], shape: int | tuple[int, ...]
) -> np.ndarray:
    return np.exp(rng.uniform(np.log(limits[0]), np.log(limits[1]), shape))


def draw_objects(
    rng: np.random.Generator,
    n: int,
    shapes: tuple[str, ...],
    size_mm: tuple[float, float],
) -> Objects:
    """Draw `n` objects evenly from `shapes`, with diameters log-uniform in `size_mm`."""
    ranges = np.array([SHAPES[shape] for shape in shapes])[rng.integers(len(shapes), size=n)]
    lengths = rng.uniform(ranges[..., 0], ranges[..., 1]) * log_uniform(rng, size_mm, (n, 1)) / 2
    directions = rng.normal(size=(n, 3, N_WAVES))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    arrays = (
        np.maximum(lengths[:, :3], (0, 0, LEAST_HALF_THICKNESS_MM)),
        lengths[:, 3],
        rng.uniform(*RELIEF_MM, n) * (rng.random(n) < ROUGH_SHARE),
        directions * 2 * np.pi / log_uniform(rng, WAVELENGTH_MM, (n, 1, N_WAVES)),
        rng.uniform(0, 2 * np.pi, (n, N_WAVES)),
    )
    return Objects(*(array.astype(np.float32) for array in arrays))
