import numpy as np
import pytest
import torch

from cortexrun import Fields
from cortexrun_vision_rf import gratings, held_out, physiology
from cortexrun_vision_rf.analyses import Gratings
from cortexrun_vision_rf.displays import Display


def linear(*fields):
    return lambda stimuli: np.einsum("src,urc->su", stimuli, np.array(fields))


def measured(respond, firing=()):
    def show(patterns):
        return {"layer": torch.tensor(respond(patterns.numpy())).float()}

    tuning = gratings.probe(Display(show, (32, 32), 32, firing))["layer"]
    units = gratings.tuning_measures(tuning, gratings.tuning_curves(tuning))
    return {name: values[0] for name, values in units.items()}


@pytest.mark.parametrize("angle", [2, 63, 121])
def test_a_rectified_gabor_has_its_closed_form_tuning(gabor, angle):
    frequency, sd = 0.16, 3.0
    unit = measured(linear(gabor(angle, frequency, sd, sd)))
    turns = np.deg2rad(np.arange(-90, 90, 0.1))
    curve = np.exp(-((2 * np.pi * frequency * sd) ** 2) * (1 - np.cos(turns)))
    half = np.sqrt(np.log(2)) / (2 * np.pi * sd)
    assert unit["grating_orientation_deg"] == pytest.approx(angle, abs=1.5)
    assert unit["grating_sf_cycles_per_px"] == pytest.approx(frequency, rel=0.04)
    # The best grating on the grid is up to a sixth of an octave from the true one.
    assert unit["half_bandwidth_deg"] == pytest.approx(0.05 * np.sum(curve > 0.707), rel=0.06)
    assert unit["circular_variance"] == pytest.approx(
        1 - curve @ np.cos(2 * turns) / curve.sum(), abs=0.02
    )
    assert unit["sf_selectivity"] == pytest.approx(
        100 * (frequency - half) / (frequency + half), abs=2
    )
    assert unit["orthogonal_to_preferred"] < 0.01
    assert unit["f1_over_f0"] == pytest.approx(np.pi / 2, rel=0.04)


def test_the_nonlinearity_is_what_is_probed(gabor):
    even, odd = linear(gabor()), linear(gabor(phase=90))
    plain = measured(even)
    cubed = measured(lambda stimuli: even(stimuli) ** 3)
    energy = measured(lambda stimuli: even(stimuli) ** 2 + odd(stimuli) ** 2)
    assert cubed["half_bandwidth_deg"] == pytest.approx(
        plain["half_bandwidth_deg"] / 3**0.5, rel=0.06
    )
    assert energy["f1_over_f0"] < 0.05


def test_the_response_to_a_blank_is_subtracted(gabor):
    respond = linear(gabor())
    assert measured(lambda s: respond(s) - 100) == pytest.approx(measured(respond), abs=1e-3)


def test_a_centre_surround_unit_is_untuned(gabor):
    unit = measured(linear(gabor(0, 0, 1.5, 1.5) - gabor(0, 0, 3, 3) / 4))
    assert unit["half_bandwidth_deg"] == 180
    assert unit["circular_variance"] > 0.99
    assert unit["orthogonal_to_preferred"] > 0.97


def test_silent_units_are_counted_and_not_measured(gabor):
    found = Gratings().measure(Fields(np.float32([gabor(), np.zeros((32, 32))]), {}))
    assert found.metrics["responsive_units"] == 1
    columns = dict(found.units)
    assert columns.pop("cell_class") == ["simple", ""]
    assert all(np.isfinite(column[0]) and np.isnan(column[1]) for column in columns.values())


def test_a_spontaneous_rate_counts_in_orientation_tuning_alone(gabor):
    def rate(stimuli):
        return linear(gabor())(stimuli).clip(min=0) + 5

    plain, firing = measured(rate), measured(rate, firing=("layer",))
    assert firing["orthogonal_to_preferred"] > 0.2 > 0.01 > plain["orthogonal_to_preferred"]
    for name in ("f1_over_f0", "sf_selectivity"):
        assert firing[name] == pytest.approx(plain[name], rel=1e-3)


def test_the_held_out_cells_score_zero_against_their_own_class():
    cells = {name: x.to_numpy() for name, x in physiology.held_out_cells().items()}
    unknown = ("sf_selectivity", "grating_sf_cycles_per_px", "grating_orientation_deg")
    units = cells | dict.fromkeys(unknown, np.full(154, np.nan))
    scores = {x.name: x for x in held_out.compare(units, 1.0, {}, 0).scores}
    for name in ("circular_variance_l1", "complex_half_bandwidth_l1", "f1_over_f0_l1"):
        assert scores[name].value == 0
    assert scores["simple_percent"].value == pytest.approx(100 * 59 / 154)
    assert scores["simple_percent"].goal == pytest.approx(100 * 59 / 154)


def test_a_users_cells_are_sorted_by_their_own_f1_over_f0():
    ratios, variances = np.repeat([[1.5, 0.2], [0.25, 0.85]], 10, axis=1)
    units = dict.fromkeys((*held_out.CELL_COLUMNS, "grating_sf_cycles_per_px"), variances)
    units["f1_over_f0"] = ratios
    for theirs, expected in ((ratios, 0), (ratios[::-1], 2)):
        cells = {"circular_variance": variances, "f1_over_f0": theirs}
        scores = {x.name: x.value for x in held_out.compare(units, 1.0, cells, 0).scores}
        assert scores["circular_variance_l1"] == scores["complex_circular_variance_l1"] == expected


def test_the_tables_hold_the_published_numbers_of_cells():
    assert [physiology.grating_tuning("sf_selectivity", x).cells for x in physiology.CLASSES] == [
        30,
        43,
    ]
    assert [physiology.parafoveal_peak_sf(x).cells for x in physiology.CLASSES] == [78, 53]
    assert physiology.preferred_orientation().cells == 385
    assert physiology.suppression_index().cells == 190
