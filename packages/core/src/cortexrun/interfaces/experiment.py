"""Experiments: each is a subcommand, a sweep target and perhaps a section of `reproduce`."""

from __future__ import annotations

import secrets
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field

from cortexrun import hardware, registry
from cortexrun.components import Component, as_fields, flag
from cortexrun.errors import InputError
from cortexrun.files import user_path
from cortexrun.findings import Source
from cortexrun.results import Result, save_or_rescue
from cortexrun.storage.atomic import require_free
from cortexrun.support.user_code import names_code


def _as_names(value: Any) -> Any:
    items = [value] if isinstance(value, str | Path) else value
    if not isinstance(items, list | tuple):
        return items
    return [str(item) if isinstance(item, Path) else item for item in items]


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]
"""One or several paths or names."""
File = Annotated[str, BeforeValidator(lambda x: str(x) if isinstance(x, Path) else x)]
CellsFile = Annotated[
    File | None,
    Field(
        description="CSV of your own cells, with columns named as in units.csv, to score against."
    ),
]
Seed = Annotated[int, Field(ge=0, lt=2**32, description="Seed of every random draw.")]
Half = Annotated[
    Literal["both", "odd", "even"],
    Field(
        description="Use every other file of each corpus: choose settings on one half, report on "
        "the other."
    ),
]
Trust = Annotated[bool, Field(description="Run the Python files that the stored settings name.")]
Device = Annotated[
    Literal["auto", "cpu", "cuda"], Field(description="Where to compute; auto prefers CUDA.")
]


def keyed_data(entries: Sequence[str], keys: Sequence[str]) -> dict[str, list[str]]:
    """Return the corpora that `--data KEY=PATH` flags give for each key."""
    data: dict[str, list[str]] = {}
    for entry in entries:
        key, _, source = entry.partition("=")
        if key not in keys or not source:
            raise InputError(f"--data {entry}: give KEY=PATH, where KEY is {' or '.join(keys)}.")
        data.setdefault(key, []).append(source)
    return data


@dataclass(frozen=True)
class Reproduction:
    """A request to reproduce a paper.

    `work` is a folder of this section's own that survives a kill: keep sweeps there.
    `data` holds the `--data KEY=PATH` flags; `seeds` is None unless the user chose a number.
    """

    work: Path
    quick: bool = False
    data: Mapping[str, Sequence[str]] = field(default_factory=dict)
    seeds: int | None = None
    device: str = "auto"


class Experiment(Component):
    """A command, for the shell and for `cortexrun.run`. Its fields are its flags."""

    positional: ClassVar[tuple[str, ...]] = ()
    """Settings given without a flag."""
    selectors: ClassVar[tuple[str, ...]] = ()
    """Settings that `specialise` reads, since they decide which others exist."""
    paper: ClassVar[str]
    """Set it to the paper to whose `reproduce` this experiment adds a section."""
    data_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of `reproduce --data KEY=PATH` that this section reads."""
    small: ClassVar[Mapping[str, Any] | None] = None
    """Settings for a run of a second or two, with which the conformance kit tries it."""

    @classmethod
    def listing(cls) -> tuple[str, str]:
        return "experiments", cls.name

    @classmethod
    def specialise(cls, given: Mapping[str, Any]) -> type[Self]:
        """Return the class with all the settings and defaults that follow from the selectors."""
        return cls

    @abstractmethod
    def run(self) -> Result:
        """Do the work. The caller adds the settings and versions, and saves the result."""

    def perform(self, out: str | Path | None = None, *, overwrite: bool = False) -> Result:
        """Run it in full precision, and save the result if `out` names a folder."""
        with hardware.full_precision():
            if out is None:
                return self.stamped(self.run())
            return self.run_into(user_path(out), overwrite=overwrite)

    def run_into(self, folder: Path, *, overwrite: bool) -> Result:
        """Run it, and save the result in a folder that was found free before the work began."""
        require_free(folder, overwrite=overwrite)
        result = self.stamped(self.run())
        save_or_rescue(result, folder, overwrite=overwrite)
        return result

    def stamped(self, result: Result) -> Result:
        """Record on a result the settings and the versions that made it."""
        result.settings = {"experiment": self.name, **self.settings()}
        result.versions = registry.versions() | result.versions
        result.guard_model()
        return result

    def default_folder(self) -> Path:
        """Name the folder for a command with no `--out`. No two runs share it."""
        return Path("runs", f"{self.name}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}")

    def sources(self) -> list[Source]:
        """Return the inputs with their checksums, so that a sweep notices when they change."""
        return []

    def code(self) -> list[type]:
        """Return classes from the packages whose code decides the result."""
        return [type(self)]

    def inputs(self) -> Any:
        """Return JSON data that is equal for experiments whose sources are the same."""
        return self.settings()

    def batch(self) -> Any:
        """Return JSON data that is equal for the experiments that should share work in a sweep."""
        return self.settings()

    def pool(self) -> Any:
        """Return JSON data that is equal for the batches that `run_batch` should get together."""
        return self.batch()

    @classmethod
    def run_batch(cls, experiments: Sequence[Self]) -> Iterator[tuple[int, Result | Exception]]:
        """Yield each experiment's index with its result, or its failure, as it finishes."""
        for index, experiment in enumerate(experiments):
            try:
                yield index, experiment.run()
            except Exception as error:
                yield index, error

    @classmethod
    def reproduce(cls, request: Reproduction) -> Result:
        """Return this experiment's section of its paper."""
        raise NotImplementedError


def build(name: str, settings: Mapping[str, Any]) -> Experiment:
    """Return the named experiment with these settings, keyed as flags or as fields."""
    given = as_fields(settings)
    return registry.experiment(name).specialise(given).build(given)


def sections() -> dict[str, list[type[Experiment]]]:
    """Return, for each paper, the installed experiments that add a section to its reproduction."""
    found: dict[str, list[type[Experiment]]] = {}
    # A section that reads no data of its own builds on the others, so it comes after them.
    for kind in sorted(registry.experiments().values(), key=lambda x: (not x.data_keys, x.name)):
        if paper := getattr(kind, "paper", None):
            found.setdefault(paper, []).append(kind)
    return {paper: kinds for paper, kinds in found.items() if kinds[0].data_keys}


def refuse_code(folder: str, stored: Mapping[str, Any]) -> None:
    """Raise an error that asks for `--trust` if a folder's stored settings name a Python file."""
    for name, value in stored.items():
        if names_code(value):
            raise InputError(
                f"{folder} was made with {flag(name)} {value}, so running it again runs that "
                "file. Read it, then add --trust."
            )
