"""Completion in the shell, by argcomplete, of commands, flags and their values."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Iterable
from functools import partial
from typing import Any

import argcomplete
from argcomplete.completers import FilesCompleter
from argcomplete.lexers import split_line

from cortexrun import registry
from cortexrun.cli import flags
from cortexrun.cli.arguments import flag_owners, selection, summaries
from cortexrun.components import Component
from cortexrun.errors import InputError
from cortexrun.interfaces.experiment import sections
from cortexrun.senses.sense import senses
from cortexrun.support.user_code import file_of


def complete() -> None:
    """Answer the shell, and exit. The words typed so far decide which flags there are."""
    words = split_line(os.environ["COMP_LINE"], int(os.environ["COMP_POINT"]))[3]
    typed, *arguments = words[1:] or [""]
    parser = argparse.ArgumentParser()
    parser.add_argument("--version", action="store_true", help="Print the plugins' versions.")
    choices = parser.add_subparsers()
    for name, summary in summaries().items():
        command = choices.add_parser(name, help=summary.replace("%", "%%"), allow_abbrev=False)
        if name == typed != "list":
            kinds = _kinds(name, arguments)
            for action in flags.add(command, kinds, registry.experiment(name).positional):
                action.completer = partial(_values, kinds, action.dest)  # type: ignore[attr-defined]
    argcomplete.autocomplete(parser, always_complete_options=False)


def _kinds(command: str, arguments: list[str]) -> list[type[Component]]:
    # The last word may be a flag whose value is still being typed.
    for words in (arguments, arguments[:-1]):
        with contextlib.suppress(InputError):
            selected = selection(command, words)
            # A key press must not run the user's file.
            return flag_owners(command, {k: x for k, x in selected.items() if not file_of(x)})
    return flag_owners(command, {})


def _values(kinds: list[type[Component]], name: str, prefix: str, **_: Any) -> list[str]:
    info = flags.fields(kinds)[name]
    if choices := flags.choices(info):
        return list(choices)
    names = [*_installed(kinds[0], name), *map(str, info.examples or ())]
    if flags.options(info).get("metavar") != "TEXT" or (names and name in _NEVER_FILES):
        return names
    # Files are offered beside a few names, but would bury those of the learners.
    if name == "algo" and any(x.startswith(prefix) for x in names):
        return names
    return [*names, *FilesCompleter()(prefix)]


_NEVER_FILES = ("preset", "sense", "paper")


def _installed(kind: type[Component], name: str) -> Iterable[str]:
    """Return the values of a setting that depend on which plugins there are."""
    own = [senses()[kind.name]] if kind.name in senses() else list(senses().values())
    match name:
        case "algo":
            return registry.learners()
        case "sense":
            return senses()
        case "preset":
            return {preset for sense in own for preset in sense.presets}
        case "paper":
            return sections()
        case "data" if kind.name in senses():
            return own[0].dataset.names
    return ()
