import numpy as np
import pandas as pd
import pytest

from cortexrun import Fields, InputError
from cortexrun.stats import l1_distance
from cortexrun_vision_rf import histograms, physiology, shapes
from cortexrun_vision_rf.analyses import SimpleCells
from cortexrun_vision_rf.units import fit_gabors, measure_widths

FWHM = 2 * np.sqrt(2 * np.log(2))  # of a Gaussian, in SDs


@pytest.mark.parametrize("angle", [0, 25, 45, 90, 160])
@pytest.mark.parametrize(
    ("frequency", "sx", "sy"), [(0.2, 2.5, 4), (0.15, 4, 2.5), (0.25, 1.8, 1.8)]
)
def test_the_five_measures_match_a_gabors_closed_forms(gabor, angle, frequency, sx, sy):
    unit = measure_widths(gabor(angle, frequency, sx, sy, phase=50, centre=(15.2, 16.4))).iloc[0]
    half = FWHM / (4 * np.pi * sx)
    turns = np.linspace(0, np.pi / 2, 9001)
    exponent = (sx * (np.cos(turns) - 1)) ** 2 + (sy * np.sin(turns)) ** 2
    tuning = np.exp(-2 * (np.pi * frequency) ** 2 * exponent)
    expected = {
        "peak_sf_cycles_per_px": frequency,
        "sf_bandwidth_octaves": np.log2((frequency + half) / (frequency - half)),
        "orientation_bandwidth_deg": 2 * np.rad2deg(turns[np.argmax(tuning < 0.5)]),
        "length_px": FWHM * sy,
        "aspect_ratio": sy / sx,
    }
    # The closed forms leave out the mirror-image lobe and aliasing, worth up to 3 % here.
    assert unit[list(expected)].to_dict() == pytest.approx(expected, rel=0.03)


def test_fields_without_a_width_are_kept_in_the_top_bin_or_dropped_with_a_reason(gabor):
    def blob(sd):
        return gabor(frequency=0, sx=sd, sy=sd) / sd**2

    low_pass = gabor(frequency=0.08, sx=2.5, sy=2.5)
    fields = [low_pass, blob(1.5) - blob(3), blob(2), gabor(0, 0.48, phase=90), np.zeros((32, 32))]
    table = measure_widths(fields)
    assert table.sf_bandwidth_octaves[0] == np.inf
    assert table.orientation_bandwidth_deg[1] == 180
    reasons = histograms.reasons_to_drop(table)
    assert list(reasons[:2]) == ["", ""]
    for reason, word in zip(reasons[2:], ["zero frequency", "Nyquist", "constant"], strict=True):
        assert word in reason


@pytest.mark.parametrize("scale", [0.7, 3.0, 12.0])
def test_the_pixel_scale_is_recovered_from_cells_seen_through_it(scale):
    rng = np.random.default_rng(0)
    length, peak = (physiology.simple_cells(name) for name in ("length", "peak_sf"))
    arcmin = rng.choice(length.centres, 5000, p=length.shares) + rng.uniform(-2.5, 2.5, 5000)
    per_deg = rng.choice(peak.centres, 5000, p=peak.shares) * 2 ** rng.uniform(-0.25, 0.25, 5000)
    table = pd.DataFrame(
        {"length_px": arcmin / scale, "peak_sf_cycles_per_px": per_deg * scale / 60}
    )
    table = table.assign(sf_bandwidth_octaves=1.0, orientation_bandwidth_deg=40.0, aspect_ratio=1.0)
    assert histograms.fit_scale(table, {}) == pytest.approx(scale, rel=0.03)


def test_the_papers_errors_follow_from_the_tables(population):
    table = fit_gabors(population)
    scores = [*histograms.compare(table, 3.0, {}, 0).scores, *shapes.compare(table, {}, 0).scores]
    paper = {score.name: score.paper for score in scores}
    assert paper["mean_l1"] == pytest.approx(0.445, abs=0.002)
    assert paper["peak_sf_l1"] == pytest.approx(0.86, abs=0.01)
    assert paper["shape_l1"] == pytest.approx(0.59, abs=0.01)
    assert paper["blob_percent"] == pytest.approx(2.7, abs=0.05)


def test_ringachs_cells_give_their_line_and_their_blobs():
    cells = physiology.table("ringach2002_nx_ny").to_numpy()
    line = shapes.best_fit_line(cells)
    np.testing.assert_allclose(line, [[0.331, 0.435], [0.429, 0.903]], atol=1e-3)
    histogram = shapes.position_histogram(line.position(cells), "macaque")
    assert l1_distance(histogram.weights, [16, 16, 16, 16, 11, 8, 4, 4, 1, 1]) == 0
    assert shapes.is_blob(cells).sum() == 27


def test_planted_shares_of_blobs_and_of_noise_are_counted(gabor):
    blobs = [gabor(angle, 0.06, 2.5, 3, phase=45) for angle in (10, 50, 100)]
    striped = [gabor(angle) for angle in range(0, 180, 20)]
    noise = np.random.default_rng(0).normal(size=(4, 32, 32))
    scores = shapes.compare(fit_gabors([*blobs, *striped, *noise]), {}, 0).scores
    values = {score.name: score.value for score in scores}
    assert values["gabor_like_percent"] == 75
    assert values["blob_percent"] == 25


def as_in_paper(fields):
    return SimpleCells(conventions="paper").measure(Fields(np.float32(fields), {}))


def test_the_papers_conventions_agree_with_ours_on_horizontal_stripes(gabor):
    field = gabor(0, 0.1875, 3, 4.5, phase=40, centre=(15, 16))
    ours, theirs = measure_widths(field).iloc[0], as_in_paper([field]).units
    for name in ours.index.drop("peak_orientation_deg"):
        assert theirs[name][0] == pytest.approx(ours[name], rel=0.15)  # one sample in seven
    assert theirs["peak_sf_cycles_per_deg"][0] == pytest.approx(0.1875 * 32)
    assert theirs["length_arcmin"][0] == theirs["length_px"][0]


def test_the_papers_conventions_keep_their_quirks(gabor):
    fields = [gabor(90, 0.125, 4, 4, centre=(16, 16)), gabor(0, 0.1, 1.5, 1.5, phase=90)]
    found = as_in_paper([*fields, gabor(frequency=0), np.zeros((32, 32))])
    # Vertical stripes stay in their envelope. The width runs from the first above half height, at
    # -4 pixels, to the far side of the middle one, at 1.
    assert found.units["width_px"][0] == pytest.approx(6, abs=0.11)
    untouched = measure_widths(fields).orientation_bandwidth_deg[1]
    assert untouched > 100
    assert found.units["orientation_bandwidth_deg"][1] == pytest.approx(untouched / 2, rel=0.1)
    assert [bool(reason) for reason in found.dropped] == [False, False, True, True]
    with pytest.raises(InputError, match="square"):
        as_in_paper([gabor(shape=(16, 24))])


def test_two_fitted_scales_fit_no_worse_than_the_papers_fixed_ones(population):
    scores = {score.name: score.value for score in as_in_paper(population).scores}
    assert scores["two_scales_l1"] < scores["mean_l1"]
