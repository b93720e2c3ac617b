"""Files as people really have them are read whole, or refused by name."""

import os
import struct
import sys

import av
import numpy as np
import pytest

import cortexrun
from cortexrun import InputError
from cortexrun_audio_a1 import gammatonegram
from cortexrun_audio_a1.datasets import Sounds

RATE = 32_000
SECONDS = np.arange(2 * RATE) / RATE
ID3V1, ID3V2 = b"TAG" + bytes(125), b"ID3\3\0\0\0\0\x20\0" + bytes(4096)


def draw(path, **settings):
    dataset = Sounds(**{"channels": 8} | settings)
    return dataset.sample(dataset.corpus(str(path)), 10, 0)


def seconds_of(path):
    samples = draw(path)
    assert not samples.warnings
    return samples.counts["seconds"]


def hiss(samples, seed=0):
    return np.random.default_rng(seed).standard_normal(samples)


def calls(hz, rate, share=0.2):
    seconds = np.arange(2 * rate) / rate
    return 0.3 * np.sin(2 * np.pi * hz * seconds) * (seconds * 4 % 1 < share)


@pytest.mark.parametrize(
    "suffix", ["wav", "aiff", "au", "w64", "rf64", "caf", "nist", "flac", "ogg", "mp3"]
)
def test_a_tagged_file_is_whole_and_a_cut_one_is_refused(record, suffix):
    path = record(f"a.{suffix}", 2, RATE)
    path.write_bytes(path.read_bytes() + ID3V1)
    assert seconds_of(path) == 2
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(InputError, match=rf"a\.{suffix} (ends before|is damaged or cut)"):
        draw(path)


@pytest.mark.parametrize("suffix", ["wav", "aiff"])
def test_zeros_after_the_stated_length_are_padding(record, suffix):
    path = record(f"a.{suffix}", 1, RATE)
    path.write_bytes(path.read_bytes() + bytes(100_000))
    assert seconds_of(path) == 1
    path.write_bytes(path.read_bytes() + b"\1\2" * 100)
    with pytest.raises(InputError, match="holds more than its header says"):
        draw(path)


@pytest.mark.parametrize("suffix", ["wav", "aiff", "w64", "rf64", "caf"])
@pytest.mark.parametrize("joined", [False, True])
def test_sound_beyond_the_stated_length_is_refused(record, suffix, joined):
    path = record(f"a.{suffix}", 1, RATE)
    content = path.read_bytes()
    path.write_bytes(content + (content if joined else content[-RATE:]))
    with pytest.raises(InputError, match=rf"a\.{suffix} holds more than its header says"):
        draw(path)


@pytest.mark.parametrize("suffix", ["mp3", "ogg", "flac"])
def test_joined_streams_are_whole(record, suffix):
    path = record(f"a.{suffix}", 2, RATE)
    path.write_bytes(path.read_bytes() * 2)
    assert seconds_of(path) == pytest.approx(4, abs=0.12)


def test_joined_mp3s_may_differ_in_rate_and_tracks_and_have_tags(record):
    first = record("a.mp3", 2, RATE).read_bytes()
    path = record("a.mp3", 0.1 * hiss((44_100, 2)), 44_100)
    path.write_bytes(ID3V2 + first + ID3V1 + ID3V2 + path.read_bytes() + ID3V1)
    assert seconds_of(path) == pytest.approx(3, abs=0.12)


@pytest.mark.parametrize("order", [1, -1], ids=["dense first", "sparse first"])
def test_an_mp3_of_varying_bit_rate_needs_no_length_header(record, order):
    wave = np.r_[0.1 * hiss(RATE), 0.3 * np.sin(2 * np.pi * 900 * SECONDS)][::order]
    path = record("a.mp3", wave, RATE, bitrate_mode="VARIABLE", compression_level=0.3)
    content = path.read_bytes()
    path.write_bytes(content[content.index(content[:2], content.index(b"Xing") + 200) :])
    assert seconds_of(path) == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 2**31, 2**32 - 1])
def test_a_piped_wav_is_whole(record, size):
    path = record("a.wav", 2, RATE)
    content = bytearray(path.read_bytes())
    content[4:8] = content[40:44] = struct.pack("<I", size)
    path.write_bytes(content)
    assert seconds_of(path) == 2


def test_a_piped_flac_is_whole(record):
    path = record("a.flac", 2, RATE)
    content = bytearray(path.read_bytes())
    content[22:42] = bytes(20)  # the count of samples, and their checksum
    path.write_bytes(content)
    assert seconds_of(path) == 2


def test_long_tags_in_latin_1_and_a_wrong_byte_rate_are_no_faults(record):
    path = record("a.wav", 2, RATE)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, 28, 99_999)
    title = "Forêt ".encode("latin-1") * 1000
    info = b"INFOINAM" + struct.pack("<I", len(title)) + title
    path.write_bytes(content + b"LIST" + struct.pack("<I", len(info)) + info + ID3V2)
    assert seconds_of(path) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid these names")
@pytest.mark.parametrize("name", [b"12:30 %d.flac", b"for\xeat.flac"])
def test_any_file_name_is_only_a_name(record, name, monkeypatch):
    path = record("a.flac", 2, RATE)
    monkeypatch.chdir(path.parent)
    path.rename(os.fsdecode(name))
    assert seconds_of(".") == 2


