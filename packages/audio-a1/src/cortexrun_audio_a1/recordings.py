"""Decoding sound files with FFmpeg, a block at a time. A file is read whole or refused by name."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from cortexrun import InputError
from cortexrun_audio_a1 import headers, waveforms
from cortexrun_audio_a1.fill_values import find_fill
from cortexrun_audio_a1.waveforms import MAX_RATE_HZ, MIN_RATE_HZ, Block, Clip, Mixer

_OPTIONS = {
    "protocol_whitelist": "file",
    "max_probe_packets": "1",  # or FFmpeg searches 16-bit WAV at length for a hidden codec
}
# FFmpeg reads these formats' lengths from their headers. For others it may only estimate.
_LENGTH_STATED = {"au", "flac", "mov", "nistsphere", "ogg", "wv", "ape", "tta"}
_SLACK_S = 0.05


@dataclass(frozen=True)
class SoundFile(Clip):
    """A recording on disk."""

    path: Path

    @property
    def name(self) -> str:
        return str(self.path)

    def rate(self) -> int:
        """Return the sampling rate in Hz. Whatever the header shows to be wrong is refused."""
        with self._opened() as container:
            codec = container.streams.audio[0].cctx
            rate, extra = codec.sample_rate, codec.extradata or b""
        if extra.startswith(b"OpusHead"):  # Opus decodes at 48 kHz, and notes the original rate
            rate = min(rate, int.from_bytes(extra[12:16], "little") or rate)
        if not MIN_RATE_HZ <= rate <= MAX_RATE_HZ:
            raise InputError(
                f"{self.path} claims a rate of {rate:,} Hz, and the limits are {MIN_RATE_HZ} and "
                f"{MAX_RATE_HZ:,} Hz. Mend its header, or leave the file out."
            )
        return rate

    def source(self) -> Iterator[Block]:
        seconds = 0.0
        with self._opened() as container:
            for (rate, *_), frames in groupby(self._decoded(container), _kind_of):
                mix = Mixer()
                for tracks in _in_blocks(frames):
                    self._check_values(tracks, rate, seconds)
                    yield Block(mix(tracks), rate)
                    seconds += tracks.shape[1] / rate

    @contextlib.contextmanager
    def _opened(self) -> Iterator[InputContainer]:
        """Open a file that holds sound and whose size agrees with its header."""
        try:
            with self.path.open("rb") as file:
                layout = headers.chunk_layout(file)
                with av.open(
                    self.path,
                    "r",
                    format=layout.demuxer if layout else None,
                    container_options=_OPTIONS,
                ) as container:
                    streams = container.streams.audio
                    if not streams or not streams[0].cctx:
                        raise self._unreadable("it has no sound track of a known kind")
                    if layout and (fault := headers.fault_in_chunks(file, layout)):
                        raise self._not_whole(fault)
                    if container.format.name == "ogg" and (fault := headers.fault_in_ogg(file)):
                        raise self._not_whole(fault)
                    yield container
        except (av.FFmpegError, OSError) as error:
            raise self._unreadable(error.strerror or "it is damaged") from error

    def _decoded(self, container: InputContainer) -> Iterator[av.AudioFrame]:
        """Yield every frame of the first sound track, and refuse the file if some are missing."""
        stream, kind = container.streams.audio[0], container.format.name.partition(",")[0]
        stated, seconds = 0.0, 0.0
        if kind in _LENGTH_STATED and stream.duration and stream.time_base:
            stated = float(stream.duration * stream.time_base)
        for index, packet in enumerate(container.demux(stream)):
            if kind == "mp3" and index == 0 and packet.pos:
                with self.path.open("rb") as file:
                    stated = headers.mp3_seconds(file, packet.pos, stream.cctx.rate)
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                if kind == "mp3":  # whose tags, between joined files too, arrive as packets
                    continue
                raise self._not_whole(f"is damaged or cut short at {seconds:.2f} s") from None
            for frame in frames:
                seconds += frame.samples / frame.sample_rate
                yield frame
        if seconds < stated - _SLACK_S:
            raise self._not_whole(f"{headers.CUT_SHORT}: it holds {seconds:.2f} of {stated:.2f} s")

    def _check_values(self, tracks: np.ndarray, rate: int, start_s: float) -> None:
        for track in tracks:
            if (index := find_fill(track, rate)) is not None:
                value, second = track[index], start_s + index / rate
                what = f"the fill value {value:g}" if np.isfinite(value) else "NaN or infinity"
                raise InputError(
                    f"{self.path} holds {what} at {second:.3f} s, which marks missing data. Set "
                    "such samples to 0, which is silence and is not sampled, or leave the file out."
                )

    def _unreadable(self, cause: str) -> InputError:
        return InputError(
            f"{self.path} cannot be read as sound: {cause.rstrip('.')}. Convert it to WAV or FLAC, "
            "or leave it out."
        )

    def _not_whole(self, fault: str) -> InputError:
        mend = (
            "sox --ignore-length OLD NEW" if fault == headers.UNDERSTATED else "ffmpeg -i OLD NEW"
        )
        return InputError(
            f"{self.path} {fault}. Copy the original again, save what it holds as a new file "
            f"(such as with `{mend}`), or leave it out."
        )


def _kind_of(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


def _in_blocks(frames: Iterator[av.AudioFrame]) -> Iterator[np.ndarray]:
    """Gather frames of one kind into blocks, (tracks, samples), float32 with a full scale of 1."""
    queue, size = av.AudioFifo(), 0
    for frame in frames:
        size = size or waveforms.BLOCK_VALUES // frame.layout.nb_channels
        frame.pts = None  # or the queue would reject the jump in time between joined files
        queue.write(frame)
        while block := queue.read(size):
            yield _as_tracks(block)
    if block := queue.read():
        yield _as_tracks(block)


def _as_tracks(frame: av.AudioFrame) -> np.ndarray:
    values = frame.to_ndarray()
    if not frame.format.is_planar:
        values = values.reshape(frame.samples, -1).T
    with np.errstate(over="ignore"):  # a huge fill value becomes infinite, and is refused as such
        tracks = values.astype(np.float32, order="C")
    if values.dtype.kind == "u":
        tracks -= 128
    if values.dtype.kind != "f":
        tracks *= 2.0 ** (1 - 8 * values.itemsize)
    return tracks
