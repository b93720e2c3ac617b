"""The V1 analyses: linear fields against simple cells, and responses to gratings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Literal

from pydantic import Field

from cortexrun import Analysis, Component, Fields, InputError, Measurement
from cortexrun.figures import Figure, Mosaic
from cortexrun.lazy import np, pd, torch
from cortexrun.toolkit import (
    Cells,
    NetworkSubject,
    Probed,
    Protocol,
    ResponseChoice,
    RunSubject,
    Subject,
)
from cortexrun_vision_rf import held_out, histograms, shapes
from cortexrun_vision_rf.units import fit_gabors, measure_widths

_SOURCES = {
    "rate": "The firing rate that the field's drive gives",
    "code": "The learner's own code, less that for a blank and rectified",
    "field": "The field's linear response, rectified",
}


class PixelScale(Component):
    """The visual angle of a pixel, which length and peak frequency both need."""

    arcmin_per_pixel: float | None = Field(
        default=None,
        gt=0,
        description="Visual angle of a pixel. If not given, it is fitted to the cells.",
    )

    def scale(self, table: pd.DataFrame, fields: Fields) -> float:
        """Return the given scale, or fit one to a table of `measure_widths`."""
        return self.arcmin_per_pixel or histograms.fit_scale(table, _cells(fields))


class SimpleCells(PixelScale, Analysis):
    """Five measures, Gabor fits and shapes of the linear fields, against macaque simple cells."""

    name = "v1-simple-cells"
    sense = "vision-rf"
    cell_columns = (*histograms.CELL_COLUMNS, *shapes.CELL_COLUMNS)
    cell_ranges = dict.fromkeys((*histograms.CELL_COLUMNS, "nx", "ny"), (0, math.inf))

    conventions: Literal["ours", "paper"] = Field(
        default="ours",
        description="Take the five measures as we do, or as the code of Saxe et al. does: at the "
        "nearest sample, with envelopes down the columns and fixed scales.",
    )

    def measure(self, fields: Fields) -> Measurement:
        """Measure every unit, and score those for which each measure is defined."""
        return self.measure_stack([fields])[0]

    def measure_stack(self, stack: Sequence[Fields]) -> list[Measurement]:
        """Fit every Gabor at once: a fit is thousands of kernels, however few its units."""
        table = fit_gabors(torch.cat([_on_device(fields) for fields in stack]))
        ends = accumulate(len(fields.values) for fields in stack)
        return [
            self._score(table.iloc[end - len(fields.values) : end].reset_index(drop=True), fields)
            for fields, end in zip(stack, ends, strict=True)
        ]

    def compared(self, found: Measurement) -> dict[str, np.ndarray]:
        """Leave out what rests on a fitted scale, and the shapes of fields that no Gabor fits."""
        values = super().compared(found)
        for name in (*histograms.IN_PIXELS, "gabor_r2"):
            del values[name]
        gabor_like = found.units["gabor_like"]
        return values | {x: np.where(gabor_like, found.units[x], np.nan) for x in ("nx", "ny")}

    def _five(self, table: pd.DataFrame, fields: Fields) -> tuple[Measurement, float, list[str]]:
        """Score the five measures. Return too the arcmin in a pixel, and how that was chosen."""
        cells, side = _cells(fields), fields.values.shape[1]
        if self.conventions == "paper" and not (self.arcmin_per_pixel or cells):
            note = "As in the paper's code, a pixel is 1 arcmin long and a patch is 1 degree wide."
            return histograms.compare_as_in_paper(table, side, fields.seed), math.nan, [note]
        scale = fields.memo["arcmin_per_pixel"] = self.scale(table, fields)
        how = "as given" if self.arcmin_per_pixel else "fitted to length and peak frequency"
        notes = [] if math.isnan(scale) else [f"One pixel is {scale:.3g} arcmin, {how}."]
        return histograms.compare(table, scale, cells, fields.seed), scale, notes

    def _score(self, table: pd.DataFrame, fields: Fields) -> Measurement:
        if self.conventions == "paper":
            table = _as_in_paper(table, fields)
        five, scale, scale_notes = self._five(table, fields)
        shape = shapes.compare(table, _cells(fields), fields.seed, fields.absent)
        total, measured = len(table), five.dropped.count("")
        gabor_like = int(shape.units["gabor_like"].sum())
        notes = [
            f"{measured} of {total} units could be measured, and {gabor_like} of {total} are "
            f"Gabor-like (r2 above {shapes.GABOR_LIKE_R2})."
        ]
        notes += scale_notes
        warnings = []
        if 2 * gabor_like < total - len(fields.absent):
            warnings.append(
                f"Only {gabor_like} of {total} fields are Gabor-like. Noise can match the five "
                "histograms, so read those scores with care and look at the fields."
            )
        return Measurement(
            units={**{str(c): table[c].to_numpy() for c in table}, **five.units, **shape.units},
            dropped=five.dropped,
            scores=[five.scores[0], shape.scores[0], *five.scores[1:], *shape.scores[1:]],
            metrics={
                **five.metrics,
                "arcmin_per_pixel": scale,
                "measured_units": measured,
                "gabor_like_units": gabor_like,
                "mean_gabor_r2": table["gabor_r2"].drop(list(fields.absent)).fillna(0).mean(),
            },
            figures=[mosaic(total, fields.values.shape[2], scale), *five.figures, *shape.figures],
            notes=notes,
            warnings=warnings,
            citations=[*five.citations, *shape.citations],
        )


class Contrast(Component):
    """The contrast of gratings."""

    probe_contrast: float = Field(
        default=1.0, gt=0, le=1, description="Michelson contrast of the gratings."
    )


class Gratings(PixelScale, Contrast, ResponseChoice, Analysis):
    """Tuning of the model's responses to gratings, against held-out macaque cells."""

    name = "v1-gratings"
    sense = "vision-rf"
    probes = True
    cell_columns = held_out.CELL_COLUMNS
    cell_ranges = {
        "circular_variance": (0, 1),
        "half_bandwidth_deg": (0, 180),
        "sf_selectivity": (0, 100),
        "f1_over_f0": (0, math.inf),
        "grating_orientation_deg": (-360, 360),
        "orientation_deg": (-360, 360),
    }

    probe: bool = Field(default=True, description="Measure tuning curves with gratings.")

    def measure(self, fields: Fields) -> Measurement:
        """Probe the model or, where there are only fields, a rectified linear unit for each."""
        from cortexrun_vision_rf import gratings
        from cortexrun_vision_rf.displays import Display

        if not self.probe:
            return Measurement()
        if isinstance(fields.subject, RunSubject):
            run = replace(fields.subject, layers=(self.response,), device=fields.device)
            display, source = Display.of_run(run, self.probe_contrast), _SOURCES[self.response]
        else:
            display, source = Display.of_fields(fields.values, fields.device), _SOURCES["field"]
        (tuning,) = gratings.probe(display).values()
        curves = gratings.tuning_curves(tuning)
        scale = self.arcmin_per_pixel or fields.memo.get("arcmin_per_pixel")
        scale = scale or self.scale(measure_widths(_on_device(fields)), fields)
        units = gratings.tuning_measures(tuning, curves)
        scored = held_out.compare(units, scale, _cells(fields), fields.seed)
        examples = held_out.example_curves(curves, f"{source}, averaged over a grating's drift.")
        return replace(scored, figures=[examples, *scored.figures])

    def compared(self, found: Measurement) -> dict[str, np.ndarray]:
        """Leave out orientations, which have no order."""
        return {k: x for k, x in super().compared(found).items() if "orientation" not in k}


