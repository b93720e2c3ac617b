import json
import subprocess
import sys

import numpy as np
import pytest
import scipy.io

import cortexrun
from cortexrun import InputError
from cortexrun.testing import check, components
from cortexrun_audio_a1 import centre_frequencies

MEASURES = ["best_frequency_hz", "sweep_asymmetry", "best_rate_hz", "spectrum_width_hz"]


@pytest.mark.parametrize("component", components("cortexrun_audio_a1"), ids=lambda x: x.name)
def test_conformance(component):
    check(component)


def test_the_plugin_loads_no_maths():
    heavy = "{'torch', 'numpy', 'scipy', 'pandas', 'numba'}"
    script = f"import sys, cortexrun_audio_a1.plugin; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_command_learns_and_its_fields_measure_the_same(command, tmp_path):
    sizes = [
        "--data",
        "simulated-speech",
        "--samples",
        "3000",
        "--components",
        "30",
        "--units",
        "30",
    ]
    run = tmp_path / "run"
    status, output, _ = command("audio-a1", "--algo", "ica", *sizes, "--out", str(run))
    assert status == 0
    assert "simulated" in output
    assert np.load(run / "fields.npy").shape == (30, 64, 25)
    metrics = json.loads((run / "result.json").read_text())["metrics"]
    assert metrics["localisation"] > metrics["localisation_control"] + 0.1
    assert metrics["ripple_responsive_share"] == 1

    again = cortexrun.run("measure", sense="audio-a1", file=run / "fields.npy").metrics
    for name in ("localisation", "temporal_mtf_db", "spectral_mtf_db", "width_slope"):
        assert again[name] == pytest.approx(metrics[name])


@pytest.fixture
def planted(gabor):
    return np.array([gabor(hz, 1, rate) for hz, rate in ((800, 5), (2000, -6), (4000, 4))])


@pytest.mark.parametrize(
    ("name", "arrange", "flags"),
    [
        ("last.mat", lambda x: np.moveaxis(x, 0, -1), {}),
        ("flat.npy", lambda x: x.reshape(3, -1), {}),
        ("lags.npy", lambda x: x[:, :, ::-1], {"time_axis": "lag"}),
        ("falling.npy", lambda x: x[:, ::-1], {"frequency_order": "falling"}),
        ("turned.npy", lambda x: x.swapaxes(1, 2), {"rows": "time", "unit_axis": "first"}),
        ("listed.npy", lambda x: x[:, ::-1], {"centres_hz": tuple(centre_frequencies()[::-1])}),
        ("top.npy", lambda x: x, {"top_hz": centre_frequencies()[-1]}),
    ],
)
def test_every_layout_gives_the_same_measures(tmp_path, planted, name, arrange, flags):
    np.save(tmp_path / "plain.npy", planted)
    if name.endswith(".mat"):
        scipy.io.savemat(tmp_path / name, {"strfs": arrange(planted)})
    else:
        np.save(tmp_path / name, arrange(planted))
    expected = cortexrun.run("measure", sense="audio-a1", file=tmp_path / "plain.npy").units
    found = cortexrun.run("measure", sense="audio-a1", file=tmp_path / name, **flags).units
    assert np.sign(expected["sweep_asymmetry"]).tolist() == [1, -1, 1]
    np.testing.assert_allclose(found[MEASURES], expected[MEASURES], rtol=1e-5)


