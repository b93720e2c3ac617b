"""Waveforms in memory: checking them and mixing their tracks."""

import numpy as np
from numpy.typing import ArrayLike

from cortexrun import InputError


def as_waveform(wave: ArrayLike) -> np.ndarray:
    """Return a user's (samples,) or (samples, tracks) as one finite track, (samples,)."""
    samples = np.asarray(wave)
    if samples.ndim == 2 and samples.shape[0] > samples.shape[1]:
        samples = samples.mean(axis=1)
    if samples.ndim != 1:
        raise InputError(
            f"wave has shape {samples.shape}. Give (samples,) or (samples, tracks), as "
            "soundfile.read returns it."
        )
    if not np.isfinite(samples).all():
        where = np.isfinite(samples).argmin()
        raise InputError(f"wave[{where}] is {samples[where]}. Remove or replace such samples.")
    return samples
