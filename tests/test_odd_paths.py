"""Paths that begin with `~`, and names that are not UTF-8, through the commands that take them."""

import os
import sys

import numpy as np
import pytest
import soundfile
from PIL import Image

import cortexrun

ODD = os.fsdecode(b"caf\xe9") if sys.platform == "linux" else "café"  # others refuse such bytes
TINY = ["--components", 8, "--noise-floor", 0, "--units", 4, "--algo", "pca", "--samples", 60]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CORTEXRUN_CACHE", f"~/{ODD} cache")
    monkeypatch.chdir(tmp_path)
    (tmp_path / ODD).mkdir()
    return tmp_path


def succeed(command, *arguments):
    status, printed, errors = command(*arguments)
    assert status == 0, errors
    printed.encode()  # as a terminal would


def test_images_their_run_and_its_fields(command, home):
    pixels = np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8)
    Image.fromarray(pixels).save(home / ODD / f"{ODD}.tif")
    Image.fromarray(pixels[:5]).save(home / ODD / f"small {ODD}.png")  # named in a warning
    (home / f"{ODD}.csv").write_text("nx,ny\n0.2,0.3\n0.4,0.5\n0.3,0.3\n")
    data, run, cells = f"~/{ODD}", f"~/{ODD}/{ODD} run", ["--cells", f"~/{ODD}.csv"]
    small = [*TINY, "--patch-size", 8, "--no-probe"]
    succeed(command, "vision-rf", "--data", data, "--out", run, *small, *cells)
    first = cortexrun.load(run)
    assert first.settings["data"] == [data]
    succeed(command, "rerun", run, "--out", "~/again")
    np.testing.assert_array_equal(cortexrun.load("~/again").fields, first.fields)
    succeed(command, "compare", run, "~/again", "--out", "~/compared")
    succeed(command, "measure", "vision-rf", f"{run}/fields.npy", "--out", "~/measured")
    assert not (home / "~").exists()


def test_contact_maps(command, home):
    np.save(home / ODD / f"{ODD}.npy", np.random.default_rng(0).random((30, 8, 8)))
    succeed(command, "touch-maps", "--data", f"~/{ODD}", "--out", "~/maps")
    assert len(cortexrun.load("~/maps").tables["grasps"].rows) == 30


def test_sounds(home):
    with (home / ODD / f"{ODD}.wav").open("wb") as file:
        soundfile.write(file, np.random.default_rng(0).normal(0, 0.1, 64000), 32000, format="WAV")
    tiny = {"components": 8, "noise_floor": 0, "units": 4, "algo": "pca", "samples": 60}
    result = cortexrun.run("audio-a1", data=[f"~/{ODD}"], probe=False, **tiny)
    assert result.metrics["data_seconds"] == pytest.approx(2)


def test_a_sweep(command, home):
    np.save(home / ODD / "a.npy", np.random.default_rng(0).random((30, 8, 8)))
    settings = {"data": [f"~/{ODD}"], "components": 8, "noise_floor": 0, "units": 4, "algo": "pca"}
    plan = {"experiment": "touch-s1", "settings": settings, "grid": {"seed": [0]}}
    cortexrun.sweep(plan | {"selection": {"fresh_seeds": 0, "at_least": 0}}, f"~/{ODD}/sweep")
    assert len(list((home / ODD / "sweep" / "models").glob("*/result.json"))) == 1
