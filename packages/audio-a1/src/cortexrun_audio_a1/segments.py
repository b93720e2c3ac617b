"""Levelling a corpus and drawing segments from it, in two streaming passes.

The first pass notes the amplitude of every 10 ms of sound. That fixes the corpus's level and where
a segment may start. The second pass filters the recordings and keeps only the segments drawn.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cortexrun import Alteration, InputError, Stimulus
from cortexrun_audio_a1.front_ends import Framing
from cortexrun_audio_a1.recordings import Clip

HOP_S = 0.010  # Level and silence are judged in hops of this length, whatever the frames are.


@dataclass(frozen=True)
class Survey:
    """What the first pass finds. `starts` holds, per recording, the frames that may be drawn."""

    mean_amplitude: float
    starts: list[np.ndarray]
    seconds: float
    silent_seconds: float
    short_recordings: int
    silent_recordings: int

    @property
    def positions(self) -> int:
        return sum(len(starts) for starts in self.starts)


class Remembered:
    """A recording that is decoded only once, if it has no more than `limit` samples."""

    def __init__(self, recording: Clip, limit: int) -> None:
        self.name, self._recording, self._limit = recording.name, recording, limit
        self._kept: dict[int, list[np.ndarray]] = {}

    def blocks(self, rate: int) -> Iterator[np.ndarray]:
        """Yield the waveform at `rate` Hz in successive float32 blocks, (samples,)."""
        if rate in self._kept:
            yield from self._kept.pop(rate)
            return
        kept: list[np.ndarray] = []
        length = 0
        for block in self._recording.blocks(rate):
            length += len(block)
            kept = [*kept, block] if length <= self._limit else []
            yield block
        if length <= self._limit:
            self._kept[rate] = kept


def amplitude_envelope(recording: Clip, rate: int) -> np.ndarray:
    """Return the mean absolute amplitude, less any offset, of each whole 10 ms: (hops,)."""
    hop = round(HOP_S * rate)
    rest, parts = np.empty(0, np.float32), [np.empty(0, np.float32)]
    for block in recording.blocks(rate):
        wave = np.concatenate([rest, block])
        whole = len(wave) // hop * hop
        hops, rest = wave[:whole].reshape(-1, hop), wave[whole:]
        amplitude = np.abs(hops - hops.mean(axis=1, keepdims=True)).mean(axis=1)
        # A constant offset leaves a residue of rounding, which is not sound.
        parts.append(amplitude * (amplitude > 1e-5 * np.abs(hops[:, 0])))
    return np.concatenate(parts)


def mean_amplitude(envelopes: Sequence[np.ndarray], silence_db: float) -> tuple[float, float]:
    """Return the mean amplitude of what is not silence, and the amplitude at which silence ends.

    Silence is whatever lies `silence_db` below the mean amplitude. It counts for nothing in the
    level, so padding a recording with zeros changes no other segment.
    """
    everything = np.concatenate(envelopes).astype(np.float64)
    threshold = everything.sum() / max(1, np.count_nonzero(everything)) * 10 ** (silence_db / 20)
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
    level, threshold = mean_amplitude(envelopes, silence_db)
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
        mean_amplitude=level,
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


def play(recording: Clip, rate: int, mean_amplitude: float) -> Iterator[Stimulus]:
    """Yield a recording in blocks, scaled so that its corpus has a mean absolute amplitude of 1.

    A block's `values` are (samples,). Its `info` gives the `rate` in Hz, and `start_s`, the time of
    its first sample in the recording.
    """
    done = 0
    for block in recording.blocks(rate):
        if len(block):
            info = {"rate": rate, "start_s": done / rate}
            yield Stimulus(recording.name, block / np.float32(mean_amplitude), info)
            done += len(block)


def waves_of(
    sounds: Iterable[Stimulus], alteration: Alteration | None, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield each block's waveform, after any alteration, which must keep its length."""
    for sound in sounds:
        wave = alteration.apply(sound, rng).values if alteration else sound.values
        if wave.shape != sound.values.shape:
            raise InputError(
                f"The alteration turned a block of {sound.name} from shape {sound.values.shape} "
                f"into {wave.shape}. It must keep the length of a sound."
            )
        yield wave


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
        by_channel = np.ascontiguousarray(held.T)
        for row, start in zip(
            rows[done:ready].tolist(), (starts[done:ready] - first).tolist(), strict=True
        ):
            out[row] = by_channel[:, start : start + length]
        held, first, done = held[complete:], first + complete, ready
        if done == len(starts):
            return
    raise InputError("A recording became shorter while it was being read. Run the command again.")
