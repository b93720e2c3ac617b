"""Write the tables of docs/probe.md, and redraw its figures.

    python docs/scripts/probe_results.py WORK_FOLDER

It needs `pip install transformers`, and downloads two networks from huggingface.co.
"""

import sys
from pathlib import Path

from common import fill, mean, runs, save, table

import cortexrun
from cortexrun.toolkit import text

NETWORKS = {
    "resnet": ("vision-rf", "build", ["act1", "layer1", "layer2", "layer3"]),
    "whisper": ("audio-a1", "Whisper", ["conv1", "conv2", "layers.1", "layers.3"]),
}
LEARNERS = ("matching-pursuit", "sparse-coding", "kmeans", "ica", "random")
MEASURES = {
    "circular_variance_l1": "Circular variance",
    "half_bandwidth_l1": "Half bandwidth",
    "orthogonal_to_preferred_l1": "Orthogonal ratio",
    "sf_selectivity_l1": "Frequency index",
    "tuning_l1": "Mean",
}


def layers(work, name):
    """Probe a network unless the work folder holds it. Each cell is trained (untrained)."""
    sense, build, recorded = NETWORKS[name]
    if not (work / name).exists():
        model = f"docs/scripts/networks.py:{build}"
        cortexrun.run("probe", sense=sense, model=model, layer=recorded, out=work / name)
    result = cortexrun.load(work / name)
    medians = result.tables["layers"].rows.set_index(["Layer", "Weights"]).iloc[:, 2:]
    rows = [
        [f"`{layer}`", *(f"{text(x)} ({text(y)})" for x, y in medians.loc[layer].T.to_numpy())]
        for layer in recorded
    ]
    return result, table(["Layer", *medians], rows)


def learners(work):
    """Score each learner's simple units, as the mean of three seeds."""
    rows = []
    for algo, response in [*((x, "rate") for x in LEARNERS), (LEARNERS[0], "code")]:
        results = runs(
            "vision-rf", work / f"{algo}-{response}", range(3), algo=algo, response=response
        )
        label = f"`{algo}`" + (", its own code" if response == "code" else "")
        rows.append([label, *(mean(results, name) for name in MEASURES)])
    rows.append(["Floor", *(mean(results, f"{name}_floor") for name in MEASURES)])
    return table(["L1 distance", *MEASURES.values()], rows)


def main(work):
    """Fill the page."""
    (resnet, vision), (_, hearing) = (layers(work, name) for name in NETWORKS)
    save(resnet, "layers", "probe-resnet")
    fill("probe.md", {"resnet": vision, "whisper": hearing, "learners": learners(work)})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
