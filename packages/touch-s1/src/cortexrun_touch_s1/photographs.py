"""From photographs of a powdered glove to contact maps (Saxe et al. 2011, supplement 1.3)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from cortexrun import InputError
from cortexrun.images import read_photograph
from cortexrun.toolkit import block_means, in_threads
from cortexrun_touch_s1.align import Frame, align, look_up, make_frame
from cortexrun_touch_s1.layout import Layout
from cortexrun_touch_s1.silhouette import find_parts

READ_SIDE = 1024  # photographs are reduced to this, and again to HAND_SIDE once cropped
HAND_SIDE = 360
FINE_SIDE = 240  # powder is detected at least this finely, then averaged into pixels
LEAST_BLUE = 0.8  # of the larger of red and green: true of blue and white, not of green or skin
DARKEST = 0.06  # below which a pixel's colour is noise
GLOVE_SHARE = (0.005, 0.9)  # of a photograph
LEAST_SATURATION = 0.2  # of the clean glove, where powder can be told from it
POOR_OVERLAP = 0.85


@dataclass(frozen=True)
class GloveMaps:
    """A contact map (photographs, size, size) for each photograph, and what to check it by."""

    maps: np.ndarray
    layout: Layout
    aligned: np.ndarray  # (photographs, size, size, 3) from 0 to 1
    left: np.ndarray
    overlap: np.ndarray  # of each aligned silhouette with the mask: intersection over union


def glove_mask(rgb: np.ndarray) -> np.ndarray:
    """Return the largest blue or white region of an image (rows, columns, 3), without holes."""
    red, green, blue = np.moveaxis(rgb, -1, 0)
    regions, _ = ndimage.label((blue > LEAST_BLUE * np.maximum(red, green)) & (blue > DARKEST))
    sizes = np.bincount(regions.ravel(), minlength=2)
    return ndimage.binary_fill_holes(regions == 1 + sizes[1:].argmax())


def crop_to_glove(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the part of a photograph round the glove, RGB from 0 to 1, and the glove's mask."""
    photograph = read_photograph(path, READ_SIDE)
    step = math.ceil(max(photograph.size) / HAND_SIDE)
    rough = glove_mask(np.asarray(photograph.reduce(step)) / np.float32(255))
    if not GLOVE_SHARE[0] < rough.mean() < GLOVE_SHARE[1]:
        raise InputError(
            f"{path} shows no blue glove against a green background. Remove it from the folder."
        )
    rows, columns = np.nonzero(rough)
    margin = 0.08 * max(np.ptp(rows), np.ptp(columns))
    box = [columns.min() - margin, rows.min() - margin, columns.max() + margin, rows.max() + margin]
    inside = np.clip(step * np.array(box), 0, photograph.size * 2).astype(int)
    crop = photograph.crop(tuple(inside.tolist()))
    crop.thumbnail((HAND_SIDE, HAND_SIDE), Image.Resampling.BOX)
    rgb = np.asarray(crop) / np.float32(255)
    return rgb, glove_mask(rgb)


def saturation(rgb: np.ndarray) -> np.ndarray:
    """Return how far blue stands above red, as a share of blue: 0 for white, in any light."""
    return 1 - rgb[..., 0] / np.maximum(rgb[..., 2], DARKEST)


def powder(rgb: np.ndarray, clean_saturation: np.ndarray, threshold: float) -> np.ndarray:
    """Say where an aligned glove has lost more than `threshold` of its clean saturation."""
    paler = saturation(rgb) < (1 - threshold) * clean_saturation
    return paler & (clean_saturation > LEAST_SATURATION)


def _resample(
    rgb: np.ndarray, mask: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return, at `points`, the photograph, the glove's own colour and its silhouette.

    The glove's rim is mixed with the background, so it takes the colour from just inside.
    """
    nearest = ndimage.distance_transform_edt(
        ~ndimage.binary_erosion(mask), return_distances=False, return_indices=True
    )
    seen, own = (
        np.stack([look_up(image[..., channel], points) for channel in range(3)], axis=-1)
        for image in (rgb, rgb[tuple(nearest)])
    )
    return seen, own, look_up(mask.astype(np.float32), points) > 0.5


def _neutral_frame(neutral: Path, side: int) -> tuple[Frame, np.ndarray]:
    """Return the frame that the neutral photograph sets, and the clean glove's saturation in it."""
    rgb, mask = crop_to_glove(neutral)
    parts = find_parts(mask)
    if parts is None:
        raise InputError(
            f"Five digits cannot be made out in {neutral}. Photograph the whole clean glove, "
            "palm to the camera, with the fingers apart."
        )
    frame = make_frame(parts, side)
    clean = saturation(_resample(rgb, mask, frame.grid + frame.centre)[1])
    return frame, ndimage.median_filter(clean, size=5)


def contact_maps(
    photographs: Sequence[Path],
    neutral: Path,
    *,
    size: int = 60,
    palm_width_mm: float = 85.0,
    threshold: float = 0.33,
) -> GloveMaps:
    """Align photographs to the `neutral` one of the clean glove, and map their powder.

    A map's value is the share of the pixel that is powdered. `palm_width_mm` sets the scale.
    """
    split = math.ceil(FINE_SIDE / size)
    frame, clean = _neutral_frame(neutral, size * split)
    maps, silhouettes = np.empty((2, len(photographs), size, size), dtype=np.float32)
    aligned = np.empty((*maps.shape, 3), dtype=np.float32)
    left = np.empty(len(photographs), dtype=bool)

    def map_one(index: int) -> None:
        rgb, mask = crop_to_glove(photographs[index])
        points, left[index] = align(frame, mask)
        seen, own, glove = _resample(rgb, mask, points)
        maps[index] = block_means(powder(own, clean, threshold) & glove, split)
        silhouettes[index] = block_means(glove & frame.above_wrist, split)
        aligned[index] = block_means(seen.T, split).T

    in_threads(map_one, range(len(photographs)), "Aligning photographs")
    mean = silhouettes.mean(axis=0)
    middle = slice(split // 2, None, split)
    labels = frame.labels[middle, middle] * (mean >= 0.5)
    overlap = np.minimum(silhouettes, mean).sum(axis=(1, 2))
    overlap /= np.maximum(silhouettes, mean).sum(axis=(1, 2))
    mm_per_px = split * frame.pixel * palm_width_mm / (2 * frame.radius)
    return GloveMaps(maps * (labels > 0), Layout(labels, mm_per_px), aligned, left, overlap)
