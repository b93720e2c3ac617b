"""Finding, fingerprinting and downloading users' files."""

from __future__ import annotations

import hashlib
import os
import shutil
import tarfile
import time
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import NoReturn

from cortexrun.errors import InputError
from cortexrun.findings import Corpus, Source
from cortexrun.support.cache import cache_folder, digest
from cortexrun.support.progress import track
from cortexrun.support.threads import in_threads

_RETRIES = 3
_SILENCE_SECONDS = 60  # after which a connection counts as lost
_CHUNK_BYTES = 2**18
_SETTLED_SECONDS = 3
_digests: dict[tuple[object, ...], bytes] = {}


def user_path(name: str | Path) -> Path:
    """Return the path that a user wrote, in which a leading `~` is a home folder."""
    return Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for a file named `~a`)


def find_files(
    path: Path, suffixes: Collection[str], kind: str, refused: Mapping[str, str] | None = None
) -> list[Path]:
    """Return a file itself, or the files under a folder that have one of the lower-case suffixes.

    A file that links lead to twice counts once. Hidden files, the folders that archivers and file
    servers add, and cortex-run's own results and cache are passed over. `refused` gives advice for
    each suffix of stimuli that cannot be read: such a file raises an error and is never skipped.
    """
    path, refused = user_path(path), refused or {}
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a folder of {kind}, a file or a named set.")
    files = sorted(_walk(path), key=lambda file: file.parts) if path.is_dir() else [path]
    if unreadable := [file for file in files if file.suffix.lower() in refused]:
        others = f" and {len(unreadable) - 1:,} more" if len(unreadable) > 1 else ""
        advice = refused[unreadable[0].suffix.lower()]
        raise InputError(f"Cannot read {unreadable[0]}{others}. {advice}")
    found = [file for file in files if file == path or file.suffix.lower() in suffixes]
    if not found:
        raise InputError(
            f"{path} holds no {kind}: apart from earlier results, no file ends in "
            f"{', '.join(sorted(suffixes))}."
        )
    return _each_once(found, path)


def holds_our_record(folder: Path) -> bool:
    """Say whether a folder has a result.json that cortex-run wrote, as other programs do too."""
    try:
        record = (folder / "result.json").read_bytes()
    except FileNotFoundError:
        return False
    except OSError as error:
        _refuse(error)
    return b'"versions"' in record and b'"cortexrun"' in record


def read_bytes(path: Path, limit: int) -> bytes:
    """Return the content of a user's file of at most `limit` bytes."""
    path = user_path(path)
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
    digests = in_threads(_file_digest, list(map(user_path, files)), "Checksumming")
    return hashlib.sha256(b"".join(digests)).hexdigest()


def file_corpus(name: str, files: Iterable[Path], citation: str = "") -> Corpus:
    """Return the corpus made of these files, checksummed."""
    files = tuple(map(user_path, files))
    return Corpus(Source(name=name, checksum=checksum(files), citation=citation), files)


def download(url: str, known_hash: str | None, folder: str, *, unpack: bool = False) -> Path:
    """Fetch a file once into the downloads' `folder`. Return it or, unpacked, its folder.

    `known_hash` is such as "md5:..." or "sha256:...". A failed download is tried again.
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
            remote = pooch.Pooch(place, "", {name: known_hash}, {name: url}, _RETRIES)
            file = remote.fetch(name, downloader=_fetch)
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


def _fetch(url: str, file: str, _: object) -> None:
    """Download for pooch, behind the same progress bar as all other work."""
    import requests

    with requests.get(url, stream=True, timeout=_SILENCE_SECONDS) as response:
        response.raise_for_status()
        size = int(response.headers.get("content-length", 0))
        label = f"Downloading {url.rpartition('/')[2]}" + (
            f" ({size / 1e6:,.0f} MB)" if size else ""
        )
        with Path(file).open("wb") as saved:
            chunks = response.iter_content(_CHUNK_BYTES)
            saved.writelines(track(chunks, label, size / _CHUNK_BYTES or None))


def _walk(root: Path) -> Iterator[Path]:
    """Yield the files under a folder that may be the user's stimuli, following links."""
    cache = {cache_folder().resolve(), (cache_folder() / "downloads").resolve()} - {root.resolve()}
    visited: set[Path] = set()
    for name, subfolders, names in os.walk(root, followlinks=True, onerror=_refuse):
        folder = Path(name)
        real = folder.resolve()
        is_output = _is_output(folder, {*names, *subfolders})
        if is_output and folder == root:
            raise InputError(
                f"{root} holds results of cortex-run, which are not stimuli. Give a folder of "
                "stimuli or, to learn from one of these files, the file itself."
            )
        if is_output or real in cache or (real in visited and folder.is_symlink()):
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(x for x in subfolders if not _is_clutter(x))
        for file in (folder / x for x in names if not _is_clutter(x)):
            if not file.suffix and not file.exists():  # perhaps a folder on a disk that is absent
                raise InputError(f"{file} is a link that leads nowhere. Mend it or remove it.")
            yield file


def _is_output(folder: Path, names: set[str]) -> bool:
    """Say whether a folder with these entries is a run or resumable work, finished or not."""
    if names >= {"fields.npy", "model.safetensors"}:
        return True
    if "request.json" in names and names & {".lock", "models"}:
        return True
    return "result.json" in names and holds_our_record(folder)


def _each_once(files: list[Path], root: Path) -> list[Path]:
    """Drop the second names of files. A file's own name is kept before that of a link to it."""
    kept: dict[object, Path] = {}
    for file in files:
        try:
            status = file.stat()
        except OSError as error:
            _refuse(error)
        # Some network disks number no files.
        identity = (status.st_dev, status.st_ino) if status.st_ino else file.resolve()
        if identity not in kept or file.resolve() == root.resolve() / file.relative_to(root):
            kept[identity] = file
    return sorted(kept.values(), key=lambda file: file.parts)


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
