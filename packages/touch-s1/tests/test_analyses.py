from pathlib import Path

import numpy as np
import pytest

from cortexrun import Fields, InputError
from cortexrun.tables import Cells
from cortexrun_touch_s1 import hand_layout
from cortexrun_touch_s1.analyses import FingertipBalance, Somatotopy
from cortexrun_touch_s1.layout import TIP, Layout
from cortexrun_touch_s1.physiology import published

HAND = hand_layout(60)


def on(label, pixels=None):
    """A field of ones on the first `pixels` pixels of a part of the hand."""
    field = np.zeros(60 * 60, dtype=np.float32)
    field[np.flatnonzero(HAND.labels == label)[:pixels]] = 1
    return field.reshape(60, 60)


def scores(measurement):
    return {score.name: score for score in measurement.scores}


def fields_with_area_ratios(ratios, **extras):
    """Patches whose two lobes, three bins high, have lengths in these ratios."""
    values = np.zeros((len(ratios), 8, 1000), dtype=np.float32)
    for field, ratio in zip(values, ratios, strict=True):
        field[:3, : round(100 * ratio)], field[5:, :100] = 1, -1
    return Fields(values, Layout(np.full((8, 1000), TIP), 0.4).geometry(), **extras)


@pytest.mark.parametrize(
    ("measure", "form", "cells"),
    [
        ("area_ratio", "folded", 247),
        ("area_ratio", "signed", 247),
        ("mass_ratio", "folded", 247),
        ("mass_ratio", "signed", 243),
    ],
)
def test_published_histograms_hold_all_their_cells(measure, form, cells):
    assert published(measure, form)[0].cells == cells


def test_fields_planted_with_the_cells_ratios_score_zero_and_their_negatives_only_when_folded():
    cells, _ = published("area_ratio", "signed")
    ratios = 10 ** np.repeat(cells.centres, cells.weights)
    fields = fields_with_area_ratios(ratios)
    analysis = FingertipBalance(smoothing_mm=0)
    same = scores(analysis.measure(fields))
    negated = scores(analysis.measure(Fields(-fields.values, fields.geometry)))
    assert same["area_ratio_signed_l1"].value == pytest.approx(0)
    assert same["area_ratio_l1"].value < 0.02  # one cell lies where the two binnings differ
    assert negated["area_ratio_l1"].value == same["area_ratio_l1"].value
    assert negated["area_ratio_signed_l1"].value > 0.5
    assert same["area_ratio_l1"].paper == pytest.approx(0.185, abs=0.005)
    assert same["mass_ratio_l1"].paper == pytest.approx(0.21, abs=0.005)


def test_a_users_cells_replace_only_the_columns_they_give():
    ratios = np.array([0.5, 0.5, 2.0, 4.0])
    cells = Cells(Path("cells.csv"), {"area_ratio": np.array([0.5, 2.0, np.nan])})
    found = scores(
        FingertipBalance(smoothing_mm=0).measure(fields_with_area_ratios(ratios, cells=cells))
    )
    assert found["area_ratio_l1"].value == pytest.approx(0.5)
    assert "your cells" in found["area_ratio_l1"].label
    assert np.isnan(found["area_ratio_l1"].paper)
    assert "macaque" in found["mass_ratio_l1"].label


def test_log_ratios_in_a_users_table_are_refused():
    cells = Cells(Path("cells.csv"), {"mass_ratio": np.array([-0.3, 0.2])})
    with pytest.raises(InputError, match=r"cells\.csv.*logarithm"):
        FingertipBalance().measure(fields_with_area_ratios([1.0], cells=cells))


def test_every_unit_has_a_ratio_or_a_reason_and_one_signed_fields_fall_in_the_end_bin():
    fields = Fields(np.stack([on(12), on(6), 0 * on(6)]), HAND.geometry())
    found = FingertipBalance().measure(fields)
    assert found.dropped == ["", "not on a fingertip", "the field is zero"]
    assert found.metrics["fingertip_units"] == found.metrics["one_signed_units"] == 1
    assert scores(found)["area_ratio_l1"].value == pytest.approx(2 * 246 / 247)


def test_digits_spanned_and_shares_are_as_planted():
    values = [on(12, 9), on(13, 4) + 0.75 * on(4, 16), on(13, 4) - 0.6 * on(14, 4) + 0.4 * on(1, 1)]
    found = Somatotopy().measure(Fields(np.stack([*values, on(6), 0 * on(6)]), HAND.geometry()))
    np.testing.assert_equal(found.units["digits_spanned"], [1, 2, 2, 0, np.nan])
    np.testing.assert_equal(found.units["digits_excited"], [1, 2, 1, 0, np.nan])
    assert found.units["digit_3_share"][1] == pytest.approx(4 / 13)
    assert found.units["digit_4_share"][1] == pytest.approx(9 / 13)
    assert found.units["peak_part"] == ["digit 2 tip", "digit 3 tip", "digit 3 tip", "palm", ""]
    assert scores(found)["single_digit_share"].value == pytest.approx(1 / 3)


def test_sizes_on_palm_and_digits_are_as_planted():
    values = np.stack([on(2, 2), -on(13, 8), on(6, 10), on(6, 40)])
    found = Somatotopy().measure(Fields(values, HAND.geometry()))
    np.testing.assert_allclose(found.units["size_mm2"], np.array([2, 8, 10, 40]) * 3.2**2)
    assert scores(found)["palm_to_digit_size"].value == pytest.approx(20 / 4)
