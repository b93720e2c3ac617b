"""`cortex-run leaderboard`: every learner and control in every sense, ranked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from cortexrun import registry
from cortexrun.commands import standings
from cortexrun.commands.standings import Entry
from cortexrun.errors import InputError
from cortexrun.findings import timed
from cortexrun.interfaces.experiment import Device, Half, Names, Seed, build, keyed_data
from cortexrun.learners.adapters import find_learner
from cortexrun.results import Result
from cortexrun.senses import sense as senses
from cortexrun.senses.sense import Sense
from cortexrun.sweeps.plan import Plan
from cortexrun.sweeps.resume import Resumable
from cortexrun.sweeps.trials import run_plan

BASELINE = "--preset paper"


class Leaderboard(Resumable):
    """Rank every learner and control in every sense, each at its default settings."""

    name = "leaderboard"

    senses: Names = Field(default=(), description="The senses; by default all that are installed.")
    algos: Names = Field(
        default=(), description="The learners, or my_file.py:MyLearner; by default all installed."
    )
    data: Names = Field(default=(), description="Your corpora, each as SENSE=PATH_OR_NAME.")
    half: Half = "both"
    seeds: int = Field(default=5, gt=0, le=1000, description="Runs behind each number.")
    first_seed: Seed = 100
    ablations: bool = Field(
        default=False, description="Also run each default model without each of its ingredients."
    )
    device: Device = "auto"

    def run_into(self, folder: Path, *, overwrite: bool) -> Result:
        self._checked()  # before the folder is made
        return super().run_into(folder, overwrite=overwrite)

    def work(self, folder: Path) -> Result:
        boards, ablations, seconds = {}, {}, dict[str, float]()
        for kind, shared in self._checked().items():
            with timed(seconds, kind.name):
                boards[kind], ablations[kind] = self._entries(kind, shared, folder)
        return replace(standings.summarise(boards, ablations), seconds=seconds)

    def _checked(self) -> dict[type[Sense], dict[str, Any]]:
        kinds = [senses.sense(name) for name in self.senses or senses.ranked_senses()]
        data = keyed_data(self.data, [kind.name for kind in kinds])
        return {kind: self._shared(kind, data) for kind in kinds}

    def _shared(self, kind: type[Sense], data: Mapping[str, Sequence[str]]) -> dict[str, Any]:
        """Return the settings of all a sense's runs, having checked them before any long work."""
        if not kind.selection:
            raise InputError(f"{kind.name} names no scores to rank by. Leave it out of --senses.")
        settings: dict[str, Any] = {"half": self.half, "device": self.device, **kind.sweep_settings}
        if kind.name in data:
            settings["data"] = list(data[kind.name])
        for algo in self.algos:
            find_learner(algo)
        build(kind.name, settings).sources()
        return settings

    def _entries(
        self, kind: type[Sense], shared: dict[str, Any], folder: Path
    ) -> tuple[list[Entry], list[Entry]]:
        board: dict[str, Mapping[str, Any]] = {
            algo: {"algo": algo} for algo in self.algos or registry.learners()
        }
        if "paper" in kind.presets:
            board[BASELINE] = {"preset": "paper"}
        ablations = {"The default": {}, **kind.ablations} if self.ablations else {}
        points = [dict(point) for point in (*board.values(), *ablations.values())]
        seeds = list(range(self.first_seed, self.first_seed + self.seeds))
        plan = Plan(experiment=kind.name, settings=shared, points=points, grid={"seed": seeds})
        trials = run_plan(plan, folder)

        def entry(label: str, point: Mapping[str, Any]) -> Entry:
            wanted = [build(kind.name, {**shared, **point, "seed": x}).settings() for x in seeds]
            own = [trial for trial in trials if trial.all_settings in wanted]
            return Entry(label, own, ranked=label != BASELINE)

        return [entry(*x) for x in board.items()], [entry(*x) for x in ablations.items()]
