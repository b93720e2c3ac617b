"""Pressing contact maps on a run or on a network."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import Field

from cortexrun import Dataset, InputError
from cortexrun.arrays import read_array, require_finite
from cortexrun.files import user_path
from cortexrun.lazy import np, torch
from cortexrun.toolkit import Presentation, Receptors, as_numpy
from cortexrun_touch_s1.datasets import SEMI_SATURATION, ContactMaps
from cortexrun_touch_s1.settings import SkinSettings

if TYPE_CHECKING:
    from cortexrun_touch_s1.layout import Layout


def as_maps(stimuli: Any, skin: np.ndarray) -> np.ndarray:
    """Return one contact map or a stack as float32 (maps, rows, columns), zero off the `skin`."""
    maps = as_numpy(stimuli)
    stacked = maps.ndim in (2, 3) or (maps.ndim == 4 and maps.shape[1] == 1)
    if not (stacked and maps.size and maps.shape[-2:] == skin.shape):
        raise InputError(
            f"The contact maps are {maps.shape}. Give (maps, {skin.shape[0]}, {skin.shape[1]})."
        )
    maps = np.where(skin, maps.reshape(-1, *skin.shape), 0).astype(np.float32)
    require_finite(maps, "The stack of contact maps")
    return maps


@dataclass(frozen=True)
class Skin(Receptors):
    """The sensors of a `layout`. With `normalise`, maps lose their length and `resting` level."""

    axes = 0

    layout: Layout
    normalise: bool
    resting: bool

    def level(self, stimuli: Any, rate: float | None) -> float:
        return float(np.sqrt(np.square(self._pressure(stimuli)).sum(axis=(1, 2)).mean())) or 1.0

    def sheets(self, stimuli: Any, rate: float | None, level: float | None) -> np.ndarray:
        maps = self._pressure(stimuli)
        if not self.normalise:
            return maps
        lengths = np.linalg.norm(maps, axis=(1, 2), keepdims=True)
        divisor = np.hypot(lengths, SEMI_SATURATION * (lengths if level is None else level))
        return np.asarray(maps / np.where(divisor > 0, divisor, 1), np.float32)

    def _pressure(self, stimuli: Any) -> np.ndarray:
        from cortexrun_touch_s1.resting import FEWEST_MAPS, resting_levels

        maps = as_maps(stimuli, self.layout.mask)
        if not (self.normalise and self.resting and maps[:, self.layout.mask].all()):
            return maps
        if len(maps) < FEWEST_MAPS:
            raise InputError(
                f"No sensor reads zero, and {len(maps)} maps are too few to find their resting "
                f"level. Give {FEWEST_MAPS} or more at a time, or subtract it first."
            )
        return np.asarray(maps - resting_levels(maps, np.zeros(len(maps), int)))


class Stimulator(SkinSettings, Presentation):
    """Contact maps (maps, 1, rows, columns): by default of the simulated hand."""

    name = "stimulator"
    axes = 2
    channels = (1,)

    side: int = Field(default=60, ge=20, le=240, description="Side of a network's maps, pixels.")

    def geometry(self) -> dict[str, Any]:
        """Return the layout of a network's maps: the user's, a patch of fingertip, or the hand."""
        from cortexrun_touch_s1.arrays import choose_layout
        from cortexrun_touch_s1.hand import hand_layout

        if self.layout or self.mm_per_px:
            shape = read_array(user_path(self.layout)).shape if self.layout else (self.side,) * 2
            return choose_layout(np.zeros((1, *shape)), self.layout, self.mm_per_px).geometry()
        return hand_layout(self.side).geometry()

    def extent(self) -> tuple[int, ...]:
        return np.shape(self.geometry()["labels"])

    def receptors(self, dataset: Dataset, run: Any) -> Skin:
        assert isinstance(dataset, ContactMaps)
        from cortexrun_touch_s1.layout import Layout

        layout = Layout.from_geometry(run.geometry if run else self.geometry())
        return Skin(layout, dataset.normalise, not (run and all(x.simulated for x in run.data)))

    def for_network(self, stimuli: Any, rate: float | None, channels: int | None) -> torch.Tensor:
        return torch.from_numpy(as_maps(stimuli, np.ones(self.extent(), bool)))[:, None]

    def examples(self, count: int, seed: int) -> np.ndarray:
        """Return simulated grasps, stretched to the size of the maps."""
        from cortexrun_touch_s1.simulate import simulate_grasps

        grasps = torch.from_numpy(simulate_grasps(count, seed=seed).maps)[:, None]
        return torch.nn.functional.interpolate(grasps, self.extent(), mode="area")[:, 0].numpy()