def test_a_labs_own_grid_is_asked_for_and_then_honoured(tmp_path):
    octaves, seconds = np.arange(-10, 11)[:, None] / 4, np.arange(-10, 10) * 0.02
    field = np.exp(-(octaves**2) - (seconds / 0.1) ** 2) * np.cos(
        2 * np.pi * (octaves - 8 * seconds)
    )
    np.save(tmp_path / "lab.npy", [field, -field])
    given = {"sense": "audio-a1", "file": tmp_path / "lab.npy", "unit_axis": "first"}
    with pytest.raises(InputError, match="--top-hz"):
        cortexrun.run("measure", **given)
    result = cortexrun.run(
        "measure", **given, low_hz=1000, top_hz=32_000, spacing="log", frame_ms=20
    )
    unit = result.units.iloc[0]
    assert unit["best_frequency_hz"] == pytest.approx(1000 * 32**0.5)
    assert unit["best_rate_hz"] == pytest.approx(8)
    assert unit["best_density_cycles_per_octave"] == pytest.approx(1)
    assert any("only up to 25 Hz" in warning for warning in result.warnings)


def test_only_a_runs_own_shape_implies_its_axes(tmp_path, planted):
    np.save(file := tmp_path / "long.npy", np.pad(planted, [(0, 0), (0, 0), (15, 0)]))
    given = {"sense": "audio-a1", "file": file, "unit_axis": "first"}
    with pytest.raises(InputError, match="Give --low-hz, --top-hz, --spacing, --frame-ms"):
        cortexrun.run("measure", **given)
    with pytest.raises(InputError, match=r"Give --frame-ms\."):
        cortexrun.run("measure", **given, centres_hz=tuple(centre_frequencies()))


@pytest.mark.parametrize(
    ("spacing", "low_hz", "middle_hz", "top_hz"),
    [("mel", 700, 2100, 4900), ("mel-slaney", 200, 1000, 1000 * 6.4 ** (12 / 27))],
)
def test_mel_channels(tmp_path, planted, spacing, low_hz, middle_hz, top_hz):
    np.save(file := tmp_path / "mel.npy", planted[:, :63])
    axes = {"low_hz": low_hz, "top_hz": top_hz, "spacing": spacing, "frame_ms": 10}
    result = cortexrun.run("measure", sense="audio-a1", file=file, unit_axis="first", **axes)
    assert result.geometry["centres_hz"][::31] == pytest.approx([low_hz, middle_hz, top_hz], 1e-4)


@pytest.mark.parametrize(
    ("axes", "absent", "present", "reason"),
    [
        ({"frame_ms": 1.2}, "temporal", "spectral", "they last 30 ms"),
        ({"frame_ms": 50}, "temporal", "spectral", "reach 10 Hz"),
        ({"low_hz": 4000, "top_hz": 6000}, "spectral", "temporal", "span 0.58 octaves"),
    ],
)
def test_what_the_fields_cannot_resolve_is_absent(tmp_path, planted, axes, absent, present, reason):
    np.save(file := tmp_path / "fields.npy", planted)
    result = cortexrun.run("measure", sense="audio-a1", file=file, **axes)
    assert not {f"{absent}_mtf_db", f"{absent}_mtf_db_control", "asymmetry_l1"} & {*result.metrics}
    assert f"{present}_mtf_db" in result.metrics
    assert any(reason in note for note in result.notes)


def test_a_spreadsheet_of_cells_is_scored_against(tmp_path, planted):
    np.save(tmp_path / "fields.npy", planted)
    table = "Ferret A1;\n\nCell;Best frequency (Hz)\na;800,5\nb;2000,5\nc;4000,5\n"
    (tmp_path / "cells.csv").write_text(table)
    result = cortexrun.run(
        "measure", sense="audio-a1", file=tmp_path / "fields.npy", cells=tmp_path / "cells.csv"
    )
    assert result.metrics["best_frequency_hz_l1"] == 0


def test_the_sparse_rbm_on_real_sound_is_localised_and_near_the_cat(real_data):
    data = [real_data / "sounds/natural", real_data / "sounds/speech"]
    metrics = cortexrun.run("audio-a1", algo="sparse-rbm", data=data, seed=100).metrics
    assert metrics["localisation"] > 0.65 > 0.55 > metrics["localisation_control"]
    assert metrics["temporal_mtf_db"] < 4
    assert metrics["spectral_mtf_db"] < 3
