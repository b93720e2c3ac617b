"""Finding and loading one variable of an NPY, NPZ or MAT file.

Each format is first seen as a tree: a dict is a struct, a list is a cell array, and a leaf has a
`shape` and a `dtype`, and loads its values only when it is turned into an array.
"""

from __future__ import annotations

import math
import threading
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from cortexrun.errors import InputError
from cortexrun.lazy import np

SUFFIXES = (".mat", ".npy", ".npz")
MAX_VALUES = 2**32

Shape = tuple[int, ...]
Check = Callable[[Shape], None]
"""Sees a variable's shape before its values are loaded, and may raise an InputError."""

_one_mat_file_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Variable:
    """One array, or the arrays of a MATLAB cell or struct array, of which some may be empty."""

    name: str
    values: np.ndarray | list[np.ndarray]


@dataclass(frozen=True)
class _Unloaded:
    shape: Shape
    dtype: np.dtype
    load: Callable[[], np.ndarray]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.load(), dtype)


def read_variable(path: Path, variable: str | None = None, check: Check | None = None) -> Variable:
    """Load the named variable, or else the file's only matrix.

    A name with `*` gathers all the variables that match it, as a cell array would.
    """
    readers = {".npy": _read_npy, ".npz": _read_npz, ".mat": _read_mat_apart}
    if path.suffix.lower() not in readers:
        raise InputError(f"{path} is not an array file. Save it as {', '.join(SUFFIXES)}.")
    try:
        return readers[path.suffix.lower()](path, partial(_load, path, variable, check))
    except InputError:
        raise
    except Exception as error:  # a damaged file raises nearly anything in these libraries
        raise InputError(
            f"Cannot read {path}: {error}. Save it again as a numeric array."
        ) from error


def _load(path: Path, variable: str | None, check: Check | None, tree: Any) -> Variable:
    name, chosen = _choose(path, dict(_variables("", tree)), variable)
    if math.prod(shape := _shape(chosen)) > MAX_VALUES:
        raise InputError(f"{path} has shape {shape}; the limit is {MAX_VALUES:,} values. Split it.")
    if check:
        check(shape)
    if not isinstance(chosen, list):
        return Variable(name, _real(chosen, f"{path}"))
    cells = (_real(x, f"{path}: cell {i} of {name}") for i, x in enumerate(chosen, start=1))
    return Variable(name, [cell.squeeze() for cell in cells])


def _real(leaf: Any, where: str) -> np.ndarray:
    if isinstance(leaf, list):
        raise InputError(f"{where} holds more cells. Save one array for each cell.")
    array = np.asanyarray(leaf)
    if array.dtype.kind not in "biuf" and array.size:
        raise InputError(f"{where} holds {array.dtype} values. Save real numbers.")
    return array


def _variables(name: str, node: Any) -> Iterator[tuple[str, Any]]:
    """Yield each leaf and cell array by name, those in structs as `struct.field`."""
    if isinstance(node, list) and (structs := [x for x in node if isinstance(x, dict)]):
        # A struct array: each of its fields becomes a cell array.
        keys = dict.fromkeys(key for struct in structs for key in struct)
        rows = [x if isinstance(x, dict) else {} for x in node]
        node = {key: [row.get(key, np.empty(0)) for row in rows] for key in keys}
    if isinstance(node, dict):
        for key, value in node.items():
            yield from _variables(f"{name}.{key}" if name else key, value)
    elif not _is_text(node):
        yield name, node


def _is_text(node: Any) -> bool:
    if isinstance(node, list):
        return any(map(_is_text, node)) and all(_is_text(x) or 0 in _shape(x) for x in node)
    return not isinstance(node, dict) and node.dtype.kind in "US"


def _shape(node: Any) -> Shape:
    """Return a leaf's shape, or the number of cells and then the shape of the largest."""
    if not isinstance(node, list):
        return tuple(getattr(node, "shape", ()))
    return (len(node), *(n for n in max(map(_shape, node), key=math.prod, default=()) if n != 1))


