"""From accuracy.csv to what a reader sees: means over seeds, the paper's cells, and curves."""

import math
from collections.abc import Sequence
from functools import cache
from importlib import resources

import pandas as pd

from cortexrun import Table
from cortexrun.figures import Figure, Plot, Series
from cortexrun.stats import mean_interval
from cortexrun_vision_cnnex.settings import (
    CLEAN,
    CONDITIONS,
    HEADLINES,
    MODELS,
    TABLE_MODELS,
    Condition,
)

CELL = ["dataset", "model", "regulariser", "noise", "level"]
COLUMNS = ["dataset", "model", "regulariser", "seed", "noise", "level", "accuracy"]
NOISE_NAMES = {"awgn": "Gaussian", "spn": "salt and pepper"}
NOISE_AXES = {"awgn": "Gaussian noise (standard deviation)", "spn": "Salt and pepper (share hit)"}
ATTACKS = ("unattacked", "fgsm", "pgd", "pgd-transfer")


@cache
def paper_table() -> pd.DataFrame:
    """Return Table 2 of Hu and Mihalas: per cent correct, each a mean of ten seeds."""
    with (resources.files("cortexrun_vision_cnnex.robustness") / "table2.csv").open() as file:
        return pd.read_csv(file).rename(columns={"accuracy": "paper"})


