"""Kills, full disks, rivals, Ctrl-C, and folders that are damaged or hostile."""

import itertools
import json
import multiprocessing
import os
import pickle
import resource
import signal
import subprocess
import sys
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

import cortexrun
from cortexrun import InputError, Result, Table, files
from cortexrun.arrays import read_array
from cortexrun.reports import html as report
from cortexrun.results import save_or_rescue
from cortexrun.support import cache
from cortexrun.support.added_settings import ADDED

SWEEP = {"experiment": "toy", "grid": {"seed": [0, 1]}, "selection": {"fresh_seeds": 0}}


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    monkeypatch.setattr(report, "write_report", lambda *_: None)


def marked(mark):
    """A result whose every file says which run wrote it."""
    tables = {"units": Table(pd.DataFrame({"mark": [mark] * 3}))}
    return Result(str(mark), tables=tables, arrays={"fields": np.full((3, 99, 99), mark)})


def mark_of(folder):
    result = cortexrun.load(folder)
    (mark,) = {int(result.title), *result.units["mark"], *np.unique(result.fields)}
    return mark


def forked(work, *arguments):
    process = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    process.start()
    return process


def status_of(process):
    process.join()
    return process.exitcode


@pytest.mark.parametrize("from_within", [False, True])
def test_a_kill_before_any_step_of_an_overwrite_leaves_a_whole_run(tmp_path, from_within):
    def overwrite(out, step):
        steps = itertools.count()

        def kill(event, _):
            if event in ("open", "os.rename", "os.remove", "os.mkdir") and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        os.chdir(out if from_within else tmp_path)
        sys.addaudithook(kill)
        marked(2).save(out, overwrite=True)

    seen = []
    for step in itertools.count():
        out = marked(1).save(tmp_path / str(step) / "run")
        if status_of(forked(overwrite, out, step)) == 0:
            break
        if (out / "result.json").exists():
            seen.append(mark_of(out))
        else:
            with pytest.raises(InputError, match="was replacing is in") as refusal:
                cortexrun.load(out)
            seen.append(-mark_of(str(refusal.value).rpartition(" in ")[2].rstrip(".")))
    assert [mark for mark, _ in itertools.groupby(seen)] == [1, -1, 2]
    assert {path.name for path in out.parent.rglob("*")} == {
        *("run", "result.json", "units.csv", "fields.npy")
    }


def test_ctrl_c_while_saving_kills_and_leaves_no_scratch(tmp_path, monkeypatch):
    def overwrite():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        monkeypatch.setattr(report, "write_report", lambda *_: signal.raise_signal(signal.SIGINT))
        marked(2).save(tmp_path / "run", overwrite=True)

    marked(1).save(tmp_path / "run")
    assert status_of(forked(overwrite)) == -signal.SIGINT
    assert [mark_of(folder) for folder in tmp_path.iterdir()] == [1]


