import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import cortexrun
from cortexrun import testing
from cortexrun.senses.training_set import halved
from cortexrun_touch_s1.datasets import ContactMaps

QUICK = {"samples": 800, "components": 50, "seed": 100}


@pytest.mark.parametrize("component", testing.components("cortexrun_touch_s1"))
def test_components_conform(component):
    testing.check(component)


def test_the_plugin_loads_no_heavy_library():
    script = "import sys, cortexrun_touch_s1.plugin; print(*{'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@pytest.fixture(scope="module")
def learned():
    return cortexrun.run("touch-s1", algo="ica", **QUICK)


def test_ica_keeps_to_one_digit_and_pca_does_not(learned):
    pca = cortexrun.run("touch-s1", algo="pca", **QUICK)
    assert learned.fields.shape[1:] == (60, 60)
    assert learned.data[0].simulated
    assert learned.metrics["single_digit_share"] > pca.metrics["single_digit_share"] + 0.2


def test_measuring_a_runs_fields_repeats_its_measures(learned, tmp_path):
    np.save(tmp_path / "fields.npy", learned.fields)
    again = cortexrun.run(
        "measure", sense="touch-s1", file=tmp_path / "fields.npy", origin="learned"
    )
    columns = ["kept", "area_ratio", "mass_ratio", "digits_spanned", "size_mm2"]
    pd.testing.assert_frame_equal(again.units[columns], learned.units[columns])


def test_recorded_fields_against_a_spreadsheet_of_cells(command, tmp_path):
    fields = np.zeros((25, 25, 3))
    fields[2:8, 2:8], fields[12:18, 5:17] = -1, 0.25
    np.save(tmp_path / "recorded.npy", fields)
    (tmp_path / "cells.csv").write_text("Monkey A\n\nArea ratio;Mass ratio\n0,5;2\n0,51;0,1\n")
    status, _, errors = command(
        "measure", "touch-s1", tmp_path / "recorded.npy", "--mm-per-px", "0.5", "--sign", "peak",
        "--smoothing-mm", "0", "--cells", tmp_path / "cells.csv", "--out", tmp_path / "run",
    )  # fmt: skip
    assert status == 0, errors
    result = cortexrun.load(tmp_path / "run")
    assert result.units["excitatory_area_mm2"].tolist() == [9] * 3
    assert result.metrics["area_ratio_signed_l1"] == pytest.approx(0)
    assert result.metrics["mass_ratio_signed_l1"] == pytest.approx(1)


def test_halves_of_a_folder_share_its_clean_glove(photo_folder):
    corpus = halved(ContactMaps().corpus(str(photo_folder)), "even")
    drawn = ContactMaps().draw(corpus, None, 0)
    assert [name[-6:-4] for name in drawn.columns["file"]] == [f"{i:02}" for i in range(1, 16, 2)]


def test_photographs_give_a_contact_sheet_and_the_same_fields_as_their_maps(
    command, photo_folder, tmp_path
):
    out = tmp_path / "maps"
    status, _, errors = command("touch-maps", "--data", photo_folder, "--out", out)
    assert status == 0, errors
    assert (out / "figures/contact-sheet-1.pdf").exists()
    assert (pd.read_csv(out / "grasps.csv")["hand"] == "left").sum() == 6
    small = {"algo": "pca", "components": 5, "units": 5}
    direct = cortexrun.run("touch-s1", data=[photo_folder], **small)
    saved = cortexrun.run(
        "touch-s1",
        data=[out / "maps.npy"],
        layout=out / "layout.npy",
        mm_per_px=direct.geometry["mm_per_px"],
        **small,
    )
    assert not direct.data[0].simulated
    np.testing.assert_allclose(saved.fields, direct.fields, atol=1e-5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--map-size 129 --samples 17000", "--samples 16384 at most"),
        ("--samples 50 --components 80", "--components 80"),
        ("--samples 50 --components 20 --noise-floor 60", "--noise-floor 60"),
        ("--algo ica --components 20 --units 30", "--units 30"),
    ],
)
def test_sizes_that_cannot_work_are_refused_before_simulating(command, monkeypatch, flags, message):
    monkeypatch.setattr(ContactMaps, "sample", lambda *_: pytest.fail("it simulated first"))
    status, _, errors = command("touch-s1", *flags.split())
    assert status == 2
    assert message in errors
