"""The ceiling, the folds and the read-outs of `predict`, and its readers of labs' files."""

import sys
import types
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pynwb
import pytest
import scipy.io
import torch
from sklearn.linear_model import Ridge

import cortexrun
from cortexrun import InputError
from cortexrun.interfaces.neurons import Stimuli
from cortexrun.prediction import ridge, shared
from cortexrun.prediction.features import reduced
from cortexrun.prediction.folds import alike, split
from cortexrun.prediction.lab_files import LabFiles, read_groups
from cortexrun.prediction.scores import correlations, mean_with_interval, smoothed, summarise
from cortexrun.prediction.spike_times import read_nwb


def recorded(seed, repeats=6):
    """Return true rates (neurons, stimuli, bins), with a level for each stimulus, and counts."""
    rng = np.random.default_rng(seed)
    rates = rng.gamma(2, size=(8, 10, 300)) * rng.uniform(0.2, 1, (8, 10, 1))
    return rates, rng.poisson(rates[:, :, None], (8, 10, repeats, 300)).astype(float)


def cc_norm(predictions, counts, **kind):
    responses = summarise(list(counts))
    rows = predictions.reshape(len(predictions), -1).T
    return correlations(rows, responses.mean, responses.stimulus, 0)[0] / responses.ceilings(**kind)


@pytest.mark.parametrize("missing", [0, 0.3, 0.6])
def test_the_true_rate_scores_one_however_many_trials_are_missing(missing):
    rates, counts = recorded(0)
    counts[np.random.default_rng(1).random(counts.shape[:3]) < missing] = np.nan
    assert cc_norm(rates, counts).mean() == pytest.approx(1, abs=0.015)


def test_cc_norm_follows_the_formula_of_schoppe_et_al():
    rates, counts = recorded(2)
    guess = rates + np.random.default_rng(3).normal(size=rates.shape)
    trials = counts[0].swapaxes(0, 1).reshape(6, -1)
    power = (trials.sum(axis=0).var(ddof=1) - trials.var(axis=1, ddof=1).sum()) / (6 * 5)
    expected = np.cov(trials.mean(axis=0), guess[0].ravel())[0, 1] / np.sqrt(power * guess[0].var())
    assert cc_norm(guess, counts)[0] == pytest.approx(expected, abs=5e-4)


def test_cc_norm_and_the_smoothing_are_those_of_deepstrf(monkeypatch):
    monkeypatch.setitem(sys.modules, "torchaudio", types.ModuleType("torchaudio"))
    peer = pytest.importorskip("deepSTRF.metrics")
    rates, counts = recorded(4)
    counts[:, ::2, 4:] = np.nan
    guess = rates + np.random.default_rng(5).normal(size=rates.shape)

    def theirs(predictions, trials):
        tensors = (torch.tensor(x).transpose(0, 1) for x in (predictions[:, :, None], trials))
        return peer.normalized_corrcoef(*tensors, reduction="none").numpy()

    assert cc_norm(guess, counts, within=True) == pytest.approx(theirs(guess, counts), abs=1e-9)
    whole = counts[:, :, :4]
    joined = guess.reshape(8, 1, -1), whole.swapaxes(1, 2).reshape(8, 1, 4, -1)
    assert cc_norm(guess, whole) == pytest.approx(theirs(*joined), abs=1e-3)
    window = pytest.importorskip("deepSTRF.utils").hanning_smooth(torch.tensor(whole), 21, 5)
    assert smoothed(whole, 21 / 5)[..., 1:-1] == pytest.approx(window.numpy()[..., 1:-1] / 2)


def test_an_interval_covers_the_groups_as_well_as_the_neurons():
    rng, groups, missed = np.random.default_rng(0), np.repeat(np.arange(12), 20), 0
    for seed in range(40):  # all neurons share what sets each group apart, and so does the guess
        mean, guess = (rng.normal(size=(12, 1))[groups] + rng.normal(size=(240, 9)) for _ in "ab")
        _, low, high = mean_with_interval(correlations(guess, mean, groups, seed), seed)
        missed += not low < 0 < high
    assert missed <= 6  # over neurons alone, about 30 miss


