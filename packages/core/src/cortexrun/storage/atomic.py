"""Putting a run folder in place, so that it appears whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cortexrun.errors import InputError
from cortexrun.storage.format import EARLIER, RECORD, own_files, whereabouts
from cortexrun.support.cache import UNFINISHED
from cortexrun.support.interrupts import on_interrupt

_DESKTOP_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")

Write = Callable[[Path], None]
"""Makes the folder that it is given, and fills it."""


def require_free(folder: Path, *, overwrite: bool = False) -> None:
    """Refuse a folder that holds anything, unless it is a run that the user asked to replace."""
    try:
        target = folder.resolve()
        existing = next(path for path in (target, *target.parents) if path.exists())
        if not existing.is_dir():
            raise InputError(f"--out {folder}: {existing} is a file. Give a new folder.")
        if not os.access(existing, os.W_OK):
            raise InputError(
                f"--out {folder}: you cannot write in {existing}. Give another folder."
            )
        if existing != target or all(_is_litter(Path(x.name)) for x in target.iterdir()):
            return
    except (OSError, RuntimeError) as error:  # the second is a loop of links
        raise InputError(f"--out {folder}: {error}. Give another folder.") from error
    if not (folder / RECORD).is_file():
        raise InputError(
            f"--out {folder} holds other files. Give a new or empty folder.{whereabouts(folder)}"
        )
    if not overwrite:
        raise InputError(
            f"--out {folder} holds earlier results. Give a new folder, or --overwrite."
        )
    present = {x.relative_to(folder) for x in folder.rglob("*") if not x.is_dir()}
    if strangers := sorted(str(x) for x in present - own_files(folder) if not _is_litter(x)):
        raise InputError(
            f"--overwrite would delete {', '.join(strangers[:5])} from {folder}, which no run "
            "wrote. Move them, or give a new folder."
        )


def publish(write: Write, folder: Path, *, overwrite: bool = False) -> None:
    """Write a run beside its folder, then move it into place."""
    require_free(folder, overwrite=overwrite)
    target = folder.resolve()
    # These cannot be replaced, or would leave a shell in a deleted folder.
    fixed = target.is_dir() and (
        target.samefile(os.curdir)
        or os.path.ismount(target)
        or not os.access(target.parent, os.W_OK)
    )
    with _scratch(target if fixed else target.parent, folder) as scratch:
        write(scratch / "new")
        require_free(folder, overwrite=overwrite)  # another run may have finished meanwhile
        if overwrite and (target / RECORD).exists():
            (_swap_files if fixed else _swap)(scratch, target)
        elif fixed:
            _move_into(scratch / "new", target)
        else:
            for name in _DESKTOP_FILES:
                (target / name).unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                target.rmdir()  # Windows renames nothing onto a folder, even an empty one
            (scratch / "new").rename(target)  # fails if another run has just arrived


def publish_into(write: Write, folder: Path) -> None:
    """Write a run into a folder of resumable work, in place of the summary that was there."""
    with _scratch(folder, folder) as scratch:
        write(scratch / "new")
        _move_into(scratch / "new", folder)


def write_whole(path: Path, text: str) -> None:
    """Write a text file that is never seen half written."""
    with _scratch(path.parent, path) as scratch:
        (scratch / path.name).write_text(text, encoding="utf-8")
        (scratch / path.name).replace(path)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder of resumable work for this process alone, and clear what a kill left in it."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another command is working in {folder}. Wait for it to end.") from None
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error}. Change --out.") from error
    try:
        for leftover in folder.glob(UNFINISHED + "*"):
            shutil.rmtree(leftover, ignore_errors=True)
        yield
    finally:
        lock.release()


def _is_litter(path: Path) -> bool:
    return path.name in _DESKTOP_FILES or path.parts[0].startswith(UNFINISHED)


def _swap(scratch: Path, target: Path) -> None:
    """Replace a run by the new one in `scratch`. One of them is whole and in sight throughout."""
    earlier = target.rename(target.with_name(_earlier_name(target)))
    try:
        (scratch / "new").replace(target)
    except BaseException:
        with suppress(OSError):
            earlier.rename(target)
        raise
    earlier.rename(scratch / "earlier")


def _swap_files(scratch: Path, target: Path) -> None:
    """Do the same in a folder that cannot move, behind a whole copy of the earlier run."""
    copy = scratch / "earlier"
    for path in own_files(target):
        if (target / path).is_file():
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(target / path, copy / path)
    earlier = copy.rename(target / _earlier_name(target))
    _move_into(scratch / "new", target)
    earlier.rename(copy)


def _earlier_name(target: Path) -> str:
    return f"{target.name}{EARLIER}{secrets.token_hex(3)}"


def _move_into(new: Path, folder: Path) -> None:
    """Move a result's files into a folder, result.json last, since it vouches for the others."""
    with suppress(InputError):  # a damaged record cannot say which files were its own
        for path in sorted(own_files(folder), key=lambda path: path != RECORD):
            (folder / path).unlink(missing_ok=True)
    files = [path.relative_to(new) for path in new.rglob("*") if path.is_file()]
    for path in sorted(files, key=lambda path: path == RECORD):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (new / path).replace(folder / path)


@contextmanager
def _scratch(parent: Path, folder: Path) -> Iterator[Path]:
    try:
        parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(prefix=UNFINISHED, dir=parent) as scratch,
            on_interrupt(lambda: shutil.rmtree(scratch, ignore_errors=True)),
        ):
            yield Path(scratch)
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot write {folder}: {cause}. Free space or change --out.") from error
