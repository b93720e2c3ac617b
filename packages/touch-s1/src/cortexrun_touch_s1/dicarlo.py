"""Excitation and inhibition on a fingertip, after DiCarlo, Johnson and Hsiao (1998)."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage

from cortexrun_touch_s1.layout import TIP, Layout

BIN_MM = 0.4
MAX_BINS = 1024  # along a side, which bounds how finely a large patch is split
_BINS_AT_ONCE = 2**17


@dataclass(frozen=True)
class Balance:
    """A value per unit (units,), NaN where nothing was measured. Areas are in mm2."""

    excitatory_area: np.ndarray
    inhibitory_area: np.ndarray
    area_ratio: np.ndarray
    mass_ratio: np.ndarray


def clean(fields: np.ndarray, threshold: float, least_island: float) -> np.ndarray:
    """Zero the weak bins of smoothed fields (..., rows, columns), then stray bins, then islets.

    A bin is weak below `threshold` times its field's peak magnitude, and stray unless two of its
    four neighbours survive with its sign. An island of either sign needs `least_island` bins.
    """
    stack = fields.reshape(-1, *fields.shape[-2:])
    magnitude = np.abs(stack)
    strong = magnitude >= threshold * magnitude.max(axis=(1, 2), keepdims=True)
    kept = np.zeros(stack.shape, dtype=bool)
    for lobes in (strong & (stack > 0), strong & (stack < 0)):
        padded = np.pad(lobes, [(0, 0), (1, 1), (1, 1)]).view(np.uint8)
        neighbours = padded[:, :-2, 1:-1] + padded[:, 2:, 1:-1]
        neighbours += padded[:, 1:-1, :-2] + padded[:, 1:-1, 2:]
        joined = lobes & (neighbours >= 2)
        # One tall image, in which a blank row parts each field from the next.
        tall = np.pad(joined, [(0, 0), (0, 1), (0, 0)]).reshape(-1, stack.shape[2])
        islands = ndimage.label(tall)[0][tall]
        kept[joined] = (np.bincount(islands) >= least_island)[islands]
    return (stack * kept).reshape(fields.shape)


def smooth_patch(fields: np.ndarray, mask: np.ndarray, split: int, sd_bins: float) -> np.ndarray:
    """Cut `mask` out of fields (..., rows, columns), split each pixel into bins, and smooth.

    A pixel becomes `split` x `split` bins. Interpolation is linear, which makes no lobes of its
    own. Values are carried past the edge of the mask meanwhile, so that the empty surroundings do
    not dilute them.
    """
    box = ndimage.find_objects(mask.astype(int))[0]
    nearest = ndimage.distance_transform_edt(
        ~mask[box], return_distances=False, return_indices=True
    )
    filled = fields[..., *box][..., *nearest].astype(float)
    down, across = (_smoothing(side, split, sd_bins) for side in filled.shape[-2:])
    return down @ filled @ across.T * mask[box].repeat(split, axis=0).repeat(split, axis=1)


@lru_cache(maxsize=32)
def _smoothing(pixels: int, split: int, sd_bins: float) -> np.ndarray:
    """Return the matrix (bins, pixels) that interpolates and then smooths along one axis."""
    fine = ndimage.zoom(np.eye(pixels), (split, 1), order=1, mode="nearest", grid_mode=True)
    return ndimage.gaussian_filter(fine, (sd_bins, 0), mode="nearest")


def strongest_tips(fields: np.ndarray, layout: Layout, anywhere: bool) -> np.ndarray:
    """Return the label of the fingertip that each field (units, rows, columns) peaks on, or 0.

    With `anywhere`, the peak is sought on the fingertips alone.
    """
    searched = layout.labels >= TIP if anywhere else layout.mask
    magnitude = np.abs(fields * searched).reshape(len(fields), -1)
    labels = layout.labels.ravel()[magnitude.argmax(axis=1)]
    return np.where((labels >= TIP) & magnitude.any(axis=1), labels, 0)


def balance(
    fields: np.ndarray,
    layout: Layout,
    tips: np.ndarray,
    *,
    smoothing_mm: float = 0.3,
    threshold: float = 0.1,
    island_mm2: float = 0.7,
    pixel_is_bin: bool = False,
) -> Balance:
    """Measure each field (units, rows, columns) on its fingertip in `tips` (units,); 0 skips it.

    Pixels are split into bins of about 0.4 mm. With `pixel_is_bin` they are not, and the two
    lengths are read as if a pixel were 0.4 mm. A field without inhibition has infinite ratios.
    """
    pixel_mm = BIN_MM if pixel_is_bin else layout.mm_per_px
    areas, masses = np.full((2, 2, len(fields)), np.nan)
    for tip in set(tips.tolist()) - {0}:
        mask, units = layout.labels == tip, np.flatnonzero(tips == tip)
        side = max(mask.any(axis=0).sum(), mask.any(axis=1).sum())
        split = max(1, min(round(pixel_mm / BIN_MM), MAX_BINS // side))
        bin_mm, at_once = pixel_mm / split, max(1, _BINS_AT_ONCE // (side * split) ** 2)
        for some in np.split(units, range(at_once, len(units), at_once)):
            smooth = smooth_patch(fields[some], mask, split, smoothing_mm / bin_mm)
            cleaned = clean(smooth, threshold, island_mm2 / bin_mm**2).reshape(len(some), -1)
            for sign, lobes in enumerate((cleaned > 0, cleaned < 0)):
                areas[sign, some] = lobes.sum(axis=1) * (layout.mm_per_px / split) ** 2
                masses[sign, some] = np.abs(np.einsum("ub,ub->u", cleaned, lobes))
    nothing_left = ~areas.any(axis=0)
    areas[:, nothing_left] = masses[:, nothing_left] = np.nan
    with np.errstate(divide="ignore"):
        return Balance(areas[0], areas[1], areas[0] / areas[1], masses[0] / masses[1])
