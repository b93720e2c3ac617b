"""Do V1 and A1 scores move less between bfloat16 and float32 than between seeds?

    python tests/benchmarks/bench_precision.py [SENSE ...]

It uses real stimuli under CORTEXRUN_DATA if that is set, and else each sense's default data. Each
learner is fitted to one set of samples, in both precisions, from the same seeds. Two figures are
given as ratios to the root mean square of a score's change between seeds:

- `one run`: the root mean square of its change between precisions. Where a learner amplifies any
  rounding until the fit ends as if from another start, this is near 1.
- `mean`: the change in its mean over seeds, which is what would bias a study. Such a learner gives
  about 0.3 by chance.

So few seeds make a single ratio rough: each learner's median over its scores is printed last.
"""

import itertools
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cortexrun import hardware
from cortexrun.interfaces.experiment import build
from cortexrun.senses import scoring
from cortexrun.senses import sense as senses

ALGOS = ("ica", "kmeans", "sparse-coding", "sparse-autoencoder", "sparse-rbm", "matching-pursuit")
SEEDS, PRECISIONS = range(100, 105), ("float32", "bfloat16")
SIZE = {"samples": 30_000, "components": 100, "noise_floor": 25, "units": 100, "seed": 100}
REAL = {"vision-rf": "images/van-hateren", "audio-a1": "sounds/natural"}


def scores(name):
    """Return the sense's chief scores, with a row for each learner, precision and seed."""
    sense = senses.sense(name)
    settings = SIZE | dict(sense.sweep_settings)
    if real := os.environ.get("CORTEXRUN_DATA"):
        settings["data"] = Path(real, REAL[name])
    experience, rows = build(name, settings).training_set(), {}
    for algo, precision in itertools.product(ALGOS, PRECISIONS):
        run = build(name, settings | {"algo": algo, "precision": precision})
        prepared = experience.prepare(run.whitening(), hardware.device("cpu"))
        for seed in SEEDS:
            fields = run.pipeline().fields(replace(run.pipeline(), seed=seed).fit(prepared))
            found = scoring.measure_all(run.analyses(), fields)
            rows[algo, precision, seed] = {x.name: x.value for part in found for x in part.scores}
    print(f"\n{name} on {', '.join(run.data)}")
    return pd.DataFrame.from_dict(rows, orient="index")[[*sense.selection, sense.sanity]]


def moves(table):
    """Return how far each score of one learner moves, between precisions and between seeds."""
    exact, low = (table.loc[precision] for precision in PRECISIONS)
    by_seed = np.sqrt(exact.var() + low.var())  # the spread of a difference between two seeds
    change = (low - exact) / by_seed
    columns = {"float32": exact.mean(), "bfloat16": low.mean(), "between seeds": by_seed}
    return pd.DataFrame(
        columns | {"one run": np.sqrt((change**2).mean()), "mean": change.mean().abs()}
    )


def main(names):
    medians = {}
    for name in names or REAL:
        table = scores(name)
        found = pd.concat({algo: moves(table.loc[algo]) for algo in ALGOS})
        print(found.to_string(float_format="{:.3g}".format), flush=True)
        medians[name] = found[["one run", "mean"]].groupby(level=0, sort=False).median()
    print(f"\nMedian ratios to the change between seeds:\n{pd.concat(medians, axis=1).round(2)}")


if __name__ == "__main__":
    main(sys.argv[1:])
