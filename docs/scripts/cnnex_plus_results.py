"""Run cnnex-plus beside its controls, and rewrite their table and figure in the manual.

python docs/scripts/cnnex_plus_results.py MNIST CIFAR10
"""

import sys

import pandas as pd
from common import fill, save, table

import cortexrun
from cortexrun_vision_cnnex.robustness.summary import gain
from cortexrun_vision_cnnex.settings import HEADLINES

MODELS = ["cnnex-plus-untuned", "cnnex-plus", "cnnex-plus-off", "cnnex-plus-shuffled"]
MODELS += ["cnn-median-tuned", "cnn-blur-tuned"]
SEEDS = {"MNIST": 3, "CIFAR-10": 3}


def cell(rows, model):
    """Spell a model's mean accuracies under the three headline conditions."""
    means = rows.groupby(["model", "noise", "level"])["accuracy"].mean()
    return " / ".join(f"{means[model, *condition]:.1f}" for condition in HEADLINES)


def main(mnist, cifar):
    found = {}
    for (name, seeds), data in zip(SEEDS.items(), (mnist, cifar), strict=True):
        result = cortexrun.run("vision-cnnex", data=data, seeds=seeds, models=MODELS)
        rows = found[name] = result.tables["accuracy"].rows
        for condition in rows.groupby(["noise", "level"]).groups:
            print(name, condition, gain(rows, "cnnex-plus", "cnn-median-tuned", condition))
        if name == "MNIST":
            save(result, "accuracy-plus", "cnnex-plus-mnist")
    path = "docs/results/cnnex-accuracy.csv"
    stored = pd.read_csv(path)
    kept = stored[~stored["model"].str.startswith("cnnex-plus") & ~stored["model"].isin(MODELS)]
    ours = [rows[rows["model"].isin(MODELS)] for rows in found.values()]
    pd.concat([kept, *ours]).round(4).to_csv(path, index=False)
    header = ["Model", *(f"{name}, {n} seeds" for name, n in SEEDS.items())]
    body = [[f"`{x}`", *(cell(rows, x) for rows in found.values())] for x in ["cnn", *MODELS]]
    fill("hu-mihalas.md", {"cnnex-plus": table(header, body)})


if __name__ == "__main__":
    main(*sys.argv[1:])
