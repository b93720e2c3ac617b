"""The commands, and the components whose settings are each one's flags."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from cortexrun import registry
from cortexrun.cli import flags
from cortexrun.components import Component, flag
from cortexrun.errors import InputError
from cortexrun.senses.sense import senses


class Output(Component):
    """Where a run goes."""

    name = "output"

    out: str | None = Field(
        default=None,
        description="Folder to write (None: one under runs/). A command of many models resumes it.",
    )
    overwrite: bool = Field(
        default=False,
        description="Replace the results that --out holds. Unchanged models there are reused.",
    )


def summaries() -> dict[str, str]:
    """Return every command with its line of help."""
    # Senses come first, and then the commands that build on their runs.
    ordered = senses() | dict(sorted(registry.experiments().items()))
    found = {name: kind.summary() for name, kind in ordered.items()}
    return found | {"list": "List the installed experiments, learners, datasets and analyses."}


def selection(command: str, arguments: list[str]) -> dict[str, str]:
    """Read the few settings, such as `--algo`, that decide which other flags exist."""
    kind = registry.experiment(command)
    early = flags.Parser(f"cortex-run {command}", add_help=False, allow_abbrev=False)
    selectors = set(kind.selectors)
    for name in selectors - set(kind.positional):
        early.add_argument(flag(name), default=argparse.SUPPRESS)
    leading = itertools.takewhile(lambda word: not word.startswith("-"), arguments)
    given = dict(zip(kind.positional, leading, strict=False))
    return {k: x for k, x in given.items() if k in selectors} | vars(
        early.parse_known_args(arguments)[0]
    )


def flag_owners(command: str, selected: Mapping[str, str]) -> list[type[Component]]:
    """Return the components whose settings are a command's flags."""
    return [registry.experiment(command).specialise(selected), Output]


def given_settings(command: str, arguments: list[str]) -> dict[str, Any]:
    """Return the settings that a command's arguments give."""
    kind, selected = registry.experiment(command), selection(command, arguments)
    wanted = [name for name in kind.positional if name in kind.selectors and name not in selected]
    if wanted and not {"-h", "--help"} & set(arguments):
        raise InputError(
            f"Give {wanted[0].upper()} before any flag. See `cortex-run {command} --help`."
        )
    prog = f"cortex-run {command}"
    return flags.parse(prog, flag_owners(command, selected), kind.positional, arguments)
