"""One sense's section of Saxe et al.: the grid search, the winners' figures and the verdicts."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from cortexrun import registry
from cortexrun.errors import InputError
from cortexrun.findings import Table, borrow_figures
from cortexrun.interfaces.analysis import Fields
from cortexrun.interfaces.experiment import Reproduction, build
from cortexrun.lazy import np, pd
from cortexrun.learners.adapters import find_learner
from cortexrun.learners.rules.controls import Random
from cortexrun.reports import display
from cortexrun.reports.claims import claims_table, judge
from cortexrun.results import Result, save_into
from cortexrun.senses import scoring
from cortexrun.senses.sense import Sense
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


@dataclass(frozen=True)
class Published:
    """What the paper shows of one sense.

    `algo` is the learner behind its figures, and `figures` names ours that match them, the main
    comparison first. `grid` is searched on top of each learner's own. `caveat` says what is known
    to set the reproduction apart.
    """

    algo: str
    grid: Mapping[str, Sequence[Any]]
    figures: tuple[str, ...] = ()
    caveat: str = ""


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
    found = search(_plan(sense, request), request.work)
    result = found.result
    if sense.published.algo not in found.fresh:
        causes = [*filter(None, result.tables["sweep"].rows["error"]), *result.warnings]
        raise InputError(f"{sense.name}: {sense.published.algo} could not be fitted. {causes[0]}")
    save_into(result, request.work, report=False)  # for the cross-modality section

    runs = found.fresh[sense.published.algo]
    controls = _controls(runs, request.work / "controls")
    pooled = {sense.published.algo: _pooled(runs, controls)}
    pooled |= {algo: _pooled(own) for algo, own in found.fresh.items() if algo not in pooled}
    claims = claims_table(
        map(judge, pooled[sense.published.algo].scores),
        f"The paper's comparisons, for {sense.published.algo}",
        f"The units of the fresh runs ({len(runs)}) are pooled, as the paper averages over "
        "retrainings; Low and High bound the 95 % interval over units. The paper chose and scored "
        f"its model on the same data, which flatters its numbers. {sense.published.caveat}",
    )
    result.tables = {"claims": claims, "learners": _learners(pooled)} | result.tables
    for algo, population in pooled.items():
        borrow_figures(result, population, algo, sense.published.figures)
    labels = dict.fromkeys(source.label for source in result.data)
    result.title, result.notes = f"{sense.name}, on {', '.join(labels)}", [SUBSTITUTES]
    if request.quick:
        result.notes.append("This is a quick run: a coarse grid and few seeds.")
    return result


def _plan(sense: type[SaxeSense], request: Reproduction) -> Plan:
    settings: dict[str, Any] = {"preset": "paper", "device": request.device, **sense.sweep_settings}
    if sense.name in request.data:
        settings["data"] = list(request.data[sense.name])
    default = build(sense.name, settings)
    assert isinstance(default, Sense)
    if all(len(x.files) > 1 or x.source.simulated for x in default.corpora()):
        settings["half"] = "odd"
    return Plan(
        experiment=sense.name,
        settings=settings,
        points=list(_points(sense, quick=request.quick)),
        selection=Selection(fresh_seeds=request.seeds or (1 if request.quick else 5)),
    )


def _points(sense: type[SaxeSense], *, quick: bool) -> Iterator[dict[str, Any]]:
    for algo in LEARNERS:
        learner = find_learner(algo)
        grid = {**learner.grid, **sense.published.grid}  # the plan drops what a learner lacks
        if quick:  # the two ends of the sizes, and the learner's defaults
            grid = {k: [x[0], x[-1]] for k, x in grid.items() if k in ("units", "components")}
        for values in itertools.product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            if learner.needs_white_data and {"units", "components"} <= point.keys():
                point["units"] = min(point["units"], point["components"])
            yield {"algo": algo, **point}


def _controls(runs: list[Result], folder: Path) -> list[Result]:
    """Return, for each run, random weights behind its whitening."""
    kind = registry.experiment(runs[0].settings["experiment"]).specialise({"algo": Random.name})
    points = [
        {name: x for name, x in run.settings.items() if name in kind.model_fields}
        | {"algo": Random.name}
        for run in runs
    ]
    trials = run_plan(Plan(experiment=kind.name, points=points), folder, "runs")
    return [result for trial in trials if (result := trial.result)]


def _pooled(runs: list[Result], controls: Sequence[Result] = ()) -> Result:
    """Measure the units of several runs as one population."""
    settings = dict(runs[0].settings)
    run = build(settings.pop("experiment"), settings)
    assert isinstance(run, Sense)

    def population(parts: Sequence[Result]) -> Fields:
        return Fields(np.concatenate([x.fields for x in parts]), parts[0].geometry, run.seed)

    fields, analyses = population(runs), run.analyses()
    chance = scoring.measure_all(analyses, population(controls)) if controls else None
    result = scoring.gather(run.algo, fields, scoring.measure_all(analyses, fields), chance)
    result.data = runs[0].data
    return result


def _learners(pooled: dict[str, Result]) -> Table:
    columns = {
        algo: {display.labelled(score): score.value for score in result.scores}
        for algo, result in pooled.items()
    }
    caption = "Pooled fresh runs. The supplement draws these learners but gives no numbers."
    rows = pd.DataFrame(columns).reset_index(names="Measure")
    return Table(rows, "All five learners at their best settings", caption)
