"""Run folders, which appear whole or not at all."""

from __future__ import annotations

import glob
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError
from typing import Any

from cortexrun.errors import InputError
from cortexrun.figures import Data, Figure, FileName
from cortexrun.interfaces.records import reopened
from cortexrun.lazy import np
from cortexrun.learners.model import Model
from cortexrun.results import Result, Score, Source, Table, timed
from cortexrun.support.cache import UNFINISHED, cache_folder, remove_abandoned
from cortexrun.support.interrupts import on_interrupt
from cortexrun.tables import read_table, text_columns, write_table

FORMAT = 1
_EARLIER = ".earlier-"
_DESKTOP_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")
_RECORD = Path("result.json")
_PLAIN = (
    *("title", "settings", "data", "versions", "device", "metrics", "seconds", "warnings"),
    *("notes", "scores", "score_key", "citations", "geometry", "figures"),
)


class _TableEntry(Data):
    title: str
    caption: str
    section: str
    rows: int
    text_columns: list[str]


class _Record(Data):
    """result.json."""

    format: int
    title: str
    settings: dict[str, Any]
    data: list[Source]
    versions: dict[str, str]
    device: str
    metrics: dict[str, float]
    seconds: dict[str, float]
    warnings: list[str]
    notes: list[str]
    scores: list[Score]
    score_key: str
    citations: list[str]
    geometry: dict[str, Any]
    tables: dict[FileName, _TableEntry]
    arrays: list[FileName]
    tensors: list[FileName]
    model: bool
    children: list[FileName]
    figures: list[Figure]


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
    if not (folder / _RECORD).is_file():
        raise InputError(
            f"--out {folder} holds other files. Give a new or empty folder.{_whereabouts(folder)}"
        )
    if not overwrite:
        raise InputError(
            f"--out {folder} holds earlier results. Give a new folder, or --overwrite."
        )
    present = {x.relative_to(folder) for x in folder.rglob("*") if not x.is_dir()}
    if strangers := sorted(str(x) for x in present - _files(folder) if not _is_litter(x)):
        raise InputError(
            f"--overwrite would delete {', '.join(strangers[:5])} from {folder}, which no run "
            "wrote. Move them, or give a new folder."
        )


def save(result: Result, folder: Path, *, overwrite: bool = False, report: bool = True) -> Path:
    """Write a result beside its folder, then move it into place."""
    require_free(folder, overwrite=overwrite)
    target = folder.resolve()
    # These cannot be replaced, or would leave a shell in a deleted folder.
    fixed = target.is_dir() and (
        target.samefile(os.curdir)
        or os.path.ismount(target)
        or not os.access(target.parent, os.W_OK)
    )
    with _scratch(target if fixed else target.parent, folder) as scratch:
        _write(result, scratch / "new", report=report)
        require_free(folder, overwrite=overwrite)  # another run may have finished meanwhile
        if overwrite and (target / _RECORD).exists():
            (_swap_files if fixed else _swap)(scratch, target)
        elif fixed:
            _move_into(scratch / "new", target)
        else:
            for name in _DESKTOP_FILES:
                (target / name).unlink(missing_ok=True)
            (scratch / "new").replace(target)  # fails if another run has just arrived
    return folder


def save_or_rescue(result: Result, folder: Path, *, overwrite: bool = False) -> None:
    """Save a result that took work. If that fails, keep it elsewhere and say where."""
    try:
        save(result, folder, overwrite=overwrite)
    except Exception as error:
        # Any other error comes from drawing, and would only come again.
        drawable = isinstance(error, InputError)
        cause = str(error) if drawable else f"The report could not be drawn: {error!r}."
        name = f"{folder.name or 'run'}-rescued-{secrets.token_hex(3)}"
        for place in (folder.parent, cache_folder() / "rescued", Path(tempfile.gettempdir())):
            try:
                kept = save(result, place / name, report=drawable)
            except InputError:
                continue
            raise InputError(f"{cause} The finished result is in {kept}.") from error
        raise
    remove_abandoned(folder.parent)


def save_into(result: Result, folder: Path, *, report: bool = True) -> None:
    """Write a result into a folder of resumable work, in place of the summary that was there."""
    with _scratch(folder, folder) as scratch:
        _write(result, scratch / "new", report=report)
        _move_into(scratch / "new", folder)


def write_whole(path: Path, text: str) -> None:
    """Write a text file that is never seen half written."""
    with _scratch(path.parent, path) as scratch:
        (scratch / path.name).write_text(text, encoding="utf-8")
        (scratch / path.name).replace(path)


def load(folder: Path) -> Result:
    """Read a run folder. No code in it is run."""
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    record = _read(folder)
    try:
        result = Result(
            **{name: getattr(record, name) for name in _PLAIN},
            tables={k: _table(folder / f"{k}.csv", x) for k, x in record.tables.items()},
            arrays={name: _array(folder / f"{name}.npy") for name in record.arrays},
            tensors={name: load_file(folder / f"{name}.safetensors") for name in record.tensors},
            model=Model.load(folder / "model.safetensors") if record.model else None,
            children={name: load(folder / name) for name in record.children},
        )
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, TokenError, SafetensorError) as error:
        raise InputError(f"{folder} is damaged: {error}. Restore it or run it again.") from error
    result.settings = reopened(result.settings)
    return result


