"""The leaderboard's contest on held-out responses: which neurons, and each model's prediction."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, RootModel

from cortexrun.commands.leaderboard.contest import Contest, Entry, trials_of
from cortexrun.commands.predict import Predict
from cortexrun.components import as_fields
from cortexrun.errors import InputError
from cortexrun.figures import Data
from cortexrun.interfaces.experiment import Names, build
from cortexrun.senses.sense import Sense, senses
from cortexrun.sweeps.plan import read_toml
from cortexrun.sweeps.ranking import mean_metric
from cortexrun.sweeps.trials import Trial

Flags = Mapping[str, Any]
_FORM = (
    "It has a table named after each sense, with `data`, the flags of `predict` as "
    "`neurons`, `design` and `test`, and `references`."
)


class HeldOut(Data):
    """One sense's neurons, as flags of `predict`.

    The flags in `neurons` always apply. Those in `design` are added for the search and those in
    `test` for the scores, and `references` adds other models by name. `data` replaces the corpora.
    """

    neurons: dict[str, Any] = Field(default_factory=dict)
    design: dict[str, Any] | None = None
    test: dict[str, Any] = Field(default_factory=dict)
    references: dict[str, dict[str, Any]] = Field(default_factory=dict)
    data: Names = ()

    def learning(self, sense: type[Sense], shared: Flags) -> dict[str, Any]:
        """Return the settings that all the models which predict these neurons learn with."""
        preset = {"preset": "predict"} if "predict" in sense.presets else {}
        return {**shared, **preset} | ({"data": list(self.data)} if self.data else {})

    def check(self, sense: type[Sense]) -> None:
        """Refuse flags or files that `predict` would refuse, and a search on the test's data."""
        if self.design is not None and as_fields(self.design) == as_fields(self.test):
            raise InputError(
                f"--held-out gives {sense.name} the same `design` and `test`, so the search would "
                "see the scores. Keep them apart with `skip` and `test`, or with `variable`."
            )
        references = [self.test | flags for flags in self.references.values()]
        for flags in (self.test, *filter(None, [self.design]), *references):
            build(Predict.name, self._settings(sense, {"model": "", **flags})).sources()

    def contest(self, contest: Contest) -> list[Entry]:
        """Search on the design data, if there is any, and return the predictions of the test."""

        def judge(_: type[Sense], entries: Sequence[Entry]) -> list[tuple[float, ...]]:
            found = self._predicted(contest, entries, self.design or {})
            scores = [mean_metric(x.runs, lead_score(found)) for x in found]
            return [(math.inf if math.isnan(score) else -score,) for score in scores]

        chosen = contest.choose(None if self.design is None else judge, "runs")
        entries = self._predicted(contest, contest.run(chosen, "runs"), self.test)
        points = [[self._settings(contest.sense, self.test | x)] for x in self.references.values()]
        trials = zip(self.references, _trials(points, contest.folder), strict=True)
        return entries + [Entry(label, own, ranked=False) for label, own in trials]

    def _predicted(self, contest: Contest, entries: Sequence[Entry], flags: Flags) -> list[Entry]:
        """Return each entry with its predictions in place of its runs. One that failed stays."""

        def settings(entry: Entry) -> list[dict[str, Any]]:
            runs = ({"model": str(x.folder), "seed": x.all_settings["seed"]} for x in entry.trials)
            device = {"device": contest.shared["device"]}
            return [self._settings(contest.sense, {**device, **flags, **run}) for run in runs]

        found = _trials([settings(x) if x.runs else [] for x in entries], contest.folder)
        return [replace(x, trials=own or x.trials) for x, own in zip(entries, found, strict=True)]

    def _settings(self, sense: type[Sense], flags: Flags) -> dict[str, Any]:
        return as_fields(self.neurons) | as_fields(flags) | {"sense": sense.name, "fields": False}


def lead_score(entries: Sequence[Entry]) -> str:
    """Name the score that predictions are ranked by: CCnorm, if the neurons have a ceiling."""
    has_ceiling = any("cc_norm" in run.metrics for entry in entries for run in entry.runs)
    return "cc_norm" if has_ceiling else "cc_raw"


def read_held_out(file: str) -> dict[str, HeldOut]:
    """Read the file of `--held-out`."""
    found = read_toml(RootModel[dict[str, HeldOut]], file, _FORM).root
    able = [name for name, kind in senses().items() if kind.neuron_source]
    if not found:
        raise InputError(f"{file} names no neurons. {_FORM}")
    if strangers := [name for name in found if name not in able]:
        raise InputError(f"{file}: [{strangers[0]}] is not one of {', '.join(able)}. {_FORM}")
    return found


def _trials(groups: Sequence[Sequence[dict[str, Any]]], folder: Path) -> list[list[Trial]]:
    return trials_of(Predict.name, groups, folder, "metrics")
