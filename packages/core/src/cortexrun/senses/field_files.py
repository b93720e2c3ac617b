"""Reading a file of fields from elsewhere, in whatever form a lab keeps them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveInt

from cortexrun.arrays import as_sliced_stack, as_stack, require_finite
from cortexrun.components import Component
from cortexrun.errors import InputError
from cortexrun.interfaces.analysis import Recording
from cortexrun.lazy import np
from cortexrun.learners.base import MAX_UNITS
from cortexrun.support.array_files import read_variable
from cortexrun.support.fills import fill_values

MAX_FIELD_VALUES = 2**28
_LARGEST_KERNEL = 11  # pixels along a side of a convolution's weights

Axis = Literal["auto", "first", "last"]


@dataclass(frozen=True)
class Maps:
    """A file's maps (units, rows, columns), NaN where unknown, and a sentence on what was read.

    `kernels` says that they have the shape of a convolution's weights for grey or colour images.
    """

    values: np.ndarray
    account: str
    kernels: bool = False


class FieldFile(Component):
    """Where a file keeps its fields."""

    name = "field-file"

    variable: str | None = Field(
        default=None,
        description="The file's array to read, or a pattern such as 'unit*' for one array a unit.",
    )
    unit_axis: Axis = Field(default="auto", description="The axis along which the units lie.")
    slice_axis: Axis = Field(
        default="auto", description="Which of a field's three axes holds lags or colours."
    )
    shape: tuple[PositiveInt, PositiveInt] | None = Field(
        default=None, description="Rows and columns of one field, as it is stored in the file."
    )

    def read(self, path: Path, recording: Recording) -> Maps:
        """Read a map for each unit. Smaller maps are centred among NaN; empty ones are all NaN."""
        found = read_variable(path, self.variable, partial(_check_size, path, MAX_FIELD_VALUES))
        if isinstance(found.values, list):
            stacks = [self._cell(cell, path, recording) for cell in found.values]
        else:
            stacks = [self._stack(found.values, path, self.unit_axis, recording)]
        present = [stack for stack in stacks if stack.size]
        if not present:
            raise InputError(f"Every cell of {found.name} in {path} is empty. Check --variable.")
        sizes = sorted({stack.shape[2:] for stack in present})
        recording.require_alike(sizes)
        count, largest = sum(map(len, stacks)), np.max(sizes, axis=0).tolist()
        if count > MAX_UNITS:
            raise InputError(
                f"{path} holds {count:,} fields; the limit is {MAX_UNITS:,}. Check --unit-axis, "
                "or split the file."
            )
        _check_size(path, MAX_FIELD_VALUES, (count, *largest))
        for stack in present:
            require_finite(np.where(np.isnan(stack), 0, stack), str(path))
        fills = fill_values(np.concatenate([stack.ravel() for stack in present]))
        stacks = [np.where(np.isin(x, fills), np.nan, x) if fills else x for x in stacks]
        values = np.concatenate([_centred(_main_maps(stack), largest) for stack in stacks])

        slices = max(stack.shape[1] for stack in present)
        size = " to ".join(dict.fromkeys("{} x {}".format(*x) for x in (sizes[0], sizes[-1])))
        account = f"Read {count} fields of {size} bins from {path}"
        account += f", variable {found.name}." if found.name else "."
        if empty := len(stacks) - len(present):
            account += f" Empty cells: {empty}."
        if fills:
            account += f" Taken for missing data: {' and '.join(f'{x:g}' for x in fills)}."
        if slices > 1:
            account += f" Each has {slices} lags or colours, and is their strongest mixture."
        four_axes = not isinstance(found.values, list) and found.values.ndim == 4
        kernels = four_axes and slices in (1, 3) and max(largest) <= _LARGEST_KERNEL
        return Maps(values, account, kernels)

    def _cell(self, cell: np.ndarray, path: Path, recording: Recording) -> np.ndarray:
        """Return one cell of a cell array as a stack of one. Labs mark a gap with [] or NaN."""
        if cell.size == 0 or (cell.size == 1 and np.isnan(cell)):
            return np.empty((1, 1, 0, 0))
        if cell.ndim == 2 and not self.shape:
            return cell[None, None]
        return self._stack(cell[None], path, "first", recording)

    def _stack(self, array: np.ndarray, path: Path, axis: str, recording: Recording) -> np.ndarray:
        """Return (units, slices, rows, columns)."""
        array = array.squeeze() if array.ndim > 4 else array
        one_unit = array.ndim == 4 and axis != "auto" and array.shape[-(axis == "last")] == 1
        if array.ndim == 4 and sum(side > 1 for side in array.shape) + one_unit == 4:
            return as_sliced_stack(array, path, axis, self.slice_axis, self.shape)
        return as_stack(array, path, axis, self.shape, usual=recording.usual_shape)[:, None]


def _check_size(path: Path, limit: int, shape: tuple[int, ...]) -> None:
    if math.prod(shape) > limit:
        raise InputError(
            f"{path} holds fields of shape {shape}; the limit is {limit:,} values. Check "
            "--variable, or split the file."
        )


def _main_maps(stack: np.ndarray) -> np.ndarray:
    """Mix the slices of (units, slices, rows, columns) so as to keep most of each unit's variance.

    This is the first singular vector, signed like the strongest slice. Unlike a mean it keeps
    fields that reverse with lag or oppose two colours, and it is less noisy than any one slice.
    """
    stack = stack.astype(np.promote_types(stack.dtype, np.float32))
    if stack.shape[1] == 1:
        return stack[:, 0]
    missing = np.isnan(stack)
    flat: np.ma.MaskedArray = np.ma.array(stack, float, mask=missing).reshape(*stack.shape[:2], -1)
    levels = flat.mean(axis=2, keepdims=True)
    centred = (flat - levels).filled(0)
    weights = np.linalg.eigh(centred @ centred.mT).eigenvectors[..., -1]
    weights *= np.sign(weights[np.arange(len(stack)), np.abs(weights).argmax(axis=1)])[:, None]
    mixed = np.einsum("us,usp->up", weights, centred + levels.filled(0))
    return np.where(missing.all(axis=1), np.nan, mixed.reshape(missing[:, 0].shape))


def _centred(maps: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    spare = np.subtract(shape, maps.shape[1:])
    return np.pad(maps, [(0, 0), *((n // 2, n - n // 2) for n in spare)], constant_values=np.nan)
