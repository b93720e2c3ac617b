"""`cortex-run reproduce hu-mihalas`: Table 2, figures 2 and 3, and the claims that rest on them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

import pandas as pd

from cortexrun import InputError, Reproduction, Result, Table, hardware
from cortexrun.stats import mean_interval
from cortexrun.toolkit import Claim, Plan, borrow_figures, claims_table, run_plan, tally
from cortexrun_vision_cnnex.robustness import summary
from cortexrun_vision_cnnex.robustness.run import HOW_CHOSEN
from cortexrun_vision_cnnex.settings import (
    CITATION,
    CLEAN,
    CONDITIONS,
    PAPER_MODELS,
    PLUS_MODELS,
    Regulariser,
)

SEEDS = 10
DETAILED_SEEDS = 3
TOLERANCE = {"mnist": 0.3, "cifar10": 2.0}  # points of clean accuracy
BALANCED = 0.2  # excitation and inhibition within 3 : 2 of each other
GAINS = (("awgn", 0.2), ("spn", 0.2), ("awgn", 0.5), ("spn", 0.5))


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
    models += ["cnn-noise-trained", "cnnex-tuned"] if stress else []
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
            claims += _accuracy_claims(name, rows["accuracy"], cells)
        else:
            whole.warnings.append(
                f"{name} is not one of the paper's data sets: it has no cells there."
            )
        whole.notes += summary.verdicts(rows["accuracy"])
        claims += _connection_claims(name, rows["connections"])
    whole.notes.append(HOW_CHOSEN)
    caption = (
        "Networks without a regulariser. Random is the same with the lateral weights shuffled."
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


def _accuracy_claims(name: str, accuracy: pd.DataFrame, means: pd.DataFrame) -> Iterator[Claim]:
    accuracy = accuracy[accuracy["regulariser"] == "none"]
    cells = means[means["regulariser"] == "none"].to_dict("records")
    cell = {(x["model"], x["noise"], x["level"]): x for x in cells}
    clean = cell["cnn", *CLEAN]
    yield Claim(
        f"{name}: the plain network's clean accuracy (%)",
        clean["accuracy"],
        "reproduced" if abs(clean["difference"]) <= TOLERANCE[name] else "not reproduced",
        f"Reproduced if within {TOLERANCE[name]:g} points.",
        clean["paper"],
        clean["low"],
        clean["high"],
    )
    for condition in GAINS:
        published = cell["cnnex", *condition]["paper"] - cell["cnn", *condition]["paper"]
        if published > 0:
            ours, low, high = summary.gain(accuracy, "cnnex", "cnn", condition)
            yield Claim(
                f"{name}: laterals help under {summary.heading(condition)} (points)",
                ours,
                "reproduced" if ours > 0 and not low <= 0 else "not reproduced",
                "Reproduced if the gain, and any interval, lies above zero.",
                published,
                low,
                high,
                summary.gain(accuracy, "cnnex-shuffled", "cnn", condition)[0],
            )


def _connection_claims(name: str, connections: pd.DataFrame) -> Iterator[Claim]:
    rows = connections[connections["regulariser"] == "none"]
    ours, low, high = mean_interval(rows["balance"])
    yield Claim(
        f"{name}: excitation balances inhibition, (E - I) / (E + I)",
        ours,
        "reproduced" if abs(ours) <= BALANCED else "not reproduced",
        f"The paper gives no number; reproduced if within {BALANCED} of zero.",
        low=low,
        high=high,
    )
    ours, low, high = mean_interval(rows["like_to_like"])
    yield Claim(
        f"{name}: like connects to like (correlation of weight with likeness of filters)",
        ours,
        "reproduced" if ours > 0 and not low <= 0 else "not reproduced",
        "The paper gives no number; reproduced if it, and any interval, lies above zero.",
        low=low,
        high=high,
        control=mean_interval(rows["like_to_like_shuffled"])[0],
    )
