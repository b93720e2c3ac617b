"""`predict` on planted neurons of both senses, on networks, and on the released sets."""

import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.io
import soundfile
import torch
from PIL import Image
from torch import nn

import cortexrun
from cortexrun import InputError
from cortexrun.files import checksum
from cortexrun_audio_a1 import ns1
from cortexrun_audio_a1 import planted as heard
from cortexrun_vision_rf import henaff2021
from cortexrun_vision_rf import planted as seen

pytestmark = pytest.mark.filterwarnings("ignore:.*(converged|unused)")
SMALL = {
    "audio-a1": {"high_hz": 8000, "channels": 24, "components": 40, "adaptive_rounds": 0},
    "vision-rf": {"patch_size": 12},
}


@cache
def run(sense):
    settings = {"samples": 5000, "units": 24, "steps": 40, "probe": False} | SMALL[sense]
    return cortexrun.run(sense, preset="predict", **settings)


@cache
def sounds():
    return heard.population(10)


def predict(sense, **settings):
    return cortexrun.run("predict", sense=sense, **({"model": run(sense)} | settings))


def played(folder, waves, counts):
    """Save sounds with their counts, and return the settings that read them."""
    for index, wave in enumerate(waves):
        soundfile.write(folder / f"{index:02}.wav", wave, heard.RATE_HZ, "FLOAT")
    np.save(folder / "counts.npy", counts)
    return {"neurons": folder / "counts.npy", "stimuli": folder, "bin_ms": 10, "fields": False}


def test_planted_auditory_neurons_are_predicted_and_give_their_fields_back(tmp_path):
    result = predict("audio-a1", bin_ms=5)

    assert result.data[0].simulated
    assert 0.95 < result.metrics["cc_norm_ln"] < 1.01
    assert 0.92 < result.metrics["cc_norm"] < 1.01
    lags_ms = 5.0 * np.arange(result.fields.shape[2])[::-1]
    planted = heard.fields(np.array(result.geometry["centres_hz"]), lags_ms)
    likeness = [
        np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(planted, result.fields, strict=True)
    ]
    assert min(likeness) > 0.7
    latencies = lags_ms[result.fields.max(axis=1).argmax(axis=1)]
    assert np.abs(latencies - heard.LATENCIES_MS).mean() < 5  # one bin
    assert np.log2(result.units["best_frequency_hz"] / heard.BEST_HZ).abs().max() < 0.25

    folder = result.save(tmp_path / "neurons", report=False)
    quick = {"sense": "audio-a1", "adaptive_rounds": 0}
    again = cortexrun.run("measure", **quick, file=folder, cells=folder / "units.csv")
    assert again.units["best_frequency_hz"].equals(result.units["best_frequency_hz"])
    assert again.metrics["asymmetry_l1"] == 0


def test_planted_complex_cells_need_the_model_and_simple_cells_give_their_fields_back():
    result = predict("vision-rf", test=range(700, 900))

    simple, others = result.units[seen.SIMPLE], result.units[~seen.SIMPLE]
    assert simple["cc_norm_ln"].mean() > 0.8
    assert others["cc_norm"].mean() > max(0.8, others["cc_norm_ln"].mean() + 0.4)
    turn = (simple["orientation_deg"] - seen.ORIENTATIONS_DEG[seen.SIMPLE] + 90) % 180 - 90
    assert turn.abs().max(skipna=False) < 10
    assert "length_px" in result.units
    assert "length_arcmin" not in result.units  # nothing says how large a pixel was
    assert result.notes[1].startswith(f"Read {len(seen.SIMPLE)} neurons, 900 stimuli")


