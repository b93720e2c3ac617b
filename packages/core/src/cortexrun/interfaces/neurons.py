"""Recorded neurons with their stimuli, and what a sense supplies so that they can be predicted."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from cortexrun.components import Component
from cortexrun.findings import Source
from cortexrun.interfaces.presentation import Receptors
from cortexrun.lazy import np

if TYPE_CHECKING:
    from cortexrun.results import Result


@dataclass(frozen=True)
class Stimuli:
    """What the neurons were shown: raw `values` for each name, in time at `rate` Hz or still."""

    values: Sequence[np.ndarray]
    names: Sequence[str]
    rate: float | None = None

    def durations_ms(self) -> np.ndarray:
        """Return how long each stimulus lasts, (stimuli,), if they run in time."""
        assert self.rate
        return np.array([1000 * len(one) / self.rate for one in self.values])


@dataclass(frozen=True)
class Neurons:
    """Each neuron's `counts`, (stimuli, repeats, bins), with NaN for what was not recorded.

    Bins are `bin_ms` long and start with the stimulus; a still stimulus has one bin, of no length.
    Stimuli with the same label in `groups` must be held out together.
    """

    stimuli: Stimuli
    counts: Sequence[np.ndarray]
    names: Sequence[str]
    sources: Sequence[Source]
    bin_ms: float | None = None
    groups: Sequence[Any] | None = None


class NeuronSource(Component):
    """One sense's way to recorded neurons. Its settings say how to read a lab's stimuli."""

    named: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """The sets that `fetch` knows, each with the settings of `predict` that it is scored with."""
    fields_figure: ClassVar[str] = ""
    """The figure of the sense's analyses that shows the fields."""

    @abstractmethod
    def fetch(self, name: str, bin_ms: float | None) -> Neurons:
        """Return a named set, which is downloaded once."""

    @abstractmethod
    def simulate(self, bin_ms: float | None) -> Neurons:
        """Return a small simulated population, which is the same every time."""

    @abstractmethod
    def stimulus_files(self, path: Path) -> list[Path]:
        """Return a file itself, or the stimuli's files under a folder in sorted order."""

    @abstractmethod
    def read_stimuli(self, files: Sequence[Path]) -> Stimuli:
        """Return the stimuli in these files, each named as its file is."""

    def without_guesses(self, measured: Result) -> Result:
        """Return the fields' measures, less any that rest on a guess about the lab's set-up."""
        return measured

    def geometry(self, receptors: Receptors, bin_ms: float | None) -> dict[str, Any]:
        """Return what the sense's analyses need to know of fields on these receptors."""
        return {}
