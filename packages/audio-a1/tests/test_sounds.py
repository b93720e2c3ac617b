import hashlib
import shutil
import tempfile
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cortexrun
from cortexrun import Alteration, InputError
from cortexrun_audio_a1 import centre_frequencies, gammatonegram, listening, sources, waveforms
from cortexrun_audio_a1.datasets import Sounds
from cortexrun_audio_a1.recordings import SoundFile

PLAIN = Sounds(compression="none", adaptation_ms=0)


def draw(path, count=40, dataset=PLAIN, seed=0, alteration=None):
    return dataset.sample(dataset.corpus(str(path)), count, seed, alteration)


def heard(path):
    blocks = (sound.values for sound in PLAIN.stimuli(PLAIN.corpus(str(path)), 0))
    return np.concatenate(list(PLAIN.cochlea().stream(blocks))).T


def tone_and_click(rate):
    seconds = np.arange(5 * rate) / rate
    click = 0.6 * np.exp(-0.5 * ((seconds - 4.5) / 1e-4) ** 2)
    return 0.2 * np.sin(2 * np.pi * 1000 * seconds) + click


@pytest.mark.parametrize(
    ("name", "rate", "subtype", "tracks", "loss"),
    [
        ("a.wav", 16_000, "PCM_16", 1, 0.005),
        ("a.wav", 22_050, "PCM_U8", 1, 0.03),
        ("a.WAV", 96_000, "PCM_24", 2, 0.005),
        ("a.wav", 48_000, "PCM_32", 1, 0.005),
        ("a.wav", 192_000, "DOUBLE", 1, 0.005),
        ("a.flac", 44_100, "PCM_24", 2, 0.005),
        ("a.aiff", 32_000, "PCM_16", 1, 0.005),
        ("a.ogg", 44_100, "VORBIS", 2, 0.05),
        ("a.mp3", 44_100, "MPEG_LAYER_III", 2, 0.05),
    ],
)
def test_every_format_and_rate_gives_the_same_gammatonegram(
    record, name, rate, subtype, tracks, loss
):
    expected = heard(record("reference.wav", tone_and_click(20_000), subtype="FLOAT"))
    wave = np.tile(tone_and_click(rate)[:, None], tracks)
    found = heard(record(name, wave, rate, subtype=subtype))
    assert np.linalg.norm(found - expected) / np.linalg.norm(expected) < loss
    assert found[:, 100].argmax() == np.abs(centre_frequencies() - 1000).argmin()
    # The windows that start at 4.48, 4.49 and 4.50 s hold the click.
    assert set(np.argsort(found[40])[-3:]) == {448, 449, 450}


def test_segments_are_windows_of_the_levelled_gammatonegram(record, monkeypatch):
    monkeypatch.setattr(waveforms, "BLOCK_VALUES", 1234)
    wave = 0.05 * np.random.default_rng(1).standard_normal(40_000)
    samples = draw(record("a.wav", wave, subtype="FLOAT"), 100)
    whole = gammatonegram(wave / np.abs(wave).mean(), 20_000)
    windows = np.lib.stride_tricks.sliding_window_view(whole, 25, axis=1).swapaxes(0, 1)
    errors = np.abs(samples.values[:, None] - windows).max(axis=(2, 3))
    assert errors.min(axis=1).max() < 0.01 * whole.mean()
    assert len(set(errors.argmin(axis=1))) == 100


FERRET = {"channels": 34, "low_hz": 500, "high_hz": 22_627, "spacing": "log", "frames": 10}
FERRET |= {"frame_ms": 5, "window_ms": 10}


@pytest.mark.parametrize("settings", [{}, {"front_end": "fft"}, FERRET, {"frame_ms": 3.33}])
def test_every_sample_is_a_window_of_the_sheet(record, settings):
    dataset, rng = Sounds(**settings), np.random.default_rng(1)
    wave = 0.05 * rng.standard_normal((44_100, 2)) * np.linspace(0.1, 1, 44_100)[:, None]
    samples = draw(record("a.wav", wave, 44_100, subtype="FLOAT"), 20, dataset)
    sheet = dataset.sheet(wave, 44_100)
    assert sheet.shape[1] == (1000 - dataset.window_ms) // dataset.frame_ms + 1
    windows = np.lib.stride_tricks.sliding_window_view(sheet, dataset.frames, axis=1).swapaxes(0, 1)
    assert np.abs(samples.values[:, None] - windows).max(axis=(2, 3)).min(axis=1).max() < 1e-3
    assert samples.geometry["frame_s"] == dataset.frame_ms / 1000


