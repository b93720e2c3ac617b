"""The surrounds of macaque V1 cells, simple and complex together."""

from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np
import pandas as pd

from cortexrun.stats import Histogram, l1_distance

CITATION = (
    "Cavanaugh, Bair and Movshon (2002). Nature and interaction of signals from the receptive "
    "field center and surround in macaque V1 neurons. J. Neurophysiol. 88:2530-2546. The counts "
    "are those made for Brain-Score (Marques et al., 2020)."
)
SAMPLING_L1 = 0.19
"""The 95th percentile of the distance between the index histogram and a resample of its cells."""


class SurroundMeasure(NamedTuple):
    """A measure: its name in the metrics, its column of units.csv, and its name in the table."""

    name: str
    column: str
    published: str
    label: str
    unit: str

    def cells(self) -> Histogram:
        """Return the macaque's histogram."""
        return _cells(self.published)

    def distance(self, units: pd.DataFrame) -> float:
        """Return the L1 distance from it to the units that have this measure."""
        counts = self.cells().of(units[self.column]).weights
        return float(l1_distance(counts, self.cells().weights))


MEASURES = (
    SurroundMeasure(
        "suppression_index",
        "suppression_index",
        "suppression_index",
        "Suppression index",
        "share of peak",
    ),
    SurroundMeasure(
        "summation_field",
        "summation_field_deg",
        "grating_summation_field",
        "Summation field",
        "deg",
    ),
    SurroundMeasure(
        "surround_diameter",
        "surround_diameter_deg",
        "surround_diameter",
        "Surround diameter",
        "deg",
    ),
    SurroundMeasure(
        "surround_to_summation",
        "surround_to_summation",
        "surround_to_summation_ratio",
        "Surround over summation field",
        "ratio",
    ),
)
INDEX = MEASURES[0]


@cache
def _cells(measure: str) -> Histogram:
    """Return a histogram of cavanaugh2002.csv. Sizes have bins an octave wide."""
    with (resources.files(__package__) / "cavanaugh2002.csv").open() as file:
        rows = pd.read_csv(file).query("measure == @measure")
    low, high, counts = (rows[name].to_numpy() for name in ("bin_low", "bin_high", "count"))
    centres = np.sqrt(low * high) if low[0] > 0 else (low + high) / 2
    return Histogram(centres, counts, int(counts.sum()), "macaque", low[1:])


def mean_index() -> float:
    """Return the cells' mean suppression index, from the centres of its bins."""
    index = INDEX.cells()
    return round(float(index.centres @ index.shares), 2)
