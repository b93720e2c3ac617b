"""The rearing section of Saxe et al. (2011): main figures 4 and 5, supplement figures 18 to 26."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from cortexrun import InputError, Reproduction, Result, Table
from cortexrun.lazy import pd
from cortexrun.stats import mean_interval
from cortexrun.toolkit import Claim, claims_table, run_plan, senses, text
from cortexrun_plasticity.effects import KEY, Effect
from cortexrun_plasticity.manipulations import BUILT_IN
from cortexrun_plasticity.published import NO_ANIMAL_DATA
from cortexrun_plasticity.reproduce.claims import claims_of
from cortexrun_plasticity.reproduce.figures import figures_of
from cortexrun_plasticity.reproduce.fitted_dose import fit_dose
from cortexrun_plasticity.reproduce.studies import STUDIES, Finding, Study, plan


def reproduce(request: Reproduction) -> Result:
    """Run the rearings of whichever senses are installed."""
    result, claims, rows = Result(title="Altered rearing", notes=[NO_ANIMAL_DATA]), [], []
    for study in STUDIES:
        sense = BUILT_IN[study.rearing].sense
        if sense not in senses():
            result.warnings.append(f"{study.title} was left out: {sense} is not installed.")
            continue
        dose = {}
        if study.doses and not request.quick:
            dose["share"], result.tables[f"{study.rearing}-dose"] = fit_dose(study, request)
            result.metrics[f"{study.rearing}/fitted_share"] = dose["share"]
        found, failures = _run(study, request, dose, result)
        claims += [*claims_of(study, found), *failures]
        for (algo, value), finding in found.items():
            names = {"rearing": f"{study.rearing} {text(value)}", "learner": algo}
            rows.append({**names, **finding.effect.row(), "sanity": finding.sanity})
            change = finding.effect.change.value
            result.metrics[f"{study.rearing}/{text(value)}/{algo}/change"] = change
        origin = {"simulated": any(x.simulated for f in found.values() for x in f.first.data)}
        result.figures += [x.model_copy(update=origin) for x in figures_of(study, found, result)]
    verdicts = claims_table(
        claims,
        "The paper's rearing results",
        "A rise is reproduced if its interval lies above zero, unless random weights behind the "
        "same whitening rise more. Its size is not judged, since the paper gives no doses. A share "
        "is reproduced if its interval is within twice the paper's own margin of error. "
        f"{KEY}",
    )
    result.tables = {"claims": verdicts} | result.tables
    result.tables["effects"] = Table(
        pd.DataFrame(rows),
        "Shares of units in the target bin",
        "Sanity is the sense's own score of whether the altered fields are more than noise: the "
        "percentage that is Gabor-like, their localisation, or the share that keeps to one digit.",
    )
    result.warnings = list(dict.fromkeys(result.warnings))
    return result


def _run(
    study: Study, request: Reproduction, dose: Mapping[str, float], result: Result
) -> tuple[dict[tuple[str, Any], Finding], list[Claim]]:
    """Return the findings by learner and setting, and a claim for each that failed on any seed."""
    if study.rearing == "syndactyly" and BUILT_IN[study.rearing].sense in request.data:
        result.notes.append(
            "Syndactyly uses simulated grasps, since the digits in yours cannot be joined. Give "
            "recordings of both hands to `cortex-run plasticity` as --data and --altered-data."
        )
    groups: dict[tuple[str, Any], list[Any]] = {}
    for trial in run_plan(plan(study, request, dose), request.work, keep="runs"):
        groups.setdefault((trial.settings["algo"], trial.settings[study.setting]), []).append(trial)
    found, failures = {}, []
    for (algo, value), trials in groups.items():
        if errors := [trial.error for trial in trials if trial.error]:
            what = f"{study.title} at {value}, {algo}"
            failures.append(Claim(what, math.nan, "not reproduced", f"It failed: {errors[0]}"))
            continue
        runs = [trial.result for trial in trials]
        units, first = pd.concat([run.units for run in runs]), runs[0]
        readout = BUILT_IN[study.rearing].build({study.setting: value}).readout(first.geometry)
        score = f"altered_{senses()[BUILT_IN[study.rearing].sense].sanity}"
        sanity = mean_interval([run.metrics.get(score, math.nan) for run in runs])[0]
        found[algo, value] = Finding(units, Effect.of(units, readout), first, sanity)
        result.warnings += [f"{study.rearing}: {x}" for run in runs for x in run.warnings]
        result.draw_on(first)
    if not found:
        raise InputError(f"{study.title} could not be run. {failures[0].why}")
    return found, failures
