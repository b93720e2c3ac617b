"""Users' files, in each real sense."""

import resource
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cortexrun
from cortexrun import InputError, images, registry
from cortexrun.senses.scoring import own_cells
from cortexrun_touch_s1.arrays import read_stacks

STORED = Path(__file__).parent / "stored/format-1"


def cells_for(sense, file):
    return own_cells(str(file), [kind() for kind in registry.analyses(sense)])


@pytest.mark.parametrize("sense", ["vision-rf", "audio-a1", "touch-s1"])
def test_a_runs_units_serve_as_cells_as_a_continental_spreadsheet_saves_them(sense, tmp_path):
    units = cortexrun.load(STORED / sense).units
    table = units.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    (tmp_path / "a.csv").write_bytes(f"Größen;;\r\n\r\n{table};;\r\n".encode("cp1252"))
    columns = cells_for(sense, tmp_path / "a.csv").columns
    assert len(columns) > 1
    for name, values in columns.items():
        np.testing.assert_array_equal(values, units[name][units["kept"]])


@pytest.mark.parametrize(
    ("sense", "column", "value"),
    [
        ("vision-rf", "sf_bandwidth_octaves", -1),
        ("vision-rf", "orientation_deg", -999),
        ("audio-a1", "best_frequency_hz", 0),
        ("audio-a1", "sweep_asymmetry", 35),
    ],
)
def test_an_impossible_cell_is_refused_with_its_line(sense, column, value, tmp_path):
    (tmp_path / "a.csv").write_text(f"{column}\n1\n{value}\n")
    with pytest.raises(InputError, match=f"line 3: {column} is {value}"):
        cells_for(sense, tmp_path / "a.csv")


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_a_glove_photograph_is_upright_and_of_limited_size(tmp_path, monkeypatch, suffix):
    pixels = np.random.default_rng(0).integers(256, size=(6, 9, 3), dtype=np.uint8)
    image = Image.fromarray(np.rot90(pixels)).convert("RGBA")
    (exif := Image.Exif())[0x0112] = 6  # to be turned clockwise
    image.save(path := tmp_path / f"a.{suffix}", exif=exif)
    assert np.array_equal(images.read_photograph(path, 100), pixels)
    monkeypatch.setattr(images, "MAX_PIXELS", 53)
    with pytest.raises(InputError, match="limit of 53 pixels"):
        images.read_photograph(path, 100)


def test_a_glove_may_save_more_files_than_can_be_open(tmp_path):
    for index in range(400):
        np.save(tmp_path / f"{index:03}.npy", np.full((2, 4, 4), index))
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, before[1]))
    try:
        stacks = read_stacks(tuple(sorted(tmp_path.iterdir())), None, "first", None)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
    assert [stack.max() for stack in stacks] == list(range(400))
