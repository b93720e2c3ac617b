"""The one interface of every model: raw stimuli in, responses out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from cortexrun.findings import Source
from cortexrun.interfaces.presentation import Receptors
from cortexrun.lazy import np, torch


@dataclass(frozen=True)
class Subject(ABC):
    """A model under the electrode. `layers` are those recorded, and `sources` its files."""

    label: str
    layers: tuple[str, ...]
    receptors: Receptors
    sources: Sequence[Source]
    device: str

    @abstractmethod
    def respond(
        self, stimuli: Any, *, rate: float | None = None, level: float | None = None
    ) -> dict[str, torch.Tensor]:
        """Return each layer's responses, float32 on the processor, from one pass.

        They are (images, units, rows, columns), or (sounds, units, frames) for waveforms at `rate`
        Hz. Receptors take each stimulus relative to `level`, or if that is None to its own.
        """

    @abstractmethod
    def untrained(self, seed: int) -> Self:
        """Return the same model with random weights, leaving this one as it is."""


def as_numpy(stimuli: Any) -> np.ndarray:
    """Return an array, a tensor on any device or a list of them as one numpy array."""
    if isinstance(stimuli, list | tuple):
        return np.stack([as_numpy(one) for one in stimuli])
    if hasattr(stimuli, "detach"):
        stimuli = stimuli.detach().cpu()
        half = stimuli.is_floating_point() and stimuli.element_size() < 4
        stimuli = stimuli.float() if half else stimuli
    return np.asarray(stimuli)
