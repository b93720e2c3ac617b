"""Predicting NS1's sounds 17 to 19, beside training deepstrf's StateNet until it stops improving.

    python tests/benchmarks/bench_predict.py [DATA] [--statenet SAVED.npz]

DATA, by default CORTEXRUN_DATA, holds `sounds/natural` and `neurons/ns1`. SAVED.npz is what
docs/scripts/statenet.py wrote on this machine. A fit is one model's responses and read-out. Both
sides use one thread, and CPU time.
"""

import argparse
import os
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import cortexrun


def main(data, statenet):
    peer_s = float(np.load(statenet)["cpu_seconds"]) if statenet else np.nan
    run = cortexrun.run("audio-a1", preset="predict", data=data / "sounds/natural")
    settings = {"neurons": data / "neurons/ns1/counts_5ms.npz", "stimuli": data / "neurons/ns1/wav"}
    settings |= {"sense": "audio-a1", "bin_ms": 5, "smooth_ms": 21, "test": [17, 18, 19]}
    print(f"StateNet: {peer_s:.0f} s\n{'read-out':10}{'fit':>8}{'ratio':>8}{'with controls':>15}")
    for read_out in ("linear", "shared"):
        result = cortexrun.run("predict", **settings, model=run, read_out=read_out)
        fit_s = result.seconds["responding"] + result.seconds["fitting"]
        print(
            f"{read_out:10}{fit_s:7.1f}s{peer_s / fit_s:7.0f}x{sum(result.seconds.values()):14.1f}s"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", nargs="?", type=Path, default=os.environ.get("CORTEXRUN_DATA"))
    parser.add_argument("--statenet", type=Path)
    given = parser.parse_args()
    if given.data is None:
        print("Skipped: this needs NS1. Name its folder, or set CORTEXRUN_DATA.")
    else:
        torch.set_num_threads(1)
        with threadpool_limits(1), mock.patch("time.perf_counter", time.process_time):
            main(given.data, given.statenet)
