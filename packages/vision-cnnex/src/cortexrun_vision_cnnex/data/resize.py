"""Bringing users' images, of any size and depth, into one stack of uint8 pixels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from cortexrun import InputError
from cortexrun.images import image_sizes, read_pictures
from cortexrun.toolkit import in_threads
from cortexrun_vision_cnnex.settings import LARGEST_SIDE, Reading

MOST_BYTES = 2**32
LARGEST_KEPT_SIDE = 64
USUAL_SIDE = 32


def read_stack(
    paths: Sequence[Path], reading: Reading, *, keep_size: bool = False
) -> tuple[np.ndarray, list[int], list[str]]:
    """Return the images, uint8 (n, 1 or 3, rows, columns), the count in each file, and warnings.

    They are cropped square and resized if a side is given, or if they are large or differ. With
    `keep_size`, for a network that was trained at some size, no side is guessed.
    Images that are not 8-bit are scaled together, their brightest pixel to 255.
    """
    layout, side, warnings = (reading.variable, reading.image_axis), reading.side, []
    sizes = [size for path in paths for size in image_sizes(path, *layout)]
    if side is None and keep_size:
        if len(set(sizes)) > 1 or max(sizes[0]) > LARGEST_SIDE:
            raise InputError(
                f"The images differ in size or exceed {LARGEST_SIDE} pixels. Give --side, the size "
                "that --network was trained on: 224 for most ImageNet networks."
            )
    elif side is None and (len(set(sizes)) > 1 or max(sizes[0]) > LARGEST_KEPT_SIDE):
        side = USUAL_SIDE
        warnings.append(f"The images were cropped square and resized to {side} pixels (--side).")
    if len(sizes) * 3 * (side or max(sizes[0])) ** 2 > MOST_BYTES:
        raise InputError(
            f"{len(sizes):,} images would take over {MOST_BYTES:,} bytes. Lower --side."
        )

    def read(path: Path) -> list[np.ndarray]:
        return [_fitted(np.atleast_3d(x), side, path) for x in read_pictures(path, *layout)]

    files = in_threads(read, paths, "Reading images")
    pictures = [x for file in files for x in file]
    if len({x.shape[:2] for x in pictures}) > 1:
        raise InputError(f"The images beside {paths[0]} lie different ways up. Give --side.")
    deep = [x[..., :-1] for x in pictures if x.dtype != np.uint8]
    black, white = min([0, *(x.min() for x in deep)]), max([0, *(x.max() for x in deep)])
    if deep:
        warnings.append(f"Pixel values from {black:g} to {white:g} were scaled to 8 bits.")
    stack = np.empty((len(pictures), *pictures[0].shape[:2], 3), np.uint8)
    for index, x in enumerate(pictures):
        if x.dtype == np.uint8:
            stack[index] = x
        else:
            scaled, opacity = 255 * (x[..., :-1] - black) / (white - black or 1), x[..., -1:]
            stack[index] = (opacity * scaled + (1 - opacity) * 255).round()
    grey = (stack == stack[..., :1]).all()
    return stack[..., : 1 if grey else 3].transpose(0, 3, 1, 2), list(map(len, files)), warnings


def _fitted(pixels: np.ndarray, side: int | None, path: Path) -> np.ndarray:
    """Return 8-bit pixels as RGB over white, and others as floats with a last plane of opacity."""

    def resized(image: Image.Image) -> np.ndarray:
        bilinear = Image.Resampling.BILINEAR
        return np.asarray(ImageOps.fit(image, (side, side), bilinear) if side else image)

    channels = pixels.shape[2]
    if channels > 4:
        raise InputError(f"{path} has {channels} channels. Save it as grey or as RGB.")
    pixels = pixels * np.uint8(255) if pixels.dtype == bool else pixels
    if pixels.dtype == np.uint8:
        image = Image.fromarray(pixels[..., 0] if channels == 1 else pixels)
        if channels in (2, 4):
            image = Image.alpha_composite(
                Image.new("RGBA", image.size, "white"), image.convert("RGBA")
            )
        return resized(image.convert("RGB"))
    planes = [resized(Image.fromarray(x.astype(np.float32))) for x in np.moveaxis(pixels, 2, 0)]
    if channels in (2, 4):
        opaque = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
        planes[-1] = (planes[-1] / opaque).clip(0, 1)
    else:
        planes.append(np.ones_like(planes[0]))
    return np.dstack(planes)
