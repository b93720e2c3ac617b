"""Decoding recordings a block at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import soundfile
import soxr

from cortexrun import InputError

BLOCK_VALUES = 2**20
MAX_RATE_HZ = 2_000_000
# How libsndfile logs the announced and the real size of a WAV, AIFF, AU, W64 or RF64 file.
_SIZES = re.compile(r"(?:data|SSND|Data Size|riff|Riff size) +: (\d+) \(should be (\d+)")


class Clip(Protocol):
    """A mono waveform that can be played again and again, at any rate."""

    @property
    def name(self) -> str: ...

    def blocks(self, rate: int) -> Iterator[np.ndarray]:
        """Yield the waveform at `rate` Hz in successive float32 blocks, (samples,)."""
        ...


@dataclass(frozen=True)
class Waveform:
    """A clip in memory: `values`, (samples,), at `rate` Hz."""

    values: np.ndarray
    rate: float
    name: str = "wave"

    def blocks(self, rate: int) -> Iterator[np.ndarray]:
        """Yield the waveform at `rate` Hz as one float32 block."""
        values = self.values.astype(np.float32, copy=False)
        yield values if rate == self.rate else soxr.resample(values, self.rate, rate)


@dataclass(frozen=True)
class SoundFile:
    """A recording on disk. Its tracks are averaged."""

    path: Path

    @property
    def name(self) -> str:
        return str(self.path)

    def check(self, top_hz: float) -> None:
        """Refuse a file that cannot be opened, or whose rate is too low to reach `top_hz`."""
        try:
            rate = soundfile.info(self.path).samplerate
        except soundfile.LibsndfileError as error:
            raise self._unreadable(error) from error
        if rate <= 2 * top_hz:
            raise InputError(
                f"{self.path} is sampled at {rate} Hz, so it holds nothing above {rate / 2:g} Hz, "
                f"but the top channel lies at {top_hz:.0f} Hz. Set --high-hz {rate / 2:g}, or "
                "leave the file out."
            )
        if rate > MAX_RATE_HZ:
            raise InputError(
                f"{self.path} claims a rate of {rate:,} Hz, and the limit is {MAX_RATE_HZ:,} Hz. "
                "Mend its header, or leave the file out."
            )

    def ends_early(self) -> bool:
        """Say whether the file holds less sound than it announces, as a broken copy does."""
        try:
            info = soundfile.info(self.path)
            if info.format == "MP3":  # whose length may be an estimate
                return not len(soundfile.read(self.path, 1, start=info.frames * 99 // 100)[0])
        except soundfile.LibsndfileError as error:
            raise self._unreadable(error) from error
        if info.format == "OGG":
            return "lacks an end-of-stream bit" in info.extra_info
        return any(int(said) > int(real) for said, real in _SIZES.findall(info.extra_info))

    def blocks(self, rate: int) -> Iterator[np.ndarray]:
        """Yield the waveform at `rate` Hz in successive float32 blocks, (samples,)."""
        try:
            with soundfile.SoundFile(self.path) as file:
                resampler = soxr.ResampleStream(file.samplerate, rate, 1)
                mix = np.full(file.channels, 1 / file.channels, np.float32)
                size, done = BLOCK_VALUES // file.channels, 0
                while len(tracks := file.read(size, dtype="float32", always_2d=True)):
                    wave = tracks @ mix
                    if not np.isfinite(wave).all():
                        second = (done + np.isfinite(wave).argmin()) / file.samplerate
                        raise InputError(
                            f"{self.path} holds NaN or infinity at {second:.3f} s. Mend the file, "
                            "or leave it out."
                        )
                    done += len(wave)
                    yield resampler.resample_chunk(wave)
                yield resampler.resample_chunk(np.empty(0, np.float32), last=True)
        except soundfile.LibsndfileError as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: soundfile.LibsndfileError) -> InputError:
        return InputError(
            f"{self.path} cannot be read as sound: {error.error_string.rstrip('.')}. Convert it "
            "to WAV or FLAC, or leave it out."
        )
