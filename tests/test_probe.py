"""Planted networks under the electrode give their own parameters back."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import cortexrun
from cortexrun.toolkit import senses
from cortexrun_touch_s1.hand import hand_layout

STORED = Path(__file__).parent / "stored" / "format-1"
ANGLES, FREQUENCIES = np.array([10, 55, 98, 141]), np.array([0.12, 0.29, 0.2, 0.16])


def gabors(phase=0.0, side=21, sd=3.0):
    rows, columns = np.indices((side, side)) - side // 2
    angles = np.deg2rad(ANGLES)[:, None, None]
    across = rows * np.cos(angles) + columns * np.sin(angles)
    waves = np.cos(2 * np.pi * FREQUENCIES[:, None, None] * across + phase)
    return torch.tensor(waves * np.exp(-(rows**2 + columns**2) / (2 * sd**2))).float()[:, None]


class Cortex(nn.Module):
    """Simple cells at a stride, complex cells, and simple cells that a wide surround divides."""

    def __init__(self, colour=(1.0, 1.0, 1.0)):
        super().__init__()
        self.pairs = nn.Conv2d(3, 8, 21, stride=4, padding=10, bias=False)
        kernels = torch.cat([gabors(), gabors(np.pi / 2)])
        self.pairs.weight.data = kernels * torch.tensor(colour)[:, None, None]
        self.simple, self.energy, self.divided = nn.ReLU(), nn.Identity(), nn.Identity()

    def forward(self, images):
        even, odd = self.pairs(images - 0.5).chunk(2, dim=1)
        rates, energy = self.simple(even), self.energy(even**2 + odd**2)
        return self.divided(rates / (20 + energy.mean(dim=(2, 3), keepdim=True)))


def probe(sense, model, **settings):
    return cortexrun.run("probe", sense=sense, model=model, device="cpu", **settings)


def assert_planted_gratings(units):
    assert units["grating_orientation_deg"].to_numpy() == pytest.approx(ANGLES, abs=1.5)
    assert units["grating_sf_cycles_per_px"].to_numpy() == pytest.approx(FREQUENCIES, rel=0.04)


@pytest.fixture(scope="module")
def v1():
    return probe("vision-rf", Cortex(), layer=["simple", "energy", "divided"], side=32)


def test_a_gabor_bank_gives_its_gabors_back(v1):
    units = v1.units.query("layer == 'simple'")
    assert_planted_gratings(units)
    assert units["f1_over_f0"].to_numpy() == pytest.approx(np.pi / 2, rel=0.04)
    assert units["orientation_deg"].to_numpy() == pytest.approx(ANGLES, abs=0.5)
    assert units["nx"].to_numpy() == pytest.approx(3 * FREQUENCIES, rel=0.02)
    assert units[["centre_row_px", "centre_column_px"]].to_numpy() == pytest.approx(16, abs=0.1)
    assert units["suppression_index"].max() < 0.05


def test_an_energy_model_is_complex_and_is_scored_against_complex_cells_alone(v1):
    units = v1.units.query("layer == 'energy'")
    assert_planted_gratings(units)
    assert units["f1_over_f0"].max() < 0.05
    assert units["kept"].all()
    assert units["nx"].isna().all()
    assert units[["field_row_px", "field_column_px"]].to_numpy() == pytest.approx(16, abs=0.3)
    assert units["field_width_px"].to_numpy() == pytest.approx(3 * 6**0.5, rel=0.1)
    assert v1.metrics["energy.simple_percent"] == 0
    assert "energy.complex_circular_variance_l1" in v1.metrics
    assert not {"energy.circular_variance_l1", "energy.mean_l1"} & set(v1.metrics)


def test_a_dividing_surround_shows_in_size_tuning(v1):
    assert v1.units.query("layer == 'divided'")["suppression_index"].min() > 0.5


def test_the_untrained_twin_is_measured_beside_each_layer(v1):
    table = v1.tables["layers"].rows.set_index(["Layer", "Weights"])[
        "Best frequency (cycles/pixel)"
    ]
    assert table["simple", "trained"] == pytest.approx(np.median(FREQUENCIES), rel=0.04)
    assert v1.tables["control-units"].rows["gabor_r2"].max() < 0.3
    assert v1.fields.shape == (12, 32, 32)


def test_units_that_are_blind_to_grey_are_shown_their_colours_on_a_narrowed_screen():
    units = probe("vision-rf", Cortex((1.0, -1.0, 0.0)), layer="simple", side=64).units
    assert_planted_gratings(units)
    assert set(units["grating_colour"]) == {"red-green"}
    assert units["centre_row_px"].to_numpy() == pytest.approx(32, abs=0.1)


def test_fields_off_centre_and_without_gradients_are_found_by_reverse_correlation():
    class Numpy(nn.Module):
        def forward(self, images):
            corner = images[:, 0, :21, 7:].numpy() - 0.5
            return torch.tensor(np.einsum("nij,uij->nu", corner, gabors()[:, 0].numpy())).relu()

    result = probe("vision-rf", Numpy(), side=28)
    assert_planted_gratings(result.units)
    assert result.units["centre_row_px"].to_numpy() == pytest.approx(10, abs=0.3)
    assert result.units["centre_column_px"].to_numpy() == pytest.approx(17, abs=0.3)
    assert result.units["nx"].to_numpy() == pytest.approx(3 * FREQUENCIES, rel=0.1)
    assert "no untrained control" in result.warnings[-1]


BEST_HZ, RATES_HZ, DENSITIES = np.array([[900, 1500, 2400], [10, -20, 15], [1.0, 0.5, 1.5]])


class Listener(nn.Module):
    """Patches of ripple, on the logarithm of a Fourier spectrogram with frames 8 ms apart."""

    def __init__(self):
        super().__init__()
        octaves = np.log2(np.arange(1, 130) * 31.25 / BEST_HZ[:, None])[..., None]
        seconds = (np.arange(25) - 12) * 0.008
        cycles = DENSITIES[:, None, None] * octaves - RATES_HZ[:, None, None] * seconds
        envelope = np.exp(-(octaves**2) / (2 * 0.3**2) - seconds**2 / (2 * 0.03**2))
        strfs = envelope * np.cos(2 * np.pi * cycles) / 2**octaves
        self.register_buffer("strfs", torch.tensor(np.roll(strfs, 1, axis=1)).float())

    def forward(self, waves):
        power = torch.stft(waves, 256, 64, window=torch.hann_window(256), return_complex=True).abs()
        levels = (power + 1e-3).log()
        levels = levels - levels.mean(dim=(1, 2), keepdim=True)
        return functional.conv1d(functional.pad(levels, (24, 0)), self.strfs).relu().mT


def test_known_strfs_behind_another_front_end_come_back():
    units = probe("audio-a1", Listener(), rate=8000, adaptive_rounds=0).units
    assert units["best_frequency_hz"].to_numpy() == pytest.approx(BEST_HZ, rel=0.08)
    # The windows of the front end and of the chords both blur time, which lowers fast rates.
    assert units["best_rate_hz"].to_numpy() == pytest.approx(abs(RATES_HZ), rel=0.12)
    assert units["best_density_cycles_per_octave"].to_numpy() == pytest.approx(DENSITIES, abs=0.15)
    assert units["ripple_best_rate_hz"].tolist() == abs(RATES_HZ).tolist()
    assert units["ripple_best_density_cycles_per_octave"].tolist() == DENSITIES.tolist()
    for column in ("sweep_asymmetry", "ripple_sweep_asymmetry"):
        assert (units[column] * np.sign(RATES_HZ)).min() > 0.5
    # A tone drives a patch of ripple wherever it crosses an excitatory stripe.
    assert np.abs(np.log2(units["tone_best_frequency_hz"] / BEST_HZ)).max() < 0.25


def test_planted_fields_on_a_fingertip_come_back():
    layout = hand_layout(60)
    row, column = np.argwhere(layout.labels == 13).mean(axis=0)
    rows, columns = np.indices((60, 60))
    spots = [np.exp(-((rows - row - x) ** 2 + (columns - column) ** 2) / 2) for x in (-1.5, 1.5)]
    planted = np.float32([spots[0] - x * spots[1] for x in (0.4, 0.8)]) * layout.mask
    network = nn.Sequential(nn.Flatten(), nn.Linear(3600, 2, bias=False), nn.ReLU())
    network[1].weight.data = torch.tensor(planted).flatten(1)

    result = probe("touch-s1", network)

    assert result.fields == pytest.approx(planted, abs=1e-5)
    assert set(result.units["peak_part"]) == {"digit 3 tip"}
    assert result.units["mass_ratio"][0] > 1.5 * result.units["mass_ratio"][1] > 1.5


@pytest.mark.parametrize("sense", ["vision-rf", "audio-a1", "touch-s1"])
def test_a_stored_run_is_probed_with_its_own_fields(sense):
    run, result = cortexrun.load(STORED / sense), probe(sense, STORED / sense)
    assert result.fields == pytest.approx(run.fields, abs=1e-6)
    assert result.units["kept"].all()
    assert set(result.units["layer"]) == {"rate"}


def test_probing_a_run_repeats_its_own_gratings(tmp_path):
    run = cortexrun.run("vision-rf", **senses()["vision-rf"].small)
    run.save(tmp_path / "run", report=False)
    again = probe("vision-rf", tmp_path / "run")
    for name in ("tuning_l1", "tuning_l1_control", "simple_percent"):
        assert again.metrics[name] == pytest.approx(run.metrics[name])
