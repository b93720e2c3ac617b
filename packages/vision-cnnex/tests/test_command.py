import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_model

import cortexrun
from cortexrun import Reproduction, testing
from cortexrun_vision_cnnex import PaperCNN, load_laterals
from cortexrun_vision_cnnex.data import sets
from cortexrun_vision_cnnex.laterals.batches import accuracy
from cortexrun_vision_cnnex.robustness import reproduction, run, summary
from cortexrun_vision_cnnex.robustness.command import VisionCnnex
from cortexrun_vision_cnnex.settings import CONDITIONS, PLUS_MODELS, TABLE_MODELS

NETWORK = """
from torch import nn

def build():
    return nn.Sequential(nn.Conv2d(1, 4, 5, 2), nn.ReLU(), nn.Flatten(), nn.Linear(144, 10))

def colour():
    return nn.Sequential(nn.Conv2d(3, 10, 16), nn.Flatten())

def large():
    return nn.Conv2d(1, 4, 32)
"""


@pytest.mark.parametrize("component", testing.components("cortexrun_vision_cnnex"))
@pytest.mark.filterwarnings(
    "ignore:surround was not run"
)  # test_surround.py runs it on a toy sense
def test_conformance(component):
    testing.check(component)


def test_the_plugin_imports_no_numerical_library():
    code = "import sys, cortexrun_vision_cnnex.plugin; print({'torch', 'numpy'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_run_writes_every_model_and_a_file_that_gives_its_score(command, small_set, tmp_path):
    out = tmp_path / "run"
    status, printed, _ = command(
        "vision-cnnex", "--data", str(small_set), "--seeds", "1", "--out", str(out)
    )
    assert status == 0
    assert all(control in printed for control in ("cnnex-shuffled", "cnnex-uniform", "cnn-median"))
    table = pd.read_csv(out / "accuracy.csv")
    assert ",".join(table) == "dataset,model,regulariser,seed,noise,level,accuracy"
    assert table["model"].value_counts().to_dict() == dict.fromkeys(
        [*TABLE_MODELS, *PLUS_MODELS], 11
    )
    assert {x.stem for x in (out / "figures").glob("*.svg")} >= {"accuracy", "stimuli", "laterals"}

    model = load_laterals(PaperCNN((1, 16, 16), 10), out / "cnnex-plus.safetensors")
    images = sets.load(str(small_set))
    score = accuracy(model, images.noisy(("spn", 0.2)), images.test.labels)
    assert score == cortexrun.load(out).metrics["cnnex-plus/none/spn_0.2"]


def test_test_images_choose_nothing_and_edited_data_is_not_taken_from_the_cache(
    small_set, write_idx
):
    settings = {"data": small_set, "seeds": 1, "models": "cnnex-plus-untuned"}
    first, again = (cortexrun.run("vision-cnnex", **settings) for _ in range(2))
    assert "training" in first.seconds
    assert "training" not in again.seconds
    write_idx(small_set / "t10k-images-idx3-ubyte.gz", np.zeros((64, 16, 16)))
    edited = cortexrun.run("vision-cnnex", **settings)
    assert edited.metrics != first.metrics
    assert edited.tables["chosen"].rows.equals(first.tables["chosen"].rows)


@pytest.mark.parametrize(("rule", "name"), [("context", "cnnex-plus-untuned"), ("paper", "cnnex")])
def test_a_user_s_network_from_a_file(small_set, tmp_path, rule, name):
    (tmp_path / "net.py").write_text(NETWORK)
    namespace = {}
    exec(NETWORK, namespace)
    save_model(net := namespace["build"](), tmp_path / "state.safetensors")
    result = cortexrun.run(
        "vision-cnnex",
        data=small_set,
        network=f"{tmp_path}/net.py:build",
        weights=str(tmp_path / "state.safetensors"),
        layers=["1"],
        rule=rule,
        stress=True,
    )
    test = sets.load(str(small_set)).test
    assert result.metrics["cnn/none/clean"] == accuracy(net, test.images, test.labels)
    assert {f"{name}/none/pgd", f"{name}-shuffled/none/units_1", f"{name}-uniform/none/clean"} < {
        *result.metrics
    }
    assert len(result.data) == 3


def test_a_colour_network_takes_grey_images_and_a_set_s_name_stays_text(small_set, tmp_path):
    (tmp_path / "net.py").write_text(NETWORK)
    folder, out = small_set.rename(tmp_path / "=1+1<script>"), tmp_path / "run"
    cortexrun.run("vision-cnnex", data=folder, network=f"{tmp_path}/net.py:colour", out=out)
    assert "1+1&lt;script&gt;" in (out / "report.html").read_text()
    assert "1+1<script>" not in (out / "report.html").read_text()
    assert not (out / "accuracy.csv").read_text().splitlines()[1].startswith("=")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_one_message(command, small_set, tmp_path):
    data = ("--data", f"mnist={small_set}")
    for job in (("vision-cnnex", "--data", small_set), ("reproduce", "hu-mihalas", *data)):
        status, _, error = command(*job, "--device", "cuda", "--out", tmp_path / job[0])
        assert (status, error.count("no CUDA device")) == (2, 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--regulariser", "l2"], "--regulariser"),
        (["--seeds", "1000000000"], "1000"),
        (["--side", "1000000000"], "512"),
        (["--layers", "conv1"], "--layers needs --network"),
        (["--network", "net.py:build", "--epochs", "3"], "--epochs does not apply"),
        (["--network", "net.py:large"], "fails on images of shape (2, 1, 16, 16)"),
        (["--network", "net.py:build", "--weights", "net.py"], "--weights net.py"),
    ],
)
def test_bad_flags_exit_with_one_message(command, small_set, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(NETWORK)
    status, _, error = command("vision-cnnex", "--data", str(small_set), *flags)
    assert status == 2
    assert message in error


def test_reproduce_resumes_and_fills_half_the_table_from_one_set(small_set, tmp_path, monkeypatch):
    monkeypatch.setitem(sets.OFFICIAL, sets.load(str(small_set)).source.checksum, "mnist")
    monkeypatch.setattr(reproduction, "PLUS_MODELS", ())
    request = Reproduction(tmp_path / "work", quick=True, data={"mnist": [str(small_set)]})
    first = VisionCnnex.reproduce(request)
    assert len(first.tables["table2"].rows) == 88
    assert first.tables["claims"].rows["Verdict"][0] == "not reproduced"  # from 180 digits
    assert first.notes[0].startswith("The paper's claims: ")

    shutil.rmtree(next(x for x in (tmp_path / "work" / "models").iterdir() if x.is_dir()))
    calls, real = [], run.run
    monkeypatch.setattr(run, "run", lambda *args: calls.append(args) or real(*args))
    assert VisionCnnex.reproduce(request).metrics == first.metrics
    assert len(calls) == 1


def test_means_meet_all_176_published_cells_and_gains_are_paired():
    paper = summary.paper_table()
    rows = [paper.assign(seed=s, accuracy=paper["paper"] + s) for s in range(3)]
    table = pd.concat(rows)[summary.COLUMNS]
    means = summary.cell_means(table)
    assert len(means) == 176
    assert np.allclose(means["difference"], 1)
    assert np.allclose(means["high"] - means["accuracy"], 4.303 / 3**0.5, atol=1e-3)
    assert set(zip(means["noise"], means["level"], strict=True)) == set(CONDITIONS)
    plain = table[(table["dataset"] == "mnist") & (table["regulariser"] == "none")]
    assert summary.gain(plain, "cnnex", "cnn", ("spn", 0.5)) == pytest.approx([63.30 - 46.94] * 3)
