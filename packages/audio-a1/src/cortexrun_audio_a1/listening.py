"""Decoding and filtering each clip once.

What the receptors make of a clip depends on the level of its whole corpus, which is known only at
the end. The front ends are linear in the level, so their output is set aside as it comes, and is
levelled afterwards.
"""

import contextlib
import math
import tempfile
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cortexrun import Alteration, InputError, Stimulus
from cortexrun_audio_a1.band import BandMeter
from cortexrun_audio_a1.cochlea import Cochlea
from cortexrun_audio_a1.waveforms import Clip, resampled

HOP_S = 0.010  # Level and silence are judged in hops of this length, whatever the frames are.
SPOOL_BYTES = 2**31  # a day of sound, at 64 channels every 10 ms
_FAINTEST_LEVEL = 1e-9  # Below this, unlevelled squares would leave single precision's range.


class Place(NamedTuple):
    """Where a block of frames lies in a spool."""

    offset: int
    shape: tuple[int, ...]


class Spool:
    """Blocks of frames: `memory_bytes` of them in memory, and more in a temporary file.

    It takes no more once it is `full`, and what it lacks must be worked out again.
    """

    def __init__(self, memory_bytes: int) -> None:
        self._file = tempfile.SpooledTemporaryFile(memory_bytes)  # noqa: SIM115
        self._lock, self._size = threading.Lock(), 0
        self.full = self.failed = False

    def put(self, frames: np.ndarray) -> Place:
        """Keep a float32 block. If the disk has no room for it, the spool has `failed`."""
        with self._lock:
            place = Place(self._size, frames.shape)
            try:
                self._file.write(frames.tobytes())
                self._file.flush()
            except OSError:
                self.failed = True
            self._size += frames.nbytes
            self.full = self.failed or self._size >= SPOOL_BYTES
            return place

    def get(self, place: Place) -> np.ndarray:
        """Return a block, read-only. Nothing may be put in after the first is taken out."""
        with self._lock:
            self._file.seek(place.offset)
            content = self._file.read(4 * math.prod(place.shape))
        return np.frombuffer(content, np.float32).reshape(place.shape)

    def close(self) -> None:
        """Free the memory and the file."""
        with contextlib.suppress(OSError):
            self._file.close()


@dataclass(frozen=True)
class Heard:
    """What is known of a clip once it has been played.

    `envelope`, (hops,), is the mean absolute amplitude of each whole hop, less any offset.
    `lost_hz` is where the sound lies if the channels miss it. `places` locates the gammatonegram in
    the spool, if all of it is there.
    """

    clip: Clip
    envelope: np.ndarray
    lost_hz: float | None = None
    places: list[Place] | None = None


def listen(
    clip: Clip,
    cochlea: Cochlea,
    meter: BandMeter | None = None,
    spool: Spool | None = None,
    device: str = "cpu",
) -> Heard:
    """Play a clip once. Its gammatonegram is worked out only while a spool has room for it."""
    front_end, hop = cochlea.start_front_end(device), round(HOP_S * cochlea.rate)
    places: list[Place] | None = []
    rest, envelope = np.empty(0, np.float32), [np.empty(0, np.float32)]
    for block in resampled(meter.metered(clip.source()) if meter else clip.source(), cochlea.rate):
        if spool is None or spool.full or places is None:
            places = None
        else:
            places.append(spool.put(front_end(block)))
        wave = np.concatenate([rest, block])
        whole = len(wave) // hop * hop
        hops, rest = wave[:whole].reshape(-1, hop), wave[whole:]
        amplitude = np.abs(hops - hops.mean(axis=1, keepdims=True)).mean(axis=1)
        # A constant offset leaves a residue of rounding, which is not sound.
        envelope.append(amplitude * (amplitude > 1e-5 * np.abs(hops[:, 0])))
    return Heard(clip, np.concatenate(envelope), meter.lost_hz() if meter else None, places)


def recall(
    heard: Heard, spool: Spool, cochlea: Cochlea, level: float, device: str
) -> Iterator[np.ndarray]:
    """Yield what `respond` does, from the spool if it holds the clip."""
    if heard.places is None or spool.failed or level < _FAINTEST_LEVEL:
        return respond(heard.clip, cochlea, level, device)
    return cochlea.transduce(spool.get(place) / np.float32(level) for place in heard.places)


def respond(
    clip: Clip,
    cochlea: Cochlea,
    level: float,
    device: str = "cpu",
    altered: tuple[Alteration, np.random.Generator] | None = None,
) -> Iterator[np.ndarray]:
    """Yield the cochlea's response to a clip that is divided by `level`, as (frames, channels).

    An alteration acts on the levelled sound.
    """
    # Dividing by a power of two before the front end, and by the rest after it, rounds exactly as
    # `recall` does.
    rest, exponent = math.frexp(level)
    front_end = cochlea.start_front_end(device)

    def waves() -> Iterator[np.ndarray]:
        for sound in as_stimuli(clip.name, clip.blocks(cochlea.rate), cochlea.rate):
            wave = np.ldexp(sound.values, -exponent)
            if altered:
                levelled = Stimulus(sound.name, wave / np.float32(rest), sound.info)
                wave += _change(levelled, *altered) * np.float32(rest)
            yield wave

    return cochlea.transduce(front_end(wave) / np.float32(rest) for wave in waves())


def as_stimuli(name: str, blocks: Iterable[np.ndarray], rate: int) -> Iterator[Stimulus]:
    """Label each block with its `rate` in Hz and `start_s`, the time of its first sample."""
    done = 0
    for block in blocks:
        if len(block):
            yield Stimulus(name, block, {"rate": rate, "start_s": done / rate})
            done += len(block)


def _change(sound: Stimulus, alteration: Alteration, rng: np.random.Generator) -> np.ndarray:
    """Return what an alteration adds to a block."""
    wave = alteration.apply(sound, rng).values
    if wave.shape != sound.values.shape:
        raise InputError(
            f"The alteration turned a block of {sound.name} from shape {sound.values.shape} "
            f"into {wave.shape}. It must keep the length of a sound."
        )
    return wave - sound.values
