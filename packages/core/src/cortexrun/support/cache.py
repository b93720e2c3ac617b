"""A cache of arrays, keyed by content and settings. Losing it costs only time."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from cortexrun.lazy import np

LIMIT_BYTES = 4 * 2**30
UNFINISHED = ".unfinished-"
"""How the name of a scratch folder begins."""
_ABANDONED_SECONDS = 24 * 3600
_BYTES_PER_SECOND = 300e6  # at which an entry is written, and read back once

Entry = tuple[dict[str, "np.ndarray"], Any]
"""Named arrays, and any JSON data."""


def cache_folder() -> Path:
    """Return the folder that CORTEXRUN_CACHE names, or else the user's cache folder."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("CORTEXRUN_CACHE") or user_cache_path("cortexrun")).expanduser()


def digest(key: Any) -> str:
    """Return a short hash of JSON data."""
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:24]


def code_checksum(kind: type) -> str:
    """Hash the package that defines a class, so that edited code never meets its old output."""
    return _package_checksum(kind.__module__.partition(".")[0])


@cache
def _package_checksum(name: str) -> str:
    file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
    files = sorted(file.parent.rglob("*.py")) if file.name == "__init__.py" else [file]
    return hashlib.sha256(b"".join(x.read_bytes() for x in files if x.is_file())).hexdigest()


def cached(key: Any, compute: Callable[[], Entry]) -> Entry:
    """Return what `compute` gave for this JSON key, computing it if it is absent or damaged.

    An entry is not kept if writing it would take longer than computing it again.
    """
    entry = lookup(key)
    if entry is None:
        started = time.process_time()
        arrays, info = compute()
        seconds = time.process_time() - started
        entry = arrays, json.loads(json.dumps(info))  # as a later call will see it
        if sum(array.nbytes for array in arrays.values()) < max(seconds, 0.1) * _BYTES_PER_SECOND:
            store(key, entry)
    return entry


def lookup(key: Any) -> Entry | None:
    """Return the entry for a key, or None if it is absent or damaged."""
    from safetensors import SafetensorError, safe_open

    path = _path(key)
    try:
        with safe_open(path, "pt") as file:  # which maps the file, where "numpy" would copy it
            arrays = {name: file.get_tensor(name).numpy() for name in file.keys()}  # noqa: SIM118
            header = file.metadata()
        if header["crc"] != _crc(arrays, header["info"]):
            return None
    except OSError, RuntimeError, SafetensorError, KeyError, TypeError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the least recently used entries go first
    return arrays, json.loads(header["info"])


def store(key: Any, entry: Entry) -> None:
    """Keep an entry, if the cache can be written."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    arrays = {name: np.asarray(array, order="C") for name, array in entry[0].items()}
    if sum(array.nbytes for array in arrays.values()) > LIMIT_BYTES / 2:
        return  # it would push out everything else
    info, path = json.dumps(entry[1]), _path(key)
    with contextlib.suppress(OSError, SafetensorError):
        path.parent.mkdir(parents=True, exist_ok=True)
        remove_abandoned(path.parent)
        with tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=path.parent) as scratch:
            save_file(arrays, Path(scratch, path.name), {"info": info, "crc": _crc(arrays, info)})
            Path(scratch, path.name).replace(path)
        _trim(path.parent)


def remove_abandoned(folder: Path) -> None:
    """Remove the scratch folders that were left here, a day ago or more, by a killed process."""
    for scratch in folder.glob(UNFINISHED + "*"):
        with contextlib.suppress(OSError):
            if scratch.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                shutil.rmtree(scratch)


def _path(key: Any) -> Path:
    return cache_folder() / "arrays" / f"{digest(key)}.safetensors"


def _crc(arrays: dict[str, np.ndarray], info: str) -> str:
    crc = zlib.crc32(info.encode())
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), crc)
        crc = zlib.crc32(array.reshape(-1).view(np.uint8).data, crc)
    return str(crc)


def _trim(folder: Path) -> None:
    entries = [(path.stat(), path) for path in folder.glob("*.safetensors")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > LIMIT_BYTES:
            path.unlink(missing_ok=True)
