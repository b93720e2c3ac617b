import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares

from cortexrun import InputError
from cortexrun_vision_rf import fit_gabors


def turn(first, second):
    return abs((first - second + 90) % 180 - 90)


@pytest.mark.parametrize(
    ("stripes", "angle"),
    [
        (lambda rows, columns: rows, 0),
        (lambda rows, columns: columns, 90),
        (lambda rows, columns: rows + columns, 45),  # crests rise to the right
        (lambda rows, columns: rows - columns, 135),
    ],
)
def test_angles_run_anticlockwise_on_screen(stripes, angle):
    rows, columns = np.indices((16, 16)) - 7.5
    field = np.cos(stripes(rows, columns)) * np.exp(-(rows**2 + columns**2) / 18)
    unit = fit_gabors(field).iloc[0]
    assert unit.orientation_deg == pytest.approx(angle, abs=0.1)
    assert turn(unit.peak_orientation_deg, angle) < 0.5


@pytest.mark.parametrize(
    "planted",
    [
        {"angle": 20, "frequency": 0.2, "sx": 2, "sy": 3, "phase": 40, "centre": (7, 9)},
        {"angle": 110, "frequency": 0.18, "sx": 2, "sy": 3, "phase": -70, "centre": (0, 8)},
        {"angle": 65, "frequency": 0.25, "sx": 1.5, "sy": 2.5, "phase": 90, "centre": (15, 15)},
        {"angle": 140, "frequency": 0.08, "sx": 2, "sy": 2.4, "phase": 30, "centre": (8, 7)},
        {"angle": 75, "frequency": 0.09, "sx": 2.2, "sy": 1.8, "phase": 0, "centre": (6, 9)},
        {"angle": 5, "frequency": 0.42, "sx": 1.5, "sy": 4, "phase": 10, "centre": (8, 8)},
    ],
    ids=["central", "edge", "corner", "nearly-blob", "even-blob", "near-nyquist"],
)
def test_a_planted_gabor_gives_its_own_parameters(gabor, planted):
    unit = fit_gabors(gabor(**planted, shape=(16, 16))).iloc[0]
    assert unit.gabor_r2 > 0.9999
    assert turn(unit.orientation_deg, planted["angle"]) < 0.5
    assert unit.gabor_sf_cycles_per_px == pytest.approx(planted["frequency"], rel=0.02)
    assert unit.nx == pytest.approx(planted["frequency"] * planted["sx"], rel=0.02)
    assert unit.ny == pytest.approx(planted["frequency"] * planted["sy"], rel=0.02)
    assert (unit.centre_row_px, unit.centre_column_px) == pytest.approx(planted["centre"], abs=0.1)
    assert unit.phase_deg == pytest.approx(planted["phase"], abs=3)


@pytest.mark.parametrize("shape", [(16, 16), (32, 32), (15, 26)])
def test_random_gabors_anywhere_in_the_patch_escape_local_minima(gabor, shape):
    rng = np.random.default_rng(1)
    planted = rng.uniform([0, 0.06, 1, 1, 0], [180, 0.35, 4, 5, 360], size=(200, 5))
    centres = rng.uniform(0, np.subtract(shape, 1), size=(200, 2))
    fields = [gabor(*p, tuple(c), shape) for p, c in zip(planted, centres, strict=True)]
    units = fit_gabors(fields)
    assert units.gabor_r2.min() > 0.999
    assert np.quantile(turn(units.orientation_deg, planted[:, 0]), 0.98) < 1


def test_gabors_that_are_nearly_blobs_keep_their_frequency(gabor):
    low, high = [0, 0.05, 1.7, 1.7, 0, 7, 7], [180, 0.09, 2.6, 3, 360, 12, 12]
    planted = np.random.default_rng(3).uniform(low, high, (200, 7))
    planted[::4, 4] = 0  # even ones are the most like a Gaussian
    units = fit_gabors([gabor(*p[:5], tuple(p[5:]), (20, 20)) for p in planted])
    np.testing.assert_allclose(units.nx, planted[:, 1] * planted[:, 2], atol=0.005)


def test_a_resting_level_changes_nothing(population):
    pd.testing.assert_frame_equal(
        fit_gabors(population + 0.08), fit_gabors(population), rtol=0.01, atol=0.01
    )


def test_noisy_fits_are_as_good_as_scipy_started_at_the_truth(gabor):
    rng = np.random.default_rng(2)
    planted = rng.uniform([0, 0.1, 1.5, 1.5, 0, 4, 4], [180, 0.3, 3, 4, 360, 11, 11], (12, 7))

    def model(p):
        return p[7] * gabor(*p[:5], tuple(p[5:7]), (16, 16)) + p[8]

    starts = [np.r_[p, 1, 0] for p in planted]
    fields = np.array([model(p) for p in starts]) + rng.normal(scale=0.1, size=(12, 16, 16))
    peer = [
        1 - 2 * least_squares(lambda p, f=f: (model(p) - f).ravel(), start).cost / (256 * f.var())
        for f, start in zip(fields, starts, strict=True)
    ]
    np.testing.assert_allclose(fit_gabors(fields).gabor_r2, peer, atol=1e-3)


def test_noise_is_not_gabor_like():
    assert fit_gabors(np.random.default_rng(0).normal(size=(50, 16, 16))).gabor_r2.max() < 0.3


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.floats(-60, 60), st.sampled_from([-1, 1]))
def test_scale_and_sign_change_nothing_but_phase(population, exponent, sign):
    plain, scaled = fit_gabors(population[:4]), fit_gabors(population[:4] * sign * 10**exponent)
    columns = plain.columns.drop("phase_deg")
    pd.testing.assert_frame_equal(plain[columns], scaled[columns], rtol=5e-3)


def test_tensors_and_read_only_fortran_arrays_are_accepted(population):
    frozen = np.asfortranarray(population[:3])
    frozen.flags.writeable = False
    tensor = torch.tensor(population[:3], requires_grad=True)
    pd.testing.assert_frame_equal(fit_gabors(frozen), fit_gabors(tensor), rtol=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_agrees_with_the_cpu(population):
    on_gpu = fit_gabors(torch.tensor(population, device="cuda"))
    pd.testing.assert_frame_equal(on_gpu, fit_gabors(population), rtol=0.01, atol=0.1)


def test_constant_fields_give_nan_and_leave_the_others_alone(population):
    units = fit_gabors([np.zeros((24, 24)), population[0], np.full((24, 24), 3.0)])
    assert units.iloc[[0, 2]].isna().all(axis=None)
    assert units.gabor_r2[1] > 0.9999


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (np.ones(16), "units, rows, columns"),
        (np.ones((0, 8, 8)), "units, rows, columns"),
        (np.ones((5, 2, 8)), "4 to 256"),
        (np.full((1, 8, 8), np.nan), r"NaN.*\(0, 0, 0\)"),
    ],
)
def test_unusable_fields_are_explained(fields, message):
    with pytest.raises(InputError, match=message):
        fit_gabors(fields)
