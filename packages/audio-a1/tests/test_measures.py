from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import linregress

from cortexrun import Fields, InputError, Model, Weights
from cortexrun.stats import decibels
from cortexrun.tables import Cells
from cortexrun.toolkit import RunSubject, Whitening
from cortexrun_audio_a1 import adaptive, centre_frequencies, gammatonegram, physiology, tuning
from cortexrun_audio_a1.analyses import (
    AdaptiveStimuli,
    FieldShapes,
    ModulationTuning,
    RippleTuning,
    SpectrumWidth,
)
from cortexrun_audio_a1.datasets import Sounds
from cortexrun_audio_a1.electrode import listener
from cortexrun_audio_a1.modulation import Curve, curve_error_db, ripple_transfer
from cortexrun_audio_a1.ripples import probe_ripples
from cortexrun_audio_a1.speaker import Ear

CENTRES = centre_frequencies()
LINEAR = [FieldShapes(), ModulationTuning(), SpectrumWidth(), AdaptiveStimuli(adaptive_rounds=5)]


def scores(measurement):
    return {score.name: score for score in measurement.scores}


def noise_fields(units, seed=0):
    return np.random.default_rng(seed).standard_normal((units, 64, 25))


@pytest.mark.parametrize(("density", "rate_hz"), [(1.0, 12), (2.0, -30), (0.7, 20)])
def test_a_planted_ripple_is_found(gabor, as_fields, density, rate_hz):
    units = ModulationTuning().measure(as_fields([gabor(1500, density, rate_hz)])).units
    assert units["best_rate_hz"][0] == pytest.approx(abs(rate_hz), abs=1)
    assert units["best_density_cycles_per_octave"][0] == pytest.approx(density, abs=0.05)
    assert units["sweep_asymmetry"][0] == pytest.approx(np.sign(rate_hz), abs=0.02)


def test_the_gammatonegram_of_a_rising_chirp_is_an_upward_field(as_fields):
    hz = np.geomspace(600, 5000, 5300)
    field = gammatonegram(np.sin(2 * np.pi * np.cumsum(hz) / 20_000), 20_000)
    assert field[:, 2].argmax() < field[:, 22].argmax()
    asymmetry = ModulationTuning().measure(as_fields([field, field[:, ::-1]])).units
    assert asymmetry["sweep_asymmetry"][0] > 0.7
    assert asymmetry["sweep_asymmetry"][1] < -0.7


def test_on_even_channels_the_transfer_is_the_padded_fft():
    field = noise_fields(1)
    transfer = ripple_transfer(field, np.arange(64) / 10, 0.01)
    power = np.abs(np.fft.fft2(field[0] / np.abs(field).max(), (200, 100))) ** 2
    expected = power[:81, -np.arange(-50, 51) % 100]
    np.testing.assert_allclose(transfer.gain[0], expected, atol=1e-4 * power.max())


def test_marginals_of_a_gaussian_blob_are_its_analytic_transform():
    x, t = np.arange(-32, 32)[:, None] / 10, np.arange(-12, 13) / 100
    blob = np.exp(-0.5 * ((x / 0.15) ** 2 + (t / 0.015) ** 2))
    transfer = ripple_transfer(blob[None], x[:, 0], 0.01)
    for gain, axis, sd in (
        (transfer.temporal(), transfer.speeds_hz, 0.015),
        (transfer.spectral(), transfer.densities, 0.15),
    ):
        expected = -10 * np.log10(np.e) * (2 * np.pi * axis * sd) ** 2
        np.testing.assert_allclose(decibels(gain[0])[:30], expected[:30], atol=0.05)


@settings(derandomize=True, max_examples=10, deadline=None)
@given(st.integers(0, 1000))
def test_no_measure_depends_on_a_units_scale_or_sign(seed):
    values = noise_fields(6, seed).cumsum(axis=1)
    rng = np.random.default_rng(seed)
    scale = rng.choice([-1, 1], (6, 1, 1)) * 2.0 ** rng.integers(-70, 70, (6, 1, 1))
    geometry = {"centres_hz": CENTRES.tolist(), "frame_s": 0.01}
    for analysis in LINEAR[:3]:
        first, second = (
            analysis.measure(Fields(x.astype(np.float32), geometry))
            for x in (values, values * scale)
        )
        np.testing.assert_allclose(*([s.value for s in m.scores] for m in (first, second)), 1e-4)


