"""A whole sweep: its table and, for a sense, its winners scored afresh."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cortexrun import registry
from cortexrun.components import flag
from cortexrun.differences import conditions
from cortexrun.findings import Table, timed
from cortexrun.lazy import pd
from cortexrun.reports import display, pairs
from cortexrun.results import Result
from cortexrun.senses.sense import Sense
from cortexrun.sweeps import selection
from cortexrun.sweeps.landscape import landscapes
from cortexrun.sweeps.plan import Plan
from cortexrun.sweeps.ranking import Ranking, Standing, settings_used
from cortexrun.sweeps.selection import Candidate, Rule
from cortexrun.sweeps.trials import Keep, Spread, Trial, plan_trials, run_plan, run_trials

_MOST_PAIRED = 15  # grid points, each of which is compared with every other
_MOST_WARNINGS = 10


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
    measured: dict[tuple[str, str], set[str]] = {}
    for trial in trials:
        result = trial.result
        notes = {"error": trial.error, "warnings": " ".join(result.warnings) if result else ""}
        rows.append({"folder": trial.folder.name} | notes | (result.metrics if result else {}))
        errors.append(selection.errors(sense, result) if sense else [])
        warnings["failed"] += result is None
        warnings["have warnings"] += bool(notes["warnings"])
        if result:
            whole.draw_on(result)
            for key, value in _selection_conditions(result, sense):
                measured.setdefault(key, set()).add(value)
    axes = dict.fromkeys(name for trial in trials for name in trial.settings)
    points = pd.DataFrame([{k: _cell(x.all_settings.get(k)) for k in axes} for x in trials])
    table = pd.DataFrame(rows)
    table = pd.concat([points, table.drop(columns=points.columns, errors="ignore")], axis=1)
    whole.tables["sweep"], whole.versions = Table(table), registry.versions()
    whole.metrics = {"models": len(trials), "models_failed": warnings["failed"]}
    whole.notes.append(f"{len(trials):,} models; sweep.csv has a row for each.")
    whole.warnings += [f"{n} models {what}: see sweep.csv." for what, n in warnings.items() if n]
    found = Search(whole)
    if unlike := dict.fromkeys(name for (_, name), values in measured.items() if len(values) > 1):
        whole.notes.insert(
            0,
            f"No winner is chosen: the models were scored with different {', '.join(unlike)}, so "
            "their scores cannot be ranked. Run one sweep for each.",
        )
    elif sense:
        rule = Rule.from_errors(sense, errors)
        table.insert(len(points.columns), "selection_score", [rule.combine(x) for x in errors])
        with timed(whole.seconds, "winners"):
            _select(found, plan, rule, trials, folder, spread)
    whole.tables |= _grid_pairs(trials)
    return found


def _selection_conditions(
    result: Result, sense: type[Sense] | None
) -> Iterator[tuple[tuple[str, str], str]]:
    """Yield each condition of each selection score that a model has, keyed by their two names."""
    for score in result.scores:
        if sense and score.name in sense.selection and math.isfinite(score.value):
            yield from (((score.name, k), x) for k, x in conditions(result, score).items())


def _grid_pairs(trials: list[Trial]) -> dict[str, Table]:
    """Compare every two points of a small grid, over their seeds."""
    groups = [[trials[i] for i in group] for group in selection.by_point(trials)]
    if not 1 < len(groups) <= _MOST_PAIRED:
        return {}
    models = {
        pairs.as_flags(selection.seedless(group[0].settings)) or "the defaults": runs
        for group in groups
        if (runs := [result for trial in group if (result := trial.result)])
    }
    return pairs.pair_tables(models, title="The grid's points, in the sweep")[1]


def _select(
    found: Search, plan: Plan, rule: Rule, trials: list[Trial], folder: Path, spread: Spread | None
) -> None:
    whole, sense, table = found.result, rule.sense, found.result.tables["sweep"].rows
    at_least = sense.sanity_minimum if plan.selection.at_least is None else plan.selection.at_least
    at_least = at_least if sense.sanity else None
    sanities = table.get(sense.sanity or "", pd.Series([math.nan] * len(table)))
    points = selection.candidates(trials, table["selection_score"].tolist(), sanities.tolist())
    chosen = {x.algo: x for x in selection.winners(points, at_least)}
    if not chosen:
        return
    if plan.selection.fresh_seeds:
        again = selection.fresh_plan(plan, list(chosen.values()), trials)
        _score_afresh(found, run_plan(again, folder / "winners", "runs", spread))
    ranking = Ranking({x: found.fresh.get(x, []) for x in chosen}, rule, at_least or None)
    rows = [_winner_row(chosen[x.name], x, sense) for x in ranking.standings]
    caption = f"{rule.label} over {', '.join(sense.selection)}; lower is better. "
    if (table["selection_score"] < 0).any():
        caption += "A score where higher is better counts as its negative. "
    caption += _freshness(plan, list(chosen.values()))
    if at_least:
        caption += f" A winner needs {sense.sanity} of at least {at_least:g}."
        whole.warnings += [
            f"No setting of {x.algo} reached {sense.sanity} {at_least:g}; its highest is shown."
            for x in chosen.values()
            if not x.sanity >= at_least
        ]
    if any(name.endswith("_l1") for name in sense.selection):
        caption += f" {display.L1_KEY}"
    whole.tables["winners"] = Table(pd.DataFrame(rows), "Each learner's best settings", caption)
    used = {x.name: settings_used(chosen[x.name].settings) for x in ranking.standings}
    whole.tables["differences"] = pairs.settings_table(used)
    whole.tables |= ranking.tables("fresh-")
    settings = [{"algo": x.algo, "settings": json.dumps(x.settings)} for x in chosen.values()]
    whole.tables["winning-settings"] = Table(pd.DataFrame(settings))
    whole.metrics |= {f"weight_{name}": weight for name, weight in rule.weights.items()}
    whole.figures += landscapes(points, rule.label)
    whole.notes.insert(0, _verdict(ranking, chosen) + _also_differ(used))


def _score_afresh(found: Search, trials: list[Trial]) -> None:
    warnings = []
    for trial in trials:
        algo = trial.all_settings["algo"]
        if result := trial.result:
            found.fresh.setdefault(algo, []).append(result)
            found.result.draw_on(result)
            warnings += [f"{algo}, afresh: {warning}" for warning in result.warnings]
        else:
            warnings.append(f"A winner failed on a fresh seed: {trial.error}")
    found.result.warnings += list(dict.fromkeys(warnings))[:_MOST_WARNINGS]


def _verdict(ranking: Ranking, chosen: dict[str, Candidate]) -> str:
    """Judge by the fresh runs alone: the best of many models in the sweep is flattered by luck."""
    first = ranking.standings[0]
    winner = chosen[first.name]
    named = f"{winner.algo} {_flags(winner)}".strip()
    led = f"{named} led the sweep with {display.text(winner.score)}"
    if math.isnan(first.score):
        return f"Undecided, with no fresh scores. {led}, which luck flatters."
    if len(chosen) == 1:
        short = "" if first.sane else f" It falls short on {ranking.rule.sense.sanity} there."
        return f"{led}, and scores {display.text(first.score)} afresh.{short}"
    return f"{ranking.sentence()} These scores are from fresh runs of each learner's best settings."


def _also_differ(used: dict[str, dict[str, Any]]) -> str:
    """Name the settings that all the winners have, and in which they differ."""
    first, *others = used.values()
    shared = [name for name in first if name != "algo" and all(name in x for x in others)]
    differing = [
        f"{flag(name)} ({', '.join(f'{k} {pairs.spelt(x[name])}' for k, x in used.items())})"
        for name in shared
        if any(x[name] != first[name] for x in others)
    ]
    return f" The learners also differ in {display.listed(differing)}." if differing else ""


def _flags(winner: Candidate) -> str:
    used = settings_used(winner.settings)
    return pairs.as_flags({name: used[name] for name in winner.point if name != "algo"})


def _winner_row(winner: Candidate, fresh: Standing, sense: type[Sense]) -> dict[str, Any]:
    row = {"Learner": winner.algo, "Settings": _flags(winner), "In the sweep": winner.score}
    row |= {"Fresh": fresh.score, "Low": fresh.low, "High": fresh.high}
    if sense.sanity:
        row[sense.sanity] = winner.sanity if math.isnan(fresh.score) else fresh.sanity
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
    return pairs.spelt(value) if isinstance(value, list) else value
