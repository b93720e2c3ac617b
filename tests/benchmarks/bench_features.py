"""Time every feature, through Python and through the command, at three sizes.

python tests/benchmarks/bench_features.py [FEATURE ...] [--scale 1]

The middle size is the paper's, unless its row says otherwise, and the others are a tenth of it and
ten times it. Shapes and file formats are not the defaults, to which the code was tuned. Caches
start empty. Growth is the largest size's time over the middle one's. Peak memory is resident, with
the libraries and the input. The share of peak is the largest size's arithmetic against the fastest
float32 matrix product measured here. Lateral connections are timed in bench_cnnex.py.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import tempfile
import time
import timeit
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from workloads import clock, copied, peak_mb, run_command, write_gloves, write_images, write_sound

import cortexrun
from cortexrun import hardware, registry
from cortexrun.interfaces.experiment import build
from cortexrun.learners.model import fit_model
from cortexrun.learners.whitening import WhiteningSettings, principal_components
from cortexrun_audio_a1.datasets import Sounds
from cortexrun_touch_s1.photographs import contact_maps
from cortexrun_touch_s1.simulate import simulate_grasps
from cortexrun_vision_rf.datasets import Images

CPU = torch.device("cpu")
# For each sense: the paper's samples a corpus and units, and shapes that are not the paper's.
SENSES = {
    "vision-rf": (100_000, 200, {"patch_size": 18, "components": 130}),
    "audio-a1": (50_000, 200, {"channels": 56, "frames": 22, "components": 180}),
    "touch-s1": (1248, 100, {"map_size": 56, "components": 90}),
}


class Timing(NamedTuple):
    row: str
    seconds: float
    peak_mb: float | None = None
    flops: float | None = None


class Size:
    """One of the three sizes, with a folder of its own inside one that they share."""

    def __init__(self, factor, shared):
        self.factor, self.shared, self.work = factor, shared, shared / "work"

    def __call__(self, middle):
        return max(1, round(middle * self.factor))

    def call(self, row, function, *arguments, flops=None, **keywords):
        """Time a Python call."""
        Path("/proc/self/clear_refs").write_text("5")  # forget this process's earlier peak
        start = clock()
        function(*arguments, **keywords)
        return Timing(row, clock() - start, peak_mb(), flops)

    def command(self, row, *arguments, stages=(), **settings):
        """Time the command, and some of its stages."""
        flags = [word for k, x in settings.items() for word in (f"--{k.replace('_', '-')}", x)]
        seconds, peak, spent = run_command([*arguments, *flags], self.work / "cache")
        return [Timing(row, seconds, peak), *(Timing(f"{row}: {x}", spent[x]) for x in stages)]


@cache
def once(write, *arguments):
    """Write files for all three sizes."""
    return write(*arguments)


def settings_of(sense, samples):
    _, units, shapes = SENSES[sense]
    few = {"components": min(shapes["components"], samples // 2)}
    return shapes | few | {"samples": samples, "units": units, "noise_floor": 0}


def start_up(size):
    for words in (["--help"], ["list"], ["audio-a1", "--help"]):
        yield from size.command(f"`cortex-run {' '.join(words)}` (the same each time)", *words)


def decoding(size):
    for suffix in (".flac", ".ogg"):
        clip = once(write_sound, size.shared / f"clip{suffix}", 6)
        folder, sounds = copied([clip], size.work / suffix[1:], size(50)), Sounds(frames=22)
        corpus, row = sounds.corpus(str(folder)), f"Sampling 5 minutes of {suffix}, 5,000 segments"
        yield size.call(row, sounds.sample, corpus, size(5000), 0)
    for suffix in (".iml", ".png", ".jpg"):
        originals = once(write_images, size.shared, suffix)
        folder, images = copied(originals, size.work / suffix[1:], size(20)), Images(patch_size=18)
        corpus, row = images.corpus(str(folder)), f"Sampling 20 {suffix} images, 100,000 patches"
        yield size.call(row, images.sample, corpus, size(100_000), 0)


def grasps(size):
    yield size.call("Simulating 1,248 grasps", simulate_grasps, size(1248), size=56)


def photographs(size):
    neutral, *originals = once(write_gloves, size.shared)
    folder = copied(originals, size.work / "gloves", size(12))
    row = "12 glove photographs (the paper has 1,248)"
    yield size.call(f"Mapping {row}", contact_maps, sorted(folder.iterdir()), neutral, size=56)
    yield from size.command(f"`touch-maps`, {row}", "touch-maps", data=folder, neutral=neutral)


def whitening(size):
    samples, features, kept = size(100_000), 900, 170
    block = np.random.default_rng(0).standard_normal((10_000, features), np.float32).cumsum(axis=1)
    parts, found = [np.resize(block, (samples, features))], []
    yield size.call(
        "Principal components, 100,000 x 900",
        lambda: found.append(principal_components(parts, CPU)),
        flops=samples * features * (features + 1),
    )
    white = found[0].whitening(WhiteningSettings(components=kept))
    row, flops = "Projecting them on 170", 2 * samples * features * kept
    yield size.call(row, white.apply, parts, CPU, flops=flops)


def learners(size):
    # Sound, so that learners which need a time axis have one.
    shapes = {"channels": 24, "frames": 12, "components": 144, "noise_floor": 0}
    run = build("audio-a1", shapes | {"algo": "ica", "samples": size(50_000)})
    problem = run.training_set().prepare(run.whitening(), CPU).problem
    for name, kind in registry.learners().items():
        row = f"Learning {name}, 100,000 x 144, 144 units"
        yield size.call(row, fit_model, kind.build({"units": 144}), problem, 0)


@cache
def prepared_for(sense):
    run = build(sense, settings_of(sense, SENSES[sense][0] // 4))
    return run.training_set().prepare(run.whitening(), CPU)


def fields_of(sense, algo, units, **learner):
    settings = settings_of(sense, SENSES[sense][0] // 4) | {"algo": algo, "units": units}
    run, prepared = build(sense, settings | learner), prepared_for(sense)
    return run, run.pipeline().fields(run.pipeline().fit(prepared))


def measures(size):
    for sense, (_, units, _) in SENSES.items():
        run, fields = fields_of(sense, "sparse-autoencoder", size(units), steps=300)
        for analysis in run.analyses():
            yield size.call(f"Measuring {analysis.name}, {units} units", analysis.measure, fields)
    run, fields = fields_of("vision-rf", "sparse-coding", size(40), steps=20)
    (gratings,) = (x for x in run.analyses() if x.name == "v1-gratings")
    yield size.call("Gratings through sparse coding, 40 units", gratings.measure, fields)
    run, fields = fields_of("audio-a1", "sparse-autoencoder", 200, steps=300)
    (adaptive,) = (x for x in run.analyses() if x.name == "a1-adaptive")
    real = adaptive.model_copy(update={"adaptive_units": size(20)})
    yield size.call("The adaptive procedure on 20 real responses", real.measure, fields)


def measure(size):
    path = size.work / "fields.npy"
    np.save(path, fields_of("vision-rf", "sparse-autoencoder", size(200), steps=300)[1].values)
    words = ["measure", "vision-rf", path, "--unit-axis", "first"]
    yield from size.command("`measure vision-rf`, 200 fields", *words, stages=["report"])


def runs(size):
    stages = ["sampling", "whitening", "learning", "measuring", "report"]
    for sense, (samples, _, _) in SENSES.items():
        row, settings = f"`{sense}`, {samples:,} a corpus", settings_of(sense, size(samples))
        yield from size.command(row, sense, stages=stages, **settings)
        if sense == "audio-a1" and size.factor <= 1:  # ten times the samples outgrow the cache
            second = settings | {"algo": "kmeans"}
            yield from size.command(f"{row}, then K-means", sense, stages=stages[:2], **second)


def rearing(size):
    for name, sense, part in (("tone", "audio-a1", 10), ("syndactyly", "touch-s1", 4)):
        middle = SENSES[sense][0] // part
        settings = settings_of(sense, size(middle)) | {"algo": "kmeans", "seeds": 1}
        row = f"Rearing with {name}, {middle:,} a corpus (the paper's over {part})"
        yield size.call(row, cortexrun.run, "plasticity", rearing=name, **settings)
    settings = settings_of("vision-rf", size(20_000)) | {"algo": "kmeans", "seeds": 1}
    row = "`plasticity`, goggles, 20,000 patches (the paper's over 5)"
    yield from size.command(row, "plasticity", rearing="goggle", **settings)


def sweeps(size):
    def plan(sense, middle):
        small = dict(registry.experiment(sense).small) | {"algo": "kmeans"}
        steps = list(range(20, 20 + size(middle)))
        return {"experiment": sense, "settings": small, "grid": {"steps": steps}}

    row = "Sweeping 10 small A1 models"
    yield size.call(row, cortexrun.sweep, plan("audio-a1", 10), size.work / "sweep")
    vision, path = plan("vision-rf", 20), size.work / "sweep.toml"
    lines = ['experiment = "vision-rf"']
    for table in ("settings", "grid"):
        lines += [f"[{table}]", *(f"{k} = {json.dumps(x)}" for k, x in vision[table].items())]
    path.write_text("\n".join(lines))
    yield from size.command("`sweep`, 20 small V1 models", "sweep", path)


FEATURES = {
    feature.__name__.replace("_", "-"): feature
    for feature in (
        *(start_up, decoding, grasps, photographs, whitening, learners),
        *(measures, measure, runs, rearing, sweeps),
    )
}


def time_feature(name, factors):
    """Return each row's timings, from the smallest size up."""
    warnings.simplefilter("ignore")
    rows = defaultdict(list)
    with tempfile.TemporaryDirectory() as shared:
        for factor in factors:
            size = Size(factor, Path(shared))
            size.work.mkdir()
            os.environ["CORTEXRUN_CACHE"] = str(size.work / "cache")
            for timing in FEATURES[name](size):
                rows[timing.row].append(timing)
            shutil.rmtree(size.work)
    return rows


