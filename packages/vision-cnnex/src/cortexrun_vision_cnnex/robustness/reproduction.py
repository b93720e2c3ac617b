"""`cortex-run reproduce hu-mihalas`: Table 2, figures 2 and 3, and the claims that rest on them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

import pandas as pd

from cortexrun import InputError, Reproduction, Result, Table, hardware
from cortexrun.toolkit import Claim, Plan, borrow_figures, claims_table, run_plan, tally
from cortexrun_vision_cnnex.robustness import summary
from cortexrun_vision_cnnex.robustness.claims import TOLERANCE, accuracy_claims, connection_claims
from cortexrun_vision_cnnex.robustness.run import HOW_CHOSEN
from cortexrun_vision_cnnex.settings import (
    CITATION,
    CONDITIONS,
    PAPER_MODELS,
    PLUS_MODELS,
    Regulariser,
)

SEEDS = 10
DETAILED_SEEDS = 3
INFERRED = (
    "The paper does not say how dropout acts on a convolution, or which validation images choose "
    "the strengths. Dropping whole channels and choosing on noisy images were inferred by matching "
    "its Table 2, so that match is no independent test of either."
)


def reproduce(request: Reproduction) -> Result:
    """Run or resume a trial for each data set, regulariser and seed, and gather them.

    It takes the data sets that are given, or else both; a quick one takes the offline digits.
    """
    given = [x for key in TOLERANCE for x in request.data.get(key, ())]
    sources = given or (["digits"] if request.quick else list(TOLERANCE))
    seeds = request.seeds or (1 if request.quick else SEEDS)
    points = [
        {"data": source, "seed": seed, **point}
        for source in sources
        for seed in range(seeds)
        for point in _points(seed, quick=request.quick)
    ]
    hardware.device(request.device)  # a missing GPU is one error, not one for each trial
    settings = {"seeds": 1, "device": request.device}
    plan = Plan(experiment="vision-cnnex", settings=settings, points=points)
    results = []
    for trial in run_plan(plan, request.work, keep="runs"):
        if (result := trial.result) is None:
            raise InputError(f"The trial {trial.settings} failed: {trial.error}")
        results.append(result)

    whole = _gather(results)
    if seeds < SEEDS:
        whole.warnings.append(f"Seeds: {seeds}. The paper's cells are means of {SEEDS}.")
    return whole


def _points(seed: int, *, quick: bool) -> Iterator[dict[str, Any]]:
    """Yield a seed's trials. The first few also take cnnex-plus apart and stress every model."""
    detailed = seed < DETAILED_SEEDS
    stress = detailed and not quick
    models = [*(PLUS_MODELS if detailed else ("cnnex-plus-untuned", "cnnex-plus"))]
    models += ["cnn-blur-tuned", "cnn-noise-trained", "cnnex-tuned"] if stress else []
    yield {"regulariser": "none", "models": models, "stress": stress}
    for regulariser in get_args(Regulariser)[1:]:
        yield {"regulariser": regulariser, "models": []}


def _gather(results: list[Result]) -> Result:
    raw = {
        name: pd.concat([x.tables[name].rows for x in results], ignore_index=True)
        for name in ("accuracy", "chosen", "connections")
    }
    means = summary.cell_means(raw["accuracy"])
    compared = means.dropna(subset="paper")
    whole = Result(
        title="Hu and Mihalas: convolutional networks with extra-classical receptive fields",
        citations=list(dict.fromkeys([CITATION, *(c for x in results for c in x.citations)])),
        warnings=list(dict.fromkeys(warning for x in results for warning in x.warnings)),
        device=", ".join(dict.fromkeys(x.device for x in results)),
    )
    claims: list[Claim] = []
    for name in means["dataset"].unique():
        cells = means[means["dataset"] == name]
        rows = {key: x[x["dataset"] == name] for key, x in raw.items()}
        first = next(x for x in results if x.tables["accuracy"].rows["dataset"][0] == name)
        label = name if name in TOLERANCE or name == "digits" else f"set-{len(whole.data) + 1}"
        whole.data += first.data
        whole.metrics |= {f"{label}/{key}": x for key, x in summary.metrics(cells).items()}
        papers = cells[cells["model"].isin(PAPER_MODELS)]
        tables = {
            "table2": Table(
                summary.wide(papers, CONDITIONS, intervals=False),
                "Table 2",
                "Per cent of test images. Intervals are in means.csv.",
            ),
            **summary.tables(cells),
        }
        whole.tables |= {f"{label}-{k}": replace(x, section=name) for k, x in tables.items()}
        own = [x for x in first.figures if not x.name.startswith("accuracy")]
        figures = [x.model_copy(update={"section": name}) for x in summary.curves(cells) + own]
        borrow_figures(whole, replace(first, figures=figures), label)

        if name in TOLERANCE:
            errors = papers["difference"].dropna()
            whole.metrics[f"{name}/mean_absolute_difference"] = errors.abs().mean()
            whole.notes.append(
                f"{name}: our {len(errors)} cells of Table 2 differ from the paper's by "
                f"{errors.abs().mean():.2f} points on average, and at most by "
                f"{errors.abs().max():.2f}."
            )
            claims += accuracy_claims(name, rows["accuracy"])
        else:
            whole.warnings.append(
                f"{name} is not one of the paper's data sets: it has no cells there."
            )
        whole.notes += summary.verdicts(rows["accuracy"])
        claims += connection_claims(name, rows["connections"])
    whole.notes += [HOW_CHOSEN, INFERRED]
    caption = (
        "Networks have no regulariser unless one is named. Random is the same with the lateral "
        "weights shuffled, except for contours."
    )
    whole.tables = {
        "claims": claims_table(claims, "The paper's claims", caption),
        **whole.tables,
        **{name: Table(rows) for name, rows in raw.items()},
        "means": Table(means),
        "table2": Table(compared),
    }
    whole.notes.insert(0, f"The paper's claims: {tally(whole.tables['claims'])}.")
    return whole
