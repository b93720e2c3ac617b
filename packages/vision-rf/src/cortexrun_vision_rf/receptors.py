"""From light to the patches that a learner sees."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache

from cortexrun.lazy import np

DARK_LEVEL = 0.02  # Added before the logarithm, as a share of the mean, so that black is finite.
_VALUES_AT_ONCE = 2**16  # in patches that are worked on together, so that they stay in cache
_LEAST_GAIN = 1e-7  # of a blur, below which float32 cannot tell a frequency from none
_FEW_COSINES = 256  # up to which multiplying by them is faster than a whole transform


def transform_intensity(image: np.ndarray, transform: str) -> np.ndarray:
    """Return images (..., rows, columns) relative to their means: linear, sqrt or log.

    An image with negative values is first raised until its darkest pixel is zero.
    """
    light = image - np.minimum(image.min(axis=(-2, -1), keepdims=True), 0)
    means = light.mean(axis=(-2, -1), dtype=float, keepdims=True).astype(np.float32)
    light /= np.where(means > 0, means, 1)
    if transform == "log":
        light += np.float32(DARK_LEVEL)
        return np.asarray(np.log(light, out=light))
    return np.asarray(np.sqrt(light, out=light) if transform == "sqrt" else light)


def adapt(image: np.ndarray, reach_px: float) -> np.ndarray:
    """Take from each pixel the Gaussian-weighted mean around it, with the borders mirrored.

    Such a blur scales each cosine of the image, and a wide one passes only the first few.
    """
    image = image - image[..., :1, :1]  # so that a blank image is exactly zero
    gains = [
        np.exp(-0.5 * (np.pi * reach_px * np.arange(side, dtype=np.float32) / side) ** 2)
        for side in image.shape[-2:]
    ]
    passed = [x[x > _LEAST_GAIN] for x in gains]
    if len(passed[0]) > _FEW_COSINES:
        from scipy.fft import dctn, idctn

        waves = dctn(image, axes=(-2, -1)) * (1 - np.outer(*gains))
        return np.asarray(idctn(waves, axes=(-2, -1), overwrite_x=True))
    down, across = map(_cosines, map(len, passed), image.shape[-2:], strict=True)
    image -= down.T @ ((down @ image @ across.T * np.outer(*passed)) @ across)
    return image


@lru_cache(maxsize=8)
def _cosines(count: int, side: int) -> np.ndarray:
    """Return the first rows (count, side) of the orthonormal cosine transform."""
    quarter_turns = np.outer(np.arange(count), 2 * np.arange(side) + 1) % (4 * side)
    rows = np.cos(np.arange(4 * side) * np.pi / (2 * side)).astype(np.float32)[quarter_turns]
    rows[0] *= 0.5**0.5
    return np.asarray(rows * (2 / side) ** 0.5)


def bridge(image: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Give missing pixels their nearest real value, so that they do not upset local means."""
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(missing, return_distances=False, return_indices=True)
    return np.asarray(image[tuple(nearest)])


def clear_places(missing: np.ndarray, side: int) -> np.ndarray:
    """Return the top left corners (places, 2) of the patches that cover no missing pixel."""
    from scipy.ndimage import maximum_filter

    covers = maximum_filter(missing, side, origin=-(side // 2))
    return np.argwhere(~covers[: 1 - side, : 1 - side])


def scramble_phase(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return an image with the same mean and amplitude spectrum, and random phases."""
    noise = np.fft.rfft2(rng.standard_normal(image.shape, dtype=np.float32))
    turns = np.exp(1j * np.angle(noise))  # from real noise, so that the result is real too
    turns[0, 0] = 1
    return np.fft.irfft2(np.fft.rfft2(image) * turns, s=image.shape).astype(np.float32)


def draw_patches(
    image: np.ndarray,
    side: int,
    count: int,
    rng: np.random.Generator,
    corners: np.ndarray | None = None,
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield `count` random patches, a few (n, side, side) at a time, each lot with its slice.

    They lie anywhere, or at some of the `corners` (places, 2).
    """
    windows = np.lib.stride_tricks.sliding_window_view(image, (side, side))
    if corners is None:
        rows, columns = (rng.integers(n, size=count) for n in windows.shape[:2])
    else:
        rows, columns = rng.choice(corners, count).T
    step = _VALUES_AT_ONCE // side**2
    for some in (slice(start, start + step) for start in range(0, count, step)):
        yield some, windows[rows[some], columns[some]]


def remove_means(patches: np.ndarray) -> np.ndarray:
    """Take from each patch (..., side, side) its own mean."""
    patches = patches - patches[..., :1, :1]  # so that a blank patch is exactly zero
    patches -= patches.mean(axis=(-2, -1), keepdims=True)
    return np.asarray(patches)


def normalise_contrast(patches: np.ndarray, semisaturation: float) -> np.ndarray:
    """Divide each patch (..., side, side) by sqrt(mean square + semisaturation^2) (Heeger 1992)."""
    power = np.einsum("...ij,...ij->...", patches, patches) / math.prod(patches.shape[-2:])
    return np.asarray(patches / np.sqrt(power + semisaturation**2)[..., None, None])


def share_out(count: int, weights: np.ndarray) -> np.ndarray:
    """Split `count` in proportion to `weights`, with at least 1 for each while it lasts."""
    first = (weights > 0).astype(int) * (count >= np.count_nonzero(weights))
    running = np.cumsum(weights, dtype=float)
    ends = np.rint((count - first.sum()) * (running / running[-1])).astype(int)
    return np.asarray(first + np.diff(ends, prepend=0))
