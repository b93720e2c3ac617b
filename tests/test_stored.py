"""Folders that release 0.1.0 wrote, less their reports. They are never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cortexrun
from cortexrun.commands.saxe2011.transfer import Transfer

STORED = Path(__file__).parent / "stored/format-1"
FOLDERS = sorted(str(x.parent.relative_to(STORED)) for x in STORED.rglob("result.json"))
(WINNER,) = (name for name in FOLDERS if name.startswith("sweep/winners"))


def gap(stored, again):
    """The largest difference between two runs' fields, over their peak."""
    pairs = [(x, again.arrays[name]) for name, x in stored.arrays.items() if "fields" in name]
    return max(np.abs(x - y).max() / np.abs(x).max() for x, y in pairs)


@pytest.mark.parametrize("name", FOLDERS)
def test_a_stored_folder_opens_whole(name):
    folder = STORED / name
    result, record = cortexrun.load(folder), json.loads((folder / "result.json").read_bytes())
    assert record["settings"].items() <= result.settings.items()
    for key in ("title", "metrics", "notes", "warnings", "citations", "geometry", "versions"):
        assert getattr(result, key) == record[key]
    assert [(x.name, x.checksum) for x in result.data] == [
        (x["name"], x["checksum"]) for x in record["data"]
    ]
    assert [x.name for x in result.scores] == [x["name"] for x in record["scores"]]
    assert [(x.name, len(x.panels)) for x in result.figures] == [
        (x["name"], len(x["panels"])) for x in record["figures"]
    ]
    assert list(result.children) == record["children"]
    for file in folder.glob("*.npy"):
        np.testing.assert_array_equal(result.arrays[file.stem], np.load(file), strict=True)
    for file in folder.glob("*.csv"):
        rows, numbers = result.tables[file.stem].rows, pd.read_csv(file).dropna(axis=1, how="all")
        numbers = numbers.select_dtypes("number")
        pd.testing.assert_frame_equal(rows[list(numbers)], numbers)
    if record["model"]:
        np.testing.assert_allclose(
            result.model.filters.reshape(result.fields.shape), result.fields, rtol=1e-4, atol=1e-5
        )
        assert result.model.transform(result.fields).shape == (len(result.fields),) * 2


@pytest.mark.parametrize(
    "name", ["vision-rf", "audio-a1", "touch-s1", "plasticity", WINNER], ids=lambda x: x[:10]
)
def test_stored_settings_give_the_same_fields(name):
    stored = cortexrun.load(STORED / name)
    assert gap(stored, cortexrun.run(**stored.settings)) < 1e-3


@pytest.mark.parametrize("change", [{"seed": 1}, {"steps": 9}, {"normalise": False}])
def test_a_small_change_of_settings_would_show(change):
    stored = cortexrun.load(STORED / "touch-s1")
    assert gap(stored, cortexrun.run(**stored.settings | change)) > 1e-2


def test_a_released_sweep_loses_nothing_to_newer_code(command, tmp_path):
    def contents(pattern):
        return {x: x.read_bytes() for x in out.rglob(pattern) if x.is_file()}

    out = shutil.copytree(STORED / "sweep", tmp_path / "sweep")
    before, models = contents("[!.]*"), contents("models/*/*")
    status, _, message = command("sweep", STORED / "sweep.toml", "--out", out)
    assert status == 2
    assert "code, and is left as it is. Give a new folder, or --overwrite" in message
    assert contents("[!.]*") == before
    assert command("sweep", STORED / "sweep.toml", "--out", out, "--overwrite")[0] == 0
    assert models.items() < contents("models/*/*").items()


def test_a_released_sweeps_winners_are_complete_enough_to_transfer():
    _, winners = Transfer.model_construct(sweeps=[STORED / "sweep"])._read()
    settings = winners["touch-s1"]["ica"] | {"seed": 1000}
    assert {"experiment": "touch-s1"} | settings == cortexrun.load(STORED / WINNER).settings


def test_the_two_rearings_of_a_run_are_of_one_sense():
    normal, altered = (STORED / "plasticity" / name for name in ("normal", "altered"))
    found = cortexrun.run("compare", runs=[normal, altered]).tables["pairs"].rows
    assert (found["verdict"] != "not compared").any()
    sense = cortexrun.load(normal).settings["experiment"]
    measured = cortexrun.run("measure", sense=sense, file=altered)
    assert np.array_equal(measured.fields, cortexrun.load(altered).fields)
