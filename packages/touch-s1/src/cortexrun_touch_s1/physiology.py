"""The published S1 histograms, and the paper's model beside them."""

from __future__ import annotations

from functools import cache
from importlib.resources import files

from cortexrun.lazy import np, pd
from cortexrun.stats import Histogram

DICARLO = (
    "DiCarlo, Johnson and Hsiao (1998). Structure of receptive fields in area 3b of primary "
    "somatosensory cortex in the alert monkey. J. Neurosci. 18:2626."
)
MACFARLANE = (
    "Macfarlane and Graziano (2009). Diversity of grip in Macaca mulatta. Exp. Brain Res. 197:255."
)


@cache
def published(measure: str, form: str) -> tuple[Histogram, np.ndarray | None]:
    """Return the cells' histogram of a log10 ratio, and the paper's model's if it gave one.

    `measure` is area_ratio or mass_ratio; `form` is signed, or folded for the absolute value.
    """
    with (files("cortexrun_touch_s1") / "data" / f"{measure}_{form}.csv").open() as file:
        table = pd.read_csv(file, comment="#")
    counts = table["cells"].to_numpy()
    cells = Histogram(table["log10_ratio"].to_numpy(), counts, int(counts.sum()), "macaque 3b")
    return cells, table["paper_model_percent"].to_numpy() if form == "folded" else None
