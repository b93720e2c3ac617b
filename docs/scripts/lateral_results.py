"""Score pretrained networks with and without laterals, and rewrite their tables in the manual.

    python docs/scripts/lateral_results.py PHOTOGRAPHS WORK [resnet18 resnet50 vit]

PHOTOGRAPHS holds images of 224 x 224, each named by its ImageNet class, as 002.jpg. In sorted
order, the laterals learn from the first, third, fifth and so on, and the others are scored. WORK
keeps each model's answers, so that a run resumes.
"""

import argparse
import time
from functools import cache, partial
from pathlib import Path

import networks
import numpy as np
import torch
from common import fill, table
from PIL import Image
from torch import nn

from cortexrun_vision_cnnex import add_laterals, corrupt
from cortexrun_vision_cnnex.laterals import search
from cortexrun_vision_cnnex.laterals.attach import SEARCH_NOISE
from cortexrun_vision_cnnex.laterals.batches import batches, outputs
from cortexrun_vision_cnnex.robustness.filters import FILTER_SIZES, filtered

MAIN = [("none", 0), ("awgn", 0.1), ("awgn", 0.2), ("awgn", 0.3), ("spn", 0.1)]
OTHERS = [("awgn", 0.03), ("spn", 0.01), ("spn", 0.3), ("impulse", 0.1), ("speckle", 0.2)]
OTHERS += [
    ("speckle", 0.6),
    ("blotches", 0.1),
    ("occlusion", 0.2),
    ("blur", 1.5),
    ("contrast", 0.7),
]
NAMES = {"none": "Clean", "awgn": "Gaussian", "spn": "Salt and pepper"}
STUDIES = {  # the network, one in how many photographs is scored, and its controls
    "resnet18": (networks.build, 1, ["shuffled", "median", "blur"]),
    "resnet50": (networks.resnet50, 1, ["median", "blur"]),
    "vit": (networks.vit, 2, []),
}


class Filtered(nn.Module):
    """A network behind a filter, whose settings are searched as those of laterals are."""

    def __init__(self, net, kind):
        super().__init__()
        self.net, self.kind = net, kind
        self.register_buffer("size", torch.zeros(()))
        self.register_buffer("strength", torch.zeros(()))

    def forward(self, x):
        return self.net(filtered(x, self.kind, float(self.size)) if self.strength else x)


def read(files):
    """Return uint8 images (n, 3, 224, 224) and their classes."""
    images = np.stack([Image.open(file).convert("RGB") for file in files])
    return torch.from_numpy(images).permute(0, 3, 1, 2), torch.tensor([int(x.stem) for x in files])


def build(net, images, name):
    """Return the network with laterals or with a control, and print what the search chose."""
    start = time.process_time()
    if name == "plain":
        return net
    if name in FILTER_SIZES:
        model, sample = Filtered(net, name), search.Sample(0)
        list(sample.drawn_from(batches(images)))
        scores = search.fidelity(model, sample.images(), SEARCH_NOISE["context"], 0)
        chosen = search.best_settings(model, {"size": FILTER_SIZES[name], "strength": [1]}, scores)
        search.apply(model, chosen | {"strength": 1})  # shown even where no filter would do better
    else:
        model = add_laterals(net, images, wiring="learned" if name == "laterals" else name)
        chosen = model.chosen
    print(f"{name}: {chosen}, in {time.process_time() - start:.0f} CPU-seconds", flush=True)
    return model


def print_times(net, model, images):
    """Print the least CPU time of three, with and without laterals, on clean and noisy images."""
    for condition in (MAIN[0], MAIN[2], MAIN[4]):
        batch, seconds = corrupt(images[:18], *condition), {net: [], model: []}
        for which in [net, model] * 3:
            start = time.process_time()
            outputs(which, batch)
            seconds[which].append(time.process_time() - start)
        print(condition, f"{min(seconds[model]) / min(seconds[net]):.2f} times the plain network's")


def study(name, files, work):
    """Return a network's table."""
    load, every, controls = STUDIES[name]
    learning, _ = read(files[0::2])
    images, labels = read(files[1::2][::every])
    models = cache(partial(build, load().to(memory_format=torch.channels_last), learning))

    def correct(model, condition):
        path = work / f"{name}-{model}-{condition[0]}-{condition[1]}.npy"
        if not path.exists():
            scores = outputs(models(model), corrupt(images, *condition, seed=1))
            np.save(path, scores.argmax(dim=1) == labels)
        return 100.0 * np.load(path)

    rows = []
    for condition in MAIN + OTHERS if name == "resnet18" else MAIN:
        plain, ours = correct("plain", condition), correct("laterals", condition)
        gain, margin = np.mean(ours - plain), 1.96 * np.std(ours - plain, ddof=1) / len(ours) ** 0.5
        kind, level = condition
        row = [f"{NAMES.get(kind, kind.capitalize())} {level or ''}".strip()]
        row += [f"{plain.mean():.1f}", f"{ours.mean():.1f}", f"{gain:+.1f} ± {margin:.1f}"]
        row += [
            f"{correct(x, condition).mean():.1f}" if condition in MAIN else "" for x in controls
        ]
        print(row, flush=True)
        rows.append(row)
    if name == "resnet18":
        print_times(models("plain"), models("laterals"), images)
    return table(["Images", "Plain", "Laterals", "Gain", *map(str.capitalize, controls)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photographs", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("networks", nargs="*", default=list(STUDIES))
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    for network in given.networks:
        found = study(network, sorted(given.photographs.glob("*.jpg")), given.work)
        fill("pretrained-networks.md", {network: found})