@pytest.mark.parametrize("columns", [15, 200])
def test_the_weights_are_a_ridge_on_the_rows_that_a_neuron_has(monkeypatch, columns):
    monkeypatch.setattr(ridge, "PENALTIES", (0.01,))
    rng = np.random.default_rng(0)
    features = rng.normal(size=(90, columns)).astype(np.float32)
    responses = features[:, :2] + rng.normal(size=(90, 2)) + 50
    responses[::3, 1] = np.nan
    rows, back = reduced(features - features.mean(axis=0), 1000)

    found = back(ridge.weights(rows, responses, split(range(90), (), np.arange(90))))

    for weights, wanted in zip(found.T, responses.T, strict=True):
        seen = features[~np.isnan(wanted)]
        peer = Ridge(0.01 * seen.var(axis=0).sum() * len(seen)).fit(seen, wanted[~np.isnan(wanted)])
        assert weights == pytest.approx(peer.coef_, abs=2e-4)


@pytest.mark.parametrize("test", [(), (0, 1, 2)])
def test_no_prediction_depends_on_the_responses_that_it_is_scored_on(test):
    rng, stimulus = np.random.default_rng(0), np.repeat(np.arange(12), 30)
    rows = rng.normal(size=(360, 20)).astype(np.float32)
    responses = np.maximum(rows[:, :3], 0) + rng.normal(size=(360, 3))
    folds = split(np.arange(12) // 3, test, stimulus)
    held = folds.of_row == folds.scored[0]
    altered = np.where(held[:, None], 9 * rng.normal(size=(360, 3)) + 7, responses)

    first, second = (ridge.predict(rows, x, folds).predictions[held] for x in (responses, altered))

    assert set(stimulus[held]) == {0, 1, 2}
    assert first == pytest.approx(second, abs=1e-4)
    if test:
        first, second = (shared.predict(rows, x, folds, 0)[held] for x in (responses, altered))
        assert np.array_equal(first, second)


def test_the_curve_finds_a_threshold_and_the_shared_layer_an_energy():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(6000, 6)).astype(np.float32)
    rates = np.c_[np.maximum(rows[:, 0] - 0.8, 0), np.hypot(rows[:, 1], rows[:, 2])]
    responses = rates + 0.1 * rng.normal(size=rates.shape)
    folds = split(range(6), [5], np.repeat(np.arange(6), 1000))

    def scores(predictions):
        return correlations(predictions[5000:], rates[5000:], np.zeros(1000), 0)[0]

    linear = scores(ridge.predict(rows, responses, folds).predictions)
    assert linear[0] > 0.98  # a straight line reaches 0.66
    assert linear[1] < 0.7  # what one direction can tell of the energy in two
    assert scores(shared.predict(rows, responses, folds, 0))[1] > 0.9


