"""Published measurements of macaque V1, and the figures of the paper's own model."""

from __future__ import annotations

from functools import cache
from importlib import resources

from cortexrun.lazy import np, pd
from cortexrun.stats import Histogram

VAN_HATEREN = (
    "van Hateren and van der Schaaf (1998). Independent component filters of natural images "
    "compared with simple cells in primary visual cortex. Proc. R. Soc. B 265:359-366."
)
DE_VALOIS_FREQUENCY = (
    "De Valois, Albrecht and Thorell (1982). Spatial frequency selectivity of cells in macaque "
    "visual cortex. Vision Res. 22:545-559."
)
DE_VALOIS_ORIENTATION = (
    "De Valois, Yund and Hepler (1982). The orientation and direction selectivity of cells in "
    "macaque visual cortex. Vision Res. 22:531-544."
)
RINGACH_SHAPE = (
    "Ringach (2002). Spatial structure and symmetry of simple-cell receptive fields in macaque "
    "primary visual cortex. J. Neurophysiol. 88:455-463."
)
RINGACH_TUNING = (
    "Ringach, Shapley and Hawken (2002). Orientation selectivity in macaque V1: diversity and "
    "laminar dependence. J. Neurosci. 22:5639-5651."
)
SCHILLER = (
    "Schiller, Finlay and Volman (1976). Quantitative studies of single-cell properties in monkey "
    "striate cortex. III. Spatial frequency. J. Neurophysiol. 39:1334-1351."
)
CAVANAUGH = (
    "Cavanaugh, Bair and Movshon (2002). Nature and interaction of signals from the receptive "
    "field center and surround in macaque V1 neurons. J. Neurophysiol. 88:2530-2546."
)

CLASSES = ("simple", "complex")
ASSUMED_CELLS = 150
"""The five histograms come without a cell count. The peak frequencies match a sample of 148."""


@cache
def table(name: str) -> pd.DataFrame:
    """Return one of the package's tables; data/README.md gives their origins. Do not modify it."""
    with (resources.files(__package__) / "data" / f"{name}.csv").open() as file:
        return pd.read_csv(file)


@cache
def simple_cells(measure: str) -> Histogram:
    """Return one of the five histograms of macaque simple cells."""
    rows = _rows("five_histograms", measure=measure)
    centres = rows["bin_centre"].to_numpy()
    lower, upper = centres[:-1], centres[1:]
    # Frequency bins are half an octave wide, so their edges are geometric means.
    log = measure == "peak_sf"
    edges = np.sqrt(lower * upper) if log else (lower + upper) / 2
    percent = rows["macaque_percent"].to_numpy()
    return Histogram(centres, percent, ASSUMED_CELLS, "macaque", edges, log)


@cache
def paper_model(measure: str) -> np.ndarray:
    """Return the paper's K-means histogram (bins,) in per cent, over the bins of `simple_cells`."""
    rows = _rows("saxe2011_five_histograms", measure=measure)
    return rows["model_percent"].to_numpy()


def held_out_cells() -> pd.DataFrame:
    """Return every second cell of Ringach et al. (2002). The others set the response model."""
    return table("ringach2002_orientation_tuning").iloc[1::2]


@cache
def grating_tuning(column: str, kind: str) -> Histogram:
    """Return a histogram of simple or of complex cells: Schiller's, or Ringach's held-out ones."""
    if column == "sf_selectivity":
        return _counted(table("schiller1976_sf_selectivity").query("cell_type == @kind"))
    cells = held_out_cells()
    return tuning_bins(column).of(
        cells[(cells["f1_over_f0"] > 1) == (kind == "simple")][column], "macaque"
    )


@cache
def modulation_ratios() -> Histogram:
    """Return the histogram of F1/F0 among Ringach's held-out cells."""
    return tuning_bins("f1_over_f0").of(held_out_cells()["f1_over_f0"], "macaque")


def tuning_bins(column: str) -> Histogram:
    """Return the bins for one of the measures of Ringach et al. (2002)."""
    bounds = {
        "circular_variance": np.linspace(0, 1, 14),
        "half_bandwidth_deg": np.linspace(0, 100, 11),  # the last bin holds the untuned
        "orthogonal_to_preferred": np.linspace(0, 1, 11),
        "f1_over_f0": np.linspace(0, 2, 11),
    }[column]
    return Histogram((bounds[1:] + bounds[:-1]) / 2, np.ones(len(bounds) - 1), edges=bounds[1:-1])


@cache
def parafoveal_peak_sf(kind: str) -> Histogram:
    """Return the peak frequencies, in cycles per degree, of parafoveal simple or complex cells."""
    rows = table("devalois1982_peak_sf").query("cell_type == @kind and region == 'parafoveal'")
    return _counted(rows)


@cache
def suppression_index() -> Histogram:
    """Return the suppression indices of the 190 cells of Cavanaugh et al. (2002)."""
    return _counted(table("cavanaugh2002_suppression_index"))


@cache
def preferred_orientation() -> Histogram:
    """Return the preferred orientations of 385 cells, in four bins from -22.5 degrees."""
    return _counted(table("devalois1982_preferred_orientation"))


def _rows(name: str, **values: str) -> pd.DataFrame:
    rows = table(name)
    return rows[np.all([rows[column].to_numpy() == x for column, x in values.items()], axis=0)]


def _counted(rows: pd.DataFrame) -> Histogram:
    low, high, counts = (rows[name].to_numpy() for name in ("bin_low", "bin_high", "count"))
    return Histogram((low + high) / 2, counts, int(counts.sum()), "macaque", low[1:])
