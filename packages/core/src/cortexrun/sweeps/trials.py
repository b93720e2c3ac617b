"""Running a plan's experiments, each stored on its own as soon as it ends."""

from __future__ import annotations

import json
import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from cortexrun import hardware
from cortexrun.errors import InputError, LearningError
from cortexrun.interfaces.experiment import Experiment, build
from cortexrun.results import Result, load
from cortexrun.senses import scoring
from cortexrun.senses.sense import Sense
from cortexrun.storage.atomic import locked, write_whole
from cortexrun.support.cache import code_checksum, digest
from cortexrun.support.groups import grouped
from cortexrun.support.progress import track
from cortexrun.sweeps.plan import Plan

Keep = Literal["metrics", "runs"]


@dataclass(frozen=True)
class Trial:
    """One model of a sweep: its grid point, all of its settings, and where it is stored.

    The result is read from there on each use, so that a sweep's memory stays flat. `identity`
    hashes its settings, inputs and code; trials with the same `batch` share their work.
    """

    settings: dict[str, Any]
    experiment: str
    all_settings: dict[str, Any]
    folder: Path
    identity: str
    batch: str

    @property
    def result(self) -> Result | None:
        """The result, or None if the trial failed."""
        return load(self.folder) if self.folder.is_dir() else None

    @property
    def error(self) -> str:
        """Why the trial failed, or nothing."""
        return "" if self.folder.is_dir() else self._failure().get("cause", "It was never run.")

    @property
    def finished(self) -> bool:
        """Whether running it again would be pointless: a lack of memory, say, is worth a retry."""
        return self.folder.is_dir() or bool(self._failure().get("final"))

    def record(self, outcome: Result | Exception) -> None:
        """Store the result or the failure."""
        if isinstance(outcome, Result):
            if not self.folder.is_dir():  # a worker that outlived a killed sweep may have stored it
                outcome.save(self.folder, report=False)
            return
        cause = str(outcome) if isinstance(outcome, InputError) else repr(outcome)
        failure = {"cause": cause, "final": isinstance(outcome, LearningError)}
        write_whole(self.folder.with_suffix(".failed"), json.dumps(failure))

    def set_aside_if_damaged(self) -> None:
        """Move a stored result that does not open out of the way, so that it is run again."""
        try:
            _ = self.result
        except InputError:
            aside = self.folder.rename(self.folder.with_suffix(f".damaged-{secrets.token_hex(3)}"))
            logging.getLogger("cortexrun").warning(f"A damaged model is run again; see {aside}.")

    def _failure(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.folder.with_suffix(".failed").read_bytes()))
        except FileNotFoundError, ValueError, TypeError:
            return {}


Spread = Callable[[Sequence[Sequence[Trial]], Keep], None]
"""Runs batches of trials elsewhere, and returns when all have ended."""


def plan_trials(plan: Plan, folder: Path, keep: Keep = "metrics") -> list[Trial]:
    """Return a plan's trials, having checked their inputs.

    A trial's folder is named by its settings, its inputs' content and its code, so a change to
    any of them never meets an old result.
    """
    trials = []
    checksums: dict[str, list[str]] = {}
    for point, experiment in plan.expand():
        inputs, settings = digest(experiment.inputs()), experiment.settings()
        if inputs not in checksums:
            checksums[inputs] = [source.checksum for source in experiment.sources()]
            if isinstance(experiment, Sense):
                scoring.own_cells(experiment.cells, experiment.analyses())
        code = [code_checksum(kind) for kind in (Experiment, *experiment.code())]
        identity = digest([experiment.name, settings, checksums[inputs], code])
        place, batch = folder / "models" / digest([identity, keep]), digest(experiment.pool())
        trials.append(Trial(point, experiment.name, settings, place, identity, batch))
    return trials


def run_plan(
    plan: Plan, folder: Path, keep: Keep = "metrics", spread: Spread | None = None
) -> list[Trial]:
    """Run those of a plan's trials that the folder does not hold yet, and return all of them.

    With `keep="metrics"` a trial's arrays, figures and model are not stored.
    """
    trials = plan_trials(plan, folder, keep)
    run_trials(trials, keep, spread)
    return trials


def run_trials(trials: Sequence[Trial], keep: Keep, spread: Spread | None = None) -> None:
    """Run those of one plan's trials that are not stored yet."""
    with locked(trials[0].folder.parent):
        for trial in trials:
            trial.set_aside_if_damaged()
        waiting = [i for i, trial in enumerate(trials) if not trial.finished]
        groups = grouped(waiting, lambda i: trials[i].batch)
        batches = [[trials[i] for i in group] for group in groups]
        if spread and batches:
            spread(batches, keep)
        else:
            ended = (trial for batch in batches for trial in run_batch(batch, keep))
            for _ in track(ended, f"Sweeping ({trials[0].experiment})", total=len(waiting)):
                pass


def run_batch(batch: Sequence[Trial], keep: Keep) -> Iterator[Trial]:
    """Run trials that share their work, and yield each once it is stored."""
    trials = [trial for trial in batch if not trial.finished]
    experiments = [build(trial.experiment, trial.all_settings) for trial in trials]
    with hardware.full_precision():
        for index, outcome in _outcomes(experiments):
            if isinstance(outcome, Result):
                outcome = experiments[index].stamped(outcome if keep == "runs" else _light(outcome))
            trials[index].record(outcome)
            yield trials[index]


def _outcomes(experiments: Sequence[Experiment]) -> Iterator[tuple[int, Result | Exception]]:
    """Yield every experiment's outcome, even if the work that they share fails."""
    left = set(range(len(experiments)))
    try:
        for index, outcome in type(experiments[0]).run_batch(experiments) if left else ():
            left.remove(index)
            yield index, outcome
    except Exception as error:
        for index in sorted(left):
            yield index, error


def _light(result: Result) -> Result:
    children = {name: _light(child) for name, child in result.children.items()}
    return replace(result, arrays={}, tensors={}, figures=[], model=None, children=children)
