"""Datasets: raw stimuli, an optional alteration of them, receptors, samples."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

from cortexrun.components import Component
from cortexrun.findings import Corpus
from cortexrun.lazy import np


@dataclass(frozen=True)
class Stimulus:
    """One raw stimulus, before the receptors. `info` gives what `values` needs, such as a rate."""

    name: str
    values: np.ndarray
    info: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Overlapping:
    """Samples that overlap on a `sheet`, (rows, columns): each is `width` columns from a start."""

    sheet: np.ndarray
    starts: np.ndarray
    width: int

    def cut(self) -> np.ndarray:
        """Return the samples, (starts, rows, width)."""
        values = np.empty((len(self.starts), len(self.sheet), self.width), self.sheet.dtype)
        for row in np.argsort(self.starts).tolist():  # in the order of the sheet, which is faster
            values[row] = self.sheet[:, self.starts[row] : self.starts[row] + self.width]
        return values


@dataclass(frozen=True)
class Samples:
    """Receptor signals, float32 (samples, rows, columns).

    `geometry` tells analyses what the axes mean, and is the same for every corpus of a run.
    It is JSON data, as are `counts` (such as files used) and `warnings`: all are cached.
    """

    values: np.ndarray
    geometry: Mapping[str, Any] = field(default_factory=dict)
    counts: Mapping[str, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    overlapping: Overlapping | None = field(default=None, init=False, repr=False)

    def cached_as(self, overlapping: Overlapping) -> Self:
        """Return these samples, to be cached in a smaller form whose `cut` gives their values."""
        marked = replace(self)  # and a later `replace` of the values drops the mark again
        object.__setattr__(marked, "overlapping", overlapping)
        return marked


class Alteration(Component):
    """A change made to every raw stimulus before the receptors see it."""

    @abstractmethod
    def apply(self, stimulus: Stimulus, rng: np.random.Generator) -> Stimulus:
        """Return the altered stimulus, leaving the given one as it is."""


class Dataset(Component):
    """The way from one sense's stimuli to samples."""

    names: ClassVar[tuple[str, ...]] = ()
    """The named sets that `corpus` knows, which the shell offers for `--data`."""

    @classmethod
    def listing(cls) -> tuple[str, str]:
        return "datasets", cls.name

    @abstractmethod
    def corpus(self, source: str) -> Corpus:
        """Resolve a folder, a file or the name of a set, without decoding it."""

    @abstractmethod
    def stimuli(self, corpus: Corpus, seed: int) -> Iterator[Stimulus]:
        """Stream the raw stimuli. Only a simulator uses the seed."""

    @abstractmethod
    def sample(
        self, corpus: Corpus, count: int, seed: int, alteration: Alteration | None = None
    ) -> Samples:
        """Draw `count` samples. Altered or not, a seed draws from the same places."""

    def directions(self) -> int | None:
        """Return the most directions along which samples can vary, if the settings decide that."""
        return None

    def planned(self, corpus: Corpus, count: int) -> tuple[int, tuple[int, int]] | None:
        """Return the most samples that `sample` gives, and the shape of each, if known unread.

        A run then refuses sizes that cannot work before any sample is drawn.
        """
        return None

    def on(self, device: str) -> Self:
        """Return the dataset that draws the same samples on a device, if it can use one."""
        return self


@runtime_checkable
class Tileable(Protocol):
    """A Dataset whose samples are windows on a larger sheet, so that a model can tile a stimulus.

    Every sample is `normalise` of a window on `receptor_image`.
    """

    def receptor_image(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a whole stimulus (rows, columns) as the receptors pass it on."""

    def normalise(self, patches: np.ndarray) -> np.ndarray:
        """Turn windows (..., rows, columns) into samples, each on its own; zeros stay zeros."""


@runtime_checkable
class Fusible(Protocol):
    """A Dataset that simulates a hand whose digits can be joined."""

    def fused_digits(self) -> tuple[int, ...]:
        """Return the digits that move as one, such as (3, 4), or () if none do."""

    def fusing(self, first: int, second: int) -> Dataset:
        """Return the same dataset with two adjacent digits joined; 1 is the thumb."""
