"""A sense's run, its folder and its cache."""

import json
import os
import types
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cortexrun
from cortexrun import Alteration, InputError, registry
from cortexrun.interfaces.experiment import build
from cortexrun.reports import html as report

pytestmark = pytest.mark.usefixtures("toy")


def test_a_run_folder_holds_the_contract_and_loads_whole(tmp_path):
    result = cortexrun.run("toy", out=tmp_path / "run")
    files = {str(x.relative_to(tmp_path / "run")) for x in (tmp_path / "run").rglob("*.*")}
    figures = {f"figures/focus.{suffix}" for suffix in ("pdf", "svg", "csv")}
    top = {"result.json", "fields.npy", "model.safetensors", "units.csv", "report.html"}
    assert files == top | figures
    record = json.loads((tmp_path / "run/result.json").read_text(), parse_constant=pytest.fail)
    assert record["format"] == 1
    assert record["data"][0]["simulated"] is True
    assert {"sampling", "whitening", "learning", "measuring", "report"} <= record["seconds"].keys()

    loaded = cortexrun.load(tmp_path / "run")
    assert loaded.fields.dtype == np.float32
    assert np.array_equal(loaded.fields, result.fields)
    pd.testing.assert_frame_equal(loaded.units, result.units, check_dtype=False, rtol=1e-6)
    assert loaded.metrics == result.metrics
    assert np.array_equal(
        loaded.model.transform(result.fields), result.model.transform(result.fields)
    )
    assert np.array_equal(cortexrun.run(**loaded.settings).fields, result.fields)


def test_scores_come_with_their_control_and_a_verdict():
    learned, random = cortexrun.run("toy"), cortexrun.run("toy", algo="random")
    assert learned.metrics["focus_l1_control"] == random.metrics["focus_l1"]
    assert learned.metrics["focus"] > 0.95 > 0.5 > random.metrics["focus"]
    assert "match the cells, within sampling noise, on 0 of 1 measures" in random.notes[0]
    assert "better on 1 of 1 scores, undecided on 0 and worse on 0" in " ".join(learned.notes)
    assert "better on 0 of 1 scores, undecided on 1" in " ".join(random.notes)


@pytest.mark.parametrize("name", ["list", "sweep", "rerun"])
def test_no_plugin_can_take_the_name_of_a_command(toy, name):
    taker = type("Taker", (toy.Toy,), {"name": name, "__module__": __name__})
    plugin = types.ModuleType("taker")
    plugin.cortexrun_experiments = cortexrun.hookimpl(lambda: [taker])
    registry.installed().add("taker", lambda: plugin)
    assert f"the name {name!r} is taken" in registry.installed().failures[0]


def test_a_tilde_in_out_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    result = cortexrun.run("toy", algo="random", out="~/r")
    result.save("~/copy", report=False)
    result.model.save("~/model.safetensors")
    cortexrun.sweep({"experiment": "toy", "selection": {"fresh_seeds": 0}}, "~/sweep")
    assert [x.name for x in tmp_path.iterdir()] == ["home"]
    assert cortexrun.load("~/r").metrics == cortexrun.load("~/copy").metrics == result.metrics
    assert np.array_equal(cortexrun.Model.load("~/model.safetensors").filters, result.model.filters)


def test_an_empty_out_is_taken_where_nothing_can_be_renamed_onto_a_folder(tmp_path, monkeypatch):
    def as_on_windows(move):
        def moved(source, target):
            if Path(target).is_dir():
                raise PermissionError(5, "Access is denied")
            return move(source, target)

        return moved

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, as_on_windows(getattr(os, name)))
    cortexrun.Result("first").save(tmp_path, report=False)
    cortexrun.Result("second").save(tmp_path, overwrite=True, report=False)
    assert cortexrun.load(tmp_path).title == "second"


def test_presets_and_learners_set_the_defaults():
    assert build("toy", {"algo": "kmeans"}).units == 7
    assert build("toy", {"algo": "kmeans", "preset": "paper"}).units == 8
    assert build("toy", {"components": "5"}).units == 5
    assert build("toy", {"algo": "kmeans", "components": 5}).units == 7


