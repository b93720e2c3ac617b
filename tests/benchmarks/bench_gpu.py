"""The GPU goals, on one device and with no outside data.

    python tests/benchmarks/bench_gpu.py [learners] [sweep] [cnnex] [--workers N]
    python tests/benchmarks/bench_gpu.py --device cpu --tiny    # only shows that the code runs

The data is patches of the default photographs, at the size and settings of `--preset paper`.
"""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

import eager_learners
import learner_peers as peers
import numpy as np
import pandas as pd
import torch

import cortexrun
from cortexrun import hardware
from cortexrun.interfaces.experiment import build
from cortexrun.learners.model import fit_model, fit_models
from cortexrun.senses import sense as senses

ALGOS = ("ica", "kmeans", "sparse-coding", "sparse-autoencoder", "sparse-rbm")
SENSE, PAPER_MODELS, GOAL_RATIO, GOAL_MINUTES = "vision-rf", 60_000, 20, 60


def settings(options):
    sense = senses.sense(SENSE)
    fixed = {"preset": "paper", "device": options.device, **sense.sweep_settings}
    return fixed | ({**sense.small, "steps": 40, "batch_size": 128} if options.tiny else {})


def prepare(algo, options):
    run = build(SENSE, settings(options) | {"algo": algo})
    return run, run.training_set().prepare(run.whitening(), hardware.device(options.device))


def timed(work):
    """Return what some work gives, and its seconds, with the device's queue empty at both ends."""
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    start = time.perf_counter()
    outcome = work()
    wait()
    return outcome, time.perf_counter() - start


def warmed(work):
    work()
    return timed(work)


def quality(spec, parameters, data):
    """Return the figures of bench_learners.py on some of the training data. Lower is better."""
    data = data[:20_000]
    if spec.name == "sparse-coding":
        atoms = torch.as_tensor(parameters).to(data)
        codes = eager_learners.fista(data, atoms, spec.penalty, 300)
        total = (data - codes @ atoms).square().sum() / 2 + spec.penalty * codes.abs().sum()
        return [float(total) / len(data)]
    judges = {"ica": peers.ica_quality, "kmeans": peers.kmeans_quality}
    judge = judges.get(spec.name) or peers.layer_quality(spec.name, **spec.settings())
    return judge(parameters, data.cpu().numpy())


def whole(outcomes):
    models = list(outcomes)
    if failures := [x for x in models if isinstance(x, Exception)]:
        raise failures[0]
    return models


def learner_row(algo, options):
    run, prepared = prepare(algo, options)
    spec, problem, count = run.learner(), prepared.problem, 3 if options.tiny else 64
    plain, eager = warmed(partial(eager_learners.fit, spec, problem.data))
    model, alone = warmed(partial(fit_model, spec, problem, 0))
    _, together = timed(lambda: whole(fit_models([spec] * count, problem, range(count))))
    plain = [x.cpu().numpy() for x in plain]
    ours = peers.layer_parameters(model) or model.weights.filters.numpy()
    found = {"eager": plain if len(plain) > 1 else plain[0], "our": ours}
    return {
        "learner": algo,
        "eager (s)": eager,
        "ours (s)": alone,
        "ratio": eager / alone,
        f"each of {count} (s)": together / count,
        "its ratio": eager * count / together,
    } | {
        f"{side} quality": ", ".join(f"{x:.4g}" for x in quality(spec, weights, problem.data))
        for side, weights in found.items()
    }


def learners(options):
    """Each learner against plain eager PyTorch, alone and in a stack."""
    table = pd.DataFrame([learner_row(algo, options) for algo in ALGOS])
    print(table.to_string(index=False, float_format="{:.3g}".format))
    if options.device == "cuda":
        print(f"Peak memory: {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB")


def plain_loop_seconds(algo, options):
    """One eager fit and its measures. It is lent our measures, and not charged for its samples."""
    run, prepared = prepare(algo, options)
    spec, problem = run.learner(), prepared.problem
    pipeline = run.pipeline()
    fitted = pipeline.fit(prepared)  # whose fields are as much work to measure as its own

    def work():
        eager_learners.fit(spec, problem.data)
        pipeline.measure(fitted)

    return warmed(work)[1]


def sweep(options):
    """A whole sweep, from an empty cache to its report, against a plain eager loop."""
    plain = np.mean([plain_loop_seconds(algo, options) for algo in ALGOS])
    if options.device == "cuda":
        torch.cuda.empty_cache()  # the workers need the room
    seeds, rates = (2, 2) if options.tiny else (8, 64)
    defaults = {algo: build(SENSE, settings(options) | {"algo": algo}) for algo in ALGOS}
    plan = {
        "experiment": SENSE,
        "settings": settings(options),
        "points": [
            {"algo": algo, "learning_rate": float(share * run.learner().learning_rate)}
            for algo, run in defaults.items()
            for share in np.geomspace(0.5, 1, rates)
        ],
        "grid": {"seed": list(range(1, seeds + 1))},
        "selection": {"fresh_seeds": 0},
    }
    spread = {"spread": "local", "workers": options.workers} if options.workers > 1 else {}
    with tempfile.TemporaryDirectory() as folder:
        result, seconds = timed(partial(cortexrun.sweep, plan, Path(folder, "sweep"), **spread))
    models, failed = (int(result.metrics[name]) for name in ("models", "models_failed"))
    each = seconds / (models - failed)
    print(f"{models:,} models ({failed} failed) in {seconds:.1f} s, workers: {options.workers}")
    print(f"Models a second: {1 / each:.2f}, and in a plain eager loop {1 / plain:.2f}")
    if not options.tiny:
        print(f"Ratio: {plain / each:.1f}x; the goal is {GOAL_RATIO}x")
        minutes = PAPER_MODELS * each / 60
        print(f"{PAPER_MODELS:,} models, projected: {minutes:.0f} min; the goal is {GOAL_MINUTES}")


def cnnex(options):
    """All of Table 2 of Hu and Mihalas."""
    from bench_cnnex import table2

    table2(options.device, options.tiny)


def main():
    parts = {part.__name__: part for part in (learners, sweep, cnnex)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; the default is all")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--tiny", action="store_true", help="seconds of work, to try the code")
    parser.add_argument(
        "--workers",
        type=int,
        default=max(1, min(8, (os.cpu_count() or 1) // 2)),
        help="processes that share the device, so that one scores while another learns",
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"{unknown.pop()} is not one of {', '.join(parts)}")
    # The goals are for one GPU, and a sweep's workers would take all that they see.
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(CUDA_VISIBLE_DEVICES=first, CORTEXRUN_CACHE=cache)
        try:
            print(hardware.describe(hardware.device(options.device)))
        except cortexrun.InputError as error:
            parser.error(str(error))
        for name in options.parts or parts:
            print(f"\n{parts[name].__doc__}", flush=True)
            parts[name](options)


if __name__ == "__main__":
    main()
