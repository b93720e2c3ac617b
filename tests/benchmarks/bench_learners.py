"""Time to equal quality: each learner beside its peers, on whitened image patches.

    python tests/benchmarks/bench_learners.py [LEARNER ...]

It uses images/van-hateren under CORTEXRUN_DATA if that is set, and else the default photographs.
Each contender runs in a process of its own, warmed up, on a ladder of effort. It starts on the rung
where it is expected to arrive, and goes down while it reaches the target, or up until it does. A
peer that has not arrived in the time of the fastest one is beaten, and stops. A time is the best of
up to three fits. `peak` is the share of that time which our matrix products would take at the rate
that this processor reaches on large ones.
"""

import multiprocessing
import os
import sys
import tempfile
import time
import timeit
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import learner_peers as peers
import numpy as np

PATIENCE_S = 60
RETIMING_S = 4  # a fit is timed again, up to three times in all, while this much is unspent
CONVERGED_BATCHES = 2500


@dataclass
class Contender:
    """`fit(data, units, effort)`, tried at `effort` and at whole powers of `rung` times that."""

    fit: object
    effort: int
    rung: float = 1.15


@dataclass
class Job:
    """`reference` gives the quality to reach, within `tolerance`: contenders and their efforts.

    `ours` maps a label's suffix to the steps expected and any settings that differ from defaults.
    """

    units: int
    goal: int
    quality: object
    tolerance: float
    reference: dict
    ours: dict
    peers: dict
    held_out: bool = False


