"""Arrays and tables, as people save them."""

import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import cortexrun
from cortexrun import InputError, tables
from cortexrun.arrays import as_stack, read_array
from cortexrun.tables import read_cells, read_table, write_table

FIELDS = np.random.default_rng(0).normal(size=(7, 12, 12))
LAST = np.moveaxis(FIELDS, 0, -1)


def mat73(path, array):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["rf"], file["rate"] = array.T, [[30.0]]


def struct_array():
    return np.array([(field, 3.0) for field in FIELDS], dtype=[("rf", object), ("depth", object)])


def cell_array73(path, fields=FIELDS, **others):
    with h5py.File(path, "w", userblock_size=512) as file:
        stored = [x.T if x.size else np.zeros(2, np.uint64) for x in fields]
        cells = [file.create_dataset(f"#refs#/{i}", data=x).ref for i, x in enumerate(stored)]
        for cell, field in zip(cells, fields, strict=True):
            file[cell].attrs["MATLAB_empty"] = int(not field.size)
        file.create_dataset("rf", data=[cells], dtype=h5py.ref_dtype)
        file.update(others)


def cell_array(path):
    cells = np.empty((1, 7), object)
    cells[0, :] = list(FIELDS)
    scipy.io.savemat(path, {"rf": cells})


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", lambda path: np.save(path, FIELDS)),
        ("a.npy", lambda path: np.save(path, LAST)),
        ("a.npy", lambda path: np.save(path, FIELDS[:, None])),
        ("a.npy", lambda path: np.save(path, FIELDS.reshape(7, 144))),
        ("a.npy", lambda path: np.save(path, FIELDS.reshape(7, 144).T)),
        ("a.npz", lambda path: np.savez_compressed(path, rf=FIELDS, depth=np.arange(7))),
        ("a.npz", lambda path: np.savez(path, rf=FIELDS, notes={"animal": "m"})),
        ("a.MAT", lambda path: scipy.io.savemat(path, {"rf": LAST}, appendmat=False)),
        ("a.mat", lambda path: scipy.io.savemat(path, {"cell": {"rf": LAST, "name": "x"}})),
        (
            "a.mat",
            lambda path: scipy.io.savemat(path, {"A": LAST.reshape(144, 7, order="F")}, format="4"),
        ),
        ("a.mat", lambda path: mat73(path, LAST)),
        ("a.mat", cell_array),
        ("a.mat", lambda path: scipy.io.savemat(path, {"cells": struct_array()})),
        ("a.mat", cell_array73),
    ],
)
def test_every_layout_gives_the_same_fields(tmp_path, name, save):
    save(path := tmp_path / name)
    assert np.array_equal(as_stack(read_array(path), path), FIELDS)


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        ("a.npy", lambda path: np.save(path, np.ones((4, 4, 4))), "--unit-axis first"),
        ("a.npy", lambda path: np.save(path, np.ones((7, 12))), "--shape"),
        ("a.npy", lambda path: np.save(path, np.array([{}, {}])), "Cannot read"),
        ("a.npy", lambda path: np.save(path, FIELDS * 1j), "real numbers"),
        ("a.npz", lambda path: np.savez(path, on=FIELDS, off=FIELDS), "--variable"),
        ("a.npy", lambda path: np.save(path, np.ones((48, 64))), "one map, or flattened"),
        ("a.mat", lambda path: cell_array73(path, spikes=np.ones((7, 144))), "--variable"),
        (
            "a.mat",
            lambda path: scipy.io.savemat(path, {"a": struct_array(), "b": np.ones((7, 144))}),
            "--variable",
        ),
        ("a.npz", lambda path: path.write_bytes(b"PK"), "Cannot read"),
        ("a.mat", lambda path: path.write_text("not a MAT file"), "Cannot read"),
        ("a.mat", lambda path: None, "Cannot read"),
        ("a.pkl", lambda path: path.touch(), "not an array file"),
    ],
)
def test_an_unclear_array_file_is_explained(tmp_path, name, save, message):
    save(path := tmp_path / name)
    with pytest.raises(InputError, match=message):
        as_stack(read_array(path), path)