def test_near_copies_are_held_out_together_and_a_group_is_never_torn():
    rng = np.random.default_rng(0)
    frames = np.repeat(rng.normal(size=(8, 100)), 3, axis=0) + 0.1 * rng.normal(size=(24, 100))
    groups = alike(frames)
    assert groups.tolist() == (np.arange(24) // 3).tolist()
    with pytest.raises(InputError, match="holds out stimulus 0 but not 2"):
        split(groups, [0, 1], np.arange(24))


NAMES = ["a.wav", "b.wav", "c.wav", "d.wav"]
COUNTS = np.random.default_rng(0).poisson(1.0, (3, 4, 5, 10)).astype(float)
COUNTS[:, 1, 3:] = np.nan


@pytest.fixture
def read(tmp_path):
    """Return a reader of neurons that were played four sounds of 100 ms."""

    def stimuli(files):
        return Stimuli([np.zeros(100)] * 4, NAMES, 1000)

    (tmp_path / "sounds").touch()
    source = types.SimpleNamespace(named={}, stimulus_files=lambda x: [x], read_stimuli=stimuli)

    def counts(name, **settings):
        given = {"neurons": tmp_path / name, "stimuli": tmp_path / "sounds", "bin_ms": 10}
        found = LabFiles.build(given | settings).read_neurons(source).counts
        return [
            np.pad(1.0 * x, [(0, 0), (0, 5 - x.shape[1]), (0, 0)], constant_values=np.nan)
            for x in found
        ]

    return counts


def spike_table():
    places = np.argwhere(COUNTS > 0)
    spikes = np.repeat(places, COUNTS[COUNTS > 0].astype(int), axis=0)
    table = pd.DataFrame(spikes[:, :3], columns=["neuron", "stimulus", "repeat"])
    return table.assign(time_ms=10.0 * spikes[:, 3] + np.resize([0, 2.5, 9.75], len(spikes)))


def test_counts_read_alike_from_every_kind_of_array_file(read, tmp_path):
    np.save(tmp_path / "a.npy", COUNTS)
    np.save(tmp_path / "filled.npy", np.nan_to_num(COUNTS, nan=-1).astype(np.int8))
    np.savez(tmp_path / "a.npz", one=COUNTS[:1], two=COUNTS[1:])
    cells = np.empty(3, object)
    cells[:] = list(COUNTS)
    grid = np.empty((3, 4), object)
    for place in np.ndindex(3, 4):
        grid[place] = COUNTS[place][~np.isnan(COUNTS[place][:, 0])]
    scipy.io.savemat(tmp_path / "a.mat", {"counts": COUNTS, "cells": cells, "grid": grid})
    for name, variable in [
        ("a.npy", ()),
        ("filled.npy", ()),
        ("a.npz", ("one", "two")),
        ("a.mat", "counts"),
        ("a.mat", "cells"),
        ("a.mat", "grid"),
    ]:
        np.testing.assert_array_equal(read(name, variable=variable), COUNTS)


@pytest.mark.parametrize(
    ("change", "saving"),
    [
        (lambda x: x, {}),
        (lambda x: x.sample(frac=1, random_state=0), {"sep": ";", "decimal": ","}),
        (lambda x: x.assign(stimulus=x.stimulus + 1.0, repeat=x.repeat + 8), {"sep": "\t"}),
        (lambda x: x.assign(stimulus=np.take(["A", "b.wav", "C:\\c.wav", "x/d"], x.stimulus)), {}),
        (lambda x: x.assign(trial=4 * x.pop("repeat") + x.stimulus), {}),
        (lambda x: x.assign(**{"Time (s)": x.pop("time_ms") / 1000}), {}),
    ],
)
def test_spike_times_give_the_counts_however_the_table_spells_them(read, tmp_path, change, saving):
    change(spike_table()).to_csv(tmp_path / "spikes.csv", index=False, **saving)
    np.testing.assert_array_equal(read("spikes.csv"), COUNTS)


def test_a_silent_trial_counts_and_one_in_which_a_neuron_was_lost_does_not(read, tmp_path):
    table = spike_table().query("not (neuron == 0 and repeat >= 3)")
    table = table.query("not (neuron == 1 and repeat == 1 and stimulus == 2)")
    table.to_csv(tmp_path / "spikes.csv", index=False)
    expected = COUNTS.copy()
    expected[0, :, 3:], expected[1, 2, 1] = np.nan, 0
    np.testing.assert_array_equal(read("spikes.csv"), expected)


def test_a_neuron_is_not_taken_for_lost_in_stimuli_that_never_drive_it(read, tmp_path):
    table = spike_table().query("repeat == 0 and not (neuron == 0 and stimulus >= 2)")
    pd.concat([table] * 3).to_csv(tmp_path / "spikes.csv", index=False)
    assert (read("spikes.csv")[0][2:, 0] == 0).all()


def test_nwb_is_counted_over_the_window_asked_for_though_its_trials_are_shorter(tmp_path):
    file = pynwb.NWBFile("test", "test", datetime(2020, 1, 1, tzinfo=UTC))
    file.add_trial_column("image", "what was shown")
    for second, name in enumerate(NAMES):
        file.add_trial(start_time=float(second), stop_time=second + 0.1, image=name)
    file.add_unit(spike_times=np.add.outer(np.arange(4), [0.02, 0.08, 0.2, 0.3]).ravel())
    with pynwb.NWBHDF5IO(tmp_path / "a.nwb", "w") as opened:
        opened.write(file)
    spikes = read_nwb(tmp_path / "a.nwb", Stimuli([], NAMES), None, (50, 250))
    assert spikes.time_ms == pytest.approx([80, 200] * 4)


def test_groups_follow_any_column_that_names_the_files(tmp_path):
    (file := tmp_path / "groups.csv").write_text("Scene,Level,File\nx,1,c\ny,2,a\nx,3,d\ny,4,b\n")
    assert read_groups(file, NAMES) == ["y", "y", "x", "x"]


def test_nwb_gives_the_same_counts(read, tmp_path):
    file = pynwb.NWBFile("test", "test", datetime(2020, 1, 1, tzinfo=UTC))
    file.add_trial_column("sound", "what was played")
    table = spike_table()
    for stimulus, repeat in table.groupby(["stimulus", "repeat"]).groups:
        start = 5.0 * stimulus + repeat
        file.add_trial(start_time=start, stop_time=start + 0.2, sound=NAMES[stimulus])
    for _, own in table.groupby("neuron"):
        file.add_unit(spike_times=np.sort(5 * own.stimulus + own.repeat + own.time_ms / 1000))
    with pynwb.NWBHDF5IO(tmp_path / "a.nwb", "w") as opened:
        opened.write(file)
    np.testing.assert_array_equal(read("a.nwb"), COUNTS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.rename(columns={"time_ms": "time"}), "one of time_s and time_ms"),
        (lambda x: x.rename(columns={"time_ms": "time_s"}).query("time_s > 0"), "their unit"),
        (lambda x: x.assign(time_ms=x.time_ms / 1000), "seconds belong under"),
        (lambda x: x.rename(columns={"repeat": "block"}), "no column called repeat, but has block"),
        (lambda x: x.query("stimulus <= 2"), "from 0 to 2, but there are 4 files"),
        (lambda x: x.query("1 <= stimulus <= 2"), "from 0 or from 1"),
        (lambda x: x.assign(stimulus="e.wav"), "'e.wav', which is none"),
        (lambda x: x.assign(neuron=x.neuron.where(x.index != 5)), "line 7, has no neuron"),
    ],
)
def test_an_unclear_table_of_spikes_is_refused(read, tmp_path, change, message):
    change(spike_table()).to_csv(tmp_path / "spikes.csv", index=False)
    with pytest.raises(InputError, match=message):
        read("spikes.csv")


