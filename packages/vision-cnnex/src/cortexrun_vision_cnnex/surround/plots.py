"""The figures of `surround`."""

from typing import Any

import numpy as np
import pandas as pd

from cortexrun.figures import Figure, Heatmap, Plot, Series
from cortexrun.stats import plot_histogram
from cortexrun.toolkit import LEAST_INDEX
from cortexrun_vision_cnnex.surround import anatomy, macaque, protocols
from cortexrun_vision_cnnex.surround.anatomy import Anatomy
from cortexrun_vision_cnnex.surround.findings import Findings

_LOOKS: dict[str, dict[str, Any]] = {
    "learned": {"label": "learned laterals", "role": "model"},
    "fitted": {"label": "strength fitted", "role": "other"},
    "shuffled": {"label": "shuffled laterals", "role": "other"},
    "none": {"label": "no laterals", "role": "control"},
    "bare": {"label": "bare fields", "role": "other"},
    "paper": {"label": "the paper's circuit", "role": "other"},
}


def figures(found: Findings, traced: Anatomy) -> list[Figure]:
    """Return every figure, the comparison with the macaque first."""
    return [_histograms(found), _size(found), _context(found), _weights(traced), _strength(found)]


def _histograms(found: Findings) -> Figure:
    panels = []
    for measure in macaque.MEASURES:
        cells, xlabel = measure.cells(), f"{measure.label} ({measure.unit})"
        series = []
        for name in ("learned", "fitted", "shuffled", "none", "bare"):
            panel = plot_histogram(found.measures[name][measure.column], cells, xlabel)
            bars, line = panel.series
            plain = {} if name == "learned" else {"low": None, "high": None}
            series += [line.model_copy(update=_LOOKS[name] | plain)] * any(line.y)
        axis = {"xlim": (0, 1.2)} if measure is macaque.INDEX else {"xlog": True}
        panels.append(panel.model_copy(update={"series": [bars, *series], **axis}))
    return Figure(
        name="macaque",
        title="Size tuning against macaque V1",
        caption="The cells of Cavanaugh, Bair and Movshon (2002): 190 for the index, and 148 for "
        f"the sizes, which need an index above {LEAST_INDEX}. The band is a standard "
        "error, and the end bins take all values beyond them.",
        panels=panels,
        columns=2,
    )


def _size(found: Findings) -> Figure:
    curves = {}
    for name in _LOOKS:
        amplitudes = found.probed.size.amplitudes(found.probes[name])[found.kept]
        curves[name] = amplitudes / amplitudes.max(axis=1, keepdims=True).clip(min=1e-300)
    index = found.measures["learned"]["suppression_index"][found.kept]
    order = np.argsort(index.to_numpy())
    shown = {"Mean of all units": order}
    for percentile in (10, 30, 50, 70, 90):
        rank = order[[round(percentile / 100 * (len(order) - 1))]]
        shown[f"Unit {index.index[rank[0]]} ({percentile}th percentile)"] = rank
    x = found.probed.diameters_px
    panels = [
        Plot(
            title=title,
            series=[
                Series(x=x, y=y[units].mean(axis=0), **_LOOKS[name]) for name, y in curves.items()
            ],
            xlabel="Diameter of the grating (px)",
            ylabel="Response (share of peak)",
            xlog=True,
        )
        for title, units in shown.items()
    ]
    return Figure(
        name="size-tuning",
        title="Size tuning",
        caption="The first harmonic of the response to a disc of the unit's preferred grating. The "
        "single units stand at fixed percentiles of the learned circuit's suppression index.",
        panels=panels,
    )