def test_shuffled_stimuli_score_zero(tmp_path):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(300, 16, 16), dtype=np.uint8)
    rates = images[:, 3:9, 3:9].reshape(300, -1).T[..., None] / 25
    np.save(tmp_path / "counts.npy", rng.poisson(rates, (36, 300, 4)))
    scores = []
    for order in (np.arange(300), rng.permutation(300)):
        np.save(tmp_path / "images.npy", images[order])
        files = {"neurons": tmp_path / "counts.npy", "stimuli": tmp_path / "images.npy"}
        scores.append(predict("vision-rf", **files, fields=False).metrics)
    assert scores[0]["cc_norm_ln"] > 0.7
    for name in ("cc_norm", "cc_norm_control", "cc_norm_ln"):
        assert scores[1][name] == pytest.approx(0, abs=0.07)  # cross-validation errs below zero


def test_shuffled_sounds_share_only_their_onset(tmp_path):
    rng = np.random.default_rng(0)
    waves, counts = rng.normal(size=(6, 16_000)), rng.poisson(1, (8, 6, 4, 100))
    counts[..., 1:4] += 9
    settings = played(tmp_path, waves, counts) | {"test": [0, 1, 2]}
    assert predict("audio-a1", **settings).metrics["cc_raw"] > 0.7
    assert abs(predict("audio-a1", **settings, onset_ms=100).metrics["cc_raw"]) < 0.07


class Listener(nn.Module):
    """Log energy in eight bands every 10 ms, which may see sound that is `ahead` samples off."""

    def __init__(self, ahead=0):
        super().__init__()
        self.ahead, self.mix = ahead, nn.Conv1d(20, 20, 1)

    def forward(self, waves):
        frames = nn.functional.pad(waves, (-self.ahead, self.ahead)).unfold(1, 160, 160)
        power = torch.fft.rfft(frames).abs()[..., :80].unflatten(2, (20, 4)).mean(dim=3)
        return self.mix((0.1 + power).log().mT)


@pytest.mark.parametrize("model", [lambda: run("audio-a1"), Listener, lambda: Listener(400)])
def test_no_model_predicts_a_neuron_that_hears_the_future(model, tmp_path):
    rng = np.random.default_rng(0)
    loudness = rng.uniform(0.1, 1, (8, 200))
    waves = np.repeat(loudness, 160, axis=1) * rng.normal(size=(8, 32_000))
    counts = np.stack([np.roll(loudness, delay, axis=1) for delay in (4, -1)])

    units = predict("audio-a1", model=model(), **played(tmp_path, waves, counts)).units

    assert units["cc_raw"][0] > 0.35
    assert abs(units["cc_raw"][1]) < 0.12


def test_a_network_that_looks_far_ahead_is_refused():
    with pytest.raises(InputError, match="--no-causal"):
        predict("audio-a1", model=Listener(3000))


