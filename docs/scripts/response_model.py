"""Choose the constants of the response model, on the half of Ringach's cells that is never scored.

    python docs/scripts/response_model.py

Four learners are fitted at a seed that no reported run uses. Each set of constants is judged by
the mean L1 distance, over the learners, of three orientation measures from those simple cells, and
of frequency bandwidth from the simple cells of De Valois, Albrecht and Thorell (1982).
"""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd

import cortexrun
from cortexrun.stats import l1_distance
from cortexrun.subjects.rates import firing_rates
from cortexrun_vision_rf import gratings, physiology
from cortexrun_vision_rf.displays import Display

LEARNERS = ("matching-pursuit", "sparse-coding", "kmeans", "ica")
GRID = {
    "threshold": (0, 0.25, 0.5, 0.75, 1),
    "semisaturation": (1, 2, 4, 8),
}
COLUMNS = ("circular_variance", "half_bandwidth_deg", "orthogonal_to_preferred")
CELLS = physiology.table("ringach2002_orientation_tuning").iloc[::2].query("f1_over_f0 > 1")


def distance(drives, constants):
    """Return the mean L1 distance of the simple units from the cells."""

    def respond(sheets):
        return {"rate": firing_rates(drives.respond(sheets)["drive"], **constants)}

    tuning = gratings.probe(replace(drives, respond=respond))["rate"]
    curves = gratings.tuning_curves(tuning)
    units = pd.DataFrame(gratings.tuning_measures(tuning, curves))
    samples = units.query("f1_over_f0 > 1"), CELLS
    pairs = [[physiology.tuning_bins(x).of(y[x]).weights for y in samples] for x in COLUMNS]
    bandwidths = physiology.simple_cells("sf_bandwidth")
    octaves = gratings.frequency_bandwidth(curves, 0.5)[units["f1_over_f0"] > 1]
    pairs.append([bandwidths.of(octaves).weights, bandwidths.weights])
    return np.mean([l1_distance(*pair) for pair in pairs])


def main():
    """Print the mean distance for each set of constants."""
    rows = []
    for algo in LEARNERS:
        run = cortexrun.run("vision-rf", algo=algo, seed=100, probe=False)
        drives = Display.of_run(run.sense().subject(run, ("drive",)), 1.0)
        for values in itertools.product(*GRID.values()):
            constants = dict(zip(GRID, values, strict=True))
            rows.append({"algo": algo, **constants, "l1": distance(drives, constants)})
    table = pd.DataFrame(rows)
    print(table.pivot_table("l1", "threshold", "semisaturation").round(3))


if __name__ == "__main__":
    main()
