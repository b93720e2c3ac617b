"""The simplest kind of dataset: its samples are windows on its stimuli."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any

from cortexrun.errors import InputError
from cortexrun.findings import Corpus
from cortexrun.interfaces.dataset import Alteration, Dataset, Samples
from cortexrun.lazy import np
from cortexrun.support.fills import fill_values


class WindowedDataset(Dataset):
    """A Dataset of two-dimensional stimuli. Every place of the window on them is equally likely.

    Write `corpus`, `stimuli` and `window`. One stimulus is in memory at a time.
    """

    @abstractmethod
    def window(self) -> tuple[int, int]:
        """Return the rows and columns of a sample."""

    def geometry(self) -> dict[str, Any]:
        """Return JSON data that tells analyses what the axes mean."""
        return {}

    def sample(
        self, corpus: Corpus, count: int, seed: int, alteration: Alteration | None = None
    ) -> Samples:
        rng, for_alteration = np.random.default_rng(seed).spawn(2)
        shape = self.window()
        values, places = np.empty((count, *shape), np.float32), 0
        for stimulus in self.stimuli(corpus, seed):
            if fills := fill_values(stimulus.values):
                raise InputError(
                    f"{stimulus.name} holds {fills[0]:g}, far from its other values: a fill value "
                    "of missing data. Cut those parts out, or remove it."
                )
            sheet = (alteration.apply(stimulus, for_alteration) if alteration else stimulus).values
            if sheet.ndim != 2 or np.less(sheet.shape, shape).any():
                raise InputError(
                    f"{stimulus.name} is {sheet.shape}, which holds no sample of {shape}. "
                    "Remove it, or make the samples smaller."
                )
            views = np.lib.stride_tricks.sliding_window_view(sheet, shape)
            # Each sample moves here with this stimulus's share of all the places so far.
            places += (here := math.prod(views.shape[:2]))
            moved = np.flatnonzero(rng.random(count) < here / places)
            values[moved] = views[tuple(rng.integers(views.shape[:2], size=(len(moved), 2)).T)]
        if not places:
            raise InputError(f"{corpus.source.name} holds no stimuli. Give another --data.")
        return Samples(values, self.geometry())