def test_the_papers_errors_follow_from_its_curves(as_fields):
    fields = as_fields(noise_fields(20))
    found = scores(ModulationTuning().measure(fields)) | scores(SpectrumWidth().measure(fields))
    assert found["temporal_mtf_db"].paper == pytest.approx(6.6, abs=0.1)
    assert found["spectral_mtf_db"].paper == pytest.approx(1.9, abs=0.1)
    assert found["asymmetry_l1"].paper == pytest.approx(0.20, abs=0.01)
    assert found["width_slope"].paper == pytest.approx(1.38, abs=0.01)
    assert found["width_slope"].goal == pytest.approx(0.93, abs=0.01)


def test_curve_error_is_the_rms_gap():
    cat = physiology.cat_mtf("temporal")
    assert curve_error_db(Curve(cat.x, cat.db - 2), cat, 48.8) == pytest.approx(2)


def test_localisation_and_best_frequency(gabor, as_fields):
    values = [np.ones((64, 25)), gabor(CENTRES[40], 0, 0, 0.1, 0.01), *noise_fields(21)]
    found = FieldShapes().measure(as_fields(values))
    np.testing.assert_allclose(found.units["localisation"][:2], [0.1, 1], atol=1e-6)
    assert found.units["best_frequency_hz"][1] == CENTRES[40]
    median = scores(found)["localisation"]
    assert median.value == np.median(found.units["localisation"])
    assert median.low < 0.44 < median.high


@pytest.mark.parametrize("slope", [0.6, 1.0, 1.3])
def test_planted_widths_and_their_slope_are_recovered(as_fields, slope):
    centres = CENTRES[15:52:3]
    widths = 400 * (centres / 1000) ** slope
    spectra = 0.5 ** ((2 * (CENTRES - centres[:, None]) / widths[:, None]) ** 2)
    found = SpectrumWidth().measure(as_fields(spectra[..., None] * np.hanning(25)))
    np.testing.assert_allclose(found.units["centre_frequency_hz"], centres)
    np.testing.assert_allclose(found.units["spectrum_width_hz"], widths, rtol=0.02)
    assert scores(found)["width_slope"].value == pytest.approx(slope, abs=0.01)


def test_a_lobe_cut_by_the_edge_has_no_width():
    spectra = np.stack([np.exp(-np.arange(64) / 5), np.exp(np.arange(64) / 5), np.zeros(64)])
    assert np.isnan(tuning.centre_and_width_hz(spectra, CENTRES)[1]).all()


def test_a_resampled_slope_is_scipys_on_the_repeated_points():
    centres, widths = physiology.macaque_widths_hz()
    counts = np.arange(len(centres)) % 3
    peer = linregress(np.log(centres).repeat(counts), np.log(widths).repeat(counts)).slope
    assert tuning.log_log_slope(centres, widths, counts[None])[0] == pytest.approx(peer)


def test_the_adaptive_procedure_finds_the_time_average(gabor, as_fields):
    values = np.array([gabor(hz, 1.2, 0) for hz in (700, 1500, 4000)])
    found = AdaptiveStimuli().measure(as_fields(values))
    assert found.units["adaptive_agreement"].min() > 0.95


def planted_run(filters):
    """Return units with these filters, behind a cochlea with a logarithm and no adaptation."""
    filters = torch.tensor(np.array(filters), dtype=torch.float32).flatten(1)
    model = Model("planted", {}, None, Whitening(np.zeros(1600)), Weights(filters), (64, 25))
    return RunSubject("planted", ("drive",), Ear(Sounds(adaptation_ms=0)), [], "cpu", model)


