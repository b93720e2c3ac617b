"""Gabor shapes in Ringach's (2002) plane: nx and ny are the envelope's SDs in carrier periods."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from cortexrun import InputError, Measurement, Score
from cortexrun.figures import Figure, Plot, Series
from cortexrun.lazy import np, pd
from cortexrun.stats import Histogram, l1_distance, plot_histogram, score_histograms, share_interval
from cortexrun_vision_rf import physiology

GABOR_LIKE_R2 = 0.7
BLOB_BELOW = 0.25  # in both nx and ny
CELL_COLUMNS = ("nx", "ny", "gabor_r2")
_BINS = 10
_PLOT_LIMIT = 1.5


class Line(NamedTuple):
    """A line in the plane: a point on it and its unit direction, each (2,)."""

    origin: np.ndarray
    direction: np.ndarray

    def position(self, shapes: np.ndarray) -> np.ndarray:
        """Project shapes (n, 2) on the line."""
        return np.asarray((shapes - self.origin) @ self.direction)


def best_fit_line(shapes: np.ndarray) -> Line:
    """Return the first principal axis of shapes (n, 2), pointing towards larger ones."""
    direction = np.linalg.eigh(np.cov(shapes.T)).eigenvectors[:, -1]
    return Line(shapes.mean(axis=0), direction * np.copysign(1, direction.sum()))


def position_histogram(positions: np.ndarray, label: str) -> Histogram:
    """Return the cells' histogram of positions, in equal bins over their range."""
    counts, bounds = np.histogram(positions, _BINS)
    return Histogram((bounds[1:] + bounds[:-1]) / 2, counts, len(positions), label, bounds[1:-1])


def is_blob(shapes: np.ndarray) -> np.ndarray:
    """Say which shapes (n, 2) have a single lobe."""
    return np.asarray((shapes < BLOB_BELOW).all(axis=1))


def compare(
    table: pd.DataFrame, cells: Mapping[str, np.ndarray], seed: int, absent: Collection[int] = ()
) -> Measurement:
    """Score the Gabor-like units of a `fit_gabors` table. Elsewhere nx and ny mean nothing.

    The `absent` neurons have no field, and so count neither as Gabor-like nor as not.
    """
    gabor_like = (table["gabor_r2"] > GABOR_LIKE_R2).to_numpy()
    shapes = table[["nx", "ny"]].to_numpy()[gabor_like]
    own = "nx" in cells or "ny" in cells
    real = _own_shapes(cells) if own else physiology.table("ringach2002_nx_ny").to_numpy()
    line = best_fit_line(real)
    reference = position_histogram(line.position(real), "macaque")
    if own:
        reference = reference.following(line.position(real))
    paper_counts, paper_l1, paper_blobs = None, math.nan, math.nan
    if not own:
        paper = physiology.table("saxe2011_nx_ny").to_numpy()
        paper_counts = reference.of(line.position(paper)).weights
        paper_l1 = float(l1_distance(paper_counts, reference.weights))
        paper_blobs = 100 * float(is_blob(paper).mean())

    positions, real_blobs = line.position(shapes), 100 * float(is_blob(real).mean())
    gabor_label = f"Gabor-like units (r2 above {GABOR_LIKE_R2})"
    shape_label = f"Gabor shape against {reference.label}"
    blob_label = f"Blobs among Gabor-like units against {reference.label}"
    blobs = _percent("blob_percent", blob_label, is_blob(shapes), real_blobs, paper_blobs)
    blobs = blobs.model_copy(
        update={"goal_sd": (real_blobs * (100 - real_blobs) / len(real)) ** 0.5}
    )
    present = np.delete(gabor_like, list(absent))
    scores = [
        _percent("gabor_like_percent", gabor_label, present, goal="higher"),
        score_histograms("shape_l1", shape_label, [(positions, reference)], seed, paper_l1),
        blobs.model_copy(update={"against": reference.label}),
    ]
    figure = Figure(
        name="shapes",
        title="Gabor shapes",
        caption=(
            f"The {len(shapes)} of {len(table)} units that a Gabor fits with r2 above "
            f"{GABOR_LIKE_R2}; {(shapes > _PLOT_LIMIT).any(axis=1).sum()} lie beyond the plane's "
            f"edges. Blobs have nx and ny below {BLOB_BELOW}. Orientation is that of the stripes: "
            "0 horizontal, 90 vertical."
        ),
        panels=[
            _plane(shapes, real, line, reference),
            plot_histogram(positions, reference, "Place on line (periods)", paper_counts),
            _orientations(table["orientation_deg"].to_numpy()[gabor_like]),
        ],
    )
    return Measurement(
        units={"gabor_like": gabor_like},
        scores=scores,
        figures=[figure],
        citations=[] if own else [physiology.RINGACH_SHAPE],
    )


def _own_shapes(cells: Mapping[str, np.ndarray]) -> np.ndarray:
    if not ("nx" in cells and "ny" in cells):
        raise InputError("The --cells table has only one of nx and ny. Give both, or neither.")
    shapes = np.column_stack([cells["nx"], cells["ny"]])
    poor_fit = cells.get("gabor_r2", np.ones(len(shapes))) <= GABOR_LIKE_R2
    shapes = shapes[np.isfinite(shapes).all(axis=1) & ~poor_fit]
    if len(np.unique(shapes, axis=0)) < 2:
        raise InputError(
            "The --cells table needs at least two different Gabor-like cells with nx and ny, to "
            "fit a line to. Add cells, or remove those columns."
        )
    return shapes


def _percent(
    name: str,
    label: str,
    members: np.ndarray,
    goal: Literal["higher"] | float,
    paper: float = math.nan,
) -> Score:
    value, low, high = 100 * share_interval(members)
    return Score(
        name=name, label=label, value=value, low=low, high=high, unit="%", goal=goal, paper=paper
    )


def _plane(shapes: np.ndarray, real: np.ndarray, line: Line, reference: Histogram) -> Plot:
    ends = line.origin + np.outer(reference.centres[[0, -1]], line.direction)
    return Plot(
        series=[
            Series(label="model", x=shapes[:, 0], y=shapes[:, 1], kind="points"),
            Series(label=reference.label, x=real[:, 0], y=real[:, 1], kind="points", role="animal"),
            Series(label="cells' line", x=ends[:, 0], y=ends[:, 1], role="animal"),
        ],
        xlabel="Width nx (periods)",
        ylabel="Length ny (periods)",
        xlim=(0, _PLOT_LIMIT),
        ylim=(0, _PLOT_LIMIT),
        control=False,
    )


def _orientations(degrees: np.ndarray) -> Plot:
    counts = np.bincount(np.rint(degrees / 15).astype(int) % 12, minlength=12)
    percent = 100 * counts / max(len(degrees), 1)
    return Plot(
        series=[Series(label="model", x=15.0 * np.arange(12), y=percent, kind="bars")],
        xlabel="Orientation (deg)",
        ylabel="Units (%)",
        xticks={str(angle): angle for angle in (0, 45, 90, 135)},
        control=False,
    )
