"""The four hooks. A plugin is a module with any of them, in the entry-point group `cortexrun`."""

import pluggy

from cortexrun.components import Component

hookspec = pluggy.HookspecMarker("cortexrun")
hookimpl = pluggy.HookimplMarker("cortexrun")


@hookspec
def cortexrun_datasets() -> list[type[Component]]:
    """Return Datasets: the ways of turning stimuli into samples."""
    raise NotImplementedError


@hookspec
def cortexrun_learners() -> list[type[Component]]:
    """Return Learners: the rules that `--algo` may name."""
    raise NotImplementedError


@hookspec
def cortexrun_analyses() -> list[type[Component]]:
    """Return Analyses: measures of receptive fields. Each runs in every run of its sense."""
    raise NotImplementedError


@hookspec
def cortexrun_experiments() -> list[type[Component]]:
    """Return Experiments: the commands."""
    raise NotImplementedError
