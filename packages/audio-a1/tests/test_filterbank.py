import numpy as np
import pytest
import torch
from gammatone.fftweight import fft_gtgram
from gammatone.gtgram import gtgram
from hypothesis import given, settings
from hypothesis import strategies as st

from cortexrun import InputError
from cortexrun_audio_a1 import centre_frequencies, gammatonegram
from cortexrun_audio_a1.cochlea import Cochlea
from cortexrun_audio_a1.filterbank import Convolution, design_filters
from cortexrun_audio_a1.front_ends import Filtered, Framing

NOISE = np.random.default_rng(0).standard_normal(60_000)


@pytest.mark.parametrize("rate", [16_000, 44_100, 48_000, 192_000])
def test_every_bin_matches_the_gammatone_package(rate):
    wave = NOISE[: rate // 4]
    peer = gtgram(wave, rate, 0.025, 0.01, 64, 300, 8000)
    np.testing.assert_allclose(gammatonegram(wave, rate), peer, rtol=1e-3)


@pytest.mark.parametrize(("channels", "low_hz"), [(5, 300), (100, 30)])
def test_other_filterbanks_match_the_gammatone_package(channels, low_hz):
    peer = gtgram(NOISE[:8000], 16_000, 0.025, 0.01, channels, low_hz, 5000)
    ours = gammatonegram(NOISE[:8000], 16_000, channels=channels, low_hz=low_hz, high_hz=5000)
    np.testing.assert_allclose(ours, peer, rtol=1e-3)


@pytest.mark.parametrize(("frame_ms", "window_ms"), [(5, 10), (2, 2), (4, 31)])
def test_other_frames_match_the_gammatone_package(frame_ms, window_ms):
    peer = gtgram(NOISE[:4000], 16_000, window_ms / 1000, frame_ms / 1000, 64, 300, 8000)
    ours = gammatonegram(NOISE[:4000], 16_000, frame_ms=frame_ms, window_ms=window_ms)
    np.testing.assert_allclose(ours, peer, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize(("rate", "size"), [(16_000, 1024), (48_000, 4096)])
def test_the_fft_front_end_matches_the_gammatone_package(rate, size):
    wave = NOISE[: rate // 2]
    ours = gammatonegram(wave, rate, high_hz=rate / 2, front_end="fft")
    # The package centres each window in its FFT, where ours starts with the frame.
    margin = (size - rate // 40) // 2
    peer = fft_gtgram(np.pad(wave, margin), rate, 0.025, 0.01, 64, 300)
    np.testing.assert_allclose(ours, peer, rtol=1e-4)


@pytest.mark.parametrize("front_end", ["filterbank", "fft"])
@pytest.mark.parametrize(("rate", "frame_ms"), [(22_050, 10), (11_025, 10), (24_414.0625, 5)])
def test_time_does_not_drift(front_end, rate, frame_ms):
    wave = np.zeros(round(31 * rate))
    wave[round((30 + frame_ms / 2000) * rate)] = 1
    timing = {"frame_ms": frame_ms, "window_ms": frame_ms}
    frames = gammatonegram(wave, rate, channels=4, high_hz=5000, front_end=front_end, **timing)
    assert frames[-1].argmax() == 30_000 / frame_ms


@pytest.mark.parametrize("spacing", ["erb", "linear", "log"])
def test_a_tone_at_a_centre_passes_that_filter_whole(spacing):
    hz = centre_frequencies(spacing=spacing)[30]
    tone = np.sin(2 * np.pi * hz * np.arange(8000) / 20_000)
    steady = gammatonegram(tone, 20_000, spacing=spacing)[:, 10:].mean(axis=1)
    assert steady.argmax() == 30
    assert steady[30] == pytest.approx(0.5**0.5, rel=1e-3)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_output_scales_with_the_wave(scale):
    scaled = gammatonegram(NOISE * scale, 20_000) / scale
    np.testing.assert_allclose(scaled, gammatonegram(NOISE, 20_000), rtol=1e-4)


def test_integer_stereo_is_averaged_without_overflow():
    wave = (NOISE * 20_000).clip(-32768, 32767).astype(np.int16)
    expected = gammatonegram(wave.astype(float), 20_000)
    np.testing.assert_allclose(gammatonegram(wave, 20_000), expected)
    np.testing.assert_allclose(gammatonegram(np.stack([wave, wave], axis=1), 20_000), expected)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.lists(st.integers(0, 6000), max_size=8),
    st.sampled_from([20_000, 22_050]),
    st.sampled_from(["filterbank", "fft"]),
    st.sampled_from([(0.01, 0.025), (0.005, 0.01), (0.0033, 0.0033)]),
)
def test_streaming_does_not_depend_on_the_blocks(cuts, rate, front_end, timing):
    cochlea = Cochlea(tuple(centre_frequencies()), rate, "log", -40, 100, True, front_end, *timing)
    streamed = np.concatenate(list(cochlea.stream(np.split(NOISE[:6000], sorted(cuts)))))
    np.testing.assert_allclose(streamed, cochlea(NOISE[:6000]), atol=1e-5)


@pytest.mark.parametrize(("rate", "low_hz"), [(20_000, 300), (44_100, 50)])
def test_the_convolution_kernel_matches_the_recursion(rate, low_hz):
    centres, framing = centre_frequencies(12, low_hz), Framing(rate, 0.01, 0.025)
    wave = NOISE * np.where(np.arange(len(NOISE)) % 20_000 < 9000, 1, 1e-2)
    bank, reference = (Filtered(tuple(centres), framing, "cpu") for _ in range(2))
    bank.kernel = Convolution(design_filters(centres, rate), "cpu")
    streamed = np.concatenate([bank(block) for block in np.split(wave, [0, 7, 900, 41_234])])
    np.testing.assert_allclose(streamed, reference(wave), rtol=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_gives_the_same_gammatonegram():
    on_cuda = gammatonegram(NOISE, 20_000, device="cuda")
    np.testing.assert_allclose(on_cuda, gammatonegram(NOISE, 20_000), rtol=1e-3)


def test_adaptation_decays_with_its_time_constant_and_rectifies():
    seconds = np.arange(40_000) / 20_000
    tone = np.sin(2 * np.pi * 2000 * seconds) * ((seconds > 0.5) & (seconds < 1.5))
    signed = Cochlea((2000.0,), 20_000, adaptation_ms=200, rectify=False)(tone)[:, 0]
    assert signed[80] / signed[60] == pytest.approx(np.exp(-1), rel=0.01)
    assert signed[155] < -0.3
    rectified = Cochlea((2000.0,), 20_000, adaptation_ms=200)(tone)[:, 0]
    np.testing.assert_array_equal(rectified, np.maximum(signed, 0))


@pytest.mark.parametrize(
    ("compression", "expected"), [("none", 8), ("cube-root", 2), ("log", np.log(81))]
)
def test_compression_of_a_known_level(compression, expected):
    tone = 8 * 2**0.5 * np.sin(2 * np.pi * 2000 * np.arange(4000) / 20_000)
    response = Cochlea((2000.0,), 20_000, compression, floor_db=-20)(tone)
    assert response[-1, 0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("wave", "rate", "message"),
    [
        (np.ones(8000), 8000, "high_hz=4000"),
        (np.ones(10), 16_000, "needs 400"),
        (np.ones((2, 8000)), 16_000, r"\(samples, tracks\)"),
        (np.r_[np.ones(700), np.nan], 16_000, r"wave\[700\]"),
    ],
)
def test_bad_waves_are_explained(wave, rate, message):
    with pytest.raises(InputError, match=message):
        gammatonegram(wave, rate)
