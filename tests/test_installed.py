"""Every package at once."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cortexrun
from cortexrun import registry
from cortexrun.senses.sense import senses

ROOT = Path(__file__).parent.parent


def test_every_package_loads():
    folders = {path.parent.name for path in ROOT.glob("packages/*/pyproject.toml")}
    loaded = {
        x.removeprefix("cortexrun").lstrip("-") or "core" for x in registry.installed().versions
    }
    assert folders <= loaded
    assert not registry.installed().failures


def test_no_commands_help_loads_a_heavy_library():
    code = """
import contextlib, sys
from cortexrun import registry
from cortexrun.cli import main as cli
for name in registry.experiments():
    with contextlib.suppress(SystemExit):
        cli.main([name, "--help"])
print({"torch", "numpy", "scipy", "pandas", "numba"} & set(sys.modules))
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.endswith("set()\n")
    assert not run.stderr


def test_core_names_no_sense():
    source = "".join(x.read_text() for x in ROOT.glob("packages/core/src/**/*.py"))
    assert [name for name in senses() if name in source] == []


@pytest.mark.parametrize("sense", senses())
def test_measure_gives_a_runs_fields_the_scores_of_the_run(sense, tmp_path):
    kind = senses()[sense]
    run = cortexrun.run(sense, algo="ica", samples=kind.small["samples"], components=12, units=12)
    file = tmp_path / "fields.npy"
    np.save(file, run.fields)
    measured = cortexrun.run("measure", sense=sense, file=file, origin="learned")
    expected = {x: run.metrics[x] for x in (*kind.selection, kind.sanity) if x in run.metrics}
    assert len(expected) >= 3
    assert {name: measured.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-4)
