"""Reading users' arrays, and finding which of their axes holds the maps."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cortexrun.errors import InputError
from cortexrun.lazy import np
from cortexrun.support.array_files import SUFFIXES as SUFFIXES
from cortexrun.support.array_files import Check, Variable, read_variable

_SURE_SIDE = 12  # rows long enough to hold flattened maps of this side are not one map
_NEARLY_SQUARE = 1.5  # oblong maps up to this ratio of sides are as likely as square ones
_TOO_OBLONG = 4  # and those beyond this one are taken not to be meant


def read_array(path: Path, variable: str | None = None, check: Check | None = None) -> np.ndarray:
    """Return the numeric array of an NPY, NPZ or MAT file, with its axes as its maker shows them.

    `variable` chooses among several. Equal matrices in a MATLAB cell or struct array become a
    stack on the first axis. An NPY file is mapped read-only, not loaded. `check` is given the
    array's shape before any value is loaded, and may refuse it.
    """
    return _whole(read_variable(path, variable, check), path)


def read_along(
    path: Path, variable: str | None, axis: str, check: Check | None = None
) -> tuple[np.ndarray, str]:
    """Return `read_array` and the axis of its items: `axis`, or the first for a cell array."""
    found = read_variable(path, variable, check)
    return _whole(found, path), "first" if isinstance(found.values, list) else axis


def as_stack(
    array: np.ndarray,
    path: Path,
    axis: str = "auto",
    shape: tuple[int, int] | None = None,
    axis_flag: str = "--unit-axis",
    usual: tuple[int, int] | None = None,
) -> np.ndarray:
    """Arrange an array as (items, rows, columns), or ask for the flag that settles how.

    `axis` is where the items lie: first, last or auto. Auto looks for `shape` if that is given,
    then for the `usual` shape, then for square items. A 2-D array is one item of that shape, or
    else flattened items, in MATLAB's column order if it comes from a MAT file.
    """
    if array.ndim > 3:
        array = array.squeeze()
    if array.ndim not in (2, 3) or array.size == 0:
        raise InputError(f"{path} holds an array of shape {array.shape}. Save a stack of 2-D maps.")
    if usual and not shape:
        ends = (array.shape[-2:], array.shape[:2])
        flattened = array.ndim == 2 and math.prod(usual) in array.shape
        shape = usual if flattened or usual in ends else None
    if array.shape == shape:
        return array[None]
    layouts = _ends(array, axis)
    if array.ndim == 2:
        layouts = {
            name: _unflatten(stack, size, path)
            for name, stack in layouts.items()
            if math.prod(size := shape or (math.isqrt(stack.shape[1]),) * 2) == stack.shape[1]
        }
        side = next((stack.shape[1] for stack in layouts.values()), _SURE_SIDE)
        if not shape and axis == "auto" and side < _SURE_SIDE:
            raise InputError(
                f"{path} has shape {array.shape}: one map, or flattened maps of {side} x {side}. "
                "Give --shape ROWS COLUMNS."
            )
    elif shape:
        layouts = {name: stack for name, stack in layouts.items() if stack.shape[1:] == shape}
    if not layouts:
        raise _no_maps(path, array, shape)
    return settle(layouts, array.shape, path, axis_flag)


def as_sliced_stack(
    array: np.ndarray, path: Path, axis: str, slice_axis: str, shape: tuple[int, int] | None
) -> np.ndarray:
    """Arrange a 4-D array as (units, slices, rows, columns). Slices are lags or colours.

    `slice_axis` is where they lie among a unit's own three axes: first, last or auto. The maps are
    of `shape` or else square, unless both axes are given.
    """
    layouts = {
        (units, slices): np.moveaxis(stack, place, 1)
        for units, stack in _ends(array, axis).items()
        for slices, place in (("first", 1), ("last", 3))
        if slice_axis in ("auto", slices)
    }
    if shape or len(layouts) > 1:
        layouts = {k: x for k, x in layouts.items() if x.shape[2:] == (shape or x.shape[2:3] * 2)}
    if not layouts:
        raise _no_maps(path, array, shape)
    if len(layouts) > 1:
        choices = ", or ".join(
            f"--unit-axis {units} --slice-axis {slices} for {x.shape[0]} units of {x.shape[1]} "
            "lags or colours"
            for (units, slices), x in layouts.items()
        )
        raise InputError(f"{path} has shape {array.shape}, which is ambiguous. Give {choices}.")
    return next(iter(layouts.values()))


def settle(
    layouts: Mapping[str, np.ndarray], shape: Sequence[int], path: Path, axis_flag: str
) -> np.ndarray:
    """Return the one reading of an array that fits, or ask which of them is meant.

    `layouts` holds each reading as (items, rows, columns, ...), under its value of `axis_flag`.
    """
    stacks = list(layouts.values())
    if layouts.keys() == {"first", "last"}:
        square = [stack for stack in stacks if stack.shape[1] == stack.shape[2]]
        stacks = square if len(square) == 1 and _maps_are_square(square[0], stacks) else stacks
    if len(stacks) > 1:
        choices = " or ".join(
            f"{axis_flag} {name} for {len(x)} of {' x '.join(map(str, x.shape[1:]))}"
            for name, x in layouts.items()
        )
        raise InputError(
            f"{path} has shape {tuple(shape)}, which does not say where its maps lie. "
            f"Give {choices}."
        )
    return stacks[0]


def _maps_are_square(square: np.ndarray, readings: list[np.ndarray]) -> bool:
    """Say whether an array with two equal sides holds square maps, and not as many oblong ones.

    Its middle axis runs across the maps either way. The other axis that does so is the end along
    which values are correlated as they are along the middle.
    """
    count, side = square.shape[:2]
    ratio = max(count / side, side / count)
    if ratio > _TOO_OBLONG or count < 4 or square.ndim > 3:
        return True
    cube = square[tuple(slice(max(0, n // 2 - 64), n // 2 + 64) for n in square.shape)]
    cube = cube.astype(float) if square is readings[0] else cube.swapaxes(1, 2).astype(float)
    cube = np.nan_to_num(cube - np.median(cube[np.isfinite(cube)]), posinf=0, neginf=0)
    if not cube.any():
        return True
    cube /= np.abs(cube).max()
    items, middle, end = (
        np.array([np.mean(x[lag:] * x[:-lag]) for lag in (1, 2, 3)]) / np.mean(cube**2)
        for x in (np.moveaxis(cube, axis, 0) for axis in range(3))
    )
    unlike_if_square, unlike_if_oblong = np.linalg.norm([end - middle, items - middle], axis=1)
    chance = 4 / math.sqrt(cube.size)
    if ratio <= _NEARLY_SQUARE:
        return bool(unlike_if_oblong > 1.5 * unlike_if_square + chance)
    return bool(unlike_if_square < 1.5 * unlike_if_oblong + chance)


def _ends(array: np.ndarray, axis: str) -> dict[str, np.ndarray]:
    layouts = {"first": array, "last": np.moveaxis(array, -1, 0)}
    return {name: stack for name, stack in layouts.items() if axis in ("auto", name)}


def _no_maps(path: Path, array: np.ndarray, shape: tuple[int, int] | None) -> InputError:
    return InputError(
        f"{path} has shape {array.shape}, which is not a stack of "
        f"{'{} x {}'.format(*shape) if shape else 'square'} maps. Give --shape ROWS COLUMNS."
    )


def _whole(found: Variable, path: Path) -> np.ndarray:
    if not isinstance(found.values, list):
        return found.values
    for number, cell in enumerate(found.values, start=1):
        if cell.shape != found.values[0].shape or not cell.size:
            state = f"has shape {cell.shape}, unlike the first" if cell.size else "is empty"
            raise InputError(
                f"{path}: cell {number} of {found.name} {state}. Save cells of one shape."
            )
    return np.stack(found.values) if found.values else np.empty(0)


def as_samples(samples: Any) -> tuple[np.ndarray, tuple[int, ...]]:
    """Return numpy or torch samples as finite (samples, features), and the shape of one."""
    if hasattr(samples, "detach"):
        samples = samples.detach().cpu()
        samples = samples.float() if samples.element_size() < 4 else samples
    array = np.asarray(samples)
    if array.ndim < 2 or array.size == 0 or array.dtype.kind not in "biuf":
        raise InputError(
            f"The data is {array.dtype} of shape {array.shape}. Give numbers, (samples, features)."
        )
    require_finite(array, "The data")
    return array.reshape(len(array), -1), array.shape[1:]


def require_axis_order(given: Sequence[int], fitted: Sequence[int]) -> None:
    """Refuse the shape of a sample whose axes are a model's own in another order."""
    ours, theirs = ([side for side in shape if side > 1] for shape in (fitted, given))
    if ours != theirs and sorted(ours) == sorted(theirs):
        raise InputError(
            f"Each sample is {tuple(given)}, but the model was fitted to samples of "
            f"{tuple(fitted)}. Put their axes in that order."
        )


def require_finite(values: np.ndarray, what: str) -> None:
    """Raise an error that says where, if any value is NaN or infinite."""
    if values.size and not (np.isfinite(values.min()) and np.isfinite(values.max())):
        bad = ~np.isfinite(values)
        first = tuple(int(i) for i in np.unravel_index(bad.argmax(), bad.shape))
        raise InputError(
            f"{what} holds {bad.sum()} NaN or infinite values, the first at index {first}. "
            "Remove or replace them."
        )


def _unflatten(rows: np.ndarray, shape: tuple[int, ...], path: Path) -> np.ndarray:
    if path.suffix.lower() == ".mat":
        return rows.reshape(-1, *shape[::-1]).swapaxes(1, 2)
    return rows.reshape(-1, *shape)