def test_the_adaptive_procedure_follows_responses_rather_than_the_field(gabor, as_fields):
    stated, true = gabor(2000, 0.8, 0, 0.4), gabor(5000, 1.2, 0, 0.3)

    def agreement(field):
        fields = as_fields([stated], subject=planted_run([field]))
        found = AdaptiveStimuli(adaptive_units=1, adaptive_rounds=6).measure(fields)
        return found.metrics["adaptive_agreement_real"]

    assert agreement(stated) > 0.7
    assert abs(agreement(true)) < 0.3


def test_an_unresponsive_neuron_has_no_preferred_spectrum():
    found = adaptive.adapt_spectra(lambda x: np.ones(x.shape[:2]), 2, 8, np.random.default_rng(0))
    assert not found.any()


def test_ripples_played_as_sound_recover_a_units_tuning(gabor):
    weights = np.array([gabor(2000, 1.0, 15), gabor(2000, 2.0, -10), np.zeros((64, 25))])

    transfer = probe_ripples(listener(planted_run(weights)))["drive"]
    density, rate = transfer.best_ripple()
    assert (density[:2].tolist(), rate[:2].tolist()) == ([1, 2], [15, 10])
    assert not transfer.gain[2].any()
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(transfer.asymmetry()[:2], [1, -1], atol=0.1)


def test_recorded_fields_are_not_probed(as_fields):
    assert not RippleTuning().measure(as_fields(noise_fields(2))).scores


@pytest.mark.parametrize("analysis", LINEAR, ids=lambda analysis: analysis.name)
@pytest.mark.parametrize("dead", [1, 5])
def test_fields_of_zeros_give_nan_and_a_reason(as_fields, analysis, dead):
    values = noise_fields(5)
    values[:dead] = 0
    found = analysis.measure(as_fields(values))
    assert all(np.isnan(column[:dead]).all() for column in found.units.values())
    if isinstance(analysis, FieldShapes):
        assert sum(map(bool, found.dropped)) == dead


def test_a_users_cells_replace_the_published_ones(gabor, as_fields):
    values = [gabor(hz, 1, 5) for hz in CENTRES[18:48:3]]
    columns = {
        "sweep_asymmetry": np.full(3, -0.99),
        "best_frequency_hz": CENTRES[18:48:3],
        "centre_frequency_hz": np.array([100.0, 1000, 10_000]),
        "spectrum_width_hz": np.array([1.0, 100, 10_000]),
    }
    fields = as_fields(values, cells=Cells(Path("cells.csv"), columns))
    found = {k: v for analysis in LINEAR for k, v in scores(analysis.measure(fields)).items()}
    assert found["asymmetry_l1"].value == pytest.approx(2)
    assert "your cells" in found["asymmetry_l1"].label
    assert np.isnan(found["asymmetry_l1"].paper)
    assert found["best_frequency_hz_l1"].value == 0
    assert found["width_slope"].goal == pytest.approx(2)


def test_a_users_widths_need_their_centres(as_fields):
    cells = Cells(Path("cells.csv"), {"spectrum_width_hz": np.array([100.0, 200])})
    with pytest.raises(InputError, match=r"cells\.csv.*centre_frequency_hz"):
        SpectrumWidth().measure(as_fields(noise_fields(3), cells=cells))


def test_the_papers_conventions_take_the_channels_for_even_steps_in_octaves(as_fields):
    channel, octaves = np.arange(64)[:, None], np.log2(CENTRES[-1] / CENTRES[0])
    ripple = np.cos(2 * np.pi * 2.5 * octaves * channel / 63) * np.ones(25)
    units = ModulationTuning(conventions="paper").measure(as_fields([ripple])).units
    assert units["best_density_cycles_per_octave"][0] == pytest.approx(2.5, abs=0.05)
    lobes = as_fields([np.exp(-((channel - x) ** 2) / 8) * np.ones(25) for x in range(8, 56)])
    assert SpectrumWidth(conventions="paper").measure(lobes).scores[0].value == pytest.approx(1)
    assert SpectrumWidth().measure(lobes).scores[0].value < 0.9
