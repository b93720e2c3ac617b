"""Experiments: each is a subcommand, a sweep target and perhaps a section of `reproduce`."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field

from cortexrun.components import Component
from cortexrun.errors import InputError
from cortexrun.results import Result, Source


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
    """A whole job. Its fields are flat: they are the subcommand's flags."""

    positional: ClassVar[tuple[str, ...]] = ()
    """Settings given without a flag."""
    selectors: ClassVar[tuple[str, ...]] = ()
    """Settings that `specialise` reads, since they decide which others exist."""
    paper: ClassVar[str | None] = None
    """The paper to whose `reproduce` this experiment adds a section."""
    data_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of `reproduce --data KEY=PATH` that this section reads."""

    @classmethod
    def specialise(cls, given: Mapping[str, Any]) -> type[Self]:
        """Return the class with all the settings and defaults that follow from the selectors."""
        return cls

    @abstractmethod
    def run(self) -> Result:
        """Do the work. The caller adds the settings and versions, and saves the result."""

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
