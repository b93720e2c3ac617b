"""Each learner at its default settings, against the time that its peers need for equal quality.

    python tests/benchmarks/bench_learners.py [LEARNER ...]

It uses images/van-hateren under CORTEXRUN_DATA if that is set, and else the default photographs.
Each contender runs warmed up, in a process of its own. A peer's iterations are raised or lowered in
steps, and it is timed at the fewest that reach our quality. A missing peer is skipped.
"""

import multiprocessing
import os
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import learner_peers as peers
import numpy as np
from workloads import clock

PATIENCE_S = 40  # a peer that has not arrived in a fit this long is given no more iterations
RETIMING_S = 4  # a quicker fit than this is timed as the best of three


@dataclass
class Peer:
    """`fit(data, units, iterations)`, tried at `iterations` times whole powers of `factor`.

    It has arrived when its quality is within `tolerance` of ours, as a share.
    """

    fit: object
    iterations: int
    tolerance: float
    factor: float = 1.15


@dataclass
class Job:
    """`quality(weights, data)` gives numbers of which lower is better."""

    units: int
    quality: object
    peers: dict
    held_out: bool = True


def layer_job(algo, rate, steps):
    """Plain PyTorch runs textbook descent at the batch size that suits it, and then our recipe."""
    textbook = {"favour_strong": False, "relative_rate": False, "momentum": 0.9}
    textbook |= {"batch_size": 1024, "learning_rate": rate}
    contenders = {
        "plain PyTorch": Peer(peers.plain_torch(algo, **textbook), 900, 0.02),
        "plain PyTorch with our draws and rate": Peer(peers.plain_torch(algo), steps, 0.02),
    }
    return Job(200, peers.layer_quality(algo), contenders)


JOBS = {
    "ica": Job(
        150,
        peers.ica_quality,
        {
            "scikit-learn": Peer(peers.sklearn_ica_on_one_thread, 100, 0.005),
            "picard": Peer(peers.picard_ica, 50, 0.005, 1.3),
        },
        held_out=False,
    ),
    "kmeans": Job(
        200,
        peers.kmeans_quality,
        {
            "scikit-learn, to our inertia": Peer(peers.sklearn_kmeans, 50, 0, 2),
            "scikit-learn": Peer(peers.sklearn_kmeans, 14, 0.005, 1.07),
            "scikit-learn mini-batch": Peer(peers.minibatch_kmeans, 3, 0.005, 2),
            "scikit-learn-intelex": Peer(peers.intel_kmeans, 14, 0.005, 1.07),
            "faiss": Peer(peers.faiss_kmeans, 14, 0.005, 1.07),
        },
        held_out=False,
    ),
    "sparse-coding": Job(200, peers.coding_quality, {"SPAMS": Peer(peers.spams_coding, 2000, 0)}),
    "matching-pursuit": Job(
        200, peers.pursuit_quality, {"SPAMS": Peer(peers.spams_pursuit, 1300, 0)}
    ),
    "sparse-autoencoder": layer_job("sparse-autoencoder", 1.2, 800),
    "sparse-rbm": layer_job("sparse-rbm", 2.0, 450),
}


def patches(path):
    import torch

    from cortexrun.interfaces.experiment import build

    settings = {"preset": "paper", "intensity": "log", "patch_size": 16, "components": 150}
    if real := os.environ.get("CORTEXRUN_DATA"):
        settings["data"] = Path(real, "images/van-hateren")
    run = build("vision-rf", settings | {"samples": 105_000, "seed": 100})
    data = run.training_set().prepare(run.whitening(), torch.device("cpu")).problem.data.numpy()
    held_out, train = np.split(np.random.default_rng(0).permutation(data), [5000])
    # ICA's peers are told that their data is white, so it must be exactly so.
    mean = train.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(train.T, bias=True))
    matrix = np.float32(axes / np.sqrt(variances) @ axes.T)
    np.savez(path, train=(train - mean) @ matrix, held_out=(held_out - mean) @ matrix)
    return (
        f"{len(train):,} x {train.shape[1]} from {run.data[0]}, {torch.get_num_threads()} threads"
    )


def trial(job, fit, path):
    """Return a function from iterations to a fit's seconds and quality."""
    warnings.simplefilter("ignore")
    data = dict(np.load(path))
    fit(data["train"][:5000], job.units, 2)

    @cache
    def at(iterations):
        times = []
        while len(times) < 3 and sum(times) < RETIMING_S:
            start = clock()
            weights = fit(data["train"], job.units, iterations)
            times.append(clock() - start)
        judged = data["held_out" if job.held_out else "train"]
        return min(times), np.array(job.quality(weights, judged))

    return at


def ours(algo, path):
    return trial(JOBS[algo], peers.ours(algo, precision="float32"), path)(None)


def race(algo, name, path, quality):
    """Return a peer's fewest iterations, their seconds and quality, and whether it arrived."""
    peer = JOBS[algo].peers[name]
    at, count = trial(JOBS[algo], peer.fit, path), peer.iterations

    def arrives(iterations):
        return (at(iterations)[1] <= quality + peer.tolerance * np.abs(quality)).all()

    while (
        arrives(count)
        and count > 1
        and arrives(fewer := min(count - 1, round(count / peer.factor)))
    ):
        count = fewer
    while not arrives(count) and at(count)[0] < PATIENCE_S and count < 4 * peer.iterations:
        count = max(count + 1, round(count * peer.factor))
    return count, *at(count), arrives(count)


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def show(name, seconds, quality, remark=""):
    numbers = ", ".join(f"{x:.5g}" for x in quality)
    print(f"  {name:40}{seconds:7.2f} s  {numbers:32}{remark}", flush=True)


def compare(algo, path):
    print(f"\n{algo}")
    seconds, quality = apart(ours, algo, path)
    show("ours, float32", seconds, quality)
    for name in JOBS[algo].peers:
        try:
            count, theirs, reached, arrived = apart(race, algo, name, path, quality)
        except ModuleNotFoundError as error:
            print(f"  {name}: skipped, since {error.name} is not installed")
            continue
        ratio = (
            f"{theirs / seconds:.1f}x" if arrived else f"over {theirs / seconds:.1f}x: not there"
        )
        show(name, theirs, reached, f"{ratio} at {count} iterations")


def main(algos):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "patches.npz")
        print(apart(patches, path))
        for algo in algos or JOBS:
            compare(algo, path)


if __name__ == "__main__":
    main(sys.argv[1:])
