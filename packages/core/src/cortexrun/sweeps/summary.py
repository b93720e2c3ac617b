"""A whole sweep: its table and, for a sense, its winners scored afresh."""

from __future__ import annotations

import json
import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cortexrun import registry
from cortexrun.components import flag
from cortexrun.findings import Table, timed
from cortexrun.lazy import pd
from cortexrun.reports import display
from cortexrun.results import Result
from cortexrun.senses.sense import Sense
from cortexrun.stats import mean_interval
from cortexrun.sweeps import selection
from cortexrun.sweeps.landscape import landscapes
from cortexrun.sweeps.plan import Plan
from cortexrun.sweeps.selection import Candidate, Rule
from cortexrun.sweeps.trials import Keep, Spread, Trial, plan_trials, run_plan, run_trials


@dataclass
class Search:
    """A finished sweep, and for each learner the fresh runs of its winning settings."""

    result: Result
    fresh: dict[str, list[Result]] = field(default_factory=dict)


def search(
    plan: Plan,
    folder: Path,
    keep: Keep = "metrics",
    spread: Spread | None = None,
    trials: list[Trial] | None = None,
) -> Search:
    """Run or resume a plan in a folder, and summarise it. Give its `trials` if you have them."""
    kind = registry.experiment(plan.experiment)
    sense = kind if issubclass(kind, Sense) and kind.selection else None
    whole = Result(f"Sweep of {plan.experiment}", settings=plan.model_dump(mode="json"))
    with timed(whole.seconds, "models"):
        trials = trials or plan_trials(plan, folder, keep)
        run_trials(trials, keep, spread)
    rows, errors, warnings = [], [], Counter[str]()
    for trial in trials:
        result = trial.result
        notes = {"error": trial.error, "warnings": " ".join(result.warnings) if result else ""}
        rows.append({"folder": trial.folder.name} | notes | (result.metrics if result else {}))
        errors.append(selection.errors(sense, result) if sense else [])
        warnings["failed"] += result is None
        warnings["have warnings"] += bool(notes["warnings"])
        if result:
            whole.data += [source for source in result.data if source not in whole.data]
            whole.citations, whole.device = result.citations, result.device
    axes = dict.fromkeys(name for trial in trials for name in trial.settings)
    points = pd.DataFrame([{k: _cell(x.all_settings.get(k)) for k in axes} for x in trials])
    table = pd.DataFrame(rows)
    table = pd.concat([points, table.drop(columns=points.columns, errors="ignore")], axis=1)
    whole.tables["sweep"], whole.versions = Table(table), registry.versions()
    whole.metrics = {"models": len(trials), "models_failed": warnings["failed"]}
    whole.notes.append(f"{len(trials):,} models; sweep.csv has a row for each.")
    whole.warnings += [f"{n} models {what}: see sweep.csv." for what, n in warnings.items() if n]
    found = Search(whole)
    if sense:
        rule = Rule.from_errors(sense, errors)
        table.insert(len(points.columns), "selection_score", [rule.combine(x) for x in errors])
        with timed(whole.seconds, "winners"):
            _select(found, plan, rule, trials, folder, spread)
    return found


def _select(
    found: Search, plan: Plan, rule: Rule, trials: list[Trial], folder: Path, spread: Spread | None
) -> None:
    whole, sense, table = found.result, rule.sense, found.result.tables["sweep"].rows
    at_least = sense.sanity_minimum if plan.selection.at_least is None else plan.selection.at_least
    at_least = at_least if sense.sanity else None
    sanities = table.get(sense.sanity or "", pd.Series([math.nan] * len(table)))
    field = selection.candidates(trials, table["selection_score"].tolist(), sanities.tolist())
    chosen = selection.winners(field, at_least)
    if not chosen:
        return
    if plan.selection.fresh_seeds:
        again = selection.fresh_plan(plan, chosen, trials)
        for trial in run_plan(again, folder / "winners", "runs", spread):
            if result := trial.result:
                found.fresh.setdefault(trial.all_settings["algo"], []).append(result)
                whole.data += [source for source in result.data if source not in whole.data]
            else:
                whole.warnings.append(f"A winner failed on a fresh seed: {trial.error}")
    rows = [_winner_row(x, rule, found.fresh.get(x.algo, [])) for x in chosen]
    caption = f"{rule.label} over {', '.join(sense.selection)}; lower is better. "
    if (table["selection_score"] < 0).any():
        caption += "A score where higher is better counts as its negative. "
    caption += _freshness(plan, chosen)
    if at_least:
        caption += f" A winner needs {sense.sanity} of at least {at_least:g}."
        whole.warnings += [
            f"No setting of {x.algo} reached {sense.sanity} {at_least:g}; its highest is shown."
            for x in chosen
            if not x.sanity >= at_least
        ]
    whole.tables["winners"] = Table(pd.DataFrame(rows), "Each learner's best settings", caption)
    settings = [{"algo": x.algo, "settings": json.dumps(x.settings)} for x in chosen]
    whole.tables["winning-settings"] = Table(pd.DataFrame(settings))
    whole.metrics |= {f"weight_{name}": weight for name, weight in rule.weights.items()}
    whole.figures += landscapes(field, rule.label)
    best = rows[0]
    whole.notes.insert(
        0,
        f"Best: {best['Learner']} {best['Settings']}, scoring {display.text(best['In the sweep'])} "
        f"in the sweep and {display.text(best['Fresh'])} afresh.",
    )


def _winner_row(winner: Candidate, rule: Rule, fresh: list[Result]) -> dict[str, Any]:
    mean, low, high = mean_interval([rule.score(result) for result in fresh])
    flags = [f"{flag(name)} {_cell(x)}" for name, x in winner.point.items() if name != "algo"]
    row = {"Learner": winner.algo, "Settings": " ".join(flags), "In the sweep": winner.score}
    row |= {"Fresh": mean, "Low": low, "High": high}
    if name := rule.sense.sanity:
        values = [result.metrics.get(name, math.nan) for result in fresh] or [winner.sanity]
        row[name] = mean_interval(values)[0]
    return row


def _freshness(plan: Plan, chosen: list[Candidate]) -> str:
    if not plan.selection.fresh_seeds:
        return "The winners were not scored afresh, so their scores flatter them."
    stimuli = "new samples of the same corpora"
    if "data" in plan.selection.settings:
        stimuli = "other corpora"
    elif chosen[0].settings["half"] != "both":
        stimuli = "the other half of the stimuli"
    return (
        f"Fresh is the mean over new seeds ({plan.selection.fresh_seeds}) on {stimuli}; Low and "
        "High bound its 95 % interval. The cells are the same in both."
    )


def _cell(value: Any) -> Any:
    return " ".join(map(str, value)) if isinstance(value, list) else value
