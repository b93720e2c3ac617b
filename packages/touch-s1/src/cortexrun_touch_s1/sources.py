"""Drawing contact maps from each kind of source: the simulator, arrays and photographs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cortexrun import InputError
from cortexrun.arrays import require_finite
from cortexrun.toolkit import fill_values
from cortexrun_touch_s1.layout import Layout
from cortexrun_touch_s1.resting import resting_levels
from cortexrun_touch_s1.settings import MapSettings

MAX_VALUES = 2**30


@dataclass(frozen=True)
class Drawn:
    """Maps (maps, rows, columns) drawn from a corpus, with columns that describe each.

    `resting` is what each pixel of each map reads when it is not touched, where that may not be 0.
    """

    maps: np.ndarray
    layout: Layout
    columns: dict[str, Any]
    available: int
    warnings: tuple[str, ...] = ()
    photographs: np.ndarray | None = None
    resting: np.ndarray | None = None


def simulated(settings: MapSettings, count: int, seed: int) -> Drawn:
    """Simulate `count` grasps."""
    from cortexrun_touch_s1.simulate import simulate_grasps

    _check_size(count, settings.map_size**2)
    made = simulate_grasps(
        count,
        size=settings.map_size,
        fused=settings.fused_digits(),
        species=settings.grips,
        seed=seed,
    )
    return Drawn(made.maps, made.layout, {"grip": made.grips.tolist()}, count)


def from_arrays(
    settings: MapSettings, files: tuple[Path, ...], count: int | None, seed: int
) -> Drawn:
    """Choose frames from arrays. A pixel that is NaN, or a fill, in every one has no sensor."""
    from cortexrun_touch_s1.arrays import choose_layout, read_stacks

    stacks = read_stacks(files, settings.variable, settings.map_axis, settings.shape)
    starts = np.cumsum([0, *map(len, stacks)])
    chosen = _choose(starts[-1], count, stacks[0][0].size, seed)
    owner = np.searchsorted(starts, chosen, side="right") - 1
    frames = chosen - starts[owner]
    maps = np.concatenate(
        [stack[frames[owner == index]] for index, stack in enumerate(stacks)], dtype=np.float32
    )
    filled = np.isin(maps, fill_values(maps))
    no_sensor = (filled | np.isnan(maps)).all(axis=0)
    maps[:, no_sensor], filled[:, no_sensor] = 0, False
    if filled.any():
        at, row, column = np.unravel_index(filled.argmax(), filled.shape)
        raise InputError(
            f"{files[owner[at]]} holds {maps[at, row, column]:g} at index ({frames[at]}, {row}, "
            f"{column}), far from its other values: a fill value of missing data. Remove the maps "
            "that hold it, or set that pixel to NaN in every map."
        )
    for index, file in enumerate(files):
        if not np.isfinite(maps[owner == index]).all():
            require_finite(np.where(no_sensor, 0, stacks[index].astype(np.float32)), str(file))
    if no_sensor.all():
        raise InputError(f"{files[0]} holds only NaN or fill values. Save the sensors' readings.")
    resting = resting_levels(maps, owner)
    layout = choose_layout(maps - resting, settings.layout, settings.mm_per_px)
    layout = Layout(layout.labels * ~no_sensor, layout.mm_per_px)
    maps *= layout.mask
    columns = {"file": [str(files[index]) for index in owner], "frame": frames}
    return Drawn(maps, layout, columns, int(starts[-1]), resting=resting * layout.mask)


def from_photographs(
    settings: MapSettings, grasps: tuple[Path, ...], neutral: Path, count: int | None, seed: int
) -> Drawn:
    """Choose photographs of grasps, and map the powder on each."""
    from cortexrun_touch_s1.arrays import read_labels
    from cortexrun_touch_s1.photographs import POOR_OVERLAP, contact_maps

    chosen = [grasps[i] for i in _choose(len(grasps), count, settings.map_size**2, seed)]
    labels = read_labels(settings.layout, (settings.map_size,) * 2) if settings.layout else None
    made = contact_maps(
        chosen,
        neutral,
        size=settings.map_size,
        palm_width_mm=settings.palm_width_mm,
        threshold=settings.powder_threshold,
    )
    layout = Layout(
        made.layout.labels if labels is None else labels,
        settings.mm_per_px or made.layout.mm_per_px,
    )
    faults = {
        "align poorly": made.overlap < POOR_OVERLAP,
        "show no powder": ~made.maps.any(axis=(1, 2)),
    }
    warnings = tuple(
        f"{where.sum()} of {len(chosen)} photographs {fault}, the first being "
        f"{chosen[where.argmax()]}. Check them with `cortex-run touch-maps`."
        for fault, where in faults.items()
        if where.any()
    )
    columns = {
        "file": [str(file) for file in chosen],
        "hand": ["left" if left else "right" for left in made.left],
        "overlap": made.overlap,
    }
    return Drawn(made.maps * layout.mask, layout, columns, len(grasps), warnings, made.aligned)


def _check_size(count: int, pixels: int) -> None:
    if count * pixels > MAX_VALUES:
        raise InputError(
            f"{count:,} maps of {pixels:,} pixels are too many. "
            f"Give --samples {MAX_VALUES // pixels} at most."
        )


def _choose(available: int, count: int | None, pixels: int, seed: int) -> np.ndarray:
    """Return the sorted indices of `count` of the available maps, or of them all."""
    count = min(count or available, available)
    _check_size(count, pixels)
    return np.sort(np.random.default_rng(seed).choice(available, count, replace=False))
