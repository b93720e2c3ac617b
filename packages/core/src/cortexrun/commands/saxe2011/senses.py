"""One sense's section of Saxe et al.: the grid search, the winners' figures and the verdicts."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from cortexrun.commands.saxe2011.pooling import measurable, pooled
from cortexrun.commands.saxe2011.published import Evidence, Published
from cortexrun.components import flag
from cortexrun.errors import InputError
from cortexrun.findings import Table, borrow_figures
from cortexrun.interfaces.experiment import Reproduction, build
from cortexrun.lazy import pd
from cortexrun.learners.adapters import find_learner
from cortexrun.learners.rules.controls import Random
from cortexrun.reports import display
from cortexrun.reports.claims import claims_table
from cortexrun.results import Result, save_into
from cortexrun.senses.sense import Sense
from cortexrun.senses.sense import sense as find_sense
from cortexrun.sweeps.plan import Plan, Selection
from cortexrun.sweeps.summary import search
from cortexrun.sweeps.trials import run_plan

SAXE_CITATION = (
    "Saxe, Bhand, Mudur, Suresh and Ng (2011). Unsupervised learning models of primary cortical "
    "receptive fields and receptive field plasticity. NIPS 24."
)
PAPER = "saxe2011"
LEARNERS = ("ica", "kmeans", "sparse-coding", "sparse-autoencoder", "sparse-rbm")
SUBSTITUTES = (
    "The stimuli are substitutes for the paper's own, which are lost or not public, and the paper "
    "does not give its chosen settings. Its numbers are therefore a guide, not an exact target."
)
QUICK = "This is a quick run: the preset's settings with no search, few samples and few seeds."
RULE = (
    "The fresh runs' units are pooled, up to the paper's number. Low and High bound the wider of "
    "two 95 % intervals, over seeds and over resampled units. A number is reproduced if that whole "
    "interval is within twice the paper's own margin of error, or if it fits the cells better, "
    "or within their sampling noise. It is not reproduced if it misses by more than both margins "
    "allow. A match does not count where random weights do better. The paper chose and scored its "
    "model on the same data, which flatters it."
)
_FRESH_SEEDS, _MOST_SEEDS = 5, 60


class SaxeSense(Sense):
    """A sense that Saxe et al. studied, and that adds its section to their reproduction."""

    paper = PAPER
    published: ClassVar[Published]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.data_keys = (cls.name,)

    @classmethod
    def credit(cls, result: Result) -> None:
        result.citations.insert(0, SAXE_CITATION)
        if any(math.isfinite(score.paper) for score in result.scores):
            result.notes.append(
                f"The paper's scores are those of Saxe et al. (2011), for their "
                f"{cls.published.algo} on other stimuli."
            )

    @classmethod
    def reproduce(cls, request: Reproduction) -> Result:
        return _section(cls, request)


def _section(sense: type[SaxeSense], request: Reproduction) -> Result:
    """Search the published pipeline on half of the stimuli, and report on the other half."""
    paper, plan = sense.published, _plan(sense, request)
    found = search(plan, request.work)
    result = found.result
    if paper.algo not in found.fresh:
        causes = [*filter(None, result.tables["sweep"].rows["error"]), *result.warnings]
        raise InputError(f"{sense.name}: {paper.algo} could not be fitted. {causes[0]}")
    save_into(result, request.work, report=False)  # for the cross-modality section

    folder, runs = request.work / "winners", found.fresh[paper.algo]
    if not (request.quick or request.seeds):
        runs = _enough(runs, paper.units, folder)
    spreads = {name: 1 / result.metrics[f"weight_{name}"] for name in sense.selection}

    def varied(changes: Mapping[str, Any], seeds: int | None) -> Evidence:
        others = _again(runs[:seeds], changes, folder)
        return Evidence(others, pooled(others, paper.units), varied, spreads)

    controls = _again(runs, {"algo": Random.name}, folder)
    evidence = Evidence(runs, pooled(runs, paper.units, controls), varied, spreads)
    populations = {paper.algo: evidence.pooled} | {
        algo: pooled(own, paper.units) for algo, own in found.fresh.items() if algo != paper.algo
    }
    claims = claims_table(
        paper.claims(evidence),
        f"The paper's comparisons, for {paper.algo}",
        f"{measurable([evidence.pooled]):,} measured units of {len(runs)} fresh runs; the paper "
        f"had about {paper.units:,}. {RULE} {paper.caveat}",
    )
    tables = {"claims": claims, "learners": _learners(populations), "grid": _searched(sense, plan)}
    result.tables = tables | result.tables
    result.metrics |= evidence.pooled.metrics | {"fresh_runs": len(runs)}
    for algo, population in populations.items():
        shown = paper.figures[:1] if request.quick and algo != paper.algo else paper.figures
        borrow_figures(result, population, algo, shown)
    labels = dict.fromkeys(source.label for source in result.data)
    result.title = f"{sense.name}, on {', '.join(labels)}"
    result.notes = [SUBSTITUTES, QUICK] if request.quick else [SUBSTITUTES]
    return result


def _plan(sense: type[SaxeSense], request: Reproduction) -> Plan:
    paper = sense.published
    settings = {"preset": "paper", "device": request.device, **sense.sweep_settings}
    settings |= {**paper.measures, **(paper.quick if request.quick else {})}
    if sense.name in request.data:
        settings["data"] = list(request.data[sense.name])
    default = build(sense.name, settings)
    assert isinstance(default, Sense)
    if all(len(x.files) > 1 or x.source.simulated for x in default.corpora()):
        settings["half"] = "odd"
    points = [{"algo": algo} for algo in LEARNERS] if request.quick else list(_points(sense))
    seeds = request.seeds or (1 if request.quick else _FRESH_SEEDS)
    selection = Selection(fresh_seeds=seeds)
    return Plan(experiment=sense.name, settings=settings, points=points, selection=selection)


def _points(sense: type[SaxeSense]) -> Iterator[dict[str, Any]]:
    """Yield each learner's grid or, if that is too large, a fixed random sample of it."""
    paper = sense.published
    for algo in LEARNERS:
        learner, kind = find_learner(algo), sense.specialise({"algo": algo, "preset": "paper"})
        grid = {k: x for k, x in {**learner.grid, **paper.grid}.items() if k in kind.model_fields}
        if "weight_decay" not in grid:  # the paper's other learners have no rate either
            grid.pop("learning_rate", None)
        if learner.needs_white_data:  # the paper's ICA has a unit for each component
            grid.pop("units", None)
        points = [dict(zip(grid, x, strict=True)) for x in itertools.product(*grid.values())]
        most = paper.points[algo != paper.algo]
        for point in random.Random(0).sample(points, min(most, len(points))):
            square = {"units": point["components"]} if learner.needs_white_data else {}
            for seed in range(paper.repeats if algo == paper.algo else 1):
                yield {"algo": algo, **point, **square, "seed": seed}


