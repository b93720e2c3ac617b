"""Sound to gammatonegram segments (Saxe et al. 2011, supplement 1.2)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict
from itertools import chain
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from cortexrun import Alteration, Corpus, Dataset, InputError, Samples, Stimulus
from cortexrun.lazy import np
from cortexrun.toolkit import MAX_THREADS, Overlapping, in_threads
from cortexrun_audio_a1 import sources

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from cortexrun_audio_a1.cochlea import Cochlea
    from cortexrun_audio_a1.listening import Heard, Spool
    from cortexrun_audio_a1.segments import Survey
    from cortexrun_audio_a1.waveforms import Clip

MAX_BINS = 16_384
_SPOOL_MEMORY_BYTES = 2**26


class Sounds(Dataset):
    """Segments of the gammatonegrams of recordings, or of a simulated soundscape."""

    name = "sounds"
    names: ClassVar[tuple[str, ...]] = (*sources.SIMULATED, *sources.NAMED_SETS)

    channels: int = Field(default=64, ge=4, le=512, description="Gammatone filters.")
    low_hz: float = Field(default=300, ge=20, description="Centre of the lowest filter.")
    high_hz: float = Field(
        default=8000,
        le=200_000,
        description="Top of the filterbank, one step above the last centre.",
    )
    spacing: Literal["erb", "linear", "log"] = Field(
        default="erb", description="Spacing of the centres; linear is the paper's control."
    )
    front_end: Literal["filterbank", "fft"] = Field(
        default="filterbank",
        description="Run the filters, or weight a Hann-windowed FFT's amplitudes by their gains.",
    )
    frame_ms: float = Field(default=10, ge=1, le=100, description="Time from frame to frame.")
    window_ms: float = Field(default=25, ge=1, le=200, description="Sound that one frame covers.")
    frames: int = Field(default=25, ge=2, le=400, description="Frames in a segment.")
    compression: Literal["none", "cube-root", "log"] = Field(
        default="log", description="What is applied to each channel's amplitude."
    )
    log_floor_db: float = Field(
        default=-40,
        ge=-120,
        le=40,
        description="Level, against the corpus's mean amplitude, below which the log turns linear.",
    )
    adaptation_ms: float = Field(
        default=100,
        ge=0,
        le=60_000,
        description="Time constant of the running mean taken from each channel; 0 for none.",
    )
    rectify: bool = Field(default=True, description="After adaptation, keep only rises in level.")
    silence_db: float = Field(
        default=-60,
        ge=-200,
        lt=0,
        description="Level, against the corpus's mean amplitude, below which 10 ms is silence.",
    )
    max_silent_share: float = Field(
        default=0, ge=0, lt=1, description="Share of a segment that may be silence."
    )

    _device: str = PrivateAttr("cpu")

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.low_hz >= self.high_hz:
            raise ValueError(f"--low-hz {self.low_hz:g} must be below --high-hz {self.high_hz:g}.")
        if self.frame_ms > self.window_ms:
            raise ValueError(
                f"--window-ms {self.window_ms:g} would leave gaps between frames. Raise it to "
                f"--frame-ms {self.frame_ms:g} or more."
            )
        if self.channels * self.frames > MAX_BINS:
            raise ValueError(f"--channels times --frames may be at most {MAX_BINS:,}.")
        return self

    def directions(self) -> int:
        return self.channels * self.frames

    def planned(self, corpus: Corpus, count: int) -> tuple[int, tuple[int, int]]:
        return count, (self.channels, self.frames)

    def corpus(self, source: str) -> Corpus:
        corpus = sources.resolve(source)
        sources.require_reach(corpus, self.cochlea().centres_hz[-1])
        return corpus

    def on(self, device: str) -> Self:
        moved = self.model_copy()
        moved._device = device
        return moved

    def cochlea(self) -> Cochlea:
        """Return the receptor model that these settings describe."""
        from cortexrun_audio_a1.cochlea import Cochlea, working_rate
        from cortexrun_audio_a1.filterbank import centre_frequencies

        centres_hz = centre_frequencies(self.channels, self.low_hz, self.high_hz, self.spacing)
        return Cochlea(
            centres_hz=tuple(centres_hz.tolist()),
            rate=working_rate(self.high_hz),
            compression=self.compression,
            floor_db=self.log_floor_db,
            adaptation_ms=self.adaptation_ms,
            rectify=self.rectify,
            front_end=self.front_end,
            frame_s=self.frame_ms / 1000,
            window_s=self.window_ms / 1000,
        )

    def level(self, waves: Iterable[ArrayLike], rate: float) -> float:
        """Return the mean amplitude of some waveforms, by which sampling would divide them all.

        Each is (samples,) or (samples, tracks) at `rate` Hz. Silence does not count, and waveforms
        that hold nothing else have a level of 1.
        """
        from cortexrun_audio_a1.listening import listen
        from cortexrun_audio_a1.segments import find_level
        from cortexrun_audio_a1.waveforms import Waveform

        envelopes = [listen(Waveform(wave, rate), self.cochlea()).envelope for wave in waves]
        return find_level(envelopes, self.silence_db)[0] or 1.0

    def sheet(self, wave: ArrayLike, rate: float, level: float | None = None) -> np.ndarray:
        """Return the response to a waveform, (channels, frames), of which samples are windows.

        `wave` is (samples,) or (samples, tracks) at `rate` Hz. It is divided by `level`, which by
        default is its own. Frame k covers `window_ms` from k times `frame_ms` on. Given a level, it
        depends on no later sound, but for the ringing of the resampler.
        """
        from cortexrun_audio_a1.listening import respond
        from cortexrun_audio_a1.waveforms import Waveform

        level = self.level([wave], rate) if level is None else level
        if not 0 < level < np.inf:
            raise InputError(f"level={level} must be a mean amplitude, above zero.")
        return self._joined(respond(Waveform(wave, rate), self.cochlea(), level, self._device))

    def stimuli(self, corpus: Corpus, seed: int) -> Iterator[Stimulus]:
        """Stream the levelled waveforms in blocks, each with its `rate` and `start_s`."""
        from cortexrun_audio_a1.listening import as_stimuli

        heard, _, found = self._survey(corpus, seed)
        rate = self.cochlea().rate
        for clip in (one.clip for one in heard):
            blocks = (block / np.float32(found.level) for block in clip.blocks(rate))
            yield from as_stimuli(clip.name, blocks, rate)

    def sample(
        self, corpus: Corpus, count: int, seed: int, alteration: Alteration | None = None
    ) -> Samples:
        from cortexrun_audio_a1.listening import Spool, recall, respond
        from cortexrun_audio_a1.segments import choose_starts, cut_segments

        cochlea, rng = self.cochlea(), np.random.default_rng(seed)
        values = np.empty((count, self.channels, self.frames), np.float32)
        with closing(Spool(min(values.nbytes, _SPOOL_MEMORY_BYTES))) as spool:
            # An alteration needs the level first, so altered sound is decoded twice.
            heard, lost, found = self._survey(corpus, seed, None if alteration else spool)
            starts = choose_starts(found, count, rng)
            rows = np.split(rng.permutation(count), np.cumsum([len(x) for x in starts])[:-1])
            # Where segments overlap much, the cache keeps the sheets in their place.
            overlapping = 4 * found.seconds / cochlea.frame_s < count * self.frames

            def cut(index: int) -> list[np.ndarray]:
                stream: Iterable[np.ndarray]
                if alteration:
                    altered = alteration, np.random.default_rng([seed, index, 1])
                    stream = respond(heard[index].clip, cochlea, found.level, self._device, altered)
                else:
                    stream = recall(heard[index], spool, cochlea, found.level, self._device)
                kept = list(stream) if overlapping else []
                cut_segments(kept or stream, starts[index], values, rows[index])
                return kept

            drawn = [index for index, some in enumerate(starts) if len(some)]
            most = 1 if alteration else MAX_THREADS  # Users' code may not be safe in threads.
            sheets = in_threads(cut, drawn, f"Sampling {corpus.source.name}", most)
        samples = Samples(
            values,
            geometry=asdict(cochlea) | {"centres_hz": list(cochlea.centres_hz)},
            counts={
                "recordings": len(heard) + len(lost),
                "short_recordings": found.short_recordings,
                "silent_recordings": found.silent_recordings,
                "out_of_range_recordings": len(lost),
                "seconds": round(found.seconds, 2),
                "silent_seconds": round(found.silent_seconds, 2),
                "distinct_segments": min(count, found.positions),
            },
            warnings=tuple(self._warnings(corpus.source.name, lost, found, count)),
        )
        if not overlapping:
            return samples
        columns, first = np.empty(count, np.int64), 0
        for index, sheet in zip(drawn, sheets, strict=True):
            columns[rows[index]] = first + starts[index]
            first += sum(map(len, sheet))
        return samples.cached_as(Overlapping(self._joined(chain(*sheets)), columns, self.frames))

    def _joined(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        """Return blocks, each (frames, channels), as one sheet, (channels, frames)."""
        parts = [block.T for block in blocks]
        sheet = np.empty((self.channels, sum(part.shape[1] for part in parts)), np.float32)
        return np.concatenate(parts, axis=1, out=sheet) if parts else sheet

    def _survey(
        self, corpus: Corpus, seed: int, spool: Spool | None = None
    ) -> tuple[list[Heard], list[Heard], Survey]:
        """Play a corpus. Return the clips that the channels hear, the rest, and a survey."""
        from cortexrun_audio_a1.band import BandMeter
        from cortexrun_audio_a1.listening import listen
        from cortexrun_audio_a1.segments import survey

        name, cochlea = corpus.source.name, self.cochlea()

        def play(clip: Clip) -> Heard:
            meter = None if corpus.source.simulated else BandMeter(self.low_hz, self.high_hz)
            return listen(clip, cochlea, meter, spool, self._device)

        played = in_threads(play, sources.clips(corpus, seed, self.high_hz), f"Reading {name}")
        heard = [one for one in played if one.lost_hz is None]
        lost = [one for one in played if one.lost_hz is not None]
        envelopes = [one.envelope for one in heard]
        if sum(len(one.envelope) for one in lost) > sum(map(np.count_nonzero, envelopes)):
            raise InputError(f"{name}: {self._out_of_range(lost)}")
        found = survey(
            envelopes, cochlea.framing, self.frames, self.silence_db, self.max_silent_share
        )
        if not found.positions:
            segment_ms = (self.frames - 1) * self.frame_ms + self.window_ms
            raise InputError(
                f"{name} holds no unbroken {segment_ms:g} ms of sound: of its {len(heard)} "
                f"recordings, {found.short_recordings} are too short and "
                f"{found.silent_recordings} too silent. Give longer sounds, lower --frames, or "
                "allow gaps with --max-silent-share."
            )
        return heard, lost, found

    def _out_of_range(self, lost: list[Heard]) -> str:
        """Say where the sound of these clips lies, and which flag would admit it."""
        hz = lost[0].lost_hz or 0
        advice = "Raise --high-hz above" if hz > self.low_hz else "Lower --low-hz below"
        return (
            f"the sound of {len(lost)} recording(s) lies outside the channels, which span "
            f"{self.low_hz:g} to {self.high_hz:g} Hz and hear only its background. That of "
            f"{lost[0].clip.name} lies near {float(f'{hz:.2g}'):g} Hz. {advice} that, or filter "
            "it out if it is noise."
        )

    def _warnings(self, name: str, lost: list[Heard], found: Survey, count: int) -> Iterator[str]:
        if lost:
            yield f"{name}: {self._out_of_range(lost)} These recordings were not sampled."
        if found.short_recordings or found.silent_recordings:
            yield (
                f"{name}: {found.short_recordings} recordings are shorter than a segment and "
                f"{found.silent_recordings} have no segment free of silence. They were not sampled."
            )
        if found.positions < count:
            yield (
                f"{name} holds only {found.positions:,} distinct segments, so they were repeated "
                f"to make {count:,}. Give more sound, or lower --samples."
            )
