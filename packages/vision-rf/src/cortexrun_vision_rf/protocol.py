"""A session in V1: map the fields, drift gratings over them, and grow a disc on each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from cortexrun import Analysis, Fields, Measurement
from cortexrun.figures import Figure, Mosaic
from cortexrun.stats import evenly, plot_histogram, score_histograms
from cortexrun.toolkit import (
    Electrode,
    Mapped,
    NetworkSubject,
    Probed,
    RunSubject,
    gated,
    map_fields,
    size_measures,
)
from cortexrun_vision_rf import gratings, held_out, physiology
from cortexrun_vision_rf.displays import COLOURS, GREY, Display
from cortexrun_vision_rf.units import MAX_SIDE_PX

COMPLEX = "the unit is complex"
_BACKGROUNDS = 96  # pairs of them, from which each unit takes the two that drive it best
_FEWEST_FIELDS = 5  # of which histograms are drawn
_LEAST_SIDE_PX = 16
_MOST_TILES = 100


@dataclass(frozen=True)
class Recorded:
    """One layer's fields, cut to a `window` on a screen of `shape`, and its responses.

    `sized` are the units that saw discs, and `size_curves` (sized, diameters) their rates.
    """

    mapped: Mapped
    shape: tuple[int, ...]
    window: tuple[slice, slice]
    tuning: gratings.Tuning
    sized: np.ndarray
    diameters: np.ndarray
    size_curves: np.ndarray


def from_run(run: RunSubject, contrast: float) -> dict[str, Recorded]:
    """Record from a run, whose fields are its filters."""
    display, shape = Display.of_run(run, contrast), run.model.shape
    fields = run.model.filters.reshape(-1, *shape)
    note = "The fields are the run's own filters."
    mapped = Mapped(fields, np.square(fields), np.zeros(len(fields), int), {}, {}, note)
    centres = mapped.centres() + (display.shape[0] - shape[0]) // 2
    window, found = (slice(0, shape[0]), slice(0, shape[1])), {}
    for layer, tuning in gratings.probe(display).items():
        sized = np.flatnonzero(tuning.f0.max(axis=(1, 2)) > 0)
        curves = gratings.size_curves(display, layer, tuning, sized, centres[sized])
        found[layer] = Recorded(mapped, shape, window, tuning, sized, *curves)
    return found


def from_network(
    network: NetworkSubject, contrast: float, size_units: int, seed: int
) -> dict[str, Recorded]:
    """Record from the middle of each layer. A unit that is blind to grey is shown its colours."""
    electrode, channels = Electrode.under(network).narrowed(), network.channels or 1
    names = list(COLOURS)[:channels]
    axes = torch.nn.functional.normalize(torch.tensor([COLOURS[x][:channels] for x in names]))
    backgrounds = _backgrounds(electrode.shape, axes, seed)
    maps = map_fields(electrode, backgrounds, axes, 0.5, seed)
    tunings = gratings.probe(Display.of_network(electrode, contrast))
    for axis, colour in enumerate(names[1:], start=1):
        if layers := [layer for layer, x in maps.items() if axis in x.axes]:
            display = Display.of_network(electrode.only(*layers), contrast, colour)
            for layer, tuning in gratings.probe(display).items():
                own = maps[layer].axes == axis
                tunings[layer].f0[own], tunings[layer].f1[own] = tuning.f0[own], tuning.f1[own]
    found = {}
    for layer, mapped in maps.items():
        tuning, centres = tunings[layer], mapped.centres()
        sized = evenly(np.flatnonzero(tuning.f0.max(axis=(1, 2)) > 0), size_units)
        sized, parts = sized[np.argsort(mapped.axes[sized], kind="stable")], []
        for axis, colour in enumerate(names):
            display = Display.of_network(electrode.only(layer), contrast, colour)
            some = sized[mapped.axes[sized] == axis]
            diameters, curves = gratings.size_curves(display, layer, tuning, some, centres[some])
            parts.append(curves)
        window = _window(mapped.energy)
        mapped = gated(mapped, window)
        colours = {"grating_colour": [names[axis] for axis in mapped.axes]}
        mapped = replace(mapped, columns=mapped.columns | colours)
        # A narrowed screen is the middle of the whole one.
        shape = network.presentation.extent()
        shift = (shape[0] - electrode.shape[0]) // 2
        rows, columns = (slice(x.start + shift, x.stop + shift) for x in window)
        curves = np.concatenate(parts)
        found[layer] = Recorded(mapped, shape, (rows, columns), tuning, sized, diameters, curves)
    return found


def _backgrounds(shape: tuple[int, ...], axes: torch.Tensor, seed: int) -> torch.Tensor:
    """Return noise and its negative, (pairs, 2, channels, rows, columns), mostly along axis 0.

    Its spectrum lies between white and that of natural images, so that fine and coarse fields are
    both driven.
    """
    generator = torch.Generator().manual_seed(seed)
    white = torch.randn(_BACKGROUNDS, len(axes), *shape, generator=generator)
    cycles = torch.hypot(torch.fft.fftfreq(shape[0])[:, None], torch.fft.rfftfreq(shape[1]))
    noise = torch.fft.irfft2(torch.fft.rfft2(white) / (cycles + 0.02) ** 0.75, shape)
    weights = torch.tensor([1, 0.4, 0.4])[: len(axes), None] * axes
    noise = torch.einsum("naij,ac->ncij", noise, weights)
    noise = (0.5 * noise / noise.std()).clamp(-1, 1)
    return GREY + GREY * torch.stack([noise, -noise], dim=1)


def _window(energy: np.ndarray) -> tuple[slice, slice]:
    """Return the rows and columns that hold a layer's fields, with a margin of a quarter."""
    shares = energy / energy.sum(axis=(1, 2), keepdims=True).clip(min=1e-30)
    bounds = []
    for profile in (shares.sum(axis=(0, 2)), shares.sum(axis=(0, 1))):
        first, last = np.searchsorted(profile.cumsum(), profile.sum() * np.array([0.002, 0.998]))
        bounds.append((first, last, len(profile)))
    reach = max(last - first + 1 for first, last, _ in bounds)
    side = min(max(_LEAST_SIDE_PX, round(1.25 * reach)), MAX_SIDE_PX, *energy.shape[1:])
    top, left = (int(np.clip((a + b + 1 - side) // 2, 0, whole - side)) for a, b, whole in bounds)
    return slice(top, top + side), slice(left, left + side)


def measured(
    recorded: Recorded, blank: Fields, analyses: Sequence[Analysis], scale: float | None
) -> Probed:
    """Measure one layer. Only simple units' fields are set against those of simple cells."""
    mapped, curves = recorded.mapped, gratings.tuning_curves(recorded.tuning)
    units = gratings.tuning_measures(recorded.tuning, curves)
    is_complex = held_out.classes(units["f1_over_f0"]) == "complex"
    absent = mapped.absent | dict.fromkeys(np.flatnonzero(is_complex).tolist(), COMPLEX)
    values = mapped.fields * ~is_complex[:, None, None]
    fields = replace(blank, values=values, absent=absent)
    present = [unit for unit in range(len(values)) if unit not in absent]
    linear = [_placed(x.measure(fields), recorded.window, present) for x in analyses]
    fitted = fields.memo.get("arcmin_per_pixel", np.nan)
    scale = scale or (fitted if len(present) >= _FEWEST_FIELDS else np.nan)
    tuned = held_out.compare(units, scale, blank.cells.columns if blank.cells else {}, blank.seed)
    examples = held_out.example_curves(curves, "The first units that respond to gratings.")
    tuned = replace(tuned, figures=[examples, *tuned.figures])
    maps = np.zeros((len(values), *recorded.shape), np.float32)
    maps[(..., *recorded.window)] = values
    responsive = np.isfinite(units["f1_over_f0"]) | values.any(axis=(1, 2))
    found = [_extent(recorded), *linear, tuned, _sizes(recorded, blank.seed)]
    reach = np.sqrt(mapped.energy[:_MOST_TILES])
    reach /= reach.max(axis=(1, 2), keepdims=True).clip(min=1e-30)
    return Probed(fields, found, responsive, maps, {"sensitivity": reach})


def _extent(recorded: Recorded) -> Measurement:
    """Add to the mapping's findings where each unit is sensitive, with a linear field or not."""
    found, widths = recorded.mapped.measurement(), recorded.mapped.widths()
    corner = [part.start for part in recorded.window]
    rows, columns = np.where(np.isnan(widths), np.nan, (recorded.mapped.centres() + corner).T)
    places = {"field_row_px": rows, "field_column_px": columns, "field_width_px": widths}
    figure = Figure(
        name="sensitivity",
        title="Where the units are sensitive",
        caption="The root mean square of each unit's gradient, which complex units have too.",
        panels=[Mosaic(array="sensitivity", palette="grey")],
        columns=1,
    )
    shown = [figure] if 2 * len(recorded.mapped.absent) > len(widths) else []
    return replace(found, units={**found.units, **places}, figures=shown)


def _placed(found: Measurement, window: tuple[slice, slice], present: list[int]) -> Measurement:
    """Give positions on the whole screen, and draw only the fields that there are."""
    starts = {"centre_row_px": window[0].start, "centre_column_px": window[1].start}
    moved = {name: found.units[name] + x for name, x in starts.items() if name in found.units}
    figures = []
    for figure in found.figures:
        if isinstance(mosaic := figure.panels[0], Mosaic) and present:
            tiles = present[:_MOST_TILES]
            caption = f"{len(tiles)} of the {len(present)} simple units with a linear field."
            panels = [mosaic.model_copy(update={"tiles": tiles})]
            figures.append(figure.model_copy(update={"panels": panels, "caption": caption}))
        elif len(present) >= _FEWEST_FIELDS:
            figures.append(figure)
    found = replace(found, units={**found.units, **moved}, figures=figures)
    return (
        found
        if len(present) >= min(_FEWEST_FIELDS, len(found.dropped) or 1)
        else replace(found, scores=[], notes=[], warnings=[])
    )


def _sizes(recorded: Recorded, seed: int) -> Measurement:
    """Score the suppression index, and plot the first few size tuning curves."""
    strong = recorded.size_curves.max(axis=1, initial=0) > 0
    sized, curves = recorded.sized[strong], recorded.size_curves[strong]
    columns = {}
    for name, values in size_measures(curves, recorded.diameters).items():
        columns[name] = np.full(len(recorded.tuning.f0), np.nan)
        columns[name][sized] = values
    if not len(sized):
        return Measurement(columns)
    index, cells = columns["suppression_index"][sized], physiology.suppression_index()
    label = f"Discs: suppression index against {cells.label}"
    first = curves[:4] / curves[:4].max(axis=1, keepdims=True)
    figure = Figure(
        name="size-tuning",
        title="Size tuning",
        caption=f"{len(sized)} units saw their best grating in discs centred on their field. The "
        "largest disc is the whole screen. The cells are simple and complex together.",
        panels=[
            held_out.examples(sized[:4], recorded.diameters, first, "Diameter (pixels)"),
            plot_histogram(index, cells, "Suppression index (share of peak)"),
        ],
        columns=2,
    )
    scores = [score_histograms("suppression_index_l1", label, [(index, cells)], seed)]
    return Measurement(columns, scores=scores, figures=[figure], citations=[physiology.CAVANAUGH])
