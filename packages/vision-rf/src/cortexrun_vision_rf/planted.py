"""A simulated population: simple and complex cells with planted Gabors, and Poisson spikes."""

import numpy as np

from cortexrun import Source
from cortexrun.toolkit import Neurons, Stimuli, block_means, code_checksum
from cortexrun_vision_rf.datasets import Images

NEURONS, SIDE_PX, REPEATS, MEAN_SPIKES = 24, 32, 8, 3
CUTS = 100  # from each photograph
SIMPLE = np.arange(NEURONS) < NEURONS // 2
ORIENTATIONS_DEG = np.resize(np.arange(0, 180, 15), NEURONS)
CYCLES_PER_PX = np.resize([0.09, 0.12, 0.15], NEURONS)


def gabors() -> np.ndarray:
    """Return the planted fields in both phases, as complex numbers, (neurons, rows, columns)."""
    centres = np.random.default_rng(0).uniform(0.35, 0.65, (2, NEURONS, 1, 1)) * SIDE_PX
    down, right = np.indices((SIDE_PX, SIDE_PX))[:, None] - centres
    angle, cycles = np.radians(ORIENTATIONS_DEG)[:, None, None], CYCLES_PER_PX[:, None, None]
    envelope = np.exp(-0.5 * (down**2 + right**2) * (cycles / 0.45) ** 2)
    waves = np.exp(2j * np.pi * cycles * (down * np.cos(angle) + right * np.sin(angle)))
    level = (waves * envelope).sum(axis=(1, 2)) / envelope.sum(axis=(1, 2))
    return np.asarray(envelope * (waves - level[:, None, None]))


def population() -> Neurons:
    """Show them squares cut from the default photographs, each of which is a group."""
    dataset, rng = Images(), np.random.default_rng(0)
    squares, groups = [], []
    for photograph in dataset.stimuli(dataset.corpus("photographs"), 0):
        halved = block_means(photograph.values, 2) / 255
        corners = rng.integers(np.subtract(halved.shape, SIDE_PX), size=(CUTS, 2))
        squares += [halved[top : top + SIDE_PX, left : left + SIDE_PX] for top, left in corners]
        groups += [photograph.name] * CUTS
    images = np.stack(squares)
    contrast = images / (images.mean(axis=(1, 2), keepdims=True) + 0.02)
    drives = np.tensordot(gabors(), contrast, ((1, 2), (1, 2)))
    rates = np.where(SIMPLE[:, None], np.maximum(drives.real, 0), np.abs(drives))
    rates = MEAN_SPIKES * (0.1 + rates / rates.mean(axis=1, keepdims=True))
    counts = rng.poisson(rates[..., None, None], (*rates.shape, REPEATS, 1))
    source = Source(name="simulated neurons", checksum=code_checksum(Images), simulated=True)
    stimuli = Stimuli(list(images[:, None]), [f"#{index}" for index in range(len(images))])
    return Neurons(stimuli, list(counts), [str(x) for x in range(NEURONS)], [source], None, groups)