def cell_means(accuracy: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each cell: the mean over seeds, its 95 % interval and the paper's value."""
    rows = [
        (*cell, len(values), *mean_interval(values))
        for cell, values in accuracy.groupby(CELL, sort=False)["accuracy"]
    ]
    means = pd.DataFrame(rows, columns=[*CELL, "seeds", "accuracy", "low", "high"])
    means.loc[means["seeds"] < 3, ["low", "high"]] = math.nan  # two seeds bound nothing
    means = means.merge(paper_table(), on=CELL, how="left")
    return means.assign(difference=means["accuracy"] - means["paper"])


def gain(
    accuracy: pd.DataFrame, model: str, over: str, condition: Condition
) -> tuple[float, float, float]:
    """Return one model's lead over another and its interval, paired by network."""
    rows = accuracy[(accuracy["noise"] == condition[0]) & (accuracy["level"] == condition[1])]
    wide = rows.pivot(index=["dataset", "regulariser", "seed"], columns="model", values="accuracy")
    return mean_interval(wide[model] - wide[over])


def heading(condition: Condition) -> str:
    """Name a condition as a column."""
    if condition == CLEAN:
        return "clean"
    return condition[0] if condition[0] in ATTACKS else f"{condition[0]} {condition[1]:g}"


def metrics(means: pd.DataFrame) -> dict[str, float]:
    """Return each mean under a name such as `cnnex/wd/spn_0.5`."""
    return {
        f"{row['model']}/{row['regulariser']}/"
        + heading((row["noise"], row["level"])).replace(" ", "_"): row["accuracy"]
        for row in means.to_dict("records")
    }


def wide(means: pd.DataFrame, conditions: Sequence[Condition], *, intervals: bool) -> pd.DataFrame:
    """Lay one data set's means out with a row for each model, and the paper's row under ours."""
    rows = []
    for (regulariser, model), cells in means.groupby(["regulariser", "model"], sort=False):
        found = {(x["noise"], x["level"]): x for x in cells.to_dict("records")}
        shown = {heading(x): found[x] for x in conditions if x in found}
        if not shown:
            continue
        first = next(iter(shown.values()))
        ours = {name: f"{x['accuracy']:.2f}" for name, x in shown.items()}
        if intervals and first["seeds"] >= 3:
            ours = {k: f"{ours[k]} ± {x['high'] - x['accuracy']:.2f}" for k, x in shown.items()}
        rows.append({"regulariser": regulariser, "model": model, "seeds": first["seeds"], **ours})
        if not math.isnan(first["paper"]):
            theirs = {name: f"{x['paper']:.2f}" for name, x in shown.items()}
            label = f"{model} (paper)"
            rows.append({"regulariser": regulariser, "model": label, "seeds": 10, **theirs})
    return pd.DataFrame(rows)


def tables(means: pd.DataFrame, headlines: Sequence[Condition] = HEADLINES) -> dict[str, Table]:
    """Return the tables that are shown for one data set."""
    key = "; ".join(f"{name}: {MODELS[name]}" for name in means["model"].unique())
    caption = (
        "Per cent of test images, with the 95 % interval over 3 seeds or more. Networks differ "
        f"widely under noise, so compare rows that have the same seeds. {key}."
    )
    shown = {"summary": Table(wide(means, headlines, intervals=True), "Accuracy", caption)}
    tested = list(dict.fromkeys(zip(means["noise"], means["level"], strict=True)))
    if others := [x for x in tested if x not in CONDITIONS and x[0] not in ATTACKS]:
        shown["other-noise"] = Table(
            wide(means, others, intervals=True),
            "Accuracy under corruptions that chose no strength",
            "Units: Gaussian noise in the first layer with laterals, as large as its responses.",
        )
    if attacks := [x for x in tested if x[0] in ATTACKS]:
        shown["attacks"] = Table(
            wide(means, attacks, intervals=True),
            "Accuracy under attack",
            f"Each pixel moves by at most {attacks[0][1]:g}. FGSM and PGD go through the laterals; "
            "pgd-transfer attacks the plain network. A model's robustness is its lowest figure.",
        )
    return shown


def curves(means: pd.DataFrame) -> list[Figure]:
    """Plot accuracy against noise: the paper's models with their controls, then ours."""
    ours = [x for x in means["model"].unique() if x not in (*TABLE_MODELS, "cnnex-tuned")]
    groups: dict[str, tuple[str, Sequence[str]]] = {
        "accuracy": ("The paper's models and their controls", TABLE_MODELS)
    }
    if any("plus" in name for name in ours):
        groups["accuracy-plus"] = ("Our laterals and their controls", ("cnn", "cnn-median", *ours))
        if "cnnex" not in set(means["model"]):
            del groups["accuracy"]
    figures = []
    for name, (title, models) in groups.items():
        panels = [
            _panel(cells, models, kind, str(regulariser))
            for regulariser, cells in means.groupby("regulariser", sort=False)
            if name == "accuracy" or cells["model"].isin(ours).any()
            for kind in NOISE_AXES
        ]
        caption = "Accuracy against noise. Bands are 95 % intervals over seeds."
        figures.append(Figure(name=name, title=title, caption=caption, panels=panels, columns=2))
    return figures


def _panel(cells: pd.DataFrame, models: Sequence[str], kind: str, regulariser: str) -> Plot:
    series, published = [], []
    for model in models:
        line = cells[(cells["model"] == model) & cells["noise"].isin(["none", kind])]
        if line.empty:
            continue
        x, low, high = line["level"], line["low"].clip(lower=0), line["high"].clip(upper=100)
        series.append(
            Series(label=model, x=x, y=line["accuracy"], low=low, high=high, role="other")
        )
        if line["paper"].notna().all() and models == TABLE_MODELS:
            label = f"{model} (paper)"
            published.append(Series(label=label, x=x, y=line["paper"], kind="points", role="other"))
    return Plot(
        title=f"Regulariser: {regulariser}",
        xlabel=NOISE_AXES[kind],
        ylabel="Accuracy (%)",
        series=series + published,
    )


def verdicts(accuracy: pd.DataFrame, headlines: Sequence[Condition] = HEADLINES) -> list[str]:
    """Say what the laterals gain under the first regulariser, beside what the controls gain."""
    first = accuracy.iloc[0]
    rows = accuracy[accuracy["regulariser"] == first["regulariser"]]
    present = list(rows["model"].unique())

    def lead(model: str, among: pd.DataFrame) -> str:
        return " / ".join(f"{gain(among, model, 'cnn', x)[0]:+.1f}" for x in headlines)

    spelt = (f"{NOISE_NAMES[kind]} {level:g}" if level else "clean" for kind, level in headlines)
    key = (
        f" points over the plain network on {first['dataset']} ({' / '.join(spelt)}; "
        f"regulariser {first['regulariser']})"
    )
    notes: list[str] = []
    for model in (x for x in ("cnnex", "cnnex-plus-untuned", "cnnex-plus") if x in present):
        named = [*(f"{model}-{x}" for x in ("shuffled", "uniform", "off")), "cnn-median"]
        named += ["cnn-median-tuned", "cnn-blur-tuned"] if model == "cnnex-plus" else []
        controls = [x for x in named if x in present]
        shared = rows.groupby("seed").filter(lambda x, need=controls: {*need} <= {*x["model"]})
        note = f"{model} gains {lead(model, rows)}" + ("" if notes else key)
        if len(shared) < len(rows):
            seeds = shared["seed"].nunique()
            note += f", and {lead(model, shared)} on the {seeds} seeds that have its controls"
        beside = "; ".join(f"{x} {lead(x, shared)}" for x in controls)
        notes.append(f"{note}. Controls: {beside or 'none were run'}.")
    return notes
