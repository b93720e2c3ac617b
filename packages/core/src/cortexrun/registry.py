"""Finding the installed components."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points, version
from typing import Any

import pluggy

from cortexrun import hooks
from cortexrun.components import Component
from cortexrun.errors import InputError
from cortexrun.interfaces.analysis import Analysis
from cortexrun.interfaces.dataset import Dataset
from cortexrun.interfaces.experiment import Experiment
from cortexrun.learners.adapters import load_learner
from cortexrun.learners.base import Learner
from cortexrun.support.user_code import file_of

KINDS: dict[str, type[Component]] = {
    "experiments": Experiment,
    "learners": Learner,
    "datasets": Dataset,
    "analyses": Analysis,
}
_COMMANDS = ("leaderboard", "list", "reproduce", "rerun", "sweep")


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
                if not issubclass(cls, KINDS[kind]):
                    raise TypeError(f"{cls.__name__} is not a {KINDS[kind].__name__}")
                name = f"{cls.sense}/{cls.name}" if issubclass(cls, Analysis) else cls.name
                if name in {*found, *self.components[kind], *_COMMANDS * (kind == "experiments")}:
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


def learners() -> dict[str, type[Learner]]:
    """Return the registered learners by name."""
    return installed().components["learners"]


def experiments() -> dict[str, type[Experiment]]:
    """Return the registered experiments by name."""
    return installed().components["experiments"]


def analyses(sense: str) -> list[type[Analysis]]:
    """Return the analyses of one sense."""
    return [cls for cls in installed().components["analyses"].values() if cls.sense == sense]


def learner(algo: str) -> type[Learner]:
    """Return the learner that `--algo` names."""
    if algo in learners():
        return learners()[algo]
    if file_of(algo):
        return load_learner(algo)
    raise InputError(f"--algo {algo}: choose one of {', '.join(learners())}, or my_file.py:Name.")


def experiment(name: str) -> type[Experiment]:
    """Return an experiment by name."""
    if name not in experiments():
        raise InputError(
            f"{name!r} is not installed. Choose one of {', '.join(experiments())}, or install the "
            f"package that provides it (for one of ours, cortexrun-{name})."
        )
    return experiments()[name]
