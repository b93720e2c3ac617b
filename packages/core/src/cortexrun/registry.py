"""Finding the installed components."""

from __future__ import annotations

import logging
import platform
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points, version
from typing import Any

import pluggy

from cortexrun import hooks
from cortexrun.errors import InputError

KINDS = ("experiments", "learners", "datasets", "analyses")


@dataclass
class Registry:
    """Components by kind and name, the plugins' versions, and why any plugin failed to load."""

    components: dict[str, dict[str, Any]] = field(default_factory=lambda: {k: {} for k in KINDS})
    versions: dict[str, str] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def add(self, name: str, load: Callable[[], object], package: str = "") -> None:
        """Add all of a plugin's components or, if anything about it fails, none."""
        try:
            manager = pluggy.PluginManager("cortexrun")
            manager.add_hookspecs(hooks)
            manager.register(load())
            manager.check_pending()
            found = {kind: self._collect(manager, kind) for kind in KINDS}
        except (Exception, SystemExit) as error:
            self.failures.append(
                f"The plugin {name} failed to load and is skipped: {error!r}. Mend it, or "
                f"run `pip uninstall {package or name}`."
            )
            logging.getLogger("cortexrun").warning(self.failures[-1])
            return
        for kind, classes in found.items():
            self.components[kind] |= classes

    def _collect(self, manager: pluggy.PluginManager, kind: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for classes in getattr(manager.hook, f"cortexrun_{kind}")():
            for cls in classes:
                hook, name = cls.listing()
                if hook != kind:
                    raise TypeError(
                        f"{cls.__name__} is not of the kind that cortexrun_{kind} lists"
                    )
                if name in {*found, *self.components[kind], "list"}:
                    raise ValueError(f"the name {name!r} is taken")
                found[name] = cls
        return found


@cache
def installed() -> Registry:
    """Load the plugins: core's, then those released with it, so that none can be displaced."""
    registry, ours = Registry(), version("cortexrun")

    def order(point: EntryPoint) -> tuple[bool, bool, str]:
        return point.name != "core", not point.dist or point.dist.version != ours, point.name

    for point in sorted(entry_points(group="cortexrun"), key=order):
        registry.add(point.name, point.load, point.dist.name if point.dist else "")
        if point.dist:
            registry.versions[point.dist.name] = point.dist.version
    return registry


def versions() -> dict[str, str]:
    """Return the versions of Python, the numerical libraries and every plugin."""
    return {"python": platform.python_version(), **_libraries(), **installed().versions}


@cache
def _libraries() -> dict[str, str]:
    return {name: version(name) for name in ("numpy", "scipy", "torch")}


def learners() -> dict[str, Any]:
    """Return the registered Learner classes by name."""
    return installed().components["learners"]


def experiments() -> dict[str, Any]:
    """Return the registered Experiment classes by name."""
    return installed().components["experiments"]


def analyses(sense: str) -> list[Any]:
    """Return the Analysis classes of one sense."""
    return [cls for cls in installed().components["analyses"].values() if cls.sense == sense]


def experiment(name: str) -> Any:
    """Return an Experiment class by name."""
    if name not in experiments():
        raise InputError(
            f"{name!r} is not installed. Choose one of {', '.join(experiments())}. To get all of "
            'our commands, run `pip install ".[all]"` in your copy of cortex-run.'
        )
    return experiments()[name]
