"""What the comparisons share: the units that can be measured, and scores over them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cortexrun import Fields, Score
from cortexrun.figures import Plot, Series
from cortexrun.stats import Histogram, bootstrap, plot_histogram, score_histograms


@dataclass(frozen=True)
class Population:
    """The fields that are finite and not all zero, and which of all the units they are."""

    values: np.ndarray
    usable: np.ndarray
    centres_hz: np.ndarray

    @classmethod
    def of(cls, fields: Fields) -> Population:
        usable = np.isfinite(fields.values).all(axis=(1, 2)) & fields.values.any(axis=(1, 2))
        return cls(fields.values[usable], usable, np.array(fields.geometry["centres_hz"]))


def per_unit(columns: Mapping[str, np.ndarray], measured: np.ndarray) -> dict[str, np.ndarray]:
    """Return columns with a row for every unit: NaN where the mask `measured` is false."""
    full = {name: np.full(len(measured), np.nan) for name in columns}
    for name, values in columns.items():
        full[name][measured] = values
    return full


def median_score(values: np.ndarray, seed: int, **description: Any) -> Score:
    """Score the median of `values`, (units,), with its interval."""
    ordered = np.sort(values)

    def median(counts: np.ndarray) -> np.ndarray:
        below, half = np.cumsum(counts, axis=1), len(ordered) / 2
        return (
            ordered[(below >= half).argmax(axis=1)] + ordered[(below > half).argmax(axis=1)]
        ) / 2

    value, low, high = bootstrap(median, len(ordered), seed)
    return Score(value=value, low=low, high=high, **description)


def users_column(fields: Fields, column: str) -> np.ndarray | None:
    """Return a column of the user's table of cells, if there is one."""
    return fields.cells.columns.get(column) if fields.cells else None


def distribution(
    fields: Fields, column: str, values: np.ndarray, bins: Histogram, title: str, unit: str
) -> tuple[Plot, list[Score]]:
    """Plot a measure with no published counterpart, and score it on the user's cells if given."""
    xlabel, theirs = f"{title} ({unit})", users_column(fields, column)
    if theirs is None:
        percent = 100 * bins.of(values).weights / max(1, len(values))
        model = Series(label="model", x=bins.centres, y=percent)
        return Plot(series=[model], xlabel=xlabel, ylabel="Units (%)", xlog=bins.log), []
    cells = bins.following(theirs)
    label = f"{title}, against {cells.label}"
    score = score_histograms(f"{column}_l1", label, [(values, cells)], fields.seed)
    return plot_histogram(values, cells, xlabel).model_copy(update={"xlog": bins.log}), [score]


def bins_at(centres: np.ndarray, *, log: bool = False) -> Histogram:
    """Return bins with no cells in them."""
    edges = np.sqrt(centres[1:] * centres[:-1]) if log else None
    return Histogram(centres, np.zeros(len(centres)), edges=edges, log=log)
