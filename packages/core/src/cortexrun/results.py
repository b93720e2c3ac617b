"""A result: findings with their model and inner runs, and the run folder that holds them."""

from __future__ import annotations

import itertools
import secrets
import tempfile
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from cortexrun.errors import InputError
from cortexrun.findings import Findings, timed
from cortexrun.learners.model import Model
from cortexrun.storage import atomic
from cortexrun.storage.format import MODEL, read_findings, read_record, write_findings
from cortexrun.support.cache import cache_folder, remove_abandoned


@dataclass(repr=False)
class Result(Findings):
    """All that an experiment found, with the `model` that it fitted.

    `children` are saved as run folders inside this one.
    """

    model: Model | None = None
    children: dict[str, Result] = field(default_factory=dict)

    def _repr_html_(self) -> str:
        from cortexrun.reports.html import result_html

        return result_html(self)

    def save(self, folder: str | Path, *, overwrite: bool = False, report: bool = True) -> Path:
        """Write the run folder, which appears whole or not at all, and return its path."""
        folder = Path(folder).expanduser()
        atomic.publish(partial(_write, self, report=report), folder, overwrite=overwrite)
        return folder


def load(folder: str | Path) -> Result:
    """Open a run folder. No code in it is run."""
    folder = Path(folder).expanduser()
    record = read_record(folder)
    return Result(
        **vars(read_findings(folder, record)),
        model=Model.load(folder / MODEL) if record.model else None,
        children={name: load(folder / name) for name in record.children},
    )


def save_or_rescue(result: Result, folder: Path, *, overwrite: bool = False) -> None:
    """Save a result that took work. If that fails, keep it elsewhere and say where."""
    try:
        result.save(folder, overwrite=overwrite)
    except Exception as error:
        # Any other error comes from drawing, and would only come again.
        drawable = isinstance(error, InputError)
        cause = str(error) if drawable else f"The report could not be drawn: {error!r}."
        name = f"{folder.name or 'run'}-rescued-{secrets.token_hex(3)}"
        places = folder.parent, cache_folder() / "rescued", Path(tempfile.gettempdir())
        # A disk with no room for the figures may still have room for the numbers.
        for report, place in itertools.product([True, False] if drawable else [False], places):
            try:
                kept = result.save(place / name, report=report)
            except InputError:
                continue
            raise InputError(f"{cause} The finished result is in {kept}.") from error
        raise
    remove_abandoned(folder.parent)


def save_into(result: Result, folder: Path, *, report: bool = True) -> None:
    """Write a result into a folder of resumable work, in place of the summary that was there."""
    atomic.publish_into(partial(_write, result, report=report), folder)


def _write(result: Result, folder: Path, *, report: bool) -> None:
    folder.mkdir()
    if result.model:
        result.model.save(folder / MODEL)
    for name, child in result.children.items():
        _write(child, folder / name, report=report)
    drawing: dict[str, float] = {}
    if report:
        from cortexrun.reports.html import write_report

        with timed(drawing, "report"):
            write_report(result, folder)
    result = replace(result, seconds=result.seconds | drawing)
    write_findings(result, folder, model=bool(result.model), children=list(result.children))
