"""Listing every image of a TIFF file, and noticing a stack that was cut short."""

import struct
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)


class Plane(NamedTuple):
    """An image on a page. `read` gives it as stored, or is None if its colours need converting."""

    page: tifffile.TiffPage
    read: Callable[[], np.ndarray] | None


def planes(file: tifffile.TiffFile) -> list[Plane]:
    """Return the full-size images. Raises ValueError unless the file holds all that it lists."""
    pages = [page.aspage() for page in file.pages]
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)]
    if not pages:
        raise ValueError("it has no full-size image")
    if _next_page(file) or any(map(_is_cut, pages)):
        raise ValueError(f"it was cut short, at or after page {len(pages)}")
    listed, first = _listed_pages(file, pages[0]), pages[0]
    if listed <= len(pages):
        decode = lru_cache(maxsize=1)(lambda page: _channels_last(page, page.asarray()))
        return [plane for page in pages for plane in _on_page(page, decode)]
    # ImageJ and MetaMorph can write a whole stack behind its first page's header.
    end = first.dataoffsets[0] + listed * first.nbytes
    if len(pages) > 1 or not first.is_final or end > file.filehandle.size:
        raise ValueError(f"it lists {listed:,} images, but holds fewer")
    return [Plane(first, partial(_behind_header, first, index)) for index in range(listed)]


def _next_page(file: tifffile.TiffFile) -> int:
    """Return where the last readable page says that another begins: 0 in a whole file."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    stored = file.filehandle.read(file.tiff.offsetsize).ljust(file.tiff.offsetsize, b"\xff")
    return int(struct.unpack(file.tiff.offsetformat, stored)[0])


def _is_cut(page: tifffile.TiffPage) -> bool:
    if page.is_final:
        return bool(page.dataoffsets[0] + page.nbytes > page.parent.filehandle.size)
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    return bool(max(ends) > page.parent.filehandle.size)


def _listed_pages(file: tifffile.TiffFile, first: tifffile.TiffPage) -> int:
    """Return how many pages the file's description says that it has, or 1 if it does not say."""
    if file.is_imagej and not (file.is_ome or file.is_micromanager):  # theirs span several files
        return int((file.imagej_metadata or {}).get("images", 1))
    if file.is_stk or "truncated" in (first.shaped_description or ""):
        return int(sum(series.size for series in file.series) // first.size)
    return 1


def _on_page(page: tifffile.TiffPage, decode: Callable[..., np.ndarray]) -> Iterator[Plane]:
    """Yield a page's images: one, or several if it is a volume or has many grey channels."""
    if page.photometric not in (*_GREY, PHOTOMETRIC.RGB) or page.bitspersample in (2, 4):
        yield Plane(page, None)
        return

    def read(depth: int, channel: int | slice) -> np.ndarray:
        return _shown(page, decode(page)[depth, ..., channel])

    has_alpha = {EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples)
    apart = page.photometric in _GREY and page.samplesperpixel > (2 if has_alpha else 1)
    for depth in range(page.imagedepth):
        for channel in range(page.samplesperpixel) if apart else [slice(None)]:
            yield Plane(page, partial(read, depth, channel))


def _behind_header(page: tifffile.TiffPage, index: int) -> np.ndarray:
    file = page.parent
    file.filehandle.seek(page.dataoffsets[0] + index * page.nbytes)
    stored = file.filehandle.read_array(file.byteorder + np.dtype(page.dtype).char, page.size)
    return _shown(page, _channels_last(page, stored)[0])


def _channels_last(page: tifffile.TiffPage, stored: np.ndarray) -> np.ndarray:
    """Return a page's values as (depth, rows, columns, channels)."""
    return np.moveaxis(stored.reshape(page.shaped), 0, -1).reshape(*page.shaped[1:4], -1)


def _shown(page: tifffile.TiffPage, pixels: np.ndarray) -> np.ndarray:
    """Return the intensities that stored values stand for, with no axis for a single channel."""
    pixels = pixels[..., 0] if pixels.ndim == 3 and pixels.shape[2] == 1 else pixels
    if page.photometric == PHOTOMETRIC.PALETTE:
        return np.asarray((np.asarray(page.colormap).T >> 8).astype(np.uint8)[pixels])
    if page.photometric != PHOTOMETRIC.MINISWHITE:
        return pixels
    grey = pixels[..., 0] if pixels.ndim == 3 else pixels
    white = grey.max() if grey.dtype.kind == "f" else 2**page.bitspersample - 1
    return np.asarray(~grey if grey.dtype == bool else white - grey)
