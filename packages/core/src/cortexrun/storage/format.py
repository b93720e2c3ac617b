"""The files of a run folder: result.json, and the tables and arrays that it lists."""

from __future__ import annotations

import glob
import json
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any

from pydantic_core import PydanticSerializationError

from cortexrun.errors import InputError
from cortexrun.figures import Data, Figure, FileName
from cortexrun.findings import Findings, Score, Source, Table
from cortexrun.lazy import np
from cortexrun.support.added_settings import completed
from cortexrun.tables import read_table, text_columns, write_table

FORMAT = 1
RECORD = Path("result.json")
MODEL = Path("model.safetensors")
REQUEST = Path("request.json")
EARLIER = ".earlier-"
"""Follows a folder's name in that of the run which `--overwrite` is replacing."""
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


class Record(Data):
    """The content of result.json."""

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


def write_findings(
    findings: Findings, folder: Path, *, model: bool, children: Sequence[str]
) -> None:
    """Write the tables, the arrays and result.json, which also lists a model and inner runs."""
    from safetensors.numpy import save as serialise

    record = Record(
        format=FORMAT,
        **{name: getattr(findings, name) for name in _PLAIN},
        tables={
            name: _TableEntry(
                title=x.title,
                caption=x.caption,
                section=x.section,
                rows=len(x.rows),
                text_columns=text_columns(x.rows),
            )
            for name, x in findings.tables.items()
        },
        arrays=list(findings.arrays),
        tensors=list(findings.tensors),
        model=model,
        children=list(children),
    )
    for name, table in findings.tables.items():
        write_table(table.rows, folder / f"{name}.csv")
    for name, array in findings.arrays.items():
        np.save(folder / f"{name}.npy", array, allow_pickle=False)
    for name, tensors in findings.tensors.items():
        arrays = {key: np.asarray(x, order="C") for key, x in tensors.items()}
        (folder / f"{name}.safetensors").write_bytes(serialise(arrays))
    (folder / RECORD).write_text(_as_json(record) + "\n", encoding="utf-8")


def _as_json(record: Record) -> str:
    try:
        return record.model_dump_json(indent=1)
    except PydanticSerializationError:
        # It holds a file name that is not UTF-8, which only Python's slower encoder can escape.
        with_nulls = json.loads(json.dumps(record.model_dump()), parse_constant=lambda _: None)
        return json.dumps(with_nulls, indent=1)


def read_record(folder: Path) -> Record:
    """Read a folder's result.json."""
    path = folder / RECORD
    if not path.is_file():
        hint = whereabouts(folder)
        if (folder / REQUEST).is_file():
            hint = " Repeat the command that began it, to finish it."
        raise InputError(f"{folder} is not a finished run: it has no result.json.{hint}")
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] <= FORMAT:
            return Record.model_validate(stored)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}. Restore it, or delete {folder}.") from error
    raise InputError(f"{path} has format {stored['format']}. Upgrade cortex-run to open it.")


def read_findings(folder: Path, record: Record) -> Findings:
    """Read the tables and arrays that a folder's record lists."""
    from safetensors import SafetensorError
    from safetensors.numpy import load

    try:
        findings = Findings(
            **{name: getattr(record, name) for name in _PLAIN},
            tables={k: _table(folder / f"{k}.csv", x) for k, x in record.tables.items()},
            arrays={name: _array(folder / f"{name}.npy") for name in record.arrays},
            tensors={x: load((folder / f"{x}.safetensors").read_bytes()) for x in record.tensors},
        )
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, TokenError, SafetensorError) as error:
        raise InputError(f"{folder} is damaged: {error}. Restore it or run it again.") from error
    findings.settings = completed(findings.settings)
    return findings


def own_files(folder: Path) -> set[Path]:
    """Return the files that a run wrote, relative to its folder."""
    record = read_record(folder)
    names = [
        "report.html",
        *(f"{name}.csv" for name in record.tables),
        *(f"{name}.npy" for name in record.arrays),
        *(f"{name}.safetensors" for name in record.tensors),
        *(f"figures/{x.name}.{kind}" for x in record.figures for kind in ("csv", "pdf", "svg")),
    ]
    children = [name for name in record.children if (folder / name / RECORD).is_file()]
    inner = (name / path for name in children for path in own_files(folder / name))
    return {RECORD, MODEL, *map(Path, names), *inner}


def whereabouts(folder: Path) -> str:
    """Say where a killed `--overwrite` left the earlier run, if one did: beside it or within."""
    target = folder.resolve()
    pattern = f"{glob.escape(target.name)}{EARLIER}*"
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