def test_counts_of_another_layout_or_of_unknown_bins_are_refused(read, tmp_path):
    np.save(tmp_path / "a.npy", COUNTS.swapaxes(0, 1))
    with pytest.raises(InputError, match=r"as \(neurons, 4, repeats, bins\)"):
        read("a.npy")
    np.save(tmp_path / "a.npy", COUNTS)
    with pytest.raises(InputError, match=r"Give --bin-ms.* that is 10\."):
        read("a.npy", bin_ms=None)


@pytest.mark.parametrize(
    "text",
    [
        "x\nx\ny\nz\n",
        "x, x, y, z",
        "n,scene\r0,x\r1,x\r2,y\r3,z",
        "n;Movie\n0;x\n1;x\n2;y\n3;z",
        "group,sound\nz,d\nx,a\ny,c\nx,b",
    ],
)
def test_groups_are_read_from_a_list_or_a_table(tmp_path, text):
    (tmp_path / "groups.csv").write_text(text)
    assert read_groups(tmp_path / "groups.csv", NAMES) == ["x", "x", "y", "z"]


def test_without_repeats_there_is_no_ceiling_and_files_need_a_clear_order(toy, tmp_path):
    spots = np.random.default_rng(0).exponential(size=(30, 3, 4))
    for index, one in enumerate(spots):
        np.save(tmp_path / f"{index}.npy", one)
    np.save(tmp_path / "counts.npy", spots[:, 0, :2].T)
    settings = {"sense": "toy", "model": cortexrun.run("toy"), "stimuli": tmp_path}
    settings |= {"neurons": tmp_path / "counts.npy", "fields": False}
    with pytest.raises(InputError, match="--order name or --order number"):
        cortexrun.run("predict", **settings)

    result = cortexrun.run("predict", **settings, order="number")

    assert result.metrics["cc_raw_ln"] > 0.95
    assert "cc_norm" not in result.metrics
    assert "no noise ceiling" in " ".join(result.notes)