def _could_be_maps(node: Any) -> bool:
    """Scalars and vectors are metadata. Cells that are all empty may be the maps meant."""
    shape = _shape(node)
    opaque = 0 in shape[1:] if isinstance(node, list) else node.dtype.hasobject and len(shape) > 0
    return opaque or sum(n > 1 for n in shape) > 1


def _choose(path: Path, found: dict[str, Any], variable: str | None) -> tuple[str, Any]:
    if variable and "" not in found:
        names = [name for name in found if name == variable or fnmatchcase(name, variable)]
        if "*" in variable and names:
            return variable, [found[name] for name in names]
    else:
        names = [name for name, node in found.items() if _could_be_maps(node)] or list(found)
    if len(names) != 1:
        listing = ", ".join(f"{name} {_shape(found[name])}" for name in list(found)[:20])
        raise InputError(
            f"{path} holds {listing or 'no arrays'}{', ...' if len(found) > 20 else ''}. Choose "
            "one with --variable, or one for each map with a pattern such as 'unit*'."
        )
    return names[0], found[names[0]]


def _read_npy(path: Path, load: Callable[[Any], Variable]) -> Variable:
    return load(np.lib.format.open_memmap(path, mode="r"))


def _read_npz(path: Path, load: Callable[[Any], Variable]) -> Variable:
    npy = np.lib.format

    def values(name: str) -> np.ndarray:
        with archive.open(name) as file:
            return npy.read_array(file, allow_pickle=False)

    def leaf(name: str) -> _Unloaded:
        with archive.open(name) as file:
            first = npy.read_magic(file) == (1, 0)
            shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(
                file
            )
        return _Unloaded(shape, dtype, partial(values, name))

    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        return load({name.removesuffix(".npy"): leaf(name) for name in names})


def _read_mat_apart(path: Path, load: Callable[[Any], Variable]) -> Variable:
    """Read in another process, since damage can crash the compiled code of SciPy and of HDF5."""
    import loky

    with _one_mat_file_at_a_time:  # so that a crash is laid to the right file
        worker = loky.get_reusable_executor(max_workers=1, env={"PYTHONFAULTHANDLER": ""})
        try:
            return worker.submit(_read_mat, path.absolute(), load).result()
        except loky.BrokenProcessPool:
            raise ValueError("it is damaged, or too large for this computer's memory") from None


def _read_mat(path: Path, load: Callable[[Any], Variable]) -> Variable:
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            return load(_hdf5_tree(file))
    workspace = scipy.io.loadmat(path, squeeze_me=True, struct_as_record=False)
    return load({name: _mat5_tree(x) for name, x in workspace.items() if not name.startswith("__")})


def _mat5_tree(node: Any) -> Any:
    if hasattr(node, "_fieldnames"):
        return {name: _mat5_tree(getattr(node, name)) for name in node._fieldnames}
    if hasattr(node, "toarray"):
        return _Unloaded(node.shape, node.dtype, node.toarray)
    array = np.asarray(node)
    return [_mat5_tree(cell) for cell in array.ravel(order="F")] if array.dtype == object else array


def _hdf5_tree(node: Any) -> Any:
    """Version 7.3 stores every axis in reverse, and cells as references."""
    import h5py

    if isinstance(node, h5py.Group):
        return {name: _hdf5_tree(x) for name, x in node.items() if not name.startswith("#")}
    if node.attrs.get("MATLAB_class") in (b"char", "char"):
        return np.array("")
    if node.attrs.get("MATLAB_empty"):
        return np.empty(0)
    if h5py.check_ref_dtype(node.dtype):
        return [_hdf5_tree(node.file[cell]) if cell else np.empty(0) for cell in node[()].ravel()]
    return _Unloaded(node.shape[::-1], node.dtype, lambda: node[()].T)