def test_shorter_sounds_padded_with_zeros_or_nan_give_one_result(tmp_path):
    neurons, scores = sounds(), []
    waves = [x[: len(x) // (1 + index % 2)] for index, x in enumerate(neurons.stimuli.values)]
    for padding in (0, np.nan):
        counts = np.array(neurons.counts)
        counts[:, 1::2, :, 100:] = padding
        scores.append(predict("audio-a1", **played(tmp_path, waves, counts), test=[0, 1]).metrics)
    assert scores[0] == scores[1]


def test_each_fold_reads_out_the_layer_that_its_training_data_prefers():
    network = nn.Sequential(nn.Conv2d(1, 12, 7), nn.AdaptiveAvgPool2d(1))
    settings = {"side": 32, "skip": range(400, 900), "fields": False}
    result = predict("vision-rf", model=network, layer=["1", "0"], **settings)
    layers = result.tables["layers"].rows.set_index("layer")
    assert layers["folds_chosen"].to_dict() == {"1": 0, "0": 4}
    assert result.metrics["cc_norm"] == pytest.approx(layers["cc_norm"]["0"])


def publish(folder, files):
    """Write files by their paths and writers, and return their checksum."""
    for path, write in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        write(folder / path)
    return checksum(folder / path for path in files)


def test_ns1_is_downloaded_once_and_checked(tmp_path, serve, monkeypatch):
    monkeypatch.setattr(ns1, "SOUNDS", ns1.SOUNDS[11:13])
    sets = [
        {
            "stim_params": {"Source": a, "StimID": b},
            "repeats": [{"t": [7.0, 5100]}, {"t": 12.0 * a}],
        }
        for a, b in [(2, 1), (9, 0), (1, 12)]
    ]
    listing = {"neuron": [{"path": "a b/1.mat"}, {"path": "c/1.mat"}]}

    def sound(path):
        soundfile.write(path, np.full(100, 2.0), 48_828, "FLOAT", format="WAV")

    parts = {
        "metadata": {"MetadataSHEnCneurons.mat": lambda x: scipy.io.savemat(x, listing)},
        "units": {
            f"spikesandwav/{unit['path']}": lambda x: scipy.io.savemat(x, {"data": {"set": sets}})
            for unit in listing["neuron"]
        },
        "sounds": {ns1.sound_path(*one): sound for one in ns1.SOUNDS},
    }
    monkeypatch.setattr(ns1, "CHECKSUMS", {k: publish(tmp_path, x) for k, x in parts.items()})
    monkeypatch.setattr(ns1, "ADDRESS", serve(tmp_path))
    served = tmp_path / "spikesandwav/c/1.mat"
    whole = served.read_bytes()
    served.write_bytes(whole[:-1])
    with pytest.raises(InputError, match="checksum differs"):
        ns1.fetch(5)
    served.write_bytes(whole)
    ns1.fetch(5)
    shutil.rmtree(tmp_path / "spikesandwav")

    found = ns1.fetch(5)

    assert np.argwhere(found.counts[1]).tolist() == [[0, 0, 1], [0, 1, 2], [1, 0, 1], [1, 1, 4]]
    assert found.stimuli.values[1].tolist() == [2.0] * 100


def test_the_loader_of_ns1_gives_the_known_counts(real_data):
    folder = real_data / "neurons" / "ns1"
    unit = folder / "original-sample/spikesandwav" / pd.read_csv(folder / "units.csv")["path"][0]
    expected = np.load(folder / "counts_5ms.npz")["counts"][0]
    np.testing.assert_array_equal(ns1.read_unit(unit, 5), expected)
    assert checksum(sorted(folder.glob("wav/*.wav"))) == ns1.CHECKSUMS["sounds"]
    assert checksum(folder.glob("original-sample/*.mat")) == ns1.CHECKSUMS["metadata"]
    names = [ns1.sound_path(*sound).rpartition("/")[2] for sound in ns1.SOUNDS]
    assert names == pd.read_csv(folder / "sounds.csv")["source_name"].tolist()


def test_henaffs_set_downloads_to_the_known_counts(real_data, tmp_path, serve, monkeypatch):
    folder = real_data / "neurons" / "henaff2021"
    images, table = np.load(folder / "images_128.npz")["images"], pd.read_csv(folder / "images.csv")
    frames = {
        path.removeprefix("images/"): Image.fromarray(image.repeat(4, 0).repeat(4, 1)).save
        for path, image in zip(table["file"], images, strict=True)
    }
    monkeypatch.setitem(henaff2021.CHECKSUMS, "frames", publish(tmp_path, frames))
    addresses = {"recordings": serve(folder / "original"), "frames": serve(tmp_path)}
    monkeypatch.setattr(henaff2021, "ADDRESSES", addresses)

    found = henaff2021.fetch()

    known = np.load(folder / "counts.npz")
    expected = [unit for name in henaff2021.RECORDINGS for unit in known[name]]
    for counts, wanted in zip(found.counts, expected, strict=True):
        np.testing.assert_array_equal(counts[..., 0], wanted)
    assert found.groups == table["movie"].tolist()
    np.testing.assert_allclose(255 * np.concatenate(found.stimuli.values), images, atol=1e-3)
    assert (henaff2021.read_frame(folder / "original/natural01.png") == images[0]).all()