def layer_job(algo, steps, **others):
    """Both sides run at the default batch and at a larger one, which suits both."""
    large = peers.scaled(algo, 4)
    plain = {
        "plain PyTorch, batch 1024": Contender(peers.plain_torch(algo, **large), steps // 4),
        "plain PyTorch": Contender(peers.plain_torch(algo), steps),
    }
    ours = {"": (steps, {}), ", batch 1024": (steps // 4, large)}
    reference = {"plain PyTorch": 4000, "ours": None}
    return Job(200, 3, peers.layer_quality(algo), 0.02, reference, ours, plain | others, True)


JOBS = {
    "ica": Job(
        units=150,
        goal=3,
        quality=peers.ica_quality,
        tolerance=0.005,
        reference={"scikit-learn, one thread": 200, "ours": None},
        ours={"": (230, {})},
        peers={
            "scikit-learn, one thread": Contender(peers.sklearn_ica_on_one_thread, 100),
            "scikit-learn": Contender(peers.sklearn_ica, 85),
            "picard": Contender(peers.picard_ica, 50, 1.3),
        },
    ),
    "kmeans": Job(
        units=200,
        goal=3,
        quality=peers.kmeans_quality,
        tolerance=0.005,
        reference={"scikit-learn": 300, "ours": None},
        ours={"": (54, {})},
        peers={
            "scikit-learn": Contender(peers.sklearn_kmeans, 15, 1.07),
            "scikit-learn-intelex": Contender(peers.intel_kmeans, 15, 1.07),
            "faiss": Contender(peers.faiss_kmeans, 15, 1.07),
            "scikit-learn mini-batch": Contender(peers.minibatch_kmeans, 3, 1.4),
        },
    ),
    "sparse-coding": Job(
        units=200,
        goal=10,
        quality=peers.coding_quality,
        tolerance=0.0,
        reference={"SPAMS": 1000},
        ours={"": (200, {})},
        peers={
            "SPAMS": Contender(peers.spams_coding, 1000),
            "scikit-learn": Contender(peers.sklearn_coding, 300, 1.5),
        },
        held_out=True,
    ),
    "sparse-autoencoder": layer_job("sparse-autoencoder", 3480),
    "sparse-rbm": layer_job("sparse-rbm", 3480, learnergy=Contender(peers.learnergy_rbm, 2, 2)),
}


def contenders(algo):
    job = JOBS[algo]
    return job.peers | {
        f"ours{suffix}{note}": Contender(peers.ours(algo, precision=precision, **settings), steps)
        for precision, note in (("auto", ""), ("float32", ", float32"))
        for suffix, (steps, settings) in job.ours.items()
    }


def patches(path):
    import torch

    from cortexrun.interfaces.experiment import build

    settings = {"preset": "paper", "intensity": "log", "components": 150, "samples": 105_000}
    if real := os.environ.get("CORTEXRUN_DATA"):
        settings["data"] = Path(real, "images/van-hateren")
    run = build("vision-rf", settings | {"seed": 100})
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


def peak_megabytes():
    """Return this process's peak resident memory since the last call (Linux)."""
    status = Path("/proc/self/status").read_text()
    Path("/proc/self/clear_refs").write_text("5")
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


@dataclass
class Fit:
    """One contender at one effort. `flops` counts matrix products, by their number type."""

    effort: int | None
    seconds: float
    megabytes: float
    quality: np.ndarray
    flops: dict = field(default_factory=dict)

    def reaches(self, target):
        return bool((self.quality <= target).all())


class Trials:
    """A warmed-up contender, which fits at each effort once."""

    def __init__(self, algo, name, path, known=None):
        warnings.simplefilter("ignore")
        self.job, self.contender, self.name = JOBS[algo], contenders(algo)[name], name
        self.data, self.fits = dict(np.load(path)), {known.effort: known} if known else {}
        self.contender.fit(self.data["train"][:5000], self.job.units, 2)

    def timed(self, effort):
        time.sleep(0.2)  # the threads of numpy's BLAS spin for a while after their last product
        start = time.perf_counter()
        weights = self.contender.fit(self.data["train"], self.job.units, effort)
        return weights, time.perf_counter() - start

    def at(self, effort):
        if effort not in self.fits:
            peak_megabytes()
            weights, seconds = self.timed(effort)
            memory = peak_megabytes()
            quality = self.job.quality(
                weights, self.data["held_out" if self.job.held_out else "train"]
            )
            self.fits[effort] = Fit(effort, seconds, memory, np.array(quality))
        return self.fits[effort]

    def climb(self, target, patience):
        """Return the fit on the lowest rung that reaches the target, or the last one tried."""
        fit, rung = self.at(self.contender.effort), self.contender.rung
        while fit.reaches(target) and fit.effort > 1:
            lower = self.at(min(fit.effort - 1, round(fit.effort / rung)))
            if not lower.reaches(target):
                break
            fit = lower
        top = 8 * self.contender.effort
        while not fit.reaches(target) and fit.seconds < patience and fit.effort < top:
            fit = self.at(max(fit.effort + 1, round(fit.effort * rung)))
        return fit

    def confirmed(self, fit):
        spent = fit.seconds
        for _ in range(2):
            if spent < RETIMING_S:
                seconds = self.timed(fit.effort)[1]
                fit.seconds, spent = min(fit.seconds, seconds), spent + seconds
        if self.name.startswith("ours"):
            fit.flops = counted(self.contender.fit, self.data["train"], self.job.units, fit.effort)
        return fit


def once(algo, name, path, effort):
    return Trials(algo, name, path).at(effort)


def race(algo, name, path, target, patience, known=None):
    trials = Trials(algo, name, path, known)
    fit = trials.climb(target, patience)
    return trials.confirmed(fit) if fit.reaches(target) else fit


def counted(function, *arguments):
    """Run a function, and return the floating-point operations in its products, by number type."""
    from torch.utils._python_dispatch import TorchDispatchMode

    flops = Counter()

    class Products(TorchDispatchMode):
        def __torch_dispatch__(self, kernel, types, args=(), kwargs=None):
            result = kernel(*args, **kwargs or {})
            if kernel.overloadpacket.__name__ in ("mm", "bmm", "_linear_pointwise"):
                flops[str(result.dtype)] += 2 * result.numel() * args[0].shape[-1]
            return result

    with Products():
        function(*arguments)
    return dict(flops)


def peak_rates():
    """Return the operations a second of large matrix products, in each type that we use here."""
    import torch

    from cortexrun import hardware

    rates = {}
    for dtype in {torch.float32, hardware.low_precision(torch.device("cpu"))}:
        square = torch.ones(2048, 2048, dtype=dtype)
        seconds = min(timeit.repeat(partial(hardware.matmul, square, square), number=1, repeat=8))
        rates[str(dtype)] = 2 * 2048**3 / seconds
    return rates


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def show(name, fit, target, fastest=None, rates=None):
    ratio = f"{fastest / fit.seconds:.1f}x" if fastest and fit.reaches(target) else ""
    share = sum(count / rates[dtype] for dtype, count in fit.flops.items()) / fit.seconds
    print(
        f"  {name:28}{fit.seconds:7.2f} s {ratio:>6} {f'{share:.0%}' if share else '':>5} "
        f"{fit.megabytes:5.0f} MB {fit.effort or '':>6}  {numbers(fit.quality)}"
        + ("" if fit.reaches(target) else "  target missed"),
        flush=True,
    )


def numbers(quality):
    return ", ".join(f"{x:.5g}" for x in quality)


def compare(algo, path, rates):
    job = JOBS[algo]
    known = {name: apart(once, algo, name, path, x) for name, x in job.reference.items()}
    best = np.min([fit.quality for fit in known.values()], axis=0)
    target = best + job.tolerance * np.abs(best) + 1e-9
    print(f"\n{algo}: goal {job.goal}x, at a quality of {numbers(target)} or lower")
    print(f"{'time':>39}  ratio  peak   memory effort  quality", flush=True)
    fastest = None
    for name in contenders(algo):
        rival = name in job.peers
        patience = (fastest or PATIENCE_S) if rival else PATIENCE_S / 6
        fit = apart(race, algo, name, path, target, patience, known.get(name))
        if rival and fit.reaches(target):
            fastest = min(fit.seconds, fastest or fit.seconds)
        show(name, fit, target, None if rival else fastest, rates)
    show("ours, default steps", known.get("ours") or apart(once, algo, "ours", path, None), target)


def match_converged_spams(path):
    """Check that we can also reach what SPAMS reaches when it is given much longer."""
    spams = apart(once, "sparse-coding", "SPAMS", path, CONVERGED_BATCHES)
    print(f"  and at the quality of SPAMS after {CONVERGED_BATCHES:,} batches:")
    show("SPAMS", spams, spams.quality)
    show("ours", apart(match, path, spams.quality), spams.quality)


def match(path, target):
    trials = Trials("sparse-coding", "ours", path)
    trials.contender = replace(trials.contender, effort=400, rung=1.4)
    return trials.climb(target, PATIENCE_S / 6)


def main(algos):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "patches.npz")
        print(apart(patches, path))
        rates = apart(peak_rates)
        print("Peak:", ", ".join(f"{x / 1e9:.0f} GFLOP/s in {k}" for k, x in sorted(rates.items())))
        for algo in algos or JOBS:
            compare(algo, path, rates)
            if algo == "sparse-coding":
                match_converged_spams(path)


if __name__ == "__main__":
    main(sys.argv[1:])