@pytest.mark.parametrize(
    "text",
    [
        "cell,nx,ny\na,0.25,1\nb,-1.5,\n",
        "\ufeffcell;nx;ny\r\na;0,25;1\r\nb;-1,5;\r\n",
        "My cells, 2019\n\ncell,nx,ny,,\n,,\na,0.25,1,,\n\nb,\N{MINUS SIGN}1.5,NA\n",
        "sep=;\ncell;NX; Ny \na;0.25;1\nb;-1.5;#N/A",
        'nx\tny\n"0,25"\t1\n-15e-1\t\n',
        'nx,ny\n"0,25",1\n"-1,5"\n',
        "cell,nx,ny\nunits,,\na,0.25,1\nb,-1.5,\nend of file\n",
        "nx,ny,kept\n0.25,1,True\n9,9,False\n-1.5,,True\n",
    ],
)
def test_a_spreadsheet_reads_as_a_clean_table(tmp_path, text):
    (path := tmp_path / "cells.csv").write_bytes(text.encode())
    columns = read_cells(path, ["nx", "ny", "length"]).columns
    np.testing.assert_equal(columns, {"nx": np.array([0.25, -1.5]), "ny": np.array([1, np.nan])})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "none of the columns nx"),
        ("nx\n", "no numbers"),
        ("nx,nx\n1,2\n", "two columns"),
        ("nx,ny\n1,2\n3 deg,4\n", "line 3: nx is '3 deg'"),
        ("nx,ny\n0,25,1,5\n", "decimal commas"),
        ('nx,ny\n"1,250",1\n800,2\n', "decimals or thousands"),
        ("nx;ny\n1.250;1\n800;2\n", "decimals or thousands"),
        ("cell,nx\na,1\nMean,1\n", "summary"),
        ("animal,cell,nx\nm,a,1\n,Mean ± SD,1\n", "summary"),
        ("nx\tny\n1.250\t0,5\n800\t2\n", "decimals or thousands"),
        ('nx,note\n1,"deep\n2,x\n3,y\n', "line 2: a quotation mark"),
        ('nx,note\n1,"two\nlines"\nx,y\n', "line 4: nx"),
        ("strain,nx\nLE,1\nLE,2\nSD,7\nSD,4\nMedian,3\n", "line 6, is a summary"),
        ("cell,nx\na,1\nb,2\nTotal,3\nc,7\nd,1\nTotal,8\n", "line 4, is a summary"),
        ("cell,nx\na,1\nb,2\nc,7\n,3.3\n", "line 5, looks like a total"),
        ("nx,kept\n1,FALSCH\n", "True or False"),
    ],
)
def test_an_unclear_table_is_explained(tmp_path, text, message):
    (path := tmp_path / "cells.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_cells(path, ["nx", "ny"])


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("'=+-@ ,\"\n1aNé", max_size=5), min_size=1, max_size=4))
def test_text_survives_a_table_and_never_starts_a_formula(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    table = pd.DataFrame({"=name": texts, "value": -0.1})
    write_table(table, path)
    written = pd.read_csv(path, dtype=str, keep_default_na=False).iloc[:, 0]
    assert not any(text.startswith(tuple("=+-@")) for text in [written.name, *written])
    pd.testing.assert_frame_equal(read_table(path, ["=name"]), table)


def test_a_single_column_with_three_decimals_is_not_taken_for_thousands(tmp_path):
    (path := tmp_path / "cells.csv").write_text("nx\n1.250\n2.317\n")
    assert read_cells(path, ["nx"]).columns["nx"].tolist() == [1.25, 2.317]


def table_of(values, labels):
    rows = [f"{label},{x:.3f},{y:.2f}\n" for label, (x, y) in zip(labels, values, strict=True)]
    return "cell,nx,ny\n" + "".join(rows)


@pytest.mark.parametrize("label", ["", "Gesamt"])
@pytest.mark.parametrize("summary", [np.sum, np.mean])
@pytest.mark.parametrize("line", [2, 22])
def test_a_summary_row_is_known_by_its_numbers(tmp_path, label, summary, line):
    values, names = np.random.default_rng(0).lognormal(size=(20, 2)), [*map(str, range(20))]
    names.insert(line - 2, label)
    values = np.insert(values, line - 2, summary(values, axis=0), axis=0)
    (path := tmp_path / "cells.csv").write_text(table_of(values, names))
    with pytest.raises(InputError, match=f"line {line}, looks like a total"):
        read_cells(path, ["nx", "ny"])


def test_real_cells_are_not_taken_for_a_summary(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "cells.csv"
    for count in rng.integers(1, 30, size=100):
        path.write_text(table_of(rng.lognormal(size=(count, 2)), range(count)))
        assert len(read_cells(path, ["nx", "ny"]).columns["nx"]) == count


@pytest.mark.parametrize(
    "text",
    [
        "cell,strain,nx\na,SD,1\nb,SD,2\nc,SD,8\n",
        "cell,strain,nx\na,LE,1\nb,LE,2\nc,SD,8\n",
        "strain,cell,nx\nLE,1,1\nLE,2,2\nSD,3,8\n",
        "strain,nx\nSD,1\nSD,2\nSD,8\n",
        "quality,nx\ngood,1\naverage,2\ngood,8\n",
        "cell,method,nx\na,sum,1\nb,mean,2\nc,count,8\n",
        "cell,nx\na,1\nb,2\n,8\n",
    ],
)
def test_a_word_for_a_summary_may_be_a_strain_or_a_grade(tmp_path, text):
    (path := tmp_path / "cells.csv").write_text(text)
    assert read_cells(path, ["nx"]).columns["nx"].tolist() == [1, 2, 8]


def test_a_code_for_missing_is_not_a_value(tmp_path):
    (path := tmp_path / "cells.csv").write_text("nx\n0.5\n\n-999\n")
    with pytest.raises(InputError, match="line 4: nx is -999"):
        read_cells(path, ["nx"], {"nx": (0, np.inf)})


@pytest.mark.parametrize(("limit", "value"), [("MAX_ROWS", 3), ("MAX_BYTES", 9)])
def test_a_table_is_read_up_to_its_limits(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(tables, limit, value)
    (path := tmp_path / "cells.csv").write_text("nx\n1\n2\n9\n")
    assert len(read_cells(path, ["nx"]).columns["nx"]) == 3
    path.write_text("nx\n1\n2\n9\n5\n")
    with pytest.raises(InputError, match="limit"):
        read_cells(path, ["nx"])


def test_an_npz_header_past_the_limit_is_refused_unread(tmp_path):
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**4,) * 3}
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("rf.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="the limit is 4,294,967,296"):
        read_array(tmp_path / "a.npz")


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_fields_in_extreme_units_measure_the_same(toy, tmp_path, scale):
    focus = []
    for factor in (1, scale):
        np.save(tmp_path / "a.npy", FIELDS * factor)
        focus.append(cortexrun.run("measure", sense="toy", file=tmp_path / "a.npy").units["focus"])
    np.testing.assert_allclose(*focus, rtol=1e-5)


def test_a_sense_with_no_recording_measures_until_it_needs_geometry(toy, tmp_path, monkeypatch):
    np.save(file := tmp_path / "a.npy", FIELDS)
    monkeypatch.setattr(toy.Toy, "recording", None)
    assert np.allclose(cortexrun.run("measure", sense="toy", file=file).fields, FIELDS)
    monkeypatch.setattr(toy.Focus, "measure", lambda _, fields: fields.geometry["pitch"])
    with pytest.raises(InputError, match=r"'pitch'.*Recording"):
        cortexrun.run("measure", sense="toy", file=file)


def measure(file, **flags):
    return cortexrun.run("measure", sense="toy", file=file, **flags)


def structs(shape, **columns):
    array = np.empty(np.prod(shape), [(name, object) for name in columns])
    for name, values in columns.items():
        array[name] = np.fromiter(values, object)
    return array.reshape(shape, order="F")


GAPPED = [np.empty((0, 0)), *FIELDS[1:6]]


@pytest.mark.parametrize(
    ("variable", "save"),
    [
        ("rf", lambda path: cell_array73(path, GAPPED, other=LAST.T)),
        ("rf", lambda path: scipy.io.savemat(path, {"rf": np.fromiter(GAPPED, object), "b": LAST})),
        ("a.rf", lambda path: scipy.io.savemat(path, {"a": structs(6, rf=GAPPED, b=FIELDS[:6])})),
        ("a.rf", lambda path: scipy.io.savemat(path, {"a": structs((2, 3), rf=GAPPED), "b": LAST})),
    ],
)
def test_an_empty_cell_is_a_neuron_without_a_field(toy, tmp_path, variable, save):
    save(path := tmp_path / "a.mat")
    with pytest.raises(InputError, match="--variable"):
        measure(path)
    result = measure(path, variable=variable)
    assert result.units["reason"].tolist() == ["the map is empty"] + [""] * 5
    np.testing.assert_allclose(result.fields[1:], FIELDS[1:6], rtol=1e-6)
    assert any(
        f"6 fields of 12 x 12 bins from {path}, variable {variable}" in x for x in result.notes
    )
    with pytest.raises(InputError, match=f"cell 1 of {variable} is empty"):
        read_array(path, variable)


def test_square_maps_are_told_from_as_many_oblong_ones_or_asked_about(toy, tmp_path):
    noise = np.random.default_rng(0).normal(size=(32, 32, 40))
    oblong, square = (gaussian_filter(noise, sd) for sd in ((0, 2, 2), (2, 2, 0)))
    path = tmp_path / "a.mat"
    assert as_stack(square, path).shape == (40, 32, 32)
    for unclear in (noise, oblong, oblong + noise, oblong[:16, :16]):
        with pytest.raises(InputError, match=r"--unit-axis first for \d+ of \d+ x 40"):
            as_stack(unclear, path)
    scipy.io.savemat(path, {"rf": np.fromiter(noise, object)})
    assert measure(path).fields.shape == (32, 32, 40)


def test_a_pattern_gathers_one_variable_for_each_unit_whatever_their_sizes(toy, tmp_path):
    np.savez(tmp_path / "a.npz", unit_a=FIELDS[0], unit_b=FIELDS[1, 1:-1, 2:-2], screen=LAST)
    fields = measure(tmp_path / "a.npz", variable="unit*").fields
    expected = [FIELDS[0], np.pad(FIELDS[1, 1:-1, 2:-2], [(1, 1), (2, 2)])]
    np.testing.assert_allclose(fields, expected, rtol=1e-6)


def test_damage_to_a_mat_file_never_ends_the_process(tmp_path, capfd):
    scipy.io.savemat(path := tmp_path / "a.mat", {"rf": LAST})
    whole = path.read_bytes()
    path.write_bytes(whole[:184] + b"\0" + whole[185:])  # the type of the values
    with pytest.raises(InputError, match=r"Cannot read .*a\.mat"):
        read_array(path)
    path.write_bytes(whole)
    assert np.array_equal(read_array(path), LAST)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("in_a_cell", [False, True])
def test_an_oversized_mat_73_file_is_refused_unread(toy, tmp_path, in_a_cell):
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        # Its values lie in a file that is not there, so that loading them would fail otherwise.
        store = [(str(tmp_path / "absent"), 0, 2**31)]
        huge = file.create_dataset("#refs#/a", (2**15, 2**14), "f4", external=store)
        small = file.create_dataset("#refs#/b", data=FIELDS[0])
        file["rf"] = np.array([small.ref, huge.ref], h5py.ref_dtype) if in_a_cell else huge
    with pytest.raises(InputError, match="the limit is 268,435,456"):
        measure(path)
