"""Components: frozen classes whose fields are the settings."""

from __future__ import annotations

import copy
import difflib
import inspect
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from cortexrun.errors import InputError


class Component(BaseModel):
    """A named step. Its fields give its flags, help, validation, stored settings and sweep axes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]

    @classmethod
    def summary(cls) -> str:
        """Return the first line of the docstring."""
        return (inspect.getdoc(cls) or "").partition("\n")[0]

    @classmethod
    def listing(cls) -> tuple[str, str]:
        """Return the hook that registers this kind of component, and its name in that list."""
        return "", cls.name

    @classmethod
    def build(cls, settings: Mapping[str, Any]) -> Self:
        """Validate users' settings, keyed as flags or as fields, and explain what is wrong."""
        try:
            return cls(**as_fields(settings))
        except ValidationError as error:
            problems = [_explain(cls, problem) for problem in error.errors()]
            raise InputError("\n".join(dict.fromkeys(problems))) from None

    def settings(self) -> dict[str, Any]:
        """Return every setting as JSON data."""
        return self.model_dump(mode="json")

    def key(self) -> list[Any]:
        """Return what identifies this component in a cache."""
        return [self.name, self.settings()]

    def part[Part: Component](self, kind: type[Part]) -> Part:
        """Return one of the components that `combine` merged into this one."""
        return kind.build({name: getattr(self, name) for name in kind.model_fields})


def combine[Part: Component](
    base: type[Part], parts: Iterable[type[Component]], defaults: Mapping[str, Any]
) -> type[Part]:
    """Return a subclass of `base` that also has every setting of `parts`, with new defaults.

    Parts that inherit a setting from one class share it. Any other clash is an error.
    """
    fields = dict(base.model_fields)
    owners = {name: _declarer(base, name) for name in fields}
    for part in parts:
        for name, field in part.model_fields.items():
            if owners.setdefault(name, _declarer(part, name)) is not _declarer(part, name):
                raise InputError(
                    f"{part.__name__} and {owners[name].__name__} both have a setting called "
                    f"{name!r}. Rename one of them."
                )
            fields.setdefault(name, field)
    for name, value in defaults.items():
        fields[name] = copy.copy(fields[name])
        fields[name].default, fields[name].default_factory = value, None
    definitions: dict[str, Any] = {name: (info.annotation, info) for name, info in fields.items()}
    return create_model(
        base.__name__,
        __base__=base,
        __doc__=base.__doc__,
        __module__=base.__module__,
        **definitions,
    )


def as_fields(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Respell keys such as `noise-floor` as `noise_floor`."""
    return {name.lstrip("-").replace("-", "_"): value for name, value in settings.items()}


def flag(name: str) -> str:
    """Respell a field as the command line does."""
    return "--" + name.replace("_", "-")


def _declarer(kind: type, name: str) -> type:
    return next(cls for cls in reversed(kind.__mro__) if name in inspect.get_annotations(cls))


def _explain(kind: type[Component], problem: Mapping[str, Any]) -> str:
    cause = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return str(cause)
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(name, kind.model_fields, n=1)
        known = ", ".join(map(flag, kind.model_fields))
        hint = f"Did you mean {flag(close[0])}?" if close else f"Its settings are {known}."
        return f"{flag(name)} is not a setting of {kind.name}. {hint}"
    if problem["type"] == "missing":
        return f"{flag(name)} is required."
    return f"{flag(name)} {problem['input']!r}: {cause.rstrip('.')}."
