"""Lateral connections: speed beside plain PyTorch, and the studies that the manual quotes.

    python tests/benchmarks/bench_cnnex.py speed    [--data mnist] [--threads 1 2]
    python tests/benchmarks/bench_cnnex.py scaling  [--threads 2]
    python tests/benchmarks/bench_cnnex.py table2   [--device cuda] [--tiny]
    python tests/benchmarks/bench_cnnex.py readings [--data cifar10]

`--data` is a name or a folder, as for the command. Times on one thread are CPU time, and the others
need an idle machine. `--out FILE` also writes the table as CSV. To hold numba to AVX2, set an empty
NUMBA_CPU_FEATURES as well as NUMBA_CPU_NAME=haswell.
"""

import argparse
import itertools
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import get_args
from unittest import mock

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits
from torch import nn
from torch.nn import functional

import cortexrun
from cortexrun_vision_cnnex import add_laterals, corrupt
from cortexrun_vision_cnnex.cnn import training
from cortexrun_vision_cnnex.cnn.training import Recipe
from cortexrun_vision_cnnex.data import sets
from cortexrun_vision_cnnex.laterals.batches import accuracy, outputs
from cortexrun_vision_cnnex.laterals.hebbian import pair_counts
from cortexrun_vision_cnnex.robustness import strengths
from cortexrun_vision_cnnex.robustness.fast_laterals import FastModulation
from cortexrun_vision_cnnex.robustness.network_cache import NetworkCache
from cortexrun_vision_cnnex.robustness.summary import heading
from cortexrun_vision_cnnex.settings import (
    CONDITIONS,
    HEADLINES,
    STRENGTHS,
    Regulariser,
    Training,
)

GOAL_SECONDS = 300
DEVELOPMENT_SEEDS = (100, 101)


class Ours:
    """The four stages, as the command runs them."""

    def __init__(self, images):
        self.set = images

    def train(self, epochs):
        split, recipe = self.set.train, Recipe(Training(epochs=epochs), "none", 1)
        self.net = training.train(split.images, split.labels, self.set.classes, recipe)

    def learn(self):
        self.weights = strengths.learn_weights(self.net, self.set.train.images)

    def choose(self):
        laterals = {name: FastModulation(weight) for name, weight in self.weights.items()}
        images, labels = self.set.noisy_validation, self.set.validation.labels
        self.model = strengths.with_best_strengths(self.net, laterals, images, labels)

    def test(self, images):
        return [accuracy(x, images, self.set.test.labels) for x in (self.net, self.model)]


class Plain:
    """The same in float32 PyTorch, channels-last, with the same reuse of drives in the search."""

    def __init__(self, images):
        self.set = images
        pixels = images.train.images[:5000] / 255
        self.mean, self.spread = (
            f(pixels, (0, 2, 3), keepdim=True) for f in (torch.mean, torch.std)
        )

    def batches(self, images, size=64):
        for batch in images.split(size):
            yield ((batch / 255 - self.mean) / self.spread).to(memory_format=torch.channels_last)

    def train(self, epochs):
        torch.manual_seed(1)
        channels, side, _ = self.set.train.images.shape[1:]
        features = 20 * ((side - 12) // 4) ** 2
        self.first = nn.Sequential(nn.Conv2d(channels, 10, 5), nn.ReLU(True))
        self.second = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(10, 20, 5), nn.ReLU(True))
        dense = nn.Linear(features, 50), nn.ReLU(), nn.Linear(50, self.set.classes)
        self.head = nn.Sequential(nn.MaxPool2d(2), nn.Flatten(), *dense)
        self.net = nn.Sequential(self.first, self.second, self.head)
        self.net.to(memory_format=torch.channels_last)
        optimiser = torch.optim.SGD(self.net.parameters(), lr=0.01, momentum=0.5, fused=True)
        for _ in range(epochs):
            split = self.set.train[torch.randperm(len(self.set.train.labels))]
            for x, y in zip(self.batches(split.images), split.labels.split(64), strict=True):
                optimiser.zero_grad()
                functional.cross_entropy(self.net(x), y).backward()
                optimiser.step()

    @torch.no_grad()
    def learn(self):
        totals = [[0, 0], [0, 0]]
        for x in self.batches(self.set.train.images):
            maps = [first := self.first(x), self.second(first)]
            for total, f, reach in zip(totals, maps, (3, 1), strict=True):
                shape = (f.shape[1], f.shape[1], 2 * reach + 1, 2 * reach + 1)
                total[0] += torch.nn.grad.conv2d_weight(f, shape, f, padding=reach)
                total[1] += f.sum((0, 2, 3))
        self.weights = []
        for (products, sums), f, reach in zip(totals, maps, (3, 1), strict=True):
            pairs = len(self.set.train.labels) * pair_counts(*f.shape[2:], reach).float()
            means = sums / pairs[reach, reach]
            weight = (products / pairs / torch.outer(means, means)[..., None, None] - 1).nan_to_num(
                0
            )
            weight[..., reach, reach] = 0
            self.weights.append(weight.to(memory_format=torch.channels_last))

    def modulated(self, f, layer, alphas):
        drive = functional.conv2d(f, self.weights[layer], padding="same")
        return (f.addcmul(f, drive, value=alpha) for alpha in alphas)

    def predictions(self, x, firsts, seconds):
        return torch.stack(
            [
                self.head(second).argmax(1)
                for first in self.modulated(self.first(x), 0, firsts)
                for second in self.modulated(self.second(first), 1, seconds)
            ]
        )

    @torch.no_grad()
    def choose(self):
        found = [
            self.predictions(x, STRENGTHS, STRENGTHS)
            for x in self.batches(self.set.noisy_validation)
        ]
        correct = (torch.cat(found, dim=1) == self.set.validation.labels).sum(dim=1)
        self.alphas = list(itertools.product(STRENGTHS, repeat=2))[correct.argmax()]

    @torch.no_grad()
    def test(self, images):
        found = [
            torch.cat(
                [self.net(x).argmax(1)[None], self.predictions(x, self.alphas[:1], self.alphas[1:])]
            )
            for x in self.batches(images)
        ]
        return (
            100 * (torch.cat(found, dim=1) == self.set.test.labels).float().mean(dim=1)
        ).tolist()


