"""`cortex-run sweep`."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Literal

from pydantic import Field

from cortexrun.components import Component
from cortexrun.errors import InputError
from cortexrun.interfaces.experiment import Experiment, File, Names, build
from cortexrun.results import Result, save_into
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

    def run_plan(self, plan: Plan, folder: Path, *, overwrite: bool = False) -> Result:
        """Run or resume a plan, and write its table and report."""
        workers = self._workers(folder)
        trials = plan_trials(plan, folder, self.keep)
        models = digest([trial.identity for trial in trials])
        # The changes for the fresh runs are checked now, not after all the work.
        build(plan.experiment, trials[0].all_settings | plan.selection.settings).sources()
        request = plan.model_dump(mode="json") | {"data, defaults or code": models}
        with workplace(folder, request, overwrite=overwrite):
            result = search(plan, folder, self.keep, workers, trials).result
            save_into(result, folder)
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


class Sweep(SweepOptions, Experiment):
    """Run a grid of models from a TOML file, choose the best, and score them afresh."""

    positional = ("file",)

    file: File = Field(description="The sweep file: `experiment`, fixed [settings] and a [grid].")

    def default_folder(self) -> Path:
        return Path("runs", Path(self.file).stem)

    def stamped(self, result: Result) -> Result:
        return result  # it bears the plan, which outlasts the file

    def run(self) -> Result:
        with tempfile.TemporaryDirectory() as folder:
            return self.run_into(Path(folder), overwrite=False)

    def run_into(self, folder: Path, *, overwrite: bool) -> Result:
        return self.run_plan(Plan.read(self.file), folder, overwrite=overwrite)
