"""How much sound a file's header announces, where the decoder does not say.

A decoder gives what it finds, with no error, from a file that was cut short in copying or whose
recorder stopped before it could bring the header up to date.
"""

import re
import struct
from typing import BinaryIO, NamedTuple

CUT_SHORT = "ends before its header says"
UNDERSTATED = "holds more than its header says, as when a recorder stops early or files are joined"


class Layout(NamedTuple):
    """A format that is a row of chunks, each headed by a name and a size."""

    demuxer: str
    first_chunk: int
    chunk_header: str  # as `struct` spells it
    sound_chunk: bytes = b"data"
    alignment: int = 2
    header_in_size: int = 0


_LAYOUTS = {
    b"RIFF": Layout("wav", 12, "<4sI"),
    b"RIFX": Layout("wav", 12, ">4sI"),
    b"RF64": Layout("wav", 12, "<4sI"),
    b"BW64": Layout("wav", 12, "<4sI"),
    b"riff": Layout("w64", 40, "<4s12xQ", alignment=8, header_in_size=24),
    b"FORM": Layout("aiff", 12, ">4sI", sound_chunk=b"SSND"),
    b"caff": Layout("caf", 8, ">4sQ", alignment=1),
}
_TAG_BYTES = 1024  # An unexplained tail this short is a tag or padding.
_OGG_PAGE_BYTES = 65_307


def chunk_layout(file: BinaryIO) -> Layout | None:
    """Return the layout of a WAV, RF64, W64, AIFF or CAF file, and None for any other."""
    file.seek(0)
    start = file.read(12)
    return None if start[8:] == b"AVI " else _LAYOUTS.get(start[:4])


def fault_in_chunks(file: BinaryIO, layout: Layout) -> str | None:
    """Say what is wrong if the file is shorter than its sound, or has more than tags after it."""
    end, header = file.seek(0, 2), struct.Struct(layout.chunk_header)
    position, long_size, sound_passed = layout.first_chunk, None, False
    while position + header.size <= end:
        file.seek(position)
        name, size = header.unpack(file.read(header.size))
        following = position + header.size + size - layout.header_in_size
        if sound_passed:
            is_tag = name.startswith(b"ID3") or end - position <= _TAG_BYTES
            if is_tag or _only_zeros(file, position):
                return None
            if name in _LAYOUTS or not re.fullmatch(rb"[\w -]{4}", name) or following > end + 1:
                return UNDERSTATED
        elif name == b"ds64":  # where RF64 keeps a size that needs 64 bits
            long_size = int.from_bytes(file.read(16)[8:], "little")
        elif name == layout.sound_chunk:
            if long_size is not None:
                size, following = long_size, position + header.size + long_size
            elif size in (0, 2**32 - 1) and layout.demuxer == "wav":
                return None  # the decoder reads to the end
            if following > end + 1:
                return None if _stands_for_unknown(size) else CUT_SHORT
            sound_passed = True
        position = max(following + -following % layout.alignment, position + 1)
    return None


def _only_zeros(file: BinaryIO, start: int) -> bool:
    """Say whether the file is padding from `start` on, as recorders that reserve space leave it."""
    file.seek(start)
    return not any(block.strip(b"\0") for block in iter(lambda: file.read(2**16), b""))


def _stands_for_unknown(size: int) -> bool:
    """Say whether a size is one of the largest possible, as programs writing to a pipe put it."""
    return 2**31 - 2**25 <= size <= 2**31 or 2**32 - 2**16 <= size < 2**32 or size >= 2**62


def fault_in_ogg(file: BinaryIO) -> str | None:
    """Say what is wrong if the file ends in the middle of a page."""
    file.seek(max(0, file.seek(0, 2) - _OGG_PAGE_BYTES))
    _, mark, page = file.read().rpartition(b"OggS\0")
    # After the mark come 21 bytes, the number of segments, their sizes, and the segments.
    segments = page[21] if len(page) > 21 else 0
    size = 22 + segments + sum(page[22 : 22 + segments])
    return CUT_SHORT if mark and len(page) < size else None


def mp3_seconds(file: BinaryIO, first_frame: int, rate: int) -> float:
    """Return the least length that the Xing header before byte `first_frame` allows, or else 0."""
    start = file.seek(max(0, first_frame - 1500))
    header = re.search(
        rb"(?s)(?:Xing|Info)\0\0\0[\1\3\5\7\x0f](....)", file.read(first_frame - start)
    )
    frames = int.from_bytes(header[1], "big") if header else 0
    # Up to four frames are the encoder's delay and padding.
    return max(0, frames - 4) * (1152 if rate >= 32_000 else 576) / rate
