"""Print the figures of the section on noise in docs/own-data.md, from simulated recordings.

python docs/scripts/noise_results.py
"""

import tempfile
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import cortexrun
from cortexrun.toolkit import denoise
from cortexrun_audio_a1 import centre_frequencies
from cortexrun_vision_rf import physiology

UNITS = 80
rng = np.random.default_rng(100)


def uniform(low, high):
    return rng.uniform(low, high, (UNITS, 1, 1))


def bell(x, sd):
    return np.exp(-((x / sd) ** 2) / 2)


def noise(shape, smoothing=0):
    values = gaussian_filter(rng.standard_normal(shape), (0, smoothing, smoothing))
    return values / values.std(axis=(1, 2), keepdims=True)


def gabors(side):
    """Draw Ringach's cells, with the longer SD 3 to 4 pixels."""
    shapes = rng.permutation(physiology.table("ringach2002_nx_ny").to_numpy())[:UNITS]
    nx, ny = shapes.clip(0.1).T[..., None, None]
    frequency, angle = np.minimum(np.maximum(nx, ny) / uniform(3, 4), 0.3), uniform(0, np.pi)
    y, x = (frequency * (axis - side / 2 - uniform(-2, 2)) for axis in np.indices((side, side)))
    u, v = y * np.cos(angle) + x * np.sin(angle), x * np.cos(angle) - y * np.sin(angle)
    return bell(u, nx) * bell(v, ny) * np.cos(2 * np.pi * (u + uniform(0, 1)))


def strfs(frames, *, ripples):
    """Draw patches of ripple, or excitation with sidebands and with inhibition after it."""
    octaves = np.log2(centre_frequencies())[:, None] - uniform(9.6, 12.2)
    lag = np.arange(frames, 0, -1) / 100 - uniform(0.04, 0.08)
    wide, long = uniform(0.1, 0.4), uniform(0.009, 0.025)
    if ripples:
        cycles = uniform(0, 2) * octaves - uniform(-28, 28) * lag + uniform(0, 1)
        return bell(octaves, 1.6 * wide) * bell(lag - 0.06, 1.6 * long) * np.cos(2 * np.pi * cycles)
    course = bell(lag, long) - uniform(0.3, 0.7) * bell(lag - 2.5 * long, 1.6 * long)
    return (bell(octaves, wide) - 0.3 * bell(octaves, 2.2 * wide)) * course


def fingertips(side):
    """Draw an excitatory lobe with a weaker inhibitory one beside it."""
    y, x = np.indices((side, side)) - side / 2
    place = uniform(4, 6) * np.exp(1j * uniform(0, 2 * np.pi))
    inhibition = uniform(0.25, 1) * bell(np.abs(x + 1j * y - place), uniform(1.8, 3.4))
    return bell(np.hypot(y, x), uniform(1.6, 3)) - inhibition


def report(sense, fields, scores, smoothing=0, **flags):
    """Print scores for clean, filtered and raw maps, and the filtered maps' gaps in the medians."""
    fields = fields / np.abs(fields).max(axis=(1, 2), keepdims=True)
    with tempfile.TemporaryDirectory() as folder:
        clean, noisy = Path(folder, "clean.npy"), Path(folder, "noisy.npy")
        np.save(clean, fields)
        np.save(noisy, fields + 0.1 * noise(fields.shape, smoothing))
        given = {"sense": sense, "unit_axis": "first", "against_origin": "learned", **flags}
        true = cortexrun.run("measure", file=clean, origin="learned", **given)
        filtered, raw = (
            cortexrun.run("measure", file=noisy, origin=origin, against=clean, **given)
            for origin in ("recorded", "learned")
        )
    print(sense, fields.shape[1:], f"smoothing {smoothing}")
    for name in scores:
        print(f"  {name}:", *(f"{x.metrics[name]:.1f}" for x in (true, filtered, raw)))
    for label, result in (("filtered", filtered), ("raw", raw)):
        rows = (
            result.tables["against"]
            .rows.set_index("measure")
            .drop("sweep_asymmetry", errors="ignore")
        )
        gaps = (100 * (rows["median"] / rows["other_median"] - 1)).dropna().round(1).tolist()
        print(
            f"  {label}: {result.metrics['against_differing']:g} measures differ; gaps (%) {gaps}"
        )


def main():
    for side, smoothing in ((24, 0), (32, 0), (64, 0), (32, 1)):
        report("vision-rf", gabors(side), ["gabor_like_percent"], smoothing, probe=False)
    axes = {"centres_hz": tuple(centre_frequencies()), "frame_ms": 10, "adaptive_rounds": 0}
    for frames, smoothing in ((25, 0), (50, 0), (25, 1)):
        for ripples in (False, True):
            curves = ["temporal_mtf_db", "spectral_mtf_db"]
            report("audio-a1", strfs(frames, ripples=ripples), curves, smoothing, **axes)
    for side in (25, 40):
        report("touch-s1", fingertips(side), [])
    shapes = [(UNITS, 16, 16), (UNITS, 32, 32), (UNITS, 64, 25)]
    for smoothing in (0, 1, 2, 3):
        passed = sum(UNITS - len(denoise(noise(shape, smoothing)).absent) for shape in shapes)
        print(f"Pure noise, smoothing {smoothing}: {passed} of {UNITS * len(shapes)} maps pass")


if __name__ == "__main__":
    main()
