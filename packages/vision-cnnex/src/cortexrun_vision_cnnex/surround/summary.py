"""The result of `surround`: the verdict, the scores and the tables."""

import math

import pandas as pd

from cortexrun import Result, Score, Table
from cortexrun.stats import bootstrap, score_histograms
from cortexrun.toolkit import LEAST_INDEX
from cortexrun_vision_cnnex.surround import macaque, plots
from cortexrun_vision_cnnex.surround.anatomy import Anatomy
from cortexrun_vision_cnnex.surround.findings import LABELS, Findings

CITATIONS = (
    macaque.CITATION,
    "Hu and Mihalas. Convolutional neural networks with extra-classical receptive fields.",
    "Schwartz and Simoncelli (2001). Natural signal statistics and sensory gain control. Nature "
    "Neuroscience 4:819-825.",
    "Coen-Cagli, Kohn and Schwartz (2015). Flexible gating of contextual influences in natural "
    "vision. Nature Neuroscience 18:1648-1655.",
)
FACILITATED = 1.1  # the ratio of responses from which a unit counts as facilitated
SIZE_COLUMNS = {
    "suppression_index_l1": "Index L1",
    "mean_suppression_index": "Mean index",
    "suppressed_percent": f"Index above {LEAST_INDEX} (%)",
    "median_summation_field_deg": "Summation field (deg)",
    "summation_field_l1": "Summation L1",
    "median_surround_diameter_deg": "Surround diameter (deg)",
    "surround_diameter_l1": "Surround L1",
    "surround_to_summation_l1": "Ratio L1",
}
CONTEXT_COLUMNS = {
    "iso_suppression": "Iso suppression",
    "cross_suppression": "Cross suppression",
    "median_collinear_ratio": "Collinear ratio",
    "median_parallel_ratio": "Parallel ratio",
    "collinear_facilitated_percent": "Facilitated by collinear (%)",
    "parallel_facilitated_percent": "By parallel (%)",
    "bits_saved": "Bits saved",
}


def numbers(table: pd.DataFrame) -> dict[str, float]:
    """Sum up one circuit's units. NaN, where a measure does not apply to a unit, is left out."""
    distances = {f"{x.name}_l1": x.distance(table) for x in macaque.MEASURES}
    index = table["suppression_index"].dropna()
    facilitated = {
        f"{x}_facilitated_percent": 100 * (table[f"{x}_ratio"].dropna() > FACILITATED).mean()
        for x in ("collinear", "parallel")
    }
    medians = ("summation_field_deg", "surround_diameter_deg", "collinear_ratio", "parallel_ratio")
    found = {
        **distances,
        "mean_suppression_index": index.mean(),
        "suppressed_percent": 100 * (index > LEAST_INDEX).mean(),
        **facilitated,
        **{f"median_{name}": table[name].dropna().median() for name in medians},
        **{
            name: table[name].mean()
            for name in ("iso_suppression", "cross_suppression", "bits_saved")
        },
    }
    return {name: float(x) for name, x in found.items()}


def report(title: str, found: Findings, traced: Anatomy, seed: int) -> Result:
    """Return the result. The learned circuit's metrics are bare, and the others' are prefixed."""
    summed = {name: numbers(table) for name, table in found.measures.items()}
    metrics = summed["learned"] | {
        f"{name}_{key}": x
        for name in LABELS
        if name != "learned"
        for key, x in summed[name].items()
    }
    metrics |= {f"weight_{name}": x for name, x in traced.measures().items()}
    metrics |= {f"ring_{n}_percent": 100 * x for n, x in enumerate(found.circuits.ring_shares, 1)}
    metrics |= {
        "units": len(found.units),
        "units_kept": found.kept.sum(),
        "median_coupling": found.circuits.gate().median_coupling,
        "fitted_coupling": found.fitted_coupling,
        "paper_strength": found.circuits.paper_strength,
        "paper_denoised_percent": 100 * found.circuits.denoised,
        "arcmin_per_pixel": found.arcmin_per_pixel,
    }
    warnings = []
    if math.isnan(found.arcmin_per_pixel):
        warnings.append("The run has no pixel scale. Give --arcmin-per-pixel for sizes in degrees.")
    scores = _scores(found.measures["learned"][found.kept], seed)
    return Result(
        title=title,
        notes=_verdict(metrics, found, scores[0]),
        scores=scores,
        metrics=metrics,
        tables=_tables(summed, found),
        figures=plots.figures(found, traced),
        citations=list(CITATIONS),
        warnings=warnings,
    )


