"""Command-line flags, derived from components' fields."""

from __future__ import annotations

import argparse
import types
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NoReturn, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from cortexrun.components import Component, flag
from cortexrun.errors import InputError


class Parser(argparse.ArgumentParser):
    """A parser whose errors are one line, with no usage before it."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def add(
    parser: argparse.ArgumentParser, kinds: Sequence[type[Component]], positional: Sequence[str]
) -> list[argparse.Action]:
    """Give a parser an argument for each of the components' settings."""
    actions = []
    for name, info in fields(kinds).items():
        found = options(info)
        found |= (
            {"metavar": name.upper()} if name in positional else {"required": info.is_required()}
        )
        actions.append(parser.add_argument(name if name in positional else flag(name), **found))
    return actions


def parse(
    command: str, kinds: Sequence[type[Component]], positional: Sequence[str], arguments: list[str]
) -> dict[str, Any]:
    """Return the settings that the arguments give, and only those.

    They stay text, so that the command, Python calls and sweep files meet the same validation.
    """
    usage = " ".join(["%(prog)s", *map(str.upper, positional), "[FLAGS]"])
    parser = Parser(command, usage, description=kinds[0].summary(), allow_abbrev=False)
    add(parser, kinds, positional)
    given, infos = vars(parser.parse_args(arguments)), fields(kinds)
    for name, value in given.items():
        optional = type(None) in _alternatives(infos[name].annotation)
        if optional and value in ("None", "none", ["None"], ["none"]):
            given[name] = None
    return given


def fields(kinds: Sequence[type[Component]]) -> dict[str, FieldInfo]:
    """Return the settings of all the components."""
    return {name: info for kind in kinds for name, info in kind.model_fields.items()}


def _alternatives(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, types.UnionType):
        return [kind for option in get_args(annotation) for kind in _alternatives(option)]
    return [annotation]


def default(info: FieldInfo) -> str:
    """Spell a setting's default as it would be typed, or nothing if it has none."""
    value = "" if info.is_required() else info.get_default(call_default_factory=True)
    return " ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def options(info: FieldInfo) -> dict[str, Any]:
    """Return a setting's keywords for `add_argument`."""
    kind, shown = _alternatives(info.annotation)[0], default(info)
    description = (info.description or "") + (f" Default: {shown}." if shown else "")
    found: dict[str, Any] = {"default": argparse.SUPPRESS, "help": description.replace("%", "%%")}
    if kind is bool:
        return found | {"action": argparse.BooleanOptionalAction}
    if get_origin(kind) in (tuple, list):
        found |= {"nargs": "+", "action": "extend"}
    if named := choices(info):
        return found | {"metavar": "|".join(named), "type": lambda x: named.get(x, x)}
    return found | {"metavar": {int: "N", float: "X"}.get(_item(info), "TEXT")}


def choices(info: FieldInfo) -> dict[str, Any]:
    """Return the values that a setting is limited to, if it is, by their spelling."""
    kind = _item(info)
    return {str(x): x for x in get_args(kind)} if get_origin(kind) is Literal else {}


def _item(info: FieldInfo) -> Any:
    kind = _alternatives(info.annotation)[0]
    return _alternatives(get_args(kind)[0])[0] if get_origin(kind) in (tuple, list) else kind
