"""Sweeps in real processes: killed at random moments, and spread over workers."""

import os
import random
import signal
import subprocess
import sys
import time
from unittest import mock

import pandas as pd
import pytest

import cortexrun

SWEEP = """
experiment = "touch-s1"
[settings]
samples = 150
map-size = 30
steps = 40
[grid]
algo = ["kmeans", "sparse-rbm"]
components = [8, 12, 500]
units = [8, 12]
seed = [0, 1]
[selection]
fresh_seeds = 1
"""


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "sweep.toml").write_text(SWEEP)
    assert start(folder / "sweep.toml", folder / "out").wait() == 0
    return folder / "sweep.toml", folder / "out"


def start(file, out, *flags):
    code = "import sys; from cortexrun.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "sweep", file, "--out", out, *flags]
    return subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"})


def finished(out):
    return {x: x.stat().st_mtime_ns for x in out.glob("models/[!.]*/result.json")}


def test_a_sweep_killed_at_random_moments_ends_with_the_same_table(unbroken, tmp_path):
    (file, whole), rng, kept = unbroken, random.Random(0), {}
    for _ in range(3):
        process, enough = start(file, tmp_path), len(kept) + rng.randint(1, 3)
        while len(finished(tmp_path)) < enough and process.poll() is None:
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        assert process.wait() != 0
        kept = finished(tmp_path) | kept
    assert start(file, tmp_path).wait() == 0
    assert kept.items() <= finished(tmp_path).items()  # none was run twice
    for name in ("sweep.csv", "winners.csv"):
        assert (tmp_path / name).read_text() == (whole / name).read_text()


@pytest.mark.parametrize("lacks", [(), ("SIGUSR2",)], ids=["unix", "windows"])
def test_workers_give_the_same_table(unbroken, tmp_path, monkeypatch, lacks):
    (file, whole), out = unbroken, tmp_path / 'my "a=0" 5%tuned'
    for name in lacks:
        monkeypatch.delattr(signal, name)
    cortexrun.sweep(file, out, spread="local", workers=2)
    assert list(tmp_path.iterdir()) == [out]
    tables = (cortexrun.load(folder).tables["sweep"].rows for folder in (whole, out))
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize(
    ("gpus", "workers", "shares"), [(0, None, [None] * 3), (2, 3, ["2", "1", "2"])]
)
def test_workers_share_the_jobs_own_cores_and_gpus(unbroken, tmp_path, gpus, workers, shares):
    executor = mock.MagicMock()
    with (
        mock.patch("os.cpu_count", return_value=64),
        mock.patch("os.sched_getaffinity", return_value={0, 5, 9}, create=True),
        mock.patch("cortexrun.hardware.gpu_count", return_value=gpus),
        mock.patch.dict(os.environ, {"CUDA_VISIBLE_DEVICES": ""}),
        mock.patch("submitit.LocalExecutor", return_value=executor),
        pytest.raises(cortexrun.InputError, match="3 of 3 workers stopped early"),
    ):
        cortexrun.sweep(unbroken[0], tmp_path, spread="local", workers=workers)
    limits = [call.args[4] for call in executor.submit.call_args_list]
    assert [x["OMP_NUM_THREADS"] for x in limits] == ["1"] * 3
    assert [x.get("CORTEXRUN_GPU_SHARE") for x in limits] == shares