def _scores(learned: pd.DataFrame, seed: int) -> list[Score]:
    def mean(name: str, label: str, values: pd.Series, goal: float | str) -> Score:
        known = values.dropna().to_numpy()
        value, low, high = bootstrap(lambda n: n @ known / len(known), len(known), seed)
        fields = {"name": name, "label": label, "value": value, "low": low, "high": high}
        return Score.model_validate(fields | {"goal": goal})

    index, *sizes = (
        score_histograms(
            f"{x.name}_l1", f"{x.label} against macaque", [(learned[x.column], x.cells())], seed
        )
        for x in macaque.MEASURES
    )
    tuned = learned["iso_suppression"] - learned["cross_suppression"]
    aligned = learned["collinear_ratio"] - learned["parallel_ratio"]
    return [
        index,
        mean(
            "mean_suppression_index",
            "Mean suppression index",
            learned["suppression_index"],
            macaque.mean_index(),
        ),
        *sizes,
        mean("iso_minus_cross", "Suppression, iso- less cross-oriented", tuned, "higher"),
        mean(
            "collinear_minus_parallel", "Response ratio, collinear less parallel", aligned, "higher"
        ),
        mean("bits_saved", "Bits a response saved on test images", learned["bits_saved"], "higher"),
    ]


def _tables(summed: dict[str, dict[str, float]], found: Findings) -> dict[str, Table]:
    def shown(columns: dict[str, str]) -> pd.DataFrame:
        rows = pd.DataFrame(summed).T[list(columns)].rename(columns=columns, index=LABELS)
        return rows.round(3).rename_axis("Circuit").reset_index()

    every = pd.concat(found.measures, names=["circuit", "unit"]).reset_index()
    return {
        "size-tuning": Table(
            shown(SIZE_COLUMNS),
            "Size tuning in every circuit",
            "L1 is the distance to the macaque's histogram, from 0 to 2. Sizes are medians over "
            f"units whose index is above {LEAST_INDEX}, as for the cells. Without laterals a unit "
            "still normalises itself; bare fields have only the sense's preprocessing.",
        ),
        "context": Table(
            shown(CONTEXT_COLUMNS),
            "Oriented surrounds, flankers and coding in every circuit",
            "Suppression is the mean share of the centre's response that a surround removes. A "
            "ratio is the median response to a faint target with flankers over that without; above "
            f"{FACILITATED} is facilitation. Bits are saved a response, on a fifth of the images, "
            "and vary with which those are.",
        ),
        "units": Table(found.units.join(found.measures["learned"])),
        "circuits": Table(every),
    }


def _verdict(m: dict[str, float], found: Findings, index: Score) -> list[str]:
    l1, noise = index.value, macaque.SAMPLING_L1
    outcome = "within" if l1 <= noise else "beyond"
    controls = {"none": "no laterals", "shuffled": "shuffled laterals", "bare": "bare fields"}
    as_good = [label for x, label in controls.items() if m[f"{x}_{index.name}"] <= index.high]
    reasons = found.units["reason"][~found.kept].value_counts()
    tied = (
        "These controls fit the index histogram as well, within its interval, or better: "
        f"{', '.join(as_good)}. So that fit is no evidence for the learned wiring."
    )
    return [
        f"With strengths set by coding efficiency, the suppression indices lie {l1:.2f} (L1) from "
        f"the macaque's, {outcome} the {noise} that sampling the cells could explain. Their mean "
        f"is {m['mean_suppression_index']:.2f}, and the macaque's is {macaque.mean_index():.2f}.",
        f"With no laterals the mean index is {m['none_mean_suppression_index']:.2f}. The bare "
        "fields, suppressed only by their own side lobes and the sense's preprocessing, have "
        f"{m['bare_mean_suppression_index']:.2f}.",
        *([tied] if as_good else []),
        f"An iso-oriented surround removes {m['iso_suppression']:.0%} of the response and a "
        f"cross-oriented one {m['cross_suppression']:.0%}; with shuffled laterals, "
        f"{m['shuffled_iso_suppression']:.0%} and {m['shuffled_cross_suppression']:.0%}.",
        f"Collinear flankers facilitate {m['collinear_facilitated_percent']:.0f}% of the units "
        f"and parallel ones {m['parallel_facilitated_percent']:.0f}%; with no laterals, collinear "
        f"ones facilitate {m['none_collinear_facilitated_percent']:.0f}%.",
        f"Fitted to the histogram itself, a median coupling of {m['fitted_coupling']:.2f} "
        f"gives {m['fitted_suppression_index_l1']:.2f}. That is a fit, not a prediction.",
        f"{m['units_kept']} of {m['units']} units could be measured"
        + "".join(f"; {count} not, as {reason}" for reason, count in reasons.items())
        + ".",
    ]