@pytest.mark.parametrize(
    ("suffix", "codec"), [("m4a", "aac"), ("aac", "aac"), ("wma", "wmav2"), ("webm", "libopus")]
)
def test_what_phones_and_browsers_record_joins_the_corpus(record, suffix, codec):
    folder = record("a.wav", 1).parent
    with av.open(folder / f"memo.{suffix}", "w") as file:
        stream = file.add_stream(codec, rate=48_000, layout="mono")
        stream.cctx.bit_rate = 96_000
        frame = av.AudioFrame.from_ndarray(0.1 * hiss((1, 96_000)), format="dbl", layout="mono")
        frame.sample_rate, frame.pts = 48_000, 0
        file.mux(stream.encode(frame) + stream.encode())
    assert seconds_of(folder) == pytest.approx(3, abs=0.06)


def test_a_recorders_own_format_is_refused_and_not_passed_over(record):
    folder = record("a.wav", 1).parent
    (folder / "night.WAC").write_bytes(b"WAac")
    with pytest.raises(InputError, match=r"night\.WAC"):
        draw(folder)


def test_opus_keeps_the_limit_of_the_rate_that_it_was_made_from(record):
    with pytest.raises(InputError, match="--high-hz 4000"):
        draw(record("call.opus", 1, 8000, format="OGG", subtype="OPUS"))


def test_a_fault_in_the_last_corpus_is_refused_before_the_first_is_sampled(record, monkeypatch):
    monkeypatch.setattr(Sounds, "sample", None)
    with pytest.raises(InputError, match=r"phone\.wav.*--high-hz 4000"):
        cortexrun.run("audio-a1", data=["simulated-nature", record("phone.wav", 1, 8000)])


@pytest.mark.parametrize("hum", [0, 0.4])
@pytest.mark.parametrize("gains", [(1, -1), (1, -0.7), (1, -1, 1, -1)])
def test_tracks_in_opposite_phase_do_not_cancel(record, gains, hum):
    shared = hum * np.sin(2 * np.pi * 50 * SECONDS)[:, None]
    tracks = np.outer(calls(2000, RATE), gains) + 1e-3 * hiss((2 * RATE, len(gains))) + shared
    alone = draw(record("one.wav", tracks[:, 0], RATE)).values
    np.testing.assert_allclose(draw(record("all.wav", tracks, RATE)).values, alone, atol=1e-4)
    np.testing.assert_allclose(gammatonegram(tracks, RATE), gammatonegram(tracks[:, 0], RATE))


def test_unrelated_tracks_are_averaged(record):
    tracks = 0.1 * hiss((2 * RATE, 2))
    both, mean = (
        draw(record("a.wav", wave, RATE, subtype="FLOAT")) for wave in (tracks, tracks.mean(axis=1))
    )
    np.testing.assert_allclose(both.values, mean.values, atol=1e-4)


@pytest.mark.parametrize(
    ("hz", "rate", "share", "advice", "settings"),
    [
        (40_000, 192_000, 0.04, "Raise --high-hz", {"high_hz": 60_000}),
        (40_000, 192_000, 1, "Raise --high-hz", {"high_hz": 60_000}),
        (12_000, 44_100, 0.2, "Raise --high-hz", {"high_hz": 16_000}),
        (40, 16_000, 1, "Lower --low-hz", {"low_hz": 20}),
    ],
)
def test_calls_outside_the_channels_name_the_flag(record, hz, rate, share, advice, settings):
    path = record("bat.wav", calls(hz, rate, share) + 0.003 * hiss(2 * rate), rate)
    with pytest.raises(InputError, match=rf"bat\.wav lies near \d+ Hz\. {advice}"):
        draw(path)
    assert not draw(path, **settings).warnings


def test_hiss_at_a_high_rate_is_not_taken_for_calls(record):
    assert seconds_of(record("a.wav", 1, 384_000)) == 1


def test_a_stray_recording_outside_the_channels_is_named_and_not_sampled(record):
    alone = draw(record("bird.wav", 3))
    samples = draw(record("bat.wav", calls(30_000, 96_000) + 1e-3 * hiss(192_000), 96_000).parent)
    np.testing.assert_array_equal(samples.values, alone.values)
    assert "bat.wav" in samples.warnings[0]


@pytest.mark.parametrize(
    ("value", "samples", "subtype"),
    [
        (-9999, 1, "FLOAT"),
        (-999.9, 8000, "FLOAT"),
        (9.96921e36, 3, "FLOAT"),
        (1e300, 3, "DOUBLE"),
        (-1, 8000, "PCM_16"),
        (-9999 / 32768, 640, "PCM_16"),
    ],
)
def test_fill_values_are_located(record, value, samples, subtype):
    wave = 0.05 * hiss(2 * RATE)
    wave[RATE : RATE + samples] = value
    with pytest.raises(InputError, match=r"a\.wav holds .* at 1\.000 s"):
        draw(record("a.wav", wave, RATE, subtype=subtype))


@pytest.mark.parametrize(
    "wave",
    [
        np.clip(5 * np.sin(2 * np.pi * 20 * SECONDS) + 0.2 * hiss(2 * RATE), -1, 1),
        np.clip(20_000 * hiss(2 * RATE), -32_768, 32_767).round(),
        32_767.0 * (np.arange(2 * RATE) % 100 == 0),
    ],
    ids=["clipped wind", "in counts", "clicks"],
)
def test_loud_sound_is_not_taken_for_fill_values(record, wave):
    assert draw(record("a.wav", wave, RATE, subtype="FLOAT"), max_silent_share=0.9).values.any()


def test_a_future_that_leaves_no_past_is_refused_before_any_sound_is_read(monkeypatch):
    monkeypatch.setattr(Sounds, "sample", lambda *_: pytest.fail("sound was sampled"))
    with pytest.raises(InputError, match="--future 25 leaves no past"):
        cortexrun.run("audio-a1", algo="temporal-prediction", future=25)
