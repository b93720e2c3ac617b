"""`cortex-run transfer`: each sense's best settings, applied to every other (supplement 1.4.1)."""

from __future__ import annotations

import json
import math
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from cortexrun.commands.saxe2011.senses import PAPER, SAXE_CITATION, SaxeSense
from cortexrun.errors import InputError
from cortexrun.figures import Figure, Heatmap
from cortexrun.findings import Score, Table, borrow_figures
from cortexrun.interfaces.experiment import Experiment, Names, Reproduction, Trust, refuse_code
from cortexrun.lazy import pd
from cortexrun.learners.adapters import find_learner
from cortexrun.learners.whitening import WhiteningSettings
from cortexrun.reports.claims import Claim, claims_table, judge_bound
from cortexrun.results import Result, load
from cortexrun.senses import sense as senses
from cortexrun.stats import mean_interval
from cortexrun.support.added_settings import completed
from cortexrun.sweeps.plan import Plan
from cortexrun.sweeps.selection import FRESH_SEED_GAP, Rule, on_other_half
from cortexrun.sweeps.trials import run_plan

_FEW, _MANY = ("ica", "kmeans", "sparse-coding"), ("sparse-autoencoder", "sparse-rbm")

Winners = dict[str, dict[str, Any]]
"""Each learner's winning settings."""


class Transfer(Experiment):
    """Apply each sense's best settings, from its sweep, to every other sense."""

    name = "transfer"
    paper = PAPER
    positional = ("sweeps",)

    sweeps: Names = Field(min_length=2, description="Finished sweep folders, one for each sense.")
    seeds: int = Field(default=3, gt=0, le=1000, description="Fresh seeds for every pair.")
    trust: Trust = False

    def run(self) -> Result:
        with tempfile.TemporaryDirectory() as work:
            return self._matrix(Path(work))

    @classmethod
    def reproduce(cls, request: Reproduction) -> Result:
        swept = [
            request.work.with_name(x.name)
            for x in senses.senses().values()
            if issubclass(x, SaxeSense)
        ]
        if len(swept) < 2:
            return Result("Cross-modality", notes=["Cross-modality needs two senses installed."])
        seeds = request.seeds or (1 if request.quick else 3)
        return cls(sweeps=swept, seeds=seeds)._matrix(request.work)

    def _matrix(self, work: Path) -> Result:
        rules, winners = self._read()
        whole, rows = Result("Cross-modality: one sense's settings on another"), []
        whole.citations.append(SAXE_CITATION)
        for target, rule in rules.items():
            for source in rules:
                shared = [algo for algo in winners[target] if algo in winners[source]]
                if not shared:
                    raise InputError(f"The sweeps of {source} and {target} share no learner.")
                points = [_moved(winners[source][x], winners[target][x]) for x in shared]
                seeds = [2 * FRESH_SEED_GAP + n for n in range(self.seeds)]
                plan = Plan(experiment=target, points=points, grid={"seed": seeds})
                for trial in run_plan(plan, work, "runs"):
                    algo, seed = trial.settings["algo"], trial.settings["seed"]
                    metrics = result.metrics if (result := trial.result) else {}
                    scores = rule.score(result), metrics.get(rule.sense.sanity or "", math.nan)
                    rows.append([algo, source, target, seed, *scores, trial.error])
                    if result is None:
                        continue
                    whole.draw_on(result)
                    shown = rule.sense.published if issubclass(rule.sense, SaxeSense) else None
                    if shown and algo == shown.algo and source != target and seed == seeds[0]:
                        label = f"{target} with the {algo} settings of {source}"
                        borrow_figures(whole, result, label, shown.figures[:1])
        columns = ["algo", "settings_from", "sense", "seed", "score", "sanity", "error"]
        table = pd.DataFrame(rows, columns=columns)
        whole.tables = {"matrix": _summary(table, self.seeds), "transfer": Table(table)}
        if claim := fewer_parameters(table):
            whole.tables = {"claims": claims_table([claim], "The paper's claim")} | whole.tables
        whole.figures.insert(0, _figure(table, rules))
        if failed := int((table["error"] != "").sum()):
            whole.warnings.append(f"{failed} runs failed with another sense's settings.")
        return whole

    def _read(self) -> tuple[dict[str, Rule], dict[str, Winners]]:
        rules, winners = {}, {}
        for folder in self.sweeps:
            swept = load(folder)
            if "winning-settings" not in swept.tables:
                raise InputError(f"{folder} is not the sweep of a sense. Give sweep folders.")
            sense = senses.sense(swept.settings["experiment"])
            if sense.name in rules:
                raise InputError(f"{folder} is a second sweep of {sense.name}. Give one for each.")
            weights = {name: swept.metrics[f"weight_{name}"] for name in sense.selection}
            rows = swept.tables["winning-settings"].rows
            rules[sense.name] = Rule(sense, weights)
            winners[sense.name] = {
                algo: self._settings(folder, json.loads(text))
                for algo, text in zip(rows["algo"], rows["settings"], strict=True)
            }
        return rules, winners

    def _settings(self, folder: str, stored: dict[str, Any]) -> dict[str, Any]:
        if not self.trust:
            refuse_code(folder, stored)
        return completed(stored)