def peak_flops():
    a = torch.randn(2048, 2048)
    seconds = timeit.repeat(lambda: hardware.matmul(a, a), timer=clock, number=1, repeat=8)
    return 2 * len(a) ** 3 / min(seconds)


def line(row, timings, peak):
    seconds = [f"{x.seconds:.2f}" for x in timings] + [""] * (3 - len(timings))
    last = timings[-1]
    growth = f"{last.seconds / timings[1].seconds:.1f}x" if len(timings) == 3 else ""
    memory = " / ".join(f"{x.peak_mb:,.0f}" for x in timings) if last.peak_mb else ""
    share = f"{last.flops / last.seconds / peak:.0%}" if last.flops else ""
    return f"| {' | '.join([row, *seconds, growth, memory, share])} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", help=", ".join(FEATURES))
    parser.add_argument("--scale", type=float, default=1, help="Multiplies every row's size.")
    options = parser.parse_args()
    if unknown := set(options.features) - set(FEATURES):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(FEATURES)}.")
    factors, peak = [options.scale * x for x in (0.1, 1, 10)], peak_flops()
    print(f"{hardware.describe(CPU)}, peak {peak / 1e9:.0f} GFLOP/s, scale {options.scale:g}\n")
    print("| Job, at its middle size | Tenth, s | Middle, s | Ten times, s | Growth ", end="")
    print("| Peak MB at each | Share of peak |\n|---|---|---|---|---|---|---|", flush=True)
    start, context = time.perf_counter(), multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "cortexrun.api", "pandas", "numba"])
    for name in options.features or FEATURES:
        # A process for each feature, so that none inherits another's memory or draws.
        with ProcessPoolExecutor(1, context) as pool:
            for row, timings in pool.submit(time_feature, name, factors).result().items():
                print(line(row, timings, peak), flush=True)
    print(f"\nIn all: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