def use(threads):
    """Give every library this many threads, and return a function that times a call."""
    threadpool_limits(threads)
    torch.set_num_threads(threads)
    clock = time.process_time if threads == 1 else time.perf_counter

    def timed(function, *arguments):
        start = clock()
        function(*arguments)
        return clock() - start

    return timed


def apart(function, *arguments):
    """Return a function's row of figures from a process of its own, with its peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(with_peak, function, *arguments).result()


def with_peak(function, *arguments):
    row, unit = function(*arguments), 2**20 if sys.platform == "darwin" else 2**10
    return row | {"peak (MB)": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // unit}


def whole_job(kind, source, threads):
    timed, images = use(threads), sets.load(source)
    noisy = [images.noisy(condition) for condition in CONDITIONS]
    few = {"train": images.train[:400], "validation": images.validation[:100]}
    warm = kind(replace(images, **few))  # compile, and fill the libraries' caches
    warm.train(1), warm.learn(), warm.choose()
    side, scores = kind(images), []
    row = {
        "train (s)": timed(side.train, 10),
        "learn (s)": timed(side.learn),
        "choose (s)": timed(side.choose),
        "test (s)": timed(lambda: scores.extend(side.test(x) for x in noisy)),
    }
    quality = {"cnn clean": scores[0][0], "cnnex spn 0.5": scores[-1][1]}
    return {
        "threads": threads,
        "side": kind.__name__,
        **row,
        "all (s)": sum(row.values()),
    } | quality


def speed(source, threads):
    """Time one network of Table 2, with and without laterals, from training to testing."""
    real = os.environ.get("CORTEXRUN_DATA")
    source = source or (f"{real}/mnist" if real else "mnist")
    for count in threads:
        ours, plain = (apart(whole_job, kind, source, count) for kind in (Ours, Plain))
        yield ours | {"ratio": plain["all (s)"] / ours["all (s)"]}
        yield plain | {"ratio": 1.0}


def at_size(count, threads):
    timed, digits = use(threads), sets.load("digits")
    ours = Ours(digits)
    ours.train(3), ours.learn(), ours.choose()
    add_laterals(ours.net, digits.train.images[:64])
    images = digits.train.images[torch.arange(count) % len(digits.train.images)]
    return {
        "threads": threads,
        "images": count,
        "the paper's rule (s)": timed(strengths.learn_weights, ours.net, images),
        "add_laterals (s)": timed(add_laterals, ours.net, images),
        "testing cnnex (s)": timed(outputs, ours.model, images),
    }


def scaling(_, threads):
    """Time lateral learning and testing on a tenth of the paper's images, on all, and ten times."""
    for count in (5_400, 54_000, 540_000):
        yield apart(at_size, count, max(threads))