def test_ctrl_c_ends_the_command_inside_compiled_code(tmp_path):
    # The first slow import is replaced by a loop that Python cannot interrupt.
    (tmp_path / "pydantic.py").write_text("print(flush=True); sum(range(10**12))")
    process = subprocess.Popen(
        [sys.executable, "-c", "import cortexrun_start; cortexrun_start.main()"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=20) == (b"", b"")
        assert process.returncode == -signal.SIGINT
    finally:
        process.kill()


WAITING = """
import pathlib, time
from cortexrun import hardware
from cortexrun.sweeps.trials import Trial
from cortexrun.sweeps.workers import Workers

class Endless(Trial):
    @property
    def finished(self):
        import filelock
        with filelock.FileLock("working"):
            pathlib.Path("began").touch()
            time.sleep(60)

hardware.gpu_count = lambda: 0
Workers("local", pathlib.Path("logs"), 1)([[Endless({}, "", {}, pathlib.Path(), "", "")]], "runs")
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_local_workers_end_with_their_sweep_and_in_silence(tmp_path, stop):
    code = "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL)" + WAITING
    process = subprocess.Popen(
        [sys.executable, "-c", code], cwd=tmp_path, stderr=subprocess.PIPE, start_new_session=True
    )
    while not (tmp_path / "began").exists() and process.poll() is None:
        time.sleep(0.02)
    (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)  # Ctrl-C reaches them all
    assert process.communicate(timeout=20)[1] == b""
    with FileLock(tmp_path / "working", timeout=20):
        assert process.returncode == -stop


@pytest.mark.parametrize("room", [0, 100, 50_000])
def test_a_disk_that_fills_keeps_the_earlier_run_and_the_cache_sound(tmp_path, private_cache, room):
    def overwrite():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        cache.store("key", (marked(2).arrays, None))
        with pytest.raises(InputError, match="Free space or change --out"):
            save_or_rescue(marked(2), tmp_path / "run", overwrite=True)

    marked(1).save(tmp_path / "run")
    assert status_of(forked(overwrite)) == 0
    assert [mark_of(folder) for folder in tmp_path.iterdir()] == [1]
    assert not [path for path in private_cache.rglob("*") if path.is_file()]


def test_rivals_for_one_folder_all_keep_their_results(tmp_path):
    def finish(mark):
        barrier.wait()
        try:
            save_or_rescue(marked(mark), tmp_path / "run")
        except InputError:
            sys.exit(2)

    barrier = multiprocessing.get_context("fork").Barrier(4)
    rivals = [forked(finish, mark) for mark in range(4)]
    assert sorted(map(status_of, rivals)) == [0, 2, 2, 2]
    assert sorted(map(mark_of, tmp_path.iterdir())) == [0, 1, 2, 3]


@pytest.mark.parametrize("fault", ["taken", "parent is a file", "drawing"])
def test_a_finished_result_outlives_its_folder(toy, tmp_path, monkeypatch, fault):
    def run_then_break(job):
        if fault == "taken":
            marked(1).save(out)
        elif fault == "parent is a file":
            out.parent.touch()
        else:
            monkeypatch.setattr(report, "write_report", lambda *_: 1 / 0)
        return marked(2)

    out = tmp_path / "runs/run"
    monkeypatch.setattr(toy.Toy, "run", run_then_break)
    with pytest.raises(InputError, match="The finished result is in") as refusal:
        cortexrun.run("toy", out=out)
    assert mark_of(str(refusal.value).rpartition(" is in ")[2].rstrip(".")) == 2


def test_what_a_desktop_or_a_kill_leaves_does_not_take_a_folder(tmp_path):
    old, new = tmp_path / ".unfinished-old", tmp_path / ".unfinished-new"
    for folder in (old, new, tmp_path / "run"):
        folder.mkdir()
    os.utime(old, (0, 0))
    (tmp_path / "run/Thumbs.db").touch()
    save_or_rescue(marked(1), tmp_path / "run")
    assert sorted(tmp_path.iterdir()) == [new, tmp_path / "run"]


@pytest.mark.parametrize("edit", [lambda x: x[:-3], lambda x: x.replace(",", ";")])
def test_a_table_that_was_cut_or_saved_again_is_not_misread(toy, tmp_path, edit):
    cortexrun.run("toy", out=tmp_path)
    (tmp_path / "units.csv").write_text(edit((tmp_path / "units.csv").read_text()))
    with pytest.raises(InputError, match="damaged"):
        cortexrun.load(tmp_path)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    "save",
    [
        lambda file, x: np.save(file, np.array([[x, x], [x, x]])),
        lambda file, x: np.savez(file, fields=np.array([[x, x], [x, x]])),
        lambda file, x: pickle.dump(x, file),
    ],
)
def test_a_pickle_is_never_run(tmp_path, save):
    marked(1).save(run := tmp_path / "run")
    for path in (run / "fields.npy", *(tmp_path / f"a.{x}" for x in ("npy", "npz", "mat"))):
        with path.open("wb") as file:
            save(file, Payload(tmp_path / "ran"))
        with pytest.raises(InputError):
            cortexrun.load(run) if path.parent == run else read_array(path)
    assert not (tmp_path / "ran").exists()


def edit_record(folder, change):
    record = json.loads((folder / "result.json").read_text())
    change(record)
    (folder / "result.json").write_text(json.dumps(record))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arrays": ["../other/fields"]}, "damaged"),
        ({"children": [".."]}, "damaged"),
        ({"format": 2}, "Upgrade cortex-run"),
    ],
)
def test_a_record_reaches_only_its_own_folder_and_format(tmp_path, change, message):
    marked(1).save(tmp_path / "other")
    edit_record(marked(1).save(tmp_path / "run"), lambda record: record.update(change))
    with pytest.raises(InputError, match=message):
        cortexrun.load(tmp_path / "run")


def test_a_file_that_the_settings_name_runs_only_when_trusted(toy, tmp_path):
    (tmp_path / "own.py").write_text("open(__file__ + '.ran', 'w').close()\nraise SystemExit")
    cortexrun.run("toy", algo="random", out=(run := tmp_path / "run"))
    edit_record(run, lambda record: record["settings"].update(algo=f"{tmp_path}/own.py:Own"))
    cortexrun.run("compare", runs=[run])
    with pytest.raises(InputError, match="add --trust"):
        cortexrun.run("rerun", stored=run)
    assert not (tmp_path / "own.py.ran").exists()
    with pytest.raises(InputError, match=r"raised SystemExit\(\) at line 2"):
        cortexrun.run("rerun", stored=run, trust=True)


def test_a_setting_added_since_a_run_takes_the_value_that_it_ran_with(toy, tmp_path, monkeypatch):
    earlier = cortexrun.run("toy", density=0.3, out=tmp_path)
    edit_record(tmp_path, lambda record: record["settings"].pop("density"))
    monkeypatch.setitem(ADDED, "components", {"density": 0.3, "seed": 7})
    settings = cortexrun.load(tmp_path).settings
    assert settings == earlier.settings
    assert np.array_equal(cortexrun.run(**settings).fields, earlier.fields)


def test_a_users_own_settings_gain_none_for_sharing_a_name_with_ours(tmp_path):
    names = "target_activation", "wiring_cost", "regulariser", "probe", "sweeps", "adaptation_ms"
    settings = dict.fromkeys(names, 1)
    Result("own", settings=settings).save(tmp_path, report=False)
    assert cortexrun.load(tmp_path).settings == settings


def test_a_stored_model_goes_on_learning_by_the_rule_that_made_it(tmp_path):
    data = np.random.default_rng(0).laplace(size=(500, 6))
    earlier = {"favour_strong": False, "momentum": 0.9, "relative_rate": False}
    with warnings.catch_warnings(action="ignore"):  # that so few steps have not converged
        model = cortexrun.fit("sparse-rbm", data, units=4, steps=5, device="cpu", **earlier)
    stored = {name: x for name, x in model.settings.items() if name not in earlier}
    replace(model, settings=stored).save(tmp_path / "model.safetensors")
    loaded = cortexrun.Model.load(tmp_path / "model.safetensors")
    assert np.array_equal(*(x.resume(data, device="cpu").filters for x in (model, loaded)))


def test_rerun_says_whether_the_fields_and_the_stimuli_are_the_same(
    toy, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    np.save("a.npy", rng.laplace(size=(300, 3, 4)))
    cortexrun.run("toy", data="a.npy", seed=3, out="first")
    assert command("rerun", "first")[0] == 0
    np.save("a.npy", rng.laplace(size=(300, 3, 4)))
    assert command("rerun", "first")[0] == 0
    same, other = (cortexrun.load(f"runs/first-again-{n}") for n in (1, 2))
    assert same.notes[-1].endswith("the fields are identical.")
    assert "differ by up to" in other.notes[-1]
    assert other.warnings[-1] == "a.npy has changed since first was run."


@pytest.mark.parametrize("name", ["result.json", "units.csv"])
def test_a_damaged_model_is_run_again_and_no_other(toy, tmp_path, name):
    cortexrun.sweep(SWEEP, tmp_path)
    table, (damaged, sound) = (tmp_path / "sweep.csv").read_text(), tmp_path.glob("models/[!.]*")
    (damaged / name).write_text("{")
    (tmp_path / "result.json").write_text("{")
    damaged.with_suffix(".failed").write_text("{")
    written = (sound / "result.json").stat().st_mtime_ns
    cortexrun.sweep(SWEEP, tmp_path)
    assert cortexrun.load(tmp_path).metrics["models_failed"] == 0
    assert (tmp_path / "sweep.csv").read_text() == table
    assert (sound / "result.json").stat().st_mtime_ns == written


def test_a_sweeps_summary_stays_until_its_replacement_is_ready(toy, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    cortexrun.sweep(SWEEP, tmp_path)
    monkeypatch.setattr(toy.Toy, "run_batch", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cortexrun.sweep(SWEEP | {"grid": {"seed": [2]}}, tmp_path, overwrite=True)
    assert cortexrun.load(tmp_path).tables["sweep"].rows["seed"].tolist() == [0, 1]


def test_a_sweep_checks_its_cells_before_any_work(toy, tmp_path):
    (tmp_path / "cells.csv").write_text("focus\nmuch\n")
    with pytest.raises(InputError, match="line 2"):
        cortexrun.sweep(SWEEP | {"settings": {"cells": f"{tmp_path}/cells.csv"}}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_checksum_is_remembered_only_while_the_file_is_unchanged(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_SETTLED_SECONDS", 0.02)
    sums = []
    for content in (b"a", b"b"):
        (path := tmp_path / "a").write_bytes(content)
        os.utime(path, (0, 0))  # as a copy that keeps dates does
        time.sleep(0.05)
        sums.append(files.checksum([path]))
    monkeypatch.setattr(Path, "open", None)
    assert sums[0] != sums[1] == files.checksum([path])


def test_transfer_runs_a_sweeps_file_only_when_trusted(toy, tmp_path):
    (own := tmp_path / "own.py").write_text("from sklearn.decomposition import PCA")
    sweeps = [tmp_path / sense for sense in ("toy", "other-toy")]
    for out in sweeps:
        settings = {"algo": f"{own}:PCA", "units": 4}
        cortexrun.sweep(SWEEP | {"experiment": out.name, "settings": settings, "grid": {}}, out)
    cortexrun.run("transfer", sweeps=sweeps, seeds=1, trust=True, out=tmp_path / "moved")
    own.write_text("open(__file__ + '.ran', 'w').close()")
    with pytest.raises(InputError, match="add --trust"):
        cortexrun.run("transfer", sweeps=sweeps)
    with pytest.raises(InputError, match="add --trust"):
        cortexrun.run("rerun", stored=tmp_path / "moved")
    assert not (tmp_path / "own.py.ran").exists()


def test_rerun_compares_the_metrics_of_a_model_that_kept_no_fields(toy, tmp_path):
    cortexrun.sweep(SWEEP | {"grid": {}}, tmp_path / "sweep")
    (model,) = tmp_path.glob("sweep/models/[!.]*")
    edit_record(model, lambda record: record["metrics"].update(focus=-1))
    again = cortexrun.run("rerun", stored=model)
    count = len(again.metrics)
    assert again.notes[-1].endswith(f"{count - 1} of {count} metrics are identical.")


def test_a_run_opens_though_its_learner_has_no_finite_objective(toy, tmp_path):
    (tmp_path / "own.py").write_text(
        "import cortexrun\n"
        "class Own(cortexrun.Learner):\n"
        "    def fit(self, data, generator):\n"
        "        return cortexrun.Weights(data[: self.units], objective=float('nan'))\n"
    )
    cortexrun.run("toy", algo=f"{tmp_path}/own.py:Own", out=tmp_path / "run")
    assert "objective" not in cortexrun.load(tmp_path / "run").metrics
