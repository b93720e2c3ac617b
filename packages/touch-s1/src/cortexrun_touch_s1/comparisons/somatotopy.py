"""How many digits each field spans, and its size on the digits against the palm."""

import numpy as np

from cortexrun import Fields, Measurement, Score
from cortexrun.figures import Figure, Mosaic, Plot, Series
from cortexrun.stats import (
    bootstrap,
    share_interval,
)
from cortexrun_touch_s1.extent import Extent, extent
from cortexrun_touch_s1.layout import DIGIT_NUMBERS, PALM, Layout, part_name

MOST_TILES = 100


def measure(fields: Fields, level: float) -> Measurement:
    """Locate each field, bounded at `level` times its peak magnitude."""
    layout = Layout.from_geometry(fields.geometry)
    found = extent(fields.values, layout, level)
    every_field = Figure(
        name="s1-fields",
        title="Receptive fields",
        caption=f"The first {min(len(fields.values), MOST_TILES)} units, by where they peak. "
        "Red excites and blue inhibits; each field has its own scale.",
        panels=[
            Mosaic(
                tiles=np.argsort(-found.peak_label[:MOST_TILES], kind="stable").tolist(),
                columns=min(10, len(fields.values)),
                outline=layout.mask.tolist(),
                tile_width=layout.width_label,
            )
        ],
        columns=1,
    )
    if not layout.has_digits:
        return Measurement(
            units={"size_mm2": found.size_mm2},
            figures=[every_field],
            warnings=[
                f"Each map was taken for one patch of fingertip with {layout.mm_per_px:.3g} mm "
                "pixels (--mm-per-px). If it covers more of the hand, give --layout."
            ],
        )
    on_palm = found.peak_label == PALM
    on_digit = (found.peak_label > 0) & ~on_palm
    places = {"digits": on_digit, "palm": on_palm}
    return Measurement(
        units={
            "peak_part": [part_name(label) for label in found.peak_label],
            **{f"digit_{n}_share": found.shares[:, n - 1] for n in DIGIT_NUMBERS},
            "palm_share": found.shares[:, -1],
            "digits_spanned": found.digits_spanned,
            "digits_excited": found.digits_excited,
            "size_mm2": found.size_mm2,
        },
        scores=[
            _single_digit_share(found.digits_spanned),
            _size_ratio(found.size_mm2, on_palm, on_digit, fields.seed),
        ],
        metrics={f"{place}_units": int(where.sum()) for place, where in places.items()}
        | {
            f"{place}_size_mm2": float(np.exp(np.log(found.size_mm2[where]).mean()))
            for place, where in places.items()
            if where.any()
        },
        figures=[every_field, _extent_figure(found, places)],
    )


def _single_digit_share(spanned: np.ndarray) -> Score:
    value, low, high = share_interval(spanned[spanned > 0] == 1)
    return Score(
        name="single_digit_share",
        label="Fields on a digit that keep to one",
        value=value,
        low=low,
        high=high,
        goal="higher",
    )


def _size_ratio(size: np.ndarray, on_palm: np.ndarray, on_digit: np.ndarray, seed: int) -> Score:
    """Score the geometric mean size of the fields on the palm over that on the digits."""

    def log_ratio(counts: np.ndarray) -> np.ndarray:
        palm, digits = (
            counts[:, where] @ np.log(size[where]) / counts[:, where].sum(axis=1)
            for where in (on_palm, on_digit)
        )
        return np.asarray(palm - digits)

    value, low, high = np.exp(bootstrap(log_ratio, len(size), seed))
    return Score(
        name="palm_to_digit_size",
        label="Field size, palm over digits",
        value=value,
        low=low,
        high=high,
        goal="higher",
    )


def _extent_figure(found: Extent, places: dict[str, np.ndarray]) -> Figure:
    spanned = found.digits_spanned[~np.isnan(found.digits_spanned)].astype(int)
    percent = 100 * np.bincount(spanned, minlength=6) / max(len(spanned), 1)
    sizes = []
    for place, where in places.items():
        if where.any():
            x, counts = np.unique(found.size_mm2[where], return_counts=True)
            label = f"{place} (n = {where.sum()})"
            sizes.append(
                Series(label=label, x=x, y=100 * counts.cumsum() / where.sum(), role="other")
            )
    return Figure(
        name="s1-extent",
        title="Digits spanned and field size",
        caption="A field that spans no digit lies on the palm. Sizes are grouped by where the "
        "field peaks.",
        panels=[
            Plot(
                series=[Series(label="model", x=np.arange(6), y=percent)],
                xlabel="Digits spanned",
                ylabel="Units (%)",
            ),
            Plot(
                series=sizes,
                xlabel="Field size (mm²)",
                ylabel="Units this small or smaller (%)",
                xlog=bool(sizes),
                control=False,
            ),
        ],
        columns=2,
    )
