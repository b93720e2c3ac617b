"""Sound to gammatonegram segments (Saxe et al. 2011, supplement 1.2)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from cortexrun import Alteration, Corpus, Dataset, InputError, Samples, Stimulus
from cortexrun.lazy import np
from cortexrun.toolkit import MAX_THREADS, in_threads
from cortexrun_audio_a1 import sources

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from cortexrun_audio_a1.cochlea import Cochlea
    from cortexrun_audio_a1.recordings import Clip
    from cortexrun_audio_a1.segments import Survey

MAX_BINS = 16_384
REMEMBERED_VALUES = 2**25  # of a corpus's sound, kept from the first pass for the second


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

    def planned(self, corpus: Corpus, count: int) -> tuple[int, int]:
        return count, self.directions()

    def corpus(self, source: str) -> Corpus:
        return sources.resolve(source)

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
        from cortexrun_audio_a1.segments import amplitude_envelope, mean_amplitude

        working_rate = self.cochlea().rate
        envelopes = [amplitude_envelope(_clip(wave, rate), working_rate) for wave in waves]
        return mean_amplitude(envelopes, self.silence_db)[0] or 1.0

    def sheet(self, wave: ArrayLike, rate: float, level: float | None = None) -> np.ndarray:
        """Return the response to a waveform, (channels, frames), of which samples are windows.

        `wave` is (samples,) or (samples, tracks) at `rate` Hz. It is divided by `level`, which by
        default is its own. Frame k covers `window_ms` from k times `frame_ms` on. Given a level, it
        depends on no later sound, but for the ringing of the resampler.
        """
        from cortexrun_audio_a1.segments import play

        cochlea, level = self.cochlea(), self.level([wave], rate) if level is None else level
        if not 0 < level < np.inf:
            raise InputError(f"level={level} must be a mean amplitude, above zero.")
        sounds = play(_clip(wave, rate), cochlea.rate, level)
        blocks = cochlea.stream((sound.values for sound in sounds), self._device)
        return np.concatenate([np.empty((0, self.channels), np.float32), *blocks]).T.copy()

    def stimuli(self, corpus: Corpus, seed: int) -> Iterator[Stimulus]:
        """Stream the levelled waveforms in blocks, each with its `rate` and `start_s`."""
        from cortexrun_audio_a1.segments import play

        recordings, rate = self._recordings(corpus, seed), self.cochlea().rate
        found = self._survey(corpus, recordings, rate)
        for recording in recordings:
            yield from play(recording, rate, found.mean_amplitude)

    def sample(
        self, corpus: Corpus, count: int, seed: int, alteration: Alteration | None = None
    ) -> Samples:
        from cortexrun_audio_a1.segments import (
            Remembered,
            choose_starts,
            cut_segments,
            play,
            waves_of,
        )

        recordings, cochlea = self._recordings(corpus, seed), self.cochlea()
        room = min(REMEMBERED_VALUES, count * self.channels * self.frames)
        recordings = [Remembered(x, room // len(recordings)) for x in recordings]
        found = self._survey(corpus, recordings, cochlea.rate)
        rng = np.random.default_rng(seed)
        starts = choose_starts(found, count, rng)
        rows = np.split(rng.permutation(count), np.cumsum([len(x) for x in starts])[:-1])
        values = np.empty((count, self.channels, self.frames), np.float32)

        def cut(index: int) -> None:
            sounds = play(recordings[index], cochlea.rate, found.mean_amplitude)
            waves = waves_of(sounds, alteration, np.random.default_rng([seed, index, 1]))
            cut_segments(cochlea.stream(waves, self._device), starts[index], values, rows[index])

        drawn = [index for index, some in enumerate(starts) if len(some)]
        most = 1 if alteration else MAX_THREADS  # A user's alteration may not be safe in threads.
        in_threads(cut, drawn, f"Filtering {corpus.source.name}", most)
        return Samples(
            values,
            geometry=asdict(cochlea) | {"centres_hz": list(cochlea.centres_hz)},
            counts={
                "recordings": len(recordings),
                "short_recordings": found.short_recordings,
                "silent_recordings": found.silent_recordings,
                "seconds": round(found.seconds, 2),
                "silent_seconds": round(found.silent_seconds, 2),
                "distinct_segments": min(count, found.positions),
            },
            warnings=tuple(_warnings(corpus, found, count)),
        )

    def _recordings(self, corpus: Corpus, seed: int) -> Sequence[Clip]:
        from cortexrun_audio_a1 import soundscape
        from cortexrun_audio_a1.recordings import SoundFile

        top_hz = self.cochlea().centres_hz[-1]
        if not corpus.source.simulated:
            recordings = [SoundFile(path) for path in corpus.files]
            for recording in recordings:
                recording.check(top_hz)
            return recordings
        if self.high_hz > soundscape.TOP_HZ:
            raise InputError(
                f"{corpus.source.name} holds nothing above {soundscape.TOP_HZ} Hz. Set --high-hz "
                f"{soundscape.TOP_HZ} or less, or give recordings with --data."
            )
        return soundscape.simulate(corpus.source.name, seed)

    def _survey(self, corpus: Corpus, recordings: Sequence[Clip], rate: int) -> Survey:
        from cortexrun_audio_a1.segments import amplitude_envelope, survey

        name = corpus.source.name
        envelopes = in_threads(lambda x: amplitude_envelope(x, rate), recordings, f"Reading {name}")
        framing = self.cochlea().framing
        found = survey(envelopes, framing, self.frames, self.silence_db, self.max_silent_share)
        if not found.positions:
            segment_ms = (self.frames - 1) * self.frame_ms + self.window_ms
            raise InputError(
                f"{name} holds no unbroken {segment_ms:g} ms of sound: of its "
                f"{len(recordings)} recordings, {found.short_recordings} are too short and "
                f"{found.silent_recordings} too silent. Give longer sounds, lower --frames, or "
                "allow gaps with --max-silent-share."
            )
        return found


def _clip(wave: ArrayLike, rate: float) -> Clip:
    from cortexrun_audio_a1.recordings import MAX_RATE_HZ, Waveform
    from cortexrun_audio_a1.waveforms import as_waveform

    if not 1000 <= rate <= MAX_RATE_HZ:
        raise InputError(f"rate={rate} must be in Hz, from 1,000 to {MAX_RATE_HZ:,}.")
    return Waveform(as_waveform(wave), rate)


def _warnings(corpus: Corpus, found: Survey, count: int) -> Iterator[str]:
    from cortexrun_audio_a1.recordings import SoundFile

    name = corpus.source.name
    if cut := [path for path in corpus.files if SoundFile(path).ends_early()]:
        yield (
            f"{name}: {len(cut)} recording(s), such as {cut[0]}, end before their header says, and "
            "were used as far as they go. If they were cut short in copying, copy them again."
        )
    if found.short_recordings or found.silent_recordings:
        yield (
            f"{name}: {found.short_recordings} recordings are shorter than a segment and "
            f"{found.silent_recordings} have no segment free of silence. They were not sampled."
        )
    if found.positions < count:
        yield (
            f"{name} holds only {found.positions:,} distinct segments, so they were repeated to "
            f"make {count:,}. Give more sound, or lower --samples."
        )
