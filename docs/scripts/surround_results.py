"""Write the table of docs/surround.md, redraw its figures, and print the numbers that it quotes.

python docs/scripts/surround_results.py VAN_HATEREN_CROPS
"""

import sys
import tempfile
from pathlib import Path

from common import fill, mean, save, table

import cortexrun
from cortexrun_vision_cnnex.surround.findings import LABELS
from cortexrun_vision_cnnex.surround.summary import CONTEXT_COLUMNS, SIZE_COLUMNS

SEEDS = range(100, 105)
INDEX = "suppression_index_l1"


def learn(images, work, seed):
    """Return the folder of a run of vision-rf on the even half of the images."""
    run = cortexrun.run("vision-rf", data=images, half="even", seed=seed, probe=False)
    return run.save(Path(tempfile.mkdtemp(dir=work)), report=False)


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


def main(images, work):
    results = [surround(learn(images, work, seed), seed) for seed in SEEDS]
    fill("surround.md", {"size": by_circuit(results, SIZE_COLUMNS)})
    for name in ("macaque", "connections"):
        save(results[0], name, f"surround-{name}")
    print("Index L1 by seed:", *(f"{x.metrics[INDEX]:.2f}" for x in results))
    print("Its sampling floor:", mean(results, f"{INDEX}_floor"))
    print(by_circuit(results, CONTEXT_COLUMNS))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(sys.argv[1], work)
