"""Every circuit's measures, unit by unit, and the one strength that is fitted to the macaque."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cortexrun.toolkit import suppression_index
from cortexrun_vision_cnnex.surround import macaque, protocols
from cortexrun_vision_cnnex.surround.circuits import Circuit, Circuits, bare, multiplying
from cortexrun_vision_cnnex.surround.protocols import Probed

LABELS = {
    "learned": "Learned laterals",
    "fitted": "Learned, strength fitted to the macaque",
    "ungated": "Learned, with no gate",
    "shuffled": "Control: shuffled laterals",
    "none": "Control: no laterals",
    "bare": "Control: bare fields",
    "paper": "The paper's multiplying circuit",
}
COUPLINGS = np.array(
    [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99, 0.999, 1]
)


@dataclass(frozen=True)
class Findings:
    """`measures` has a table for each of the LABELS, with a row per unit; NaN where unmeasured.

    `units` holds what all circuits share. `by_coupling` has the index's L1 and the bits saved when
    the median coupling is each of the COUPLINGS, and when it is as learned.
    """

    circuits: Circuits
    probed: Probed
    probes: dict[str, Circuit]
    units: pd.DataFrame
    measures: dict[str, pd.DataFrame]
    by_coupling: pd.DataFrame
    fitted_coupling: float
    arcmin_per_pixel: float

    @property
    def kept(self) -> np.ndarray:
        """Which units could be measured, (units,)."""
        return self.units["kept"].to_numpy()


def compare(
    circuits: Circuits, probed: Probed, centres: np.ndarray, arcmin_per_pixel: float
) -> Findings:
    """Measure every circuit on the same units: all that respond at all."""
    reasons = {
        "it responds to no grating": ~probed.size.amplitudes(bare).any(axis=1),
        "it responds to none of the images": circuits.silent,
    }
    reason = np.select(list(reasons.values()), list(reasons), default="")
    kept = reason == ""

    def at(coupling: float) -> dict[str, float]:
        curves = probed.size.amplitudes(circuits.dividing(coupling=coupling))[kept]
        l1 = macaque.INDEX.distance(pd.DataFrame({"suppression_index": suppression_index(curves)}))
        bits = pd.Series(circuits.bits_saved(coupling=coupling)[kept]).mean()
        return {"coupling": coupling, "index_l1": l1, "bits_saved": bits}

    tried = np.union1d(COUPLINGS, [circuits.gate().median_coupling])
    by_coupling = pd.DataFrame(map(at, tried))
    fitted = float(tried[by_coupling["index_l1"].argmin()])
    dividing = {
        "learned": ("learned", None),
        "fitted": ("learned", fitted),
        "ungated": ("learned", 1.0),
        "shuffled": ("shuffled", None),
        "none": ("learned", 0.0),
    }
    probes = {name: circuits.dividing(*x) for name, x in dividing.items()}
    probes |= {"bare": bare, "paper": multiplying}
    measures = {}
    for name, circuit in probes.items():
        table = pd.DataFrame(protocols.measures(probed, circuit))
        for size in ("summation_field", "surround_diameter"):
            table[f"{size}_deg"] = table[f"{size}_px"] * arcmin_per_pixel / 60
        table["bits_saved"] = circuits.bits_saved(*dividing[name]) if name in dividing else np.nan
        table.loc[~kept] = np.nan
        measures[name] = table

    orientations, frequencies = np.transpose(probed.gratings)
    shared = {
        "grating_orientation_deg": orientations,
        "grating_sf_cycles_per_px": frequencies,
        "centre_row_px": centres[:, 0],
        "centre_column_px": centres[:, 1],
        "coupling": circuits.gate().coupling[:, 0].numpy(),
    }
    units = pd.DataFrame({"unit": np.arange(len(kept)), "kept": kept, "reason": reason})
    units = units.assign(**{name: np.where(kept, x, np.nan) for name, x in shared.items()})
    return Findings(
        circuits, probed, probes, units, measures, by_coupling, fitted, arcmin_per_pixel
    )