class V1Protocol(PixelScale, Contrast, Protocol):
    """Fields, gratings and size tuning."""

    name = "v1-protocol"
    defaults = {"side": 96}
    held_out = {"tuning_l1": "Tuning L1"}
    headline = {
        "f1_over_f0": "F1/F0",
        "circular_variance": "Circular variance",
        "half_bandwidth_deg": "Half bandwidth (deg)",
        "grating_sf_cycles_per_px": "Best frequency (cycles/pixel)",
        "suppression_index": "Suppression index",
        "field_width_px": "Field width (pixels)",
    }

    size_units: int = Field(
        default=32,
        ge=0,
        description="Units in each layer of a network whose size tuning is measured.",
    )

    def probe(
        self, subject: Subject, analyses: Sequence[Analysis], seed: int, cells: Cells | None
    ) -> dict[str, Probed]:
        from cortexrun_vision_rf import protocol

        if isinstance(subject, NetworkSubject):
            layers = protocol.from_network(subject, self.probe_contrast, self.size_units, seed)
        else:
            assert isinstance(subject, RunSubject)
            layers = protocol.from_run(subject, self.probe_contrast)
        blank = Fields(np.empty(0), {}, seed, cells=cells)
        return {
            layer: protocol.measured(recorded, blank, analyses, self.arcmin_per_pixel)
            for layer, recorded in layers.items()
        }


def _as_in_paper(table: pd.DataFrame, fields: Fields) -> pd.DataFrame:
    """Return a `fit_gabors` table with the five measures taken by the paper's conventions."""
    from cortexrun_vision_rf.paper_measures import five_measures

    _, rows, columns = fields.values.shape
    if rows != columns:
        raise InputError(
            f"--conventions paper needs square fields, and these are {rows} x {columns}. Crop "
            "them, or give --conventions ours."
        )
    return table.assign(**five_measures(fields.values))


def _on_device(fields: Fields) -> torch.Tensor:
    return torch.tensor(np.ascontiguousarray(fields.values), device=fields.device)


def _cells(fields: Fields) -> dict[str, np.ndarray]:
    return fields.cells.columns if fields.cells else {}


def mosaic(total: int, side: int, arcmin_per_pixel: float = math.nan) -> Figure:
    """Return the figure of some fields that are `side` pixels wide."""
    angle = "" if math.isnan(arcmin_per_pixel) else f" ({side * arcmin_per_pixel / 60:.2g}°)"
    return Figure(
        name="fields",
        title="Receptive fields",
        caption=f"The first {min(total, 100)} of {total} units, each at its own scale.",
        panels=[Mosaic(array="fields", palette="signed-grey", tile_width=f"{side} pixels{angle}")],
        columns=1,
    )