@pytest.mark.parametrize("front_end", ["filterbank", "fft"])
def test_at_a_given_level_a_frame_knows_no_later_sound(front_end):
    dataset = Sounds(**FERRET, front_end=front_end)
    wave = np.random.default_rng(1).standard_normal(48_828)
    changed = np.where(np.arange(len(wave)) < 0.502 * 48_828, wave, 5 * wave[::-1])
    first, second = (dataset.sheet(x, 48_828, level=1) for x in (wave, changed))
    # Frame 98 ends at 500 ms, 2 ms before the change.
    np.testing.assert_allclose(first[:, :99], second[:, :99], atol=1e-3)
    assert np.abs(first - second)[:, 100].max() > 0.5


def test_one_level_for_several_sounds_keeps_their_loudness():
    wave = np.random.default_rng(1).uniform(-1, 1, 20_000)
    level = PLAIN.level([wave, 3 * wave, 0 * wave], 20_000)
    assert level == pytest.approx(1, rel=0.02)
    np.testing.assert_allclose(
        PLAIN.sheet(3 * wave, 20_000, level), 3 * PLAIN.sheet(wave, 20_000, level), rtol=1e-3
    )
    assert not Sounds().sheet(0 * wave, 20_000).any()


def test_only_sound_that_reaches_the_top_channel_is_learned_from(record):
    record("bird.wav", 1.0, 44_100)
    with pytest.raises(InputError, match=r"speech\.wav.*top channel lies at 20227 Hz"):
        draw(record("speech.wav", 1.0, 16_000).parent, dataset=Sounds(**FERRET))


@pytest.mark.parametrize("scale", [1e-20, 1e-6, 1e6])
def test_corpora_are_brought_to_one_level(record, scale):
    wave = np.random.default_rng(1).standard_normal(20_000)
    first, second = (
        draw(record(f"{k}.wav", k * wave, subtype="FLOAT"), dataset=Sounds()) for k in (1, scale)
    )
    np.testing.assert_allclose(first.values, second.values, atol=1e-4)


def test_recordings_are_drawn_by_length_and_keep_their_relative_level(record):
    wave = np.random.default_rng(1).uniform(-1, 1, 200_000)
    record("long.wav", 0.5 * wave)
    folder = record("short.wav", 0.05 * wave[:50_000]).parent
    level = draw(folder, 600).values.mean(axis=(1, 2))
    quiet = level < level.max() / 3
    assert quiet.mean() == pytest.approx(224 / (224 + 974), abs=0.04)
    assert level[~quiet].mean() / level[quiet].mean() == pytest.approx(10, rel=0.03)


def test_silence_padding_and_short_clips_are_counted_and_never_sampled(record):
    noise = 0.1 * np.random.default_rng(1).standard_normal(20_000)
    alone = draw(record("padded.wav", noise))
    record("padded.wav", np.r_[np.zeros(20_000), noise, np.zeros(40_000)])
    record("silent.wav", np.zeros(20_000))
    record("offset.wav", np.full(20_000, 0.3))
    record("empty.wav", np.zeros(0))
    samples = draw(record("short.wav", noise[:4000]).parent)
    np.testing.assert_allclose(samples.values, alone.values, rtol=0.01)
    assert samples.counts["silent_recordings"] == samples.counts["short_recordings"] == 2
    assert samples.counts["silent_seconds"] == 5
    assert "2 recordings are shorter" in samples.warnings[0]


def test_gaps_are_sampled_only_on_request(record):
    pips = np.sin(np.arange(40_000) / 2) * (np.arange(40_000) % 2000 < 1000)
    path = record("pips.wav", 0.5 * pips)
    with pytest.raises(InputError, match="--max-silent-share"):
        draw(path)
    assert draw(path, dataset=Sounds(max_silent_share=0.7)).values.any()


@pytest.mark.parametrize("wave", [np.zeros(20_000), 0.2], ids=["silent", "short"])
def test_a_corpus_with_nothing_to_sample_is_refused(record, wave):
    with pytest.raises(InputError, match=r"a\.wav holds no unbroken 265 ms"):
        draw(record("a.wav", wave))


def test_repeating_segments_is_even_and_reported(record):
    samples = draw(record("a.wav", 1.0), 200)
    _, repeats = np.unique(samples.values, axis=0, return_counts=True)
    assert (len(repeats), set(repeats)) == (74, {2, 3})
    assert "only 74 distinct segments" in samples.warnings[0]


def test_a_telephone_recording_names_the_setting_that_admits_it(record):
    path = record("phone.wav", 1.0, 8000)
    with pytest.raises(InputError, match=r"phone\.wav.*--high-hz 4000"):
        draw(path)
    assert draw(path, dataset=Sounds(high_hz=4000)).geometry["centres_hz"][-1] < 4000


@pytest.mark.parametrize("name", ["broken.wav", "memo.m4a"])
def test_an_unreadable_recording_is_named(record, name):
    folder = record("good.wav", 1.0).parent
    (folder / name).write_bytes(b"not sound" * 20)
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        draw(folder)


