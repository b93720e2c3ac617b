"""A corpus's level, the segments of it that hold sound, and drawing and cutting them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numba
import numpy as np

from cortexrun import InputError
from cortexrun_audio_a1.front_ends import Framing
from cortexrun_audio_a1.listening import HOP_S


@dataclass(frozen=True)
class Survey:
    """A corpus's level and its counts. `starts` holds each clip's frames that may be drawn."""

    level: float
    starts: list[np.ndarray]
    seconds: float
    silent_seconds: float
    short_recordings: int
    silent_recordings: int

    @property
    def positions(self) -> int:
        return sum(len(starts) for starts in self.starts)


def find_level(envelopes: Sequence[np.ndarray], silence_db: float) -> tuple[float, float]:
    """Return the mean amplitude of what is not silence, and the amplitude at which silence ends.

    Silence is whatever lies `silence_db` below the mean amplitude. It counts for nothing in the
    level, so padding a recording with zeros changes no other segment.
    """
    everything = np.concatenate(envelopes).astype(np.float64)
    threshold = everything.sum() / (np.count_nonzero(everything) or 1) * 10 ** (silence_db / 20)
    sounding = everything[everything > threshold]
    return float(sounding.sum() / max(1, len(sounding))), threshold


def survey(
    envelopes: Sequence[np.ndarray],
    framing: Framing,
    frames: int,
    silence_db: float,
    max_silent_share: float,
) -> Survey:
    """Find a corpus's level, and the starts of the segments of `frames` frames that hold sound."""
    level, threshold = find_level(envelopes, silence_db)
    hop = round(HOP_S * framing.rate)
    starts, short, silent_hops = [], 0, 0
    for envelope in envelopes:
        samples = framing.starts(0, len(envelope) * hop - framing.window)
        ends = -(-(samples[frames - 1 :] + framing.window) // hop)  # in hops, rounded up
        firsts = samples[: len(ends)] // hop
        silent_so_far = np.concatenate([[0], np.cumsum(envelope <= threshold)])
        silent = silent_so_far[ends] - silent_so_far[firsts]
        starts.append(np.flatnonzero(silent <= max_silent_share * (ends - firsts)).astype(np.int32))
        short += not len(ends)
        silent_hops += int(silent_so_far[-1])
    return Survey(
        level=level,
        starts=starts,
        seconds=sum(map(len, envelopes)) * HOP_S,
        silent_seconds=silent_hops * HOP_S,
        short_recordings=short,
        silent_recordings=sum(not len(found) for found in starts) - short,
    )


def choose_starts(found: Survey, samples: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Draw `samples` starts, sorted within each recording. None repeats until all are used."""
    rounds, rest = divmod(samples, found.positions)
    drawn = rng.choice(found.positions, rest, replace=False)
    if rounds:
        drawn = np.concatenate([drawn, np.repeat(np.arange(found.positions), rounds)])
    drawn.sort()
    ends = np.cumsum([len(starts) for starts in found.starts])
    return np.split(np.concatenate(found.starts)[drawn], np.searchsorted(drawn, ends[:-1]))


def cut_segments(
    stream: Iterable[np.ndarray], starts: np.ndarray, out: np.ndarray, rows: np.ndarray
) -> None:
    """Copy the segment at frame `starts[i]` of one recording to `out[rows[i]]`.

    `stream` yields (frames, channels), `starts` is sorted, `out` is (samples, channels, frames).
    """
    length = out.shape[2]
    held, first, done = np.empty((0, out.shape[1]), np.float32), 0, 0
    for frames in stream:
        held = np.concatenate([held, frames])
        complete = len(held) - length + 1
        if complete <= 0:
            continue
        ready = int(np.searchsorted(starts, first + complete))
        _copy_windows(held.T.copy(), starts[done:ready] - first, out, rows[done:ready])
        held, first, done = held[complete:], first + complete, ready
        if done == len(starts):
            return
    raise InputError("A recording became shorter while it was being read. Run the command again.")


@numba.njit(nogil=True, cache=True)
def _copy_windows(sheet: np.ndarray, starts: np.ndarray, out: np.ndarray, rows: np.ndarray) -> None:
    for index, start in enumerate(starts):
        for channel in range(len(sheet)):
            source, target = sheet[channel, start:], out[rows[index], channel]
            for frame in range(len(target)):
                target[frame] = source[frame]