def write_simulated(folder, sizes, colour):
    """Write displaced copies of the offline digits in the shape and format of a paper's set."""
    digits, generator = sets.load("digits"), torch.Generator().manual_seed(0)
    folder.mkdir()
    for name, split, size in zip(
        ("train", "test"), (digits.train, digits.test), sizes, strict=True
    ):
        chosen = split[torch.randint(len(split.labels), (size,), generator=generator)]
        shifts = itertools.cycle(itertools.product(range(-2, 3), repeat=2))
        moved = torch.cat([x.roll(next(shifts), (2, 3)) for x in chosen.images.split(20)])
        labels = chosen.labels.byte()
        if colour:
            pixels = functional.pad(moved, [2] * 4).repeat(1, 3, 1, 1).flatten(1)
            files = [f"data_batch_{i}" for i in range(1, 6)] if name == "train" else ["test_batch"]
            records = torch.cat([labels[:, None], pixels], dim=1).chunk(len(files))
            for file, part in zip(files, records, strict=True):
                part.numpy().tofile(folder / f"{file}.bin")
        else:
            for kind, x in (("images-idx3", moved[:, 0]), ("labels-idx1", labels)):
                header = bytes([0, 0, 8, x.ndim]) + np.array(x.shape, ">u4").tobytes()
                (folder / f"{name}-{kind}-ubyte").write_bytes(header + x.numpy().tobytes())


def table2(device, tiny):
    """Time a job of Table 2's size, controls included, on simulated data and an empty cache."""
    sized = {"mnist-sized": (60_000, 10_000), "cifar-sized": (50_000, 10_000)}
    settings = {"seeds": 10, "regulariser": get_args(Regulariser), "models": [], "device": device}
    if tiny:
        sized = dict.fromkeys(sized, (640, 64))
        settings |= {"seeds": 1, "regulariser": ["wd"], "learning_rate": 0.05}
    rows = []
    with tempfile.TemporaryDirectory() as work, mock.patch.dict(os.environ, CORTEXRUN_CACHE=work):
        for name, sizes in sized.items():
            write_simulated(Path(work, name), sizes, colour=name == "cifar-sized")
            start = time.perf_counter()
            result = cortexrun.run("vision-cnnex", data=Path(work, name), **settings)
            row = {"simulated set": name, "all (s)": time.perf_counter() - start}
            row |= {f"{stage} (s)": x for stage, x in result.seconds.items()}
            rows.append(row | {k: result.metrics[k] for k in ("cnn/wd/clean", "cnnex/wd/spn_0.5")})
    print(pd.DataFrame(rows).round(2).to_string(index=False))
    networks = len(sized) * settings["seeds"] * len(settings["regulariser"])
    goal = "a tiny job, to which no goal applies" if tiny else f"the goal is {GOAL_SECONDS} s"
    seconds = sum(row["all (s)"] for row in rows)
    print(f"Table 2: {networks} networks in {seconds:.1f} s on {result.device}; {goal}.")


def on_validation(model, images):
    split = images.validation
    return {heading(x): accuracy(model, corrupt(split.images, *x), split.labels) for x in HEADLINES}


def readings(source):
    """Try what the paper leaves open, on validation images and seeds that are not reported."""
    images = sets.load(source or "cifar10")
    for reading in (
        {},
        {"short_batch": "drop"},
        {"scaling": "half"},
        {"scaling": "within"},
        {"padding": 2},
    ):
        for seed in DEVELOPMENT_SEEDS:
            net = NetworkCache(images).network("cnn", Recipe(Training(**reading), "none", seed), {})
            label = ", ".join(f"{name} {x}" for name, x in reading.items()) or "default"
            yield {"reading": label, "seed": seed} | on_validation(net, images)


def main():
    timings = {study.__name__: study for study in (speed, scaling)}
    studies = {study.__name__: study for study in (readings,)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("study", choices=[*timings, "table2", *studies], nargs="?", default="speed")
    parser.add_argument("--data")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--out")
    arguments = parser.parse_args()
    if arguments.study == "table2":
        table2(arguments.device, arguments.tiny)
        return
    use(1)
    if arguments.study in timings:
        rows = timings[arguments.study](arguments.data, arguments.threads)
    else:
        rows = studies[arguments.study](arguments.data)
    table = pd.DataFrame(rows).round(2)
    print(table.to_string(index=False))
    if arguments.out:
        table.to_csv(arguments.out, index=False)


if __name__ == "__main__":
    main()
