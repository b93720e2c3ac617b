"""From users' settings to an experiment, and from its findings to a record that reruns it."""

from __future__ import annotations

import contextlib
import json
import platform
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic_core import to_jsonable_python

from cortexrun import registry
from cortexrun.components import as_fields, flag
from cortexrun.errors import InputError
from cortexrun.interfaces.experiment import Experiment
from cortexrun.results import Result
from cortexrun.support.user_code import names_code


def build(name: str, settings: Mapping[str, Any]) -> Experiment:
    """Return the named experiment with these settings, keyed as flags or as fields."""
    given = as_fields(settings)
    return registry.experiment(name).specialise(given).build(given)


def completed(name: str, stored: Mapping[str, Any], *, run_code: bool = True) -> dict[str, Any]:
    """Return stored settings, with those that have been added since.

    Each takes the default that its class declares, which is how things were before it existed; a
    preset's may not be. Unless `run_code`, settings that only a user's file reveals are left out.
    """
    given = dict(stored)
    if not run_code:
        given = {key: x for key, x in stored.items() if not names_code(x)}
        if "algo" in stored.keys() - given.keys():
            given["algo"] = "random"  # it has only the settings that every learner has
    defaults = registry.experiment(name).specialise(given).declared_defaults()
    added = {key: x for key, x in defaults.items() if key not in stored}
    return {**stored, **to_jsonable_python(added)}


def reopened(settings: dict[str, Any]) -> dict[str, Any]:
    """Complete a record's settings, if they are those of an experiment that is installed."""
    if isinstance(name := settings.get("experiment"), str) and "grid" not in settings:
        with contextlib.suppress(InputError):
            return completed(name, settings, run_code=False)
    return settings


def refuse_code(folder: str, stored: Mapping[str, Any]) -> None:
    """Raise an error that asks for `--trust` if a folder's stored settings name a Python file."""
    for name, value in stored.items():
        if names_code(value):
            raise InputError(
                f"{folder} was made with {flag(name)} {value}, so running it again runs that "
                "file. Read it, then add --trust."
            )


def stamped(experiment: Experiment, result: Result) -> Result:
    """Record on a result the settings and the versions that made it."""
    result.settings = {"experiment": experiment.name, **experiment.settings()}
    result.versions = versions() | result.versions
    return result


def grouped(indices: Iterable[int], key: Callable[[int], Any]) -> list[list[int]]:
    """Group the indices whose keys, which are JSON data, are equal."""
    groups: dict[str, list[int]] = {}
    for index in indices:
        groups.setdefault(json.dumps(key(index), sort_keys=True), []).append(index)
    return list(groups.values())


@cache
def versions() -> dict[str, str]:
    """Return the versions of Python, the numerical libraries and every plugin."""
    libraries = {name: version(name) for name in ("numpy", "scipy", "torch")}
    return {"python": platform.python_version(), **libraries, **registry.installed().versions}
