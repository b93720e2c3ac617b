"""The leaderboard's flags, and its two contests in each sense: the fields and the prediction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from cortexrun import registry
from cortexrun.commands.leaderboard import standings
from cortexrun.commands.leaderboard.contest import Contest, Entry, best_by_histograms
from cortexrun.commands.leaderboard.held_out import HeldOut, read_held_out
from cortexrun.errors import InputError
from cortexrun.findings import timed
from cortexrun.interfaces.experiment import Device, File, Half, Names, Seed, build, keyed_data
from cortexrun.learners.adapters import find_learner
from cortexrun.learners.base import MAX_UNITS
from cortexrun.results import Result
from cortexrun.senses.sense import Sense, ranked_senses, sense
from cortexrun.sweeps.resume import Resumable


class Leaderboard(Resumable):
    """Rank every learner in every sense, with the same number of units and the same search."""

    name = "leaderboard"

    senses: Names = Field(default=(), description="The senses; by default all that are installed.")
    algos: Names = Field(
        default=(), description="The learners, or my_file.py:MyLearner; by default all installed."
    )
    data: Names = Field(default=(), description="Your corpora, each as SENSE=PATH_OR_NAME.")
    held_out: File | None = Field(
        default=None,
        description="TOML file that names the neurons to predict (None: simulated neurons).",
    )
    predict: bool = Field(default=True, description="Predict neurons, where a sense has any.")
    units: int = Field(default=100, gt=0, le=MAX_UNITS, description="Units of every learner.")
    search: int = Field(
        default=3, gt=0, le=1000, description="Settings tried for each learner, its default first."
    )
    half: Half = "both"
    seeds: int = Field(default=3, gt=0, le=1000, description="Runs behind each number.")
    first_seed: Seed = 100
    ablations: bool = Field(
        default=False, description="Also run each default model without each of its ingredients."
    )
    device: Device = "auto"

    def run_into(self, folder: Path, *, overwrite: bool) -> Result:
        self._checked()  # before the folder is made
        return super().run_into(folder, overwrite=overwrite)

    def work(self, folder: Path) -> Result:
        boards, seconds = [], dict[str, float]()
        for kind, (shared, held_out) in self._checked().items():
            with timed(seconds, kind.name):
                boards.append(self._board(kind, shared, held_out, folder))
        return replace(standings.summarise(boards, self.units, self.search), seconds=seconds)

    def _checked(self) -> dict[type[Sense], tuple[dict[str, Any], HeldOut | None]]:
        """Return each sense's shared settings and neurons, having checked them before any work."""
        kinds = [sense(name) for name in self.senses or ranked_senses()]
        data = keyed_data(self.data, [kind.name for kind in kinds])
        given = read_held_out(self.held_out) if self.held_out else {}
        for algo in self.algos:
            find_learner(algo)
        checked = {}
        for kind in kinds:
            shared, held_out = self._shared(kind, data), None
            if self.predict and kind.neuron_source:
                held_out = given.get(kind.name) or HeldOut()
                build(kind.name, held_out.learning(kind, shared)).sources()
                held_out.check(kind)
            checked[kind] = shared, held_out
        return checked

    def _shared(self, kind: type[Sense], data: Mapping[str, Sequence[str]]) -> dict[str, Any]:
        if not kind.selection:
            raise InputError(f"{kind.name} names no scores to rank by. Leave it out of --senses.")
        settings: dict[str, Any] = {"half": self.half, "device": self.device, **kind.sweep_settings}
        if kind.name in data:
            settings["data"] = list(data[kind.name])
        build(kind.name, settings).sources()
        return settings

    def _board(
        self, kind: type[Sense], shared: dict[str, Any], held_out: HeldOut | None, folder: Path
    ) -> standings.Board:
        seeds = range(self.first_seed, self.first_seed + self.seeds)
        algos = self.algos or tuple(registry.learners())
        contest = Contest(kind, shared, algos, self.units, self.search, seeds, folder)
        chosen = contest.choose(best_by_histograms)
        if kind.protocol and kind.protocol.held_out:  # the search was kept from these measures
            own = {name: x for name, x in shared.items() if name not in kind.sweep_settings}
            contest = replace(contest, shared=own)
        ablations: list[Entry] = []
        if self.ablations:
            ablations = contest.run({"The default": {}, **kind.ablations})
        board = standings.Board(kind, contest.run(chosen), ablations)
        if held_out:
            contest = replace(contest, shared=held_out.learning(kind, shared))
            board.predictions = held_out.contest(contest)
        return board
