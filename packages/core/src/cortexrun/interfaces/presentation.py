"""What a sense supplies so that raw stimuli can be shown to its runs, and to networks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from cortexrun.components import Component
from cortexrun.findings import Findings
from cortexrun.interfaces.dataset import Dataset
from cortexrun.lazy import np, torch


class Receptors(ABC):
    """The way from raw stimuli to the samples that a run's units take."""

    axes: ClassVar[int]
    """The axes along which units are tiled: 2 for rows and columns, 1 for time, or 0."""

    @property
    def frame_ms(self) -> float | None:
        """The time from one column of a sheet to the next, if its columns run in time."""
        return None

    @abstractmethod
    def sheets(self, stimuli: Any, rate: float | None, level: float | None) -> np.ndarray:
        """Return the receptors' output, (stimuli, rows, columns), of which samples are windows.

        Each stimulus is taken relative to `level`, or if that is None to its own.
        """

    def samples(self, windows: np.ndarray) -> np.ndarray:
        """Turn windows (..., rows, columns) on a sheet into samples."""
        return windows

    def level(self, stimuli: Any, rate: float | None) -> float | None:
        """Return one level for all these stimuli, if the receptors need one."""
        return None


class Presentation(Component):
    """How one sense's raw stimuli reach a model. Its settings say what a network takes."""

    axes: ClassVar[int]
    """The axes along which a network's input extends: 2 for rows and columns, or 1 for time."""
    channels: ClassVar[tuple[int, ...]] = ()
    """The numbers of input channels that a network may take, in the order of trying."""

    @classmethod
    def check_samples(cls, settings: Mapping[str, Any], mean: np.ndarray, samples: Any) -> None:
        """Refuse what plainly has not passed the receptors of a run whose samples had this mean."""

    @abstractmethod
    def receptors(self, dataset: Dataset, run: Findings | None) -> Receptors:
        """Return the receptors of a dataset, as a run used them if one is given."""

    @abstractmethod
    def for_network(self, stimuli: Any, rate: float | None, channels: int | None) -> torch.Tensor:
        """Return users' raw stimuli as a network takes them: float32, a stimulus in each row."""

    @abstractmethod
    def examples(self, count: int, seed: int) -> np.ndarray:
        """Return natural stimuli as a network takes them, on which to set its statistics."""

    @abstractmethod
    def extent(self) -> tuple[int, ...]:
        """Return the size of a usual stimulus along each of the `axes`."""
