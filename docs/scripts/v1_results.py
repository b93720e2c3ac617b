"""Redraw the figures of docs/vision-rf.md, and print the numbers that it quotes.

python docs/scripts/v1_results.py VAN_HATEREN_CROPS WORK_FOLDER
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from common import print_headlines, runs, save

from cortexrun import Fields
from cortexrun_vision_rf import physiology
from cortexrun_vision_rf.analyses import SimpleCells


def ringach_distances():
    """Draw Ringach's cells as Gabors of random phase, and score their two bandwidths."""
    nx, ny = np.repeat(physiology.table("ringach2002_nx_ny").to_numpy(), 4, axis=0).clip(0.01).T
    frequency = np.minimum(np.maximum(nx, ny) / 6, 0.2)  # an envelope of about 6 pixels
    y, x = (np.mgrid[-24:24, -24:24] + 0.5)[..., None] * frequency
    phase = np.random.default_rng(0).uniform(0, 2 * np.pi, len(nx))
    gabors = np.exp(-((x / nx) ** 2 + (y / ny) ** 2) / 2) * np.cos(2 * np.pi * x + phase)
    found = SimpleCells().measure(Fields(gabors.transpose(2, 0, 1).astype(np.float32), {}))
    return {x.name: round(x.value, 2) for x in found.scores if x.name.endswith("bandwidth_l1")}


def main(images, work):
    run = partial(runs, "vision-rf", work, range(100, 105), data=images, half="even")
    default = run()
    for name in ("fields", "five-measures", "shapes"):
        save(default[0], name, f"v1-{name}")
    print("Ringach's cells", ringach_distances())
    print_headlines("vision-rf", {"Scrambled phases": run(scramble_phase=True, probe=False)})


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