def _context(found: Findings) -> Figure:
    def medians(recording: protocols.RecordedRates, x: Any) -> list[Series]:
        ratios = {n: protocols.relative(recording.amplitudes(found.probes[n])) for n in _LOOKS}
        return [
            Series(x=x, y=pd.DataFrame(y[found.kept]).median().to_numpy(), **_LOOKS[name])
            for name, y in ratios.items()
        ]

    turns = protocols.SURROUND_TURNS_DEG
    surround = Plot(
        title="Oriented surround",
        series=medians(found.probed.surround, turns),
        xlabel="Turn of the surround (deg)",
        ylabel="Response / centre alone",
        xticks={str(x): x for x in turns},
    )
    percentiles = np.arange(5, 96, 5)
    flankers = [
        Plot(
            title=f"{kind.capitalize()} flankers",
            series=[
                Series(
                    x=percentiles,
                    y=found.measures[name][f"{kind}_ratio"].quantile(percentiles / 100).to_numpy(),
                    **_LOOKS[name],
                )
                for name in _LOOKS
            ],
            xlabel="Units (percentile)",
            ylabel="Response / target alone",
        )
        for kind in ("collinear", "parallel")
    ]
    values = [y for panel in flankers for x in panel.series for y in x.y if np.isfinite(y)]
    limits = {"ylim": (min([1, *values]) - 0.05, max([1, *values]) + 0.05)}
    return Figure(
        name="context",
        title="Oriented surrounds and flankers",
        caption="(a) The median over units, with a centre that fills the bare field's summation "
        "field, and a surround that alone does not drive it. (b, c) A faint target between two "
        "strong flankers a patch away, on its axis or at its sides. "
        "Below 1 is suppression, and above 1 facilitation.",
        panels=[surround, *(panel.model_copy(update=limits) for panel in flankers)],
    )


def _weights(traced: Anatomy) -> Figure:
    x, label = traced.positions_px, "Mean weight (0 is chance)"
    lines = [
        Series(
            label=f"{anatomy.TURNS_DEG[turn]} deg apart",
            x=x,
            y=traced.by_distance(turn),
            role="other",
        )
        for turn in (0, 2, -1)
    ]
    turned = Series(label="all distances", x=anatomy.TURNS_DEG, y=traced.by_turn())
    return Figure(
        name="connections",
        title="Connection strength",
        caption="A weight is how much more two units are active together than by chance, as a "
        "share of chance. Distances are between the fields' centres. The map is for units of like "
        "orientation, folded into one quadrant: collinear neighbours lie along its lower edge.",
        panels=[
            Plot(series=lines, xlabel="Distance (px)", ylabel=label),
            Plot(
                series=[turned],
                xlabel="Orientation difference (deg)",
                ylabel=label,
                xticks={str(turn): turn for turn in (0, 30, 60, 90)},
            ),
            Heatmap(
                x=x,
                y=x,
                values=traced.like_map(),
                label="Mean weight",
                xlabel="Along the stripes (px)",
                ylabel="Across the stripes (px)",
            ),
        ],
    )


def _strength(found: Findings) -> Figure:
    table, learned = found.by_coupling, found.measures["learned"]
    chosen = [found.circuits.gate().median_coupling]
    own = {"index_l1": macaque.INDEX.distance(learned), "bits_saved": learned["bits_saved"].mean()}
    labels = {
        "bits_saved": "Saved on test images (bits a response)",
        "index_l1": "Distance to the macaque's indices (L1)",
    }
    panels = []
    for column, ylabel in labels.items():
        series = [
            Series(
                label="all odds scaled alike", x=table["coupling"], y=table[column], role="other"
            ),
            Series(label="as learned", x=chosen, y=[own[column]], kind="points", role="animal"),
        ]
        if column == "index_l1":
            series.append(
                Series(
                    label="sampling noise", x=[0, 1], y=[macaque.SAMPLING_L1] * 2, role="control"
                )
            )
        panels.append(Plot(series=series, xlabel="Median coupling (probability)", ylabel=ylabel))
    return Figure(
        name="strength",
        title="The strength that codes best, and the one that fits best",
        caption="A coupling of 0 is no laterals, and 1 is no gate. Only (b) uses physiology.",
        panels=panels,
    )
