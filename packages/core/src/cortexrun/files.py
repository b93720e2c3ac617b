"""Finding, fingerprinting and downloading users' files."""

from __future__ import annotations

import hashlib
import os
import shutil
import tarfile
import time
import zipfile
import zlib
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import NoReturn

from cortexrun.errors import InputError
from cortexrun.interfaces.dataset import Corpus
from cortexrun.results import Source
from cortexrun.support.cache import cache_folder, digest
from cortexrun.support.threads import in_threads

_SETTLED_SECONDS = 3
_digests: dict[tuple[object, ...], bytes] = {}


def find_files(path: Path, suffixes: Collection[str], kind: str) -> list[Path]:
    """Return a file itself, or the files under a folder that have one of the lower-case suffixes.

    Hidden files and the folders that archivers and file servers add are passed over.
    """
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"{path} does not exist. Give a folder of {kind}, a file or a named set.")
    found, visited = [], set()
    for folder, subfolders, names in os.walk(path, followlinks=True, onerror=_refuse):
        visited.add(Path(folder).resolve())
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if not _is_clutter(name) and Path(folder, name).resolve() not in visited
        ]
        files = (Path(folder, name) for name in names if not _is_clutter(name))
        found += [file for file in files if file.suffix.lower() in suffixes]
    if not found:
        raise InputError(f"{path} holds no {kind}: no file ends in {', '.join(sorted(suffixes))}.")
    return sorted(found, key=lambda file: file.parts)


def read_bytes(path: Path, limit: int) -> bytes:
    """Return the content of a user's file of at most `limit` bytes."""
    try:
        if path.stat().st_size > limit:
            raise InputError(
                f"{path} is larger than the limit of {limit // 2**20} MB. Check that it is the "
                "file you meant."
            )
        return path.read_bytes()
    except OSError as error:
        _refuse(error)


def checksum(files: Iterable[Path]) -> str:
    """Return one SHA-256 of the files' contents, in order."""
    digests = in_threads(_file_digest, list(files), "Checksumming")
    return hashlib.sha256(b"".join(digests)).hexdigest()


def file_corpus(name: str, files: Iterable[Path], citation: str = "") -> Corpus:
    """Return the corpus made of these files, checksummed."""
    files = tuple(files)
    return Corpus(Source(name=name, checksum=checksum(files), citation=citation), files)


def download(url: str, known_hash: str | None, folder: str, *, unpack: bool = False) -> Path:
    """Fetch a file once into the downloads' `folder`. Return it or, unpacked, its folder.

    `known_hash` is such as "md5:..." or "sha256:...".
    """
    import pooch
    from filelock import FileLock

    place, name = cache_folder() / "downloads" / folder, url.rpartition("/")[2]
    unpacked, finished = place / f"{name}.unpacked", place / f"{name}.finished"
    try:
        place.mkdir(parents=True, exist_ok=True)
        # A cache that is shared read-only still serves what it holds.
        with FileLock(place / f"{name}.lock") if os.access(place, os.W_OK) else nullcontext():
            if unpack and finished.exists() and finished.read_bytes() == _inventory(unpacked):
                return unpacked
            file = pooch.retrieve(url, known_hash, fname=name, path=place)
            if not unpack:
                return Path(file)
            shutil.rmtree(unpacked, ignore_errors=True)
            unpacker = pooch.Unzip if name.endswith(".zip") else pooch.Untar
            unpacker(extract_dir=unpacked.name)(file, "update", None)
            finished.write_bytes(_inventory(unpacked))
            return unpacked
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        (place / name).unlink(missing_ok=True)
        raise InputError(
            f"Could not download {url}: the archive is damaged ({error}). Try again, or fetch it "
            "and give its path."
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not download {url} into {place}: {error}\nTry again, point CORTEXRUN_CACHE at "
            "a folder with room that you can write in, or fetch it and give its path."
        ) from error


def _inventory(folder: Path) -> bytes:
    """Hash the files' names and sizes, which shows an unpacking that was cut short or purged."""
    files = [x for x in folder.rglob("*") if x.is_file() and not _is_clutter(x.name)]
    return digest({x.relative_to(folder).as_posix(): x.stat().st_size for x in files}).encode()


def _file_digest(path: Path) -> bytes:
    """Hash a file, once for as long as it stays unchanged: a sweep asks many times."""
    try:
        status = path.stat()
        key = (path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if key in _digests:
            return _digests[key]
        # Clocks tick coarsely, so a file written just now can change again without a trace.
        settled = max(status.st_mtime, status.st_ctime) < time.time() - _SETTLED_SECONDS
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        _refuse(error)
    if settled:
        _digests[key] = found
    return found


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name in {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}


def _refuse(error: OSError) -> NoReturn:
    raise InputError(
        f"Cannot read {error.filename}: {error.strerror}. Check its path and rights."
    ) from error
