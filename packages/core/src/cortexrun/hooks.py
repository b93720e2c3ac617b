"""The four hooks. A plugin is a module with any of them, in the entry-point group `cortexrun`."""

import pluggy

from cortexrun.interfaces.analysis import Analysis
from cortexrun.interfaces.dataset import Dataset
from cortexrun.interfaces.experiment import Experiment
from cortexrun.learners.base import Learner

hookspec = pluggy.HookspecMarker("cortexrun")
hookimpl = pluggy.HookimplMarker("cortexrun")


@hookspec
def cortexrun_datasets() -> list[type[Dataset]]:
    """Return the ways of turning stimuli into samples."""
    raise NotImplementedError


@hookspec
def cortexrun_learners() -> list[type[Learner]]:
    """Return the learning rules that `--algo` may name."""
    raise NotImplementedError


@hookspec
def cortexrun_analyses() -> list[type[Analysis]]:
    """Return measures of receptive fields. Each runs in every run of its sense."""
    raise NotImplementedError


@hookspec
def cortexrun_experiments() -> list[type[Experiment]]:
    """Return the subcommands."""
    raise NotImplementedError
