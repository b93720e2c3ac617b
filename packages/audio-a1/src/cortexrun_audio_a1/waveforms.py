"""Clips: mono waveforms that stream in blocks, from whatever tracks and rate they came in."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import ArrayLike

from cortexrun import InputError

BLOCK_VALUES = 2**20
MIN_RATE_HZ, MAX_RATE_HZ = 100, 2_000_000


class Block(NamedTuple):
    """A stretch of a mono waveform: float32 `values`, (samples,), at `rate` Hz."""

    values: np.ndarray
    rate: float


class Clip(ABC):
    """A mono waveform that can be played again and again, at any rate."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What messages call the clip."""

    @abstractmethod
    def source(self) -> Iterator[Block]:
        """Yield the waveform at the rate at which it was made."""

    def blocks(self, rate: int) -> Iterator[np.ndarray]:
        """Yield the waveform at `rate` Hz in successive float32 blocks, (samples,)."""
        return resampled(self.source(), rate)


@dataclass(frozen=True)
class Waveform(Clip):
    """A user's array, (samples,) or (samples, tracks), at `rate` Hz."""

    values: ArrayLike
    rate: float

    @property
    def name(self) -> str:
        return "wave"

    def source(self) -> Iterator[Block]:
        if not MIN_RATE_HZ <= self.rate <= MAX_RATE_HZ:
            raise InputError(
                f"rate={self.rate} must be in Hz, from {MIN_RATE_HZ} to {MAX_RATE_HZ:,}."
            )
        yield Block(as_mono(self.values).astype(np.float32, copy=False), self.rate)


def resampled(blocks: Iterable[Block], rate: int) -> Iterator[np.ndarray]:
    """Yield blocks at `rate` Hz. Their own rate may change on the way, as in joined MP3 files."""
    for own_rate, stretch in groupby(blocks, lambda block: block.rate):
        if own_rate == rate:
            yield from (block.values for block in stretch)
            continue
        resampler = soxr.ResampleStream(own_rate, rate, 1)
        for block in stretch:
            yield resampler.resample_chunk(np.ascontiguousarray(block.values))
        yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def as_mono(wave: ArrayLike) -> np.ndarray:
    """Return a user's (samples,) or (samples, tracks) as one finite track, (samples,)."""
    samples = np.asarray(wave)
    if samples.ndim != 1 and not (samples.ndim == 2 and 0 < samples.shape[1] < len(samples)):
        raise InputError(f"wave has shape {samples.shape}. Give (samples,) or (samples, tracks).")
    if not np.isfinite(samples).all():
        where = np.argwhere(~np.isfinite(samples))[0, 0]
        raise InputError(f"wave[{where}] is {samples[where]}. Remove or replace such samples.")
    return samples if samples.ndim == 1 else Mixer()(samples.T.astype(np.float64))


class Mixer:
    """Turns successive blocks of tracks into one track: their mean, unless they cancel in it.

    From the first block in which they cancel, as when one is wired backwards, the loudest track is
    taken alone.
    """

    def __init__(self) -> None:
        self._alone: int | None = None

    def __call__(self, tracks: np.ndarray) -> np.ndarray:
        """Return (tracks, samples) as (samples,)."""
        if len(tracks) == 1:
            return tracks[0]
        if self._alone is None:
            # The steps between samples show a cancelling sound beneath a shared hum or rumble.
            for signal in (tracks - tracks.mean(axis=1, keepdims=True), np.diff(tracks)):
                power, total = np.einsum("ts,ts->t", signal, signal), signal.sum(axis=0)
                # The sum of unrelated tracks has the sum of their powers.
                if total @ total < 0.5 * power.sum():
                    self._alone = int(np.argmax(power >= 0.99 * power.max()))
        return tracks.mean(axis=0) if self._alone is None else tracks[self._alone]