def test_nan_is_located(record):
    with pytest.raises(InputError, match=r"a\.wav holds NaN or infinity at 0\.500 s"):
        draw(record("a.wav", np.r_[np.ones(10_000), np.nan], subtype="FLOAT"))


def test_a_folder_as_people_keep_it(record):
    record("Été 2019/chant d'oiseau.FLAC", 1.0)
    folder = record("b.wav", 1.0).parent
    for clutter in ("README.txt", ".DS_Store", "._b.wav"):
        (folder / clutter).write_text("x")
    assert draw(folder).counts["recordings"] == 2


def test_memory_does_not_follow_the_length_of_a_recording(record, monkeypatch):
    monkeypatch.setattr(waveforms, "BLOCK_VALUES", 2**15)
    path = record("long.wav", 200.0)
    draw(record("warm-up.wav", 1.0))
    tracemalloc.start()
    draw(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6  # the waveform is 16 MB, and its gammatonegram 5 MB


def test_each_recording_is_decoded_once(record, monkeypatch):
    decoded, source = [], SoundFile.source
    monkeypatch.setattr(SoundFile, "source", lambda x: decoded.append(x.path.name) or source(x))
    record("a.wav", 20.0)
    draw(record("b.wav", 20.0).parent, 10)
    assert sorted(decoded) == ["a.wav", "b.wav"]


@pytest.mark.parametrize("obstacle", ["limit", "no temporary folder"])
def test_sound_that_cannot_be_set_aside_gives_the_same_samples(record, monkeypatch, obstacle):
    monkeypatch.setattr(waveforms, "BLOCK_VALUES", 2**13)
    record("a.wav", 2.0)
    folder = record("b.wav", 3.0).parent
    expected = draw(folder, 10, Sounds()).values
    if obstacle == "limit":
        monkeypatch.setattr(listening, "SPOOL_BYTES", 70_000)
    else:
        monkeypatch.setattr(tempfile, "tempdir", str(folder / "absent"))
    np.testing.assert_array_equal(draw(folder, 10, Sounds()).values, expected)


def test_overlapping_samples_have_a_small_form_that_gives_them_back(record):
    record("a.wav", 4.0)
    record("b.wav", np.zeros(9000))
    samples = draw(record("c.wav", 7.0, 44_100).parent, 1000, Sounds())
    assert samples.overlapping.sheet.nbytes < samples.values.nbytes / 20
    np.testing.assert_array_equal(samples.overlapping.cut(), samples.values)
    assert replace(samples, values=2 * samples.values).overlapping is None


def test_a_run_from_the_cache_learns_the_same(record, monkeypatch):
    settings = {"data": record("a.wav", 4.0), "samples": 300, "channels": 8, "frames": 6}
    settings |= {"algo": "kmeans", "components": 6, "units": 4, "probe": False}
    cold = cortexrun.run("audio-a1", **settings)
    monkeypatch.setattr(Sounds, "sample", None)
    np.testing.assert_array_equal(cortexrun.run("audio-a1", **settings).fields, cold.fields)


class Tone(Alteration):
    name = "tone"

    def apply(self, stimulus, rng):
        seconds = stimulus.info["start_s"] + np.arange(len(stimulus.values)) / stimulus.info["rate"]
        return replace(stimulus, values=stimulus.values + 30 * np.sin(2 * np.pi * 4000 * seconds))


def test_an_alteration_acts_on_levelled_sound_and_moves_no_segment(record, monkeypatch):
    monkeypatch.setattr(waveforms, "BLOCK_VALUES", 1237)
    path = record("a.wav", 3.0, 44_100)
    normal, altered = (draw(path, alteration=change).values for change in (None, Tone()))
    # A tone whose phase broke between blocks would splash into the low channels.
    np.testing.assert_allclose(altered[:, :10, 5:], normal[:, :10, 5:], rtol=0.02)
    assert altered[:, 48].mean() == pytest.approx(30 / 2**0.5, rel=0.15)


@pytest.mark.parametrize(("name", "archive"), [("esc10", "zip"), ("librispeech", "gztar")])
def test_named_sets_download_once(record, serve, tmp_path, monkeypatch, name, archive):
    record("set/dog/1.ogg", 1.0, 44_100)
    record("set/speaker/2.flac", 1.0, 16_000)
    file = Path(shutil.make_archive(tmp_path / "served" / name, archive, tmp_path / "sounds"))
    local = sources.NAMED_SETS[name]._replace(
        url=f"{serve(file.parent)}/{file.name}",
        known_hash=f"md5:{hashlib.md5(file.read_bytes()).hexdigest()}",
    )
    monkeypatch.setitem(sources.NAMED_SETS, name, local)
    assert draw(name).counts["recordings"] == 2
    file.unlink()
    assert PLAIN.corpus(name).source.citation == local.citation


def test_an_unknown_name_lists_the_sets():
    with pytest.raises(InputError, match="esc10, librispeech"):
        PLAIN.corpus("esc-10")