def _read(folder: Path) -> _Record:
    path = folder / "result.json"
    if not path.is_file():
        hint = _whereabouts(folder)
        if (folder / "request.json").is_file():
            hint = " Repeat the command that began it, to finish it."
        raise InputError(f"{folder} is not a finished run: it has no result.json.{hint}")
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] <= FORMAT:
            return _Record.model_validate(stored)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}. Restore it, or delete {folder}.") from error
    raise InputError(f"{path} has format {stored['format']}. Upgrade cortex-run to open it.")


def _whereabouts(folder: Path) -> str:
    """Say where a killed `--overwrite` left the earlier run, if one did: beside it or within."""
    target = folder.resolve()
    pattern = f"{glob.escape(target.name)}{_EARLIER}*"
    found = [*target.parent.glob(pattern), *target.glob(pattern)]
    return f" The run that --overwrite was replacing is in {found[0]}." if found else ""


def _array(path: Path) -> np.ndarray:
    # Mapping checks the header against the file's size, and cannot unpickle.
    return np.array(np.lib.format.open_memmap(path, mode="r"))


def _table(path: Path, entry: _TableEntry) -> Table:
    rows = read_table(path, entry.text_columns)
    if len(rows) != entry.rows:
        raise ValueError(f"{path.name} has {len(rows)} rows, not {entry.rows}")
    if len(rows) and not (path.read_bytes().endswith(b"\n") and {*entry.text_columns} <= {*rows}):
        raise ValueError(f"{path.name} was cut short, or saved again by another program")
    return Table(rows, entry.title, entry.caption, entry.section)


def _is_litter(path: Path) -> bool:
    return path.name in _DESKTOP_FILES or path.parts[0].startswith(UNFINISHED)


def _files(folder: Path) -> set[Path]:
    """Return the files that a run wrote, relative to its folder."""
    record = _read(folder)
    names = [
        *("result.json", "report.html", "model.safetensors"),
        *(f"{name}.csv" for name in record.tables),
        *(f"{name}.npy" for name in record.arrays),
        *(f"{name}.safetensors" for name in record.tensors),
        *(f"figures/{x.name}.{kind}" for x in record.figures for kind in ("csv", "pdf", "svg")),
    ]
    children = [name for name in record.children if (folder / name / _RECORD).is_file()]
    return {
        *map(Path, names),
        *(name / path for name in children for path in _files(folder / name)),
    }


def _write(result: Result, folder: Path, *, report: bool) -> None:
    from safetensors.numpy import save as serialise

    record = _Record(
        format=FORMAT,
        **{name: getattr(result, name) for name in _PLAIN},
        tables={
            name: _TableEntry(
                title=x.title,
                caption=x.caption,
                section=x.section,
                rows=len(x.rows),
                text_columns=text_columns(x.rows),
            )
            for name, x in result.tables.items()
        },
        arrays=list(result.arrays),
        tensors=list(result.tensors),
        model=result.model is not None,
        children=list(result.children),
    )
    folder.mkdir()
    for name, table in result.tables.items():
        write_table(table.rows, folder / f"{name}.csv")
    for name, array in result.arrays.items():
        np.save(folder / f"{name}.npy", array, allow_pickle=False)
    for name, tensors in result.tensors.items():
        arrays = {key: np.asarray(x, order="C") for key, x in tensors.items()}
        (folder / f"{name}.safetensors").write_bytes(serialise(arrays))
    if result.model:
        result.model.save(folder / "model.safetensors")
    for name, child in result.children.items():
        _write(child, folder / name, report=report)
    if report:
        from cortexrun.reports.html import write_report

        record.seconds.pop("report", None)
        with timed(record.seconds, "report"):
            write_report(result, folder)
    # Figures hold long lists of numbers, so they go last and on one line.
    head = record.model_dump_json(indent=1, exclude={"figures"}).removesuffix("\n}")
    tail = record.model_dump_json(include={"figures"}).removeprefix("{")
    (folder / "result.json").write_text(f"{head},\n {tail}\n", encoding="utf-8")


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
    for path in _files(target):
        if (target / path).is_file():
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(target / path, copy / path)
    earlier = copy.rename(target / _earlier_name(target))
    _move_into(scratch / "new", target)
    earlier.rename(copy)


def _earlier_name(target: Path) -> str:
    return f"{target.name}{_EARLIER}{secrets.token_hex(3)}"


def _move_into(new: Path, folder: Path) -> None:
    """Move a result's files into a folder, result.json last, since it vouches for the others."""
    with suppress(InputError):  # a damaged record cannot say which files were its own
        for path in sorted(_files(folder), key=lambda path: path != _RECORD):
            (folder / path).unlink(missing_ok=True)
    files = [path.relative_to(new) for path in new.rglob("*") if path.is_file()]
    for path in sorted(files, key=lambda path: path == _RECORD):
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
