"""Reading image files as grey float32 arrays."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cortexrun.images import read_pictures

_LUMINANCE = np.array([0.2126, 0.7152, 0.0722], dtype=np.float32)  # ITU-R BT.709


def read_images(
    path: Path, variable: str | None = None, axis: str = "auto", *, gaps: bool = False
) -> Iterator[np.ndarray]:
    """Yield each image (rows, columns) of a file, with its values as stored and row 0 on top.

    Colour becomes luminance and alpha is ignored. The arguments are those of `read_pictures`.
    """
    return map(to_grey, read_pictures(path, variable, axis, gaps=gaps))


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """Return the luminance (rows, columns) of an image whose channels, if any, come last."""
    if pixels.ndim == 3:
        pixels = pixels[..., :3] @ _LUMINANCE if pixels.shape[2] >= 3 else pixels[..., 0]
    return np.array(pixels, dtype=np.float32, order="C")