def _moved(source: dict[str, Any], target: dict[str, Any]) -> dict[str, Any]:
    """Return the target's settings with the source's whitening and learner."""
    names = [*WhiteningSettings.model_fields, *find_learner(source["algo"]).model_fields]
    return on_other_half(target) | {name: source[name] for name in names}


def fewer_parameters(table: pd.DataFrame) -> Claim | None:
    """Judge whether ICA, K-means and sparse coding lose less by another sense's settings.

    A loss is the rise in the selection score, in per cent of that with the sense's own settings on
    the same seed. A fit that failed counts as the largest loss of any that did not.
    """
    scores = table.set_index(["sense", "algo", "seed"])
    own = scores["settings_from"] == scores.index.get_level_values("sense")
    moved = scores[~own].join(scores.loc[own, "score"].rename("own")).reset_index()
    moved = moved[moved["own"] > 0]
    loss = 100 * (moved["score"] / moved["own"] - 1)
    moved = moved.assign(loss=loss.fillna(loss.max()))
    few, many = (
        moved[moved["algo"].isin(algos)].groupby("seed")["loss"].mean() for algos in (_FEW, _MANY)
    )
    if few.empty or many.empty:
        return None
    value, low, high = mean_interval(many - few)
    label = "Fewer parameters transfer better: the others' extra loss"
    score = Score(name="", label=label, unit="%", value=value, low=low, high=high, goal="higher")
    claim = judge_bound(score, 0)
    losses = (
        f"With another sense's settings the error of ICA, K-means and sparse coding rises by "
        f"{few.mean():.0f} %, and that of the autoencoder and the RBM by {many.mean():.0f} %."
    )
    return replace(claim, why=f"{losses} {claim.why}")


def _summary(table: pd.DataFrame, seeds: int) -> Table:
    rows: dict[Any, dict[str, Any]] = {}
    for (sense, algo, source), runs in table.groupby(
        ["sense", "algo", "settings_from"], sort=False
    ):
        row = rows.setdefault((sense, algo), {"Sense": sense, "Learner": algo})
        row[f"Settings of {source}"] = mean_interval(runs["score"])[0]
    caption = (
        f"Each sense's own selection score (lower is better), the mean of {seeds} fresh seeds. "
        "Compare along a row. A dash means that the fit failed or that a score could not be "
        "measured. The paper shows three examples and gives no numbers."
    )
    return Table(pd.DataFrame(rows.values()), "Fit with each sense's best settings", caption)


def _figure(table: pd.DataFrame, rules: dict[str, Rule]) -> Figure:
    panels = []
    for sense, rule in rules.items():
        means = table[table["sense"] == sense].pivot_table(
            "score", "algo", "settings_from", dropna=False
        )
        panels.append(
            Heatmap(
                title=sense,
                x=range(means.shape[1]),
                y=range(len(means)),
                values=means.to_numpy(),
                xticks={name: i for i, name in enumerate(means.columns)},
                yticks={name: i for i, name in enumerate(means.index)},
                xlabel="Settings chosen for",
                label=rule.label,
                annotate=True,
            )
        )
    return Figure(name="matrix", title="The cross-modality matrix", panels=panels, columns=2)