def test_a_second_learner_skips_preprocessing_until_a_file_changes(toy, tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).laplace(size=(300, 3, 4)))
    toy.SAMPLED.clear()
    first = cortexrun.run("toy", data=tmp_path)
    cortexrun.run("toy", data=tmp_path, algo="kmeans", components=5)
    assert len(toy.SAMPLED) == 1
    assert np.array_equal(cortexrun.run("toy", data=tmp_path).fields, first.fields)
    np.save(tmp_path / "a.npy", np.random.default_rng(1).laplace(size=(300, 3, 4)))
    assert not np.allclose(cortexrun.run("toy", data=tmp_path).fields, first.fields)
    cortexrun.run("toy", data=tmp_path, density=0.2)
    assert len(toy.SAMPLED) == 3


def test_the_halves_of_a_corpus_share_no_file(tmp_path):
    for name in "abc":
        np.save(tmp_path / name, np.ones((1, 3, 4)))
    odd, even = (build("toy", {"data": tmp_path, "half": x}).corpora()[0] for x in ("odd", "even"))
    assert [[file.stem for file in x.files] for x in (odd, even)] == [["a", "c"], ["b"]]
    assert odd.source.checksum != even.source.checksum


def test_a_share_of_the_samples_is_altered():
    class Raised(Alteration):
        name = "raised"

        def apply(self, stimulus, rng):
            return replace(stimulus, values=stimulus.values + 100)

    run = build("toy", {})
    normal, altered = (
        x.samples()[0].values for x in (run.training_set(), run.training_set(Raised(), 0.3))
    )
    changed = (normal != altered).any(axis=(1, 2))
    assert changed.sum() == 300
    assert np.allclose(altered[changed], normal[changed] + 100)


def test_earlier_results_are_replaced_only_when_asked(tmp_path):
    first = cortexrun.run("toy", out=tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        cortexrun.run("toy", seed=1, out=tmp_path)
    (tmp_path / "figures/notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"would delete figures/notes\.txt"):
        cortexrun.run("toy", seed=1, out=tmp_path, overwrite=True)
    assert np.array_equal(cortexrun.load(tmp_path).fields, first.fields)
    (tmp_path / "figures/notes.txt").unlink()
    cortexrun.run("toy", seed=1, out=tmp_path, overwrite=True)
    assert cortexrun.load(tmp_path).settings["seed"] == 1


def test_a_disk_too_full_for_the_figures_keeps_the_numbers_and_the_old_run(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    cortexrun.run("toy", out=tmp_path / "old")
    monkeypatch.setattr(report, "write_report", full)
    for name in ("old", "new"):
        with pytest.raises(InputError, match="No space left"):
            cortexrun.run("toy", seed=1, out=tmp_path / name, overwrite=True)
    seeds = {x.name[:11]: cortexrun.load(x).settings["seed"] for x in tmp_path.iterdir()}
    assert seeds == {"old": 0, "old-rescued": 1, "new-rescued": 1}


@pytest.mark.parametrize("name", ["result.json", "fields.npy", "model.safetensors", "units.csv"])
def test_a_cut_file_is_never_read_as_whole(tmp_path, name):
    cortexrun.run("toy", out=tmp_path)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"damaged|not a whole"):
        cortexrun.load(tmp_path)


def test_users_text_stays_text(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    np.save("<script>$x^$.npy", np.random.default_rng(0).laplace(size=(300, 3, 4)))
    cortexrun.run("toy", data="<script>$x^$.npy", out="=1+1")
    cortexrun.run("toy", out="[bold]$_$")
    status, out, _ = command("compare", "=1+1", "[bold]$_$", "--out", "both")
    assert status == 0
    assert "[bold]$_$" in out
    page = (tmp_path / "both/report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert set(pd.read_csv("both/compare.csv")["run"]) == {"'=1+1", "[bold]$_$"}


def test_a_stored_run_of_format_1_opens_whole():
    stored = cortexrun.load(Path(__file__).parent / "stored/format-1")
    assert stored.settings["algo"] == "sparse-rbm"
    assert np.allclose(stored.model.filters.reshape(5, 3, 4), stored.fields, atol=1e-6)
    assert stored.units["focus"].mean() == pytest.approx(stored.metrics["focus"], rel=1e-5)
    assert [figure.name for figure in stored.figures] == ["focus"]
    responses = stored.model.transform(np.eye(12))
    assert np.allclose(responses, stored.arrays["responses"], atol=1e-5)
