"""Maps that come as arrays: a tactile glove's frames, or fields recorded elsewhere."""

from pathlib import Path

import numpy as np

from cortexrun import InputError
from cortexrun.arrays import as_stack, read_along, read_array
from cortexrun.files import user_path
from cortexrun_touch_s1.dicarlo import BIN_MM
from cortexrun_touch_s1.hand import hand_layout
from cortexrun_touch_s1.layout import LABELS, TIP, Layout

SIMULATED_SIZES = range(20, 241)
MAPPED_FILES = 100  # each holds a file open, and systems allow as few as 256


def read_stacks(
    files: tuple[Path, ...], variable: str | None, axis: str, shape: tuple[int, int] | None
) -> list[np.ndarray]:
    """Return each file's maps (maps, rows, columns). The largest NPY files stay mapped."""
    mapped = set(sorted(files, key=lambda file: file.stat().st_size)[-MAPPED_FILES:])
    stacks = []
    for file in files:
        array, along = read_along(file, variable, axis)
        stack = as_stack(array, file, along, shape, "--map-axis")
        stacks.append(stack if file in mapped else np.array(stack))
    for file, stack in zip(files, stacks, strict=True):
        if stack.shape[1:] != stacks[0].shape[1:]:
            raise InputError(
                f"{file} holds maps of shape {stack.shape[1:]}, but {files[0]} holds "
                f"{stacks[0].shape[1:]}. Keep the maps of one glove in a folder."
            )
    return stacks


def read_labels(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Read a user's layout, for maps of `shape`."""
    labels = read_array(user_path(path))
    if labels.shape != shape:
        raise InputError(
            f"--layout {path} has shape {labels.shape}, but the maps have shape {shape}. "
            "Give one label for each pixel."
        )
    if not np.isin(labels, LABELS).all() or not labels.any():
        raise InputError(
            f"--layout {path} must label some skin, and only so: 0 no skin, 1 to 5 thumb to "
            "little finger, 11 to 15 their tips, 6 the palm, 10 the tip of no known digit."
        )
    return np.array(labels, dtype=int)


def choose_layout(values: np.ndarray, path: Path | None, mm_per_px: float | None) -> Layout:
    """Return the layout of maps (maps, rows, columns): the user's, or else one that they imply.

    Maps that are blank outside the simulated hand, and use all its parts, are of that hand.
    Any others are one patch of fingertip, by default in DiCarlo's bins.
    """
    rows, columns = values.shape[1:]
    if path is not None:
        if mm_per_px is None:
            raise InputError(f"--layout {path} needs a scale. Give --mm-per-px as well.")
        return Layout(read_labels(path, (rows, columns)), mm_per_px)
    if rows == columns and rows in SIMULATED_SIZES:
        hand, magnitude = hand_layout(rows), np.maximum(values.max(axis=0), -values.min(axis=0))
        used = hand.parts[magnitude > 1e-4 * magnitude.max()]
        if set(used) == set(hand.parts[hand.mask]):
            return Layout(hand.labels, mm_per_px or hand.mm_per_px)
    return Layout(np.full((rows, columns), TIP), mm_per_px or BIN_MM)
