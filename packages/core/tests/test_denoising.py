"""The noise of recorded maps, against planted fields."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from cortexrun.toolkit import denoise


def planted(count, side, seed=0):
    """Patches of stripes near the middle of the map, each with a peak of 1."""
    low, high = [0, 0.1, 1.5, 1.5, 0], [np.pi, 0.28, 3, 3.5, 2 * np.pi]
    drawn = np.random.default_rng(seed).uniform(low, high, (count, 5))
    angle, frequency, across, along, phase = drawn.T[..., None, None]
    y, x = np.indices((side, side)) - side / 2
    u, v = y * np.cos(angle) + x * np.sin(angle), x * np.cos(angle) - y * np.sin(angle)
    envelope = np.exp(-((u / across) ** 2 + (v / along) ** 2) / 2)
    fields = envelope * np.cos(2 * np.pi * frequency * u + phase)
    return fields / np.abs(fields).max(axis=(1, 2), keepdims=True)


def noise(shape, smoothing=(0, 0), seed=1):
    values = gaussian_filter(np.random.default_rng(seed).standard_normal(shape), (0, *smoothing))
    return values / values.std(axis=(1, 2), keepdims=True)


def error(found, true):
    return np.median(((found - true) ** 2).sum(axis=(1, 2)) / (true**2).sum(axis=(1, 2)))


@pytest.mark.parametrize("shape", [(30, 16, 16), (20, 40, 25)])
@pytest.mark.parametrize("smoothing", [(0, 0), (1, 1), (2, 2), (0, 2)])
def test_pure_noise_has_no_field(shape, smoothing):
    found = denoise(5 + noise(shape, smoothing))
    assert list(found.absent.values()) == ["nothing stands above the noise"] * shape[0]
    assert not found.fields.any()
    np.testing.assert_allclose(found.noise_sd, 1, rtol=1e-3)


@pytest.mark.parametrize("side", [16, 40])
def test_each_map_has_its_own_noise_and_resting_level_whatever_the_margin(side):
    true, scale = planted(16, side), np.geomspace(1e-3, 1e3, 16)[:, None, None]
    true[:4] = 0
    found = denoise(scale * (3 + true + 0.1 * noise(true.shape)))
    assert list(found.absent) == [0, 1, 2, 3]
    assert error((found.fields / scale)[4:], true[4:]) < 0.04  # 0.2 and 1.5 with the noise in
    np.testing.assert_allclose(found.resting_level / scale.ravel(), 3, atol=0.03)
    np.testing.assert_allclose(found.noise_sd / scale.ravel(), 0.1, rtol=0.2)
    assert np.median(found.snr[4:]) == pytest.approx(10, rel=0.15)


def test_clean_fields_only_lose_their_resting_level():
    true = planted(8, 28)
    np.testing.assert_allclose(denoise(true + 0.08).fields, true, atol=1e-4)


@pytest.mark.parametrize("padding", [0, np.nan])
def test_padding_and_dead_bins_are_not_taken_for_silence(padding):
    true = planted(12, 20)
    true[0] = 0
    maps = 2 + true + 0.1 * noise(true.shape)
    maps[:, 10, 9] = maps[:, 3, 4] = np.nan
    found = denoise(np.pad(maps, [(0, 0), (9, 9), (0, 14)], constant_values=padding))
    assert list(found.absent) == [0]
    assert error(found.fields[1:], np.pad(true[1:], [(0, 0), (9, 9), (0, 14)])) < 0.05


def test_empty_and_flat_maps_say_so():
    maps = np.stack([np.full((20, 20), np.nan), np.full((20, 20), 4.0), planted(1, 20)[0]])
    assert denoise(maps).absent == {0: "the map is empty", 1: "the map is flat"}
