"""Write the table of docs/touch-s1.md, and redraw its figures.

python docs/scripts/s1_results.py WORK_FOLDER
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from common import fill, runs, save, table

import cortexrun
from cortexrun import Fields
from cortexrun_touch_s1.analyses import FingertipBalance

HEADER = ["Five runs, pooled", "Units", "Area (floor)", "Mass (floor)"]


def pooled(results):
    """Measure the units of several runs as one population, for a row of the table."""
    fields = Fields(np.concatenate([result.fields for result in results]), results[0].geometry)
    balance = FingertipBalance().measure(fields)
    scores = {score.name: score for score in balance.scores}
    folded = [scores[f"{name}_ratio_l1"] for name in ("area", "mass")]
    units = str(balance.metrics["fingertip_units"])
    return [units, *(f"{score.value:.2f} ({score.floor95:.2f})" for score in folded)]


def main(work):
    run = partial(runs, "touch-s1", work, range(100, 105))
    best = run()
    rows = {
        "The default": pooled(best),
        "`--algo random`": pooled(run(algo="random")),
        "`--map-size 90`": pooled(run(map_size=90)),
    }
    fill("touch-s1.md", {"pooled": table(HEADER, [[k, *x] for k, x in rows.items()])})
    save(best[0], "s1-folded")
    save(cortexrun.run("touch-maps", samples=40), "contact-sheet-1", "s1-grasps")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
