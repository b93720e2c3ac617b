"""A sweep's plan, and the experiments that it stands for."""

from __future__ import annotations

import itertools
import json
import math
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError, field_validator

from cortexrun import registry
from cortexrun.components import as_fields
from cortexrun.errors import InputError
from cortexrun.figures import Data
from cortexrun.files import read_bytes
from cortexrun.interfaces.experiment import Experiment

MAX_MODELS = 1_000_000
MAX_BYTES = 10 * 2**20


class Selection(Data):
    """How the winners of a sense's sweep are chosen and scored again."""

    fresh_seeds: int = Field(default=3, ge=0, le=1000)
    at_least: float | None = None
    """The least sanity score, such as the share of Gabor-like units, that a winner must have."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Changes for the fresh runs, such as other `data`."""


class Plan(Data):
    """An experiment, its fixed settings, and a grid of lists. Keys are spelt as flags or fields."""

    experiment: str
    settings: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, list[Any]] = Field(default_factory=dict)
    points: list[dict[str, Any]] = Field(default_factory=lambda: [dict[str, Any]()], min_length=1)
    """Settings that go together. The grid is run at each of them."""
    selection: Selection = Field(default_factory=Selection)

    @field_validator("settings", "grid")
    @classmethod
    def _respell(cls, table: dict[str, Any]) -> dict[str, Any]:
        fields = as_fields(table)
        if len(fields) < len(table):
            raise ValueError("one setting is there twice, spelt with - and with _")
        return fields

    @classmethod
    def read(cls, source: str | Path | Mapping[str, Any]) -> Plan:
        """Read a sweep file, or a mapping of the same form."""
        return read_toml(
            cls, source, "A sweep has `experiment`, fixed [settings] and a [grid] of lists."
        )

    def expand(self) -> Iterator[tuple[dict[str, Any], Experiment]]:
        """Yield each distinct grid point with its experiment.

        A setting that only some learners have, such as `penalty`, is applied to those alone.
        """
        self._check()
        base = registry.experiment(self.experiment)
        points = [
            as_fields(point) | dict(zip(self.grid, values, strict=True))
            for point in self.points
            for values in itertools.product(*self.grid.values())
        ]
        kinds = [base.specialise(self.settings | point) for point in points]
        known = {name for kind in set(kinds) for name in kind.model_fields}
        seen = set()
        for point, kind in zip(points, kinds, strict=True):
            others = known - kind.model_fields.keys()
            given = {k: x for k, x in (self.settings | point).items() if k not in others}
            experiment = kind.build(given)
            settings = experiment.settings()
            if (identity := json.dumps(settings)) not in seen:
                seen.add(identity)
                yield {name: settings[name] for name in point if name in settings}, experiment

    def _check(self) -> None:
        fixed = self.settings.keys() | {name for x in self.points for name in as_fields(x)}
        if twice := sorted(fixed & self.grid.keys()):
            raise InputError(f"The sweep has {twice[0]} both fixed and in its [grid]. Remove one.")
        if empty := [name for name, values in self.grid.items() if not values]:
            raise InputError(f"The sweep's [grid] gives no values for {empty[0]}. Add some.")
        size = len(self.points) * math.prod(map(len, self.grid.values()))
        if size > MAX_MODELS:
            raise InputError(f"The sweep has {size:,} models; the limit is {MAX_MODELS:,}.")


def read_toml[Read: BaseModel](
    kind: type[Read], source: str | Path | Mapping[str, Any], form: str
) -> Read:
    """Validate a TOML file, or a mapping of the same form. `form` tells a user what it holds."""
    name = "The settings" if isinstance(source, Mapping) else str(source)
    content = b"" if isinstance(source, Mapping) else read_bytes(Path(source), MAX_BYTES)
    try:
        if not isinstance(source, Mapping):
            source = tomllib.loads(content.decode("utf-8-sig"))
            _refuse_escapes(source)
        return kind.model_validate(source)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, x['loc']))}: {x['msg']}" for x in error.errors()]
        raise InputError(f"{name}: {'; '.join(problems)}. {form}") from None
    except ValueError as error:
        raise InputError(
            f"Cannot read {name}: {error}. The file must be TOML in UTF-8, with Windows paths in "
            "'single quotes'."
        ) from error


def _refuse_escapes(value: object) -> None:
    r"""Refuse text such as "D:\new", in which TOML has taken \n for a line break."""
    if isinstance(value, str) and any(character < " " for character in value):
        raise ValueError(f"a backslash has made a control character in {value!r}")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _refuse_escapes(item)
