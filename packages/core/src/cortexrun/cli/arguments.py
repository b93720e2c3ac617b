"""The commands, and the components whose settings are each one's flags."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from cortexrun import registry
from cortexrun.cli import flags
from cortexrun.commands.leaderboard import Leaderboard
from cortexrun.commands.reproduce import Reproduce
from cortexrun.commands.rerun import Rerun
from cortexrun.commands.sweep import Sweep
from cortexrun.components import Component, flag
from cortexrun.errors import InputError
from cortexrun.senses.sense import senses

OWN_FOLDER: dict[str, Any] = {
    "sweep": Sweep,
    "reproduce": Reproduce,
    "rerun": Rerun,
    "leaderboard": Leaderboard,
}
"""The commands that are not experiments: each writes its `folder()` itself."""


class Output(Component):
    """Where a run goes."""

    name = "output"

    out: str | None = Field(default=None, description="Run folder (None: a new one under runs/).")
    overwrite: bool = Field(default=False, description="Replace the run that --out holds.")


def summaries() -> dict[str, str]:
    """Return every command with its line of help."""
    # Senses come first, and then the commands that build on their runs.
    ordered = senses() | dict(sorted((registry.experiments() | OWN_FOLDER).items()))
    found = {name: kind.summary() for name, kind in ordered.items()}
    return found | {"list": "List the installed experiments, learners, datasets and analyses."}


def base(command: str) -> Any:
    """Return a command's class, before any of its arguments is known."""
    return OWN_FOLDER.get(command) or registry.experiment(command)


def selection(command: str, arguments: list[str]) -> dict[str, str]:
    """Read the few settings, such as `--algo`, that decide which other flags exist."""
    kind = base(command)
    early = flags.Parser(f"cortex-run {command}", add_help=False, allow_abbrev=False)
    selectors = set(getattr(kind, "selectors", ()))
    for name in selectors - set(kind.positional):
        early.add_argument(flag(name), default=argparse.SUPPRESS)
    leading = itertools.takewhile(lambda word: not word.startswith("-"), arguments)
    given = dict(zip(kind.positional, leading, strict=False))
    return {k: x for k, x in given.items() if k in selectors} | vars(
        early.parse_known_args(arguments)[0]
    )


def kinds(command: str, selected: Mapping[str, str]) -> list[type[Component]]:
    """Return the components whose settings are a command's flags."""
    if command in OWN_FOLDER:
        return [OWN_FOLDER[command]]
    return [registry.experiment(command).specialise(selected), Output]


def settings(command: str, arguments: list[str]) -> dict[str, Any]:
    """Return the settings that a command's arguments give."""
    kind, selected = base(command), selection(command, arguments)
    selectors = getattr(kind, "selectors", ())
    wanted = [name for name in kind.positional if name in selectors and name not in selected]
    if wanted and not {"-h", "--help"} & set(arguments):
        raise InputError(
            f"Give {wanted[0].upper()} before any flag. See `cortex-run {command} --help`."
        )
    prog = f"cortex-run {command}"
    return flags.parse(prog, kinds(command, selected), kind.positional, arguments)