def _again(runs: Sequence[Result], changes: Mapping[str, Any], folder: Path) -> list[Result]:
    """Return the runs with some settings changed. Another learner keeps only the sizes."""
    first = runs[0].settings
    kind = find_sense(first["experiment"]).specialise(first | dict(changes))
    points = [
        {name: x for name, x in run.settings.items() if name in kind.model_fields} | dict(changes)
        for run in runs
    ]
    return _results(Plan(experiment=kind.name, points=points), folder)


def _enough(runs: list[Result], units: int, folder: Path) -> list[Result]:
    """Add the fresh seeds that it takes to measure as many units as the paper did."""
    needed = math.ceil(len(runs) * units / max(measurable(runs), 1))
    settings = dict(runs[0].settings)
    name, first = settings.pop("experiment"), settings.pop("seed")
    seeds = list(range(first, first + min(max(needed, len(runs)), _MOST_SEEDS)))
    return _results(Plan(experiment=name, settings=settings, grid={"seed": seeds}), folder)


def _results(plan: Plan, folder: Path) -> list[Result]:
    trials = run_plan(plan, folder, "runs")
    results = [result for trial in trials if (result := trial.result)]
    if not results:
        raise InputError(f"{plan.experiment}: no fresh run could be fitted. {trials[0].error}")
    return results


def _learners(populations: dict[str, Result]) -> Table:
    columns = {
        algo: {display.labelled(score): score.value for score in result.scores}
        | {name: x for name, x in result.metrics.items() if name.endswith("_from_paper")}
        | {"Measured units": measurable([result])}
        for algo, result in populations.items()
    }
    caption = (
        "Pooled fresh runs. The supplement draws these learners but gives no numbers. A row that "
        "ends in from_paper is the distance from the curves of the paper's own model, which plays "
        "no part in the choice."
    )
    rows = pd.DataFrame(columns).reset_index(names="Measure")
    return Table(rows, "All five learners at their best settings", caption)


def _searched(sense: type[SaxeSense], plan: Plan) -> Table:
    rows = []
    for algo in LEARNERS:
        points = pd.DataFrame([x for x in plan.points if x["algo"] == algo]).drop(columns="algo")
        values = [
            " ".join([flag(str(name)), *map(display.text, sorted(set(points[name])))])
            for name in points
        ]
        rows.append({"Learner": algo, "Models": len(points), "Values tried": "; ".join(values)})
    caption = f"Other settings are those of {sense.name} --preset paper."
    return Table(pd.DataFrame(rows), "What was searched", caption)
