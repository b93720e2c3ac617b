"""Excitation against inhibition on the fingertips, beside macaque area 3b."""

import math

import numpy as np

from cortexrun import Fields, InputError, Measurement, Score
from cortexrun.figures import Figure, Heatmap, Mosaic, Plot
from cortexrun.stats import (
    Histogram,
    evenly,
    l1_distance,
    plot_histogram,
    score_histograms,
)
from cortexrun_touch_s1 import physiology
from cortexrun_touch_s1.dicarlo import balance, strongest_tips
from cortexrun_touch_s1.layout import Layout
from cortexrun_touch_s1.settings import BalanceSettings

RATIOS = {"area_ratio": "Area ratio", "mass_ratio": "Mass ratio"}
FEW_UNITS = 20
FEWEST_PIXELS = 6


def measure(fields: Fields, settings: BalanceSettings) -> Measurement:
    """Measure each field on its fingertip, and score the two ratios, folded and signed."""
    layout = Layout.from_geometry(fields.geometry)
    tips = strongest_tips(fields.values, layout, anywhere=settings.fingertip == "any")
    coarse = (tips > 0) & (np.bincount(layout.labels.ravel())[tips] < FEWEST_PIXELS)
    found = balance(
        fields.values,
        layout,
        tips * ~coarse,
        smoothing_mm=settings.smoothing_mm,
        threshold=settings.threshold,
        island_mm2=settings.island_mm2,
        pixel_is_bin=settings.bins == "pixels",
    )
    ratios = {"area_ratio": found.area_ratio, "mass_ratio": found.mass_ratio}
    measured = ~np.isnan(found.area_ratio)
    dropped = np.select(
        [~fields.values[:, layout.mask].any(axis=1), tips == 0, coarse, ~measured],
        [
            "the field is zero",
            "not on a fingertip",
            f"its fingertip has under {FEWEST_PIXELS} pixels, too few to resolve lobes",
            "nothing is left after the clean-up",
        ],
        "",
    )
    count, one_signed = int(measured.sum()), int(np.isin(found.area_ratio, (0, np.inf)).sum())
    folded_scores, folded = _compare(ratios, "folded", fields)
    signed_scores, signed = _compare(ratios, "signed", fields)
    close_ups = []
    if count and layout.has_digits:
        close_ups.append(_close_ups(fields.values, layout, tips, found.mass_ratio))
    treatment = "each taken for one bin" if settings.bins == "pixels" else "measured in millimetres"
    from_paper = {}
    for column, values in ratios.items():
        cells, paper = _cells(column, "folded", fields)
        from_paper[f"{column}_l1_from_paper"] = cells.distance(_log_ratio(values, "folded"), paper)
    few = f"Only {count} units could be measured on a fingertip: the histograms say little."
    return Measurement(
        units={
            **ratios,
            "excitatory_area_mm2": found.excitatory_area,
            "inhibitory_area_mm2": found.inhibitory_area,
        },
        dropped=dropped.tolist(),
        scores=folded_scores + signed_scores,
        metrics={"fingertip_units": count, "one_signed_units": one_signed, **from_paper},
        figures=[
            Figure(
                name="s1-folded",
                title="Excitation against inhibition on the fingertips",
                caption="The fields (red excites, blue inhibits) and the size of their log "
                "ratios, as in figures 3 and 14 to 17 of Saxe et al. End bins are open.",
                panels=[_mosaic(tips, layout), *folded],
            ),
            Figure(
                name="s1-signed",
                title="The same ratios with their sign",
                caption="Left of zero, inhibition prevails. Folding hides this asymmetry.",
                panels=signed,
                columns=2,
            ),
            *close_ups,
        ],
        notes=[
            f"{count} of {len(tips)} units were measured on a fingertip; {one_signed} of them "
            f"have one sign only and count in an end bin. Pixels are {layout.mm_per_px:.3g} mm "
            f"and were {treatment}; DiCarlo's bins are 0.4 mm."
        ],
        warnings=[few] if count < FEW_UNITS else [],
        citations=[physiology.DICARLO],
    )


def _mosaic(tips: np.ndarray, layout: Layout) -> Mosaic:
    """Show nine fields, evenly spaced through the fingertips' units and then the rest."""
    order = np.argsort(np.where(tips > 0, tips, np.inf), kind="stable")
    tiles, outline = evenly(order, 9).tolist(), layout.mask.tolist()
    return Mosaic(tiles=tiles, columns=3, outline=outline, tile_width=layout.width_label)


def _close_ups(fields: np.ndarray, layout: Layout, tips: np.ndarray, ratio: np.ndarray) -> Figure:
    """Show eight measured fingertips, evenly spaced from the lowest mass ratio to the highest."""
    panels = []
    for unit in evenly(np.argsort(ratio)[: np.count_nonzero(~np.isnan(ratio))], 8):
        tip = layout.labels == tips[unit]
        crop = np.where(tip, fields[unit], np.nan)[tip.any(axis=1)][::-1, tip.any(axis=0)]
        y, x = (layout.mm_per_px * (np.arange(n) + 0.5) for n in crop.shape)
        panels.append(
            Heatmap(
                title=f"Unit {unit}: {ratio[unit]:.2f}",
                x=x,
                y=y,
                values=(crop / np.nanmax(np.abs(crop))).round(3),
                xlabel="mm",
                ylabel="mm",
                label="Weight (peak = 1)",
                limits=(-1, 1),
                diverging=True,
            )
        )
    return Figure(
        name="s1-fingertips",
        title="Fingertips, close up",
        caption="Fields before smoothing, each with its mass ratio, evenly spaced through the "
        "measured units from the lowest ratio to the highest.",
        panels=list(panels),
        columns=4,
    )


def _log_ratio(ratios: np.ndarray, form: str) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.abs(np.log10(ratios)) if form == "folded" else np.log10(ratios)


def _cells(column: str, form: str, fields: Fields) -> tuple[Histogram, np.ndarray | None]:
    """Return the user's cells if they gave this column, or else the published cells and model."""
    cells, paper = physiology.published(column, form)
    if fields.cells is None or column not in fields.cells.columns:
        return cells, paper
    ratios = fields.cells.columns[column]
    if (ratios < 0).any():
        raise InputError(
            f"{fields.cells.path} has negative values of {column}. Give excitatory over "
            "inhibitory as a ratio of magnitudes, not as its logarithm."
        )
    return cells.following(_log_ratio(ratios, form)), None


def _compare(
    ratios: dict[str, np.ndarray], form: str, fields: Fields
) -> tuple[list[Score], list[Plot]]:
    scores, plots = [], []
    for column, title in RATIOS.items():
        cells, paper = _cells(column, form, fields)
        values = _log_ratio(ratios[column], form)
        scores.append(
            score_histograms(
                f"{column}_l1" if form == "folded" else f"{column}_signed_l1",
                f"{title}, {form} ({cells.label})",
                [(values[~np.isnan(values)], cells)],
                fields.seed,
                math.nan if paper is None else float(l1_distance(paper, cells.weights)),
            )
        )
        axis = f"log10 {title.lower()}"
        plots.append(
            plot_histogram(values, cells, f"|{axis}|" if form == "folded" else axis, paper)
        )
    return scores, plots
