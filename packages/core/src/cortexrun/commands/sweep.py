"""`cortex-run sweep`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field

from cortexrun.components import Component
from cortexrun.errors import InputError
from cortexrun.interfaces.experiment import Names
from cortexrun.interfaces.records import build
from cortexrun.results import Result
from cortexrun.storage import folders
from cortexrun.support.cache import digest
from cortexrun.sweeps.plan import Plan
from cortexrun.sweeps.resume import workplace
from cortexrun.sweeps.summary import search
from cortexrun.sweeps.trials import Keep, plan_trials
from cortexrun.sweeps.workers import Workers


class SweepOptions(Component):
    """How a sweep runs, which does not change its table."""

    name = "sweep"

    keep: Keep = Field(
        default="metrics", description="Store each model's numbers, or its fields and weights too."
    )
    spread: Literal["none", "local", "slurm"] = Field(
        default="none", description="Use every GPU or core here (local), or a Slurm cluster."
    )
    workers: int | None = Field(
        default=None, gt=0, le=10_000, description="Workers (None: one a GPU or core; 16 on Slurm)."
    )
    slurm: Names = Field(default=(), description="Options for sbatch, such as gres=gpu:1 time=60.")
    overwrite: bool = Field(
        default=False, description="Replace another sweep's table; unchanged models are reused."
    )

    def perform(self, plan: Plan, folder: Path) -> Result:
        """Run or resume a plan, and write its table and report."""
        workers = self._workers(folder)
        trials = plan_trials(plan, folder, self.keep)
        models = digest([trial.identity for trial in trials])
        # The changes for the fresh runs are checked now, not after all the work.
        build(plan.experiment, trials[0].all_settings | plan.selection.settings).sources()
        request = plan.model_dump(mode="json") | {"data, defaults or code": models}
        with workplace(folder, request, overwrite=self.overwrite):
            result = search(plan, folder, self.keep, workers, trials).result
            folders.save_into(result, folder)
        if result.metrics["models_failed"] == result.metrics["models"]:
            cause = result.tables["sweep"].rows["error"].iloc[0]
            raise InputError(f"Every model of the sweep failed. The first: {cause}")
        return result

    def _workers(self, folder: Path) -> Workers | None:
        if self.spread == "none":
            if self.workers or self.slurm:
                raise InputError("--workers and --slurm need --spread local or --spread slurm.")
            return None
        if bare := [option for option in self.slurm if "=" not in option]:
            raise InputError(f"--slurm {bare[0]}: give NAME=VALUE, such as partition=gpu.")
        options = dict(option.split("=", 1) for option in self.slurm)
        return Workers(self.spread, folder / "logs", self.workers, options)


class Sweep(SweepOptions):
    """Run a grid of models from a TOML file, choose the best, and score them afresh."""

    positional: ClassVar[tuple[str, ...]] = ("file",)

    file: str = Field(description="The sweep file: `experiment`, fixed [settings] and a [grid].")
    out: str | None = Field(default=None, description="Folder to write or resume (None: in runs/).")

    def folder(self) -> Path:
        """Return the sweep's folder."""
        return Path(self.out or Path("runs", Path(self.file).stem))

    def run(self) -> Result:
        """Run or resume the file's sweep."""
        return self.perform(Plan.read(self.file), self.folder())


def run_sweep(plan: str | Path | Mapping[str, Any], folder: Path, **options: Any) -> Result:
    """Run or resume a sweep, with the command's flags as keywords."""
    return SweepOptions.build(options).perform(Plan.read(plan), folder)
