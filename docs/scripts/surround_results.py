"""Rewrite the results in docs/surround.md, and redraw its figures.

python docs/scripts/surround_results.py VAN_HATEREN_CROPS
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import fill, mean, save, table

import cortexrun
from cortexrun.storage import folders
from cortexrun_vision_cnnex.surround import macaque
from cortexrun_vision_cnnex.surround.findings import LABELS
from cortexrun_vision_cnnex.surround.summary import CONTEXT_COLUMNS, SIZE_COLUMNS

SEEDS = range(100, 105)
INDEX = "suppression_index_l1"
WEIGHT_COLUMNS = {
    "weight_like": "Like orientation",
    "weight_orthogonal": "Orthogonal",
    "weight_collinear": "Like, collinear",
    "weight_parallel": "Like, side by side",
    **{f"ring_{n}_percent": f"Drive from ring {n} (%)" for n in (1, 2, 3)},
}


def learn(images, work, seed):
    """Return the folder of a run of vision-rf on the even half of the images."""
    run = cortexrun.run("vision-rf", data=images, half="even", seed=seed, probe=False)
    return folders.save(run, Path(tempfile.mkdtemp(dir=work)), report=False)


def surround(run_dir, seed):
    result = cortexrun.run("surround", run_dir=run_dir, seed=seed)
    result.tensors.clear()  # the weights are large
    return result


def cells(results, columns, prefix=""):
    return [mean(results, prefix + x, ".0f" if "percent" in x else ".2f") for x in columns]


def by_circuit(results, columns):
    rows = [
        [label, *cells(results, columns, f"{name}_" * (name != "learned"))]
        for name, label in LABELS.items()
    ]
    return table(["Circuit", *columns.values()], rows)


def each(results):
    return ", ".join(f"{x.metrics[INDEX]:.2f}" for x in results)


def verdict(results, run):
    distances = [x.metrics[INDEX] for x in results]
    left = np.mean(distances) - macaque.SAMPLING_L1
    outcome = f"missed by {left:.2f}" if left > 0 else "met"
    units, side, _ = run.fields.shape
    lost = sum(x.metrics["units"] - x.metrics["units_kept"] for x in results)
    return f"""\
**The goal, an L1 of {macaque.SAMPLING_L1} from the macaque's suppression indices, is {outcome}.**
The seeds give {each(results)}. A perfect model of this many \
units would score {mean(results, f"{INDEX}_floor")} on average.
The fields are those of `{run.settings["algo"]}`: {units} \
units of {side} x {side} pixels, at {mean(results, "arcmin_per_pixel", ".1f")} arcmin a pixel.
Of all {units * len(results):,} units, {lost:.0f} could not be measured. The median coupling is \
{mean(results, "median_coupling")} as learned, and {mean(results, "fitted_coupling")} as fitted.
The paper's circuit removes {mean(results, "paper_denoised_percent", ".0f")} % of the noise's \
squared error on the test images."""


def main(images, work):
    run_dirs = [learn(images, work, seed) for seed in SEEDS]
    results = [surround(*pair) for pair in zip(run_dirs, SEEDS, strict=True)]
    blocks = {
        "verdict": verdict(results, cortexrun.load(run_dirs[0])),
        "size": by_circuit(results, SIZE_COLUMNS),
        "context": by_circuit(results, CONTEXT_COLUMNS),
        "weights": table(list(WEIGHT_COLUMNS.values()), [cells(results, WEIGHT_COLUMNS)]),
    }
    fill("surround.md", blocks)
    for figure in results[0].figures:
        save(results[0], figure.name, f"surround-{figure.name}")
    print(*blocks.values(), sep="\n\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(sys.argv[1], work)
