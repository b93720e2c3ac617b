"""Each part of `surround` against planted truth or an independent peer."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from cortexrun.stats import l1_distance
from cortexrun.toolkit import size_measures
from cortexrun_vision_cnnex.laterals.hebbian import Modulation
from cortexrun_vision_cnnex.surround import anatomy, coding, macaque, probing, protocols, wiring
from cortexrun_vision_cnnex.surround.circuits import denoising_strength
from cortexrun_vision_cnnex.surround.scenes import Scenes
from cortexrun_vision_cnnex.surround.sheet import Sheet, tiled

NORMALISING = SimpleNamespace(
    normalise=lambda x: x / np.sqrt(np.square(x).mean(axis=(-2, -1), keepdims=True) + 0.1)
)


def test_preferred_gratings_and_centres_are_those_of_planted_gabors():
    planted = [(0, 0.25, 8, 7), (30, 0.125, 7, 9), (90, 0.177, 9, 8), (135, 0.25, 6, 6)]
    rows, columns = np.indices((16, 16))
    fields = []
    for degrees, frequency, row, column in planted:
        up, right, angle = row - rows, columns - column, np.radians(degrees)
        stripes = np.sin(2 * np.pi * frequency * (up * np.cos(angle) - right * np.sin(angle)))
        fields.append(stripes * np.exp(-(up**2 + right**2) / 18))
    sheet = Sheet(torch.tensor(np.array(fields)).float(), SimpleNamespace(normalise=lambda x: x))
    found = np.array(probing.preferred_gratings(sheet, 1.0))
    assert found == pytest.approx(np.array(planted)[:, :2], abs=0.002)
    assert sheet.centres() == pytest.approx(np.array(planted)[:, 2:], abs=0.1)


def test_recording_only_the_places_that_change_equals_convolving_whole_screens(uniform):
    sheet, weights, unit = Sheet(uniform(5, 6, 6) - 0.5, NORMALISING), uniform(5, 5, 5, 5), 3
    centre, grating = np.array([1.5, 4.2]), probing.Grating(40, 0.2)

    def stimuli(positions):
        discs = np.array([np.hypot(*positions) < r for r in (0, 2, 5, 5, 30, 9)], np.float32)
        return discs, probing.drift(grating, positions)

    onto = wiring.by_place(weights)[None, :, unit]
    rates, drives = probing.record(sheet, unit, onto, [stimuli(probing.screen(sheet, 2, centre))])

    discs, waves = stimuli(np.indices((30, 30)) - (12 + centre)[:, None, None])
    maps = sheet.maps((discs[:, None] * waves).reshape(-1, 30, 30)).permute(0, 3, 1, 2)
    torch.testing.assert_close(rates.flatten(), maps[:, unit, 2, 2], atol=1e-4, rtol=1e-4)
    expected = Modulation(weights).drive(maps)[:, unit, 2, 2]
    torch.testing.assert_close(drives.flatten(), expected, atol=1e-4, rtol=1e-4)


def test_a_surround_starts_where_it_no_longer_drives_the_field():
    rows, columns = np.indices((24, 24)) - 11.5
    field = np.cos(np.pi / 2 * rows) * np.exp(-(rows**2 + columns**2) / 18)
    sheet = Sheet(torch.tensor(field[None]).float(), NORMALISING)
    screen = probing.screen(sheet, 1, np.array([11.5, 11.5]))
    radius, wave = np.hypot(*screen), 5 * probing.drift(probing.Grating(0, 0.25), screen)
    discs = np.array([radius < x for x in range(1, 60)], np.float32)
    centre, annulus = protocols.centre_and_annulus(sheet, 0, discs, wave)
    masks = np.concatenate([centre, 1 - centre, annulus])
    rates, _ = probing.record(sheet, 0, torch.zeros(1, 9, 1), [(masks, wave)])
    alone, abutting, apart = probing.first_harmonic(rates)
    assert apart < 0.011 * alone < abutting
    assert radius[annulus[0] > 0].min() < 9  # three of the envelope's SDs


def test_each_rings_drive_is_equation_2s_with_that_ring_alone(uniform):
    maps, weights = uniform(2, 7, 6, 3), uniform(3, 3, 5, 5)
    where = torch.tensor([[0, 1, 1], [2, 4, 3], [3, 2, 2]])
    for ring, drive in enumerate(wiring.ring_drives(maps, wiring.by_place(weights), where), 1):
        alone = weights * torch.tensor(wiring.rings(2) == ring).view(5, 5)
        expected = Modulation(alone).drive(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        torch.testing.assert_close(drive, expected[tuple(where)])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 3), st.integers(0, 20), st.integers(1, 3000))
def test_held_out_places_have_whole_surrounds_and_corpora_weigh_the_same(reach, spare, places):
    side = (2 * reach + 2) * 4 - 1 + spare
    corpora = [[np.zeros((side, side + 9))], [np.ones((side + 5, side))] * 3]
    counts = [0, 0]
    for views, where in wiring.held_out(
        Scenes(corpora, 4), reach, places, np.random.default_rng(0)
    ):
        last = torch.tensor(tiled(views, 4).shape[1:3])[:, None] - 1
        assert ((where[1:] >= reach) & (where[1:] <= last - reach)).all()
        assert where.unique(dim=1).shape == where.shape
        counts[int(views[0, 0, 0])] += where.shape[1]
    assert all(places / 2 <= count < places / 2 + 3 for count in counts)


def planted_code(rng, baseline, strengths, freedom, samples=20_000):
    """Return the rates (1, samples) of a Student's t, and the rings' drives that scale it."""
    rings = rng.lognormal(0, 1.5, (len(strengths), samples))
    x = rng.standard_t(freedom, samples) * np.sqrt(baseline + np.array(strengths) @ rings)
    return torch.tensor(x.clip(min=0) ** 2)[None].float(), torch.tensor(rings)[None].float()


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_the_code_recovers_planted_strengths_at_any_scale(size):
    rates, rings = planted_code(np.random.default_rng(0), 0.5, [2, 0.3, 0], 6)
    code = coding.fit_code(size * rates, size * rings)
    # These are two to three standard errors, for 10,000 responses.
    assert code.baseline.item() / size == pytest.approx(0.5, rel=0.2)
    assert code.strengths[0].tolist() == pytest.approx([2, 0.3, 0], rel=0.08, abs=0.04)
    assert 1 / code.tail.item() == pytest.approx(6, rel=0.2)


@pytest.mark.parametrize("freedom", [1.5, 8, 1000])
def test_the_code_is_as_short_as_scipys_best(freedom):
    rates, rings = planted_code(np.random.default_rng(1), 0.01, [1, 0.1], freedom, 2000)
    active = rates[0] > 0
    x, drives = rates[0, active].double().sqrt().numpy(), rings[0][:, active].double().numpy()

    def nats(p):
        return -stats.t.logpdf(x, 1 / p[3], scale=np.sqrt(p[0] + p[1:3] @ drives)).mean()

    bounds = [(1e-9, None)] * 3 + [coding.TAILS]
    best = optimize.minimize(nats, [0.01, 1, 0.1, 1 / freedom], bounds=bounds)
    code = coding.fit_code(rates, rings)
    ours = code.nats(rates, code.drive(rings))[0, active].mean().item()
    assert ours == pytest.approx(nats(torch.cat(code, dim=1)[0].double().numpy()), abs=1e-5)
    assert ours == pytest.approx(best.fun, abs=3e-4)


def test_a_surround_saves_bits_only_if_it_predicts_and_a_silent_unit_harms_no_other():
    rng = np.random.default_rng(2)
    rates, rings = planted_code(rng, 0.1, [1], 8, 4000)
    rates = torch.cat([rates, rates.flip(1), 0 * rates])
    rings = rings.expand(3, -1, -1)
    gate = coding.fit_gate(coding.fit_code(rates, rings[:, :0]), rates, rings)
    drive = gate.coupled.drive(rings)
    predicted, unrelated, silent = gate.bits_saved(rates, drive).tolist()
    assert predicted > 0.2
    assert gate.coupling[0] > 0.95
    assert unrelated == gate.coupling[1] == 0
    assert np.isnan(silent)
    assert not gate.respond(rates, drive)[2].any()
    torch.testing.assert_close(gate.at(0).respond(rates, drive), gate.alone.normalised(rates))
    ungated = gate.coupled.normalised(rates, drive)
    torch.testing.assert_close(gate.at(1).respond(rates, drive), ungated)


def test_a_normalised_rate_is_the_posterior_mean_of_rate_over_variance():
    code = coding.Code(*torch.tensor([0.5, 0.0, 0.2]).view(3, 1, 1))
    variances = np.geomspace(1e-2, 1e4, 2000)
    weight = variances * stats.invgamma.pdf(variances, 2.5, scale=2.5 * (0.5 + 1.5))
    weight *= stats.norm.pdf(3, scale=np.sqrt(variances))
    found = code.normalised(torch.tensor([[9.0]]), 1.5).item()
    assert found == pytest.approx(np.average(9 / variances, weights=weight), rel=1e-4)


def test_couplings_move_to_a_median_although_most_units_have_no_laterals():
    gate = coding.Gated(None, None, torch.tensor([0, 0, 0, 0, 0.5, 0.8, 0.9])[:, None])
    assert gate.median_coupling == pytest.approx(0.8)
    assert gate.at(0.5).coupling[:, 0].tolist() == pytest.approx([0, 0, 0, 0, 0.2, 0.5, 9 / 13])
    assert gate.at(1).coupling[:, 0].tolist() == [0, 0, 0, 0, 1, 1, 1]


def test_denoising_recovers_a_planted_strength(uniform):
    noisy, drive = uniform(4, 500), uniform(4, 500) - 0.3
    clean = noisy * (1 - 0.4 * drive) + 0.01 * (uniform(4, 500) - 0.5)
    assert denoising_strength(clean, noisy, drive) == pytest.approx(-0.4, abs=0.002)


def test_size_measures_of_planted_curves():
    octaves = np.arange(0, 6.1, 0.25)
    curves = [np.interp(octaves, [0, 2, 5], [0, 10, plateau]) for plateau in (4, 9.5, 20)]
    found = size_measures(np.array([*curves, 0 * octaves]), 2**octaves)
    np.testing.assert_allclose(found["suppression_index"], [0.6, 0.05, 0, np.nan], atol=1e-12)
    for name, octave in {"summation_field_px": 1.9, "surround_diameter_px": 4.9}.items():
        np.testing.assert_allclose(found[name], [2**octave, np.nan, np.nan, np.nan])
    assert found["surround_to_summation"][0] == pytest.approx(8)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 50), min_size=8, max_size=8).filter(any))
def test_any_curve_has_its_surround_outside_its_summation_field(curve):
    found = size_measures(np.array([curve], float), 2.0 ** np.arange(8))
    index, summation, surround, _ = (x.item() for x in found.values())
    assert 0 <= index <= 1
    assert (1 <= summation < surround <= 128) == (index > 0.1)


def test_anatomy_finds_a_planted_collinear_connection():
    # Unit 0 rises to the right, as does its twin one patch up and one to the right.
    weights = torch.zeros(3, 3, 5, 5)
    weights[0, 0, 1, 3] = weights[0, 0, 3, 1] = 1
    weights[0, 1] = weights[1, 0] = -0.5
    weights[2] = weights[:, 2] = 100
    angles, kept = np.array([45.0, 135, 45]), np.array([True, True, False])
    traced = anatomy.trace(wiring.by_place(weights), 8, np.full((3, 2), 3.5), angles, kept)
    found = traced.measures()
    assert (found["orthogonal"], found["parallel"]) == (-0.5, 0)
    assert found["collinear"] > found["like"] > 0
    assert np.argwhere(traced.like_map() > 0).tolist() == [[0, 3]]
    assert traced.positions_px[np.nanargmax(traced.by_distance(0))] == 12  # nearest to 8 sqrt(2)


def test_the_macaques_numbers_and_the_sampling_noise_that_follows_from_them():
    assert [x.cells().cells for x in macaque.MEASURES] == [190, 148, 148, 148]
    assert macaque.mean_index() == 0.38
    shares = macaque.INDEX.cells().shares
    distances = l1_distance(np.random.default_rng(0).multinomial(190, shares, 20_000), shares)
    assert np.quantile(distances, 0.95) == pytest.approx(macaque.SAMPLING_L1, abs=0.005)
