"""An electrode in a network of images or maps: every channel of some layers, at one place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from cortexrun.errors import InputError
from cortexrun.lazy import torch
from cortexrun.subjects.network import NetworkSubject

_SMALLER_SIDES = (32, 64, 96, 128, 160)


@dataclass(frozen=True)
class Electrode:
    """It shows stimuli of `shape`, and records each layer at its row and column in `places`."""

    subject: NetworkSubject
    shape: tuple[int, ...]
    places: Mapping[str, tuple[int, ...]]

    @classmethod
    def under(cls, subject: NetworkSubject, point: Sequence[float] = (0.5, 0.5)) -> Self:
        """Place it under a point, given as shares of the stimulus's height and width."""
        shape = subject.presentation.extent()
        maps = subject.record(torch.zeros(1, 1, *shape))
        places = {
            name: tuple(int(share * side) for share, side in zip(point, x.shape[2:], strict=True))
            for name, x in maps.items()
        }
        return cls(subject, shape, places)

    def record(self, stimuli: torch.Tensor) -> dict[str, torch.Tensor]:
        """Return (stimuli, units) of each layer, for stimuli (stimuli, channels, rows, columns)."""
        at = self.places
        return self.subject.record(stimuli, lambda name, x: x[:, :, at[name][0], at[name][1]])

    def only(self, *layers: str) -> Self:
        """Return the electrode in these layers alone, so that the network stops after them."""
        return replace(self, subject=replace(self.subject, layers=layers))

    def narrowed(self) -> Self:
        """Return it with the smallest middle part of the screen that gives the same responses.

        What lies beyond every recorded field costs time and changes nothing.
        """
        noise = torch.rand(4, 1, *self.shape, generator=torch.Generator().manual_seed(0))
        expected = self.record(noise)
        for side in (x for x in _SMALLER_SIDES if x < min(self.shape)):
            top, left = ((x - side) // 2 for x in self.shape)
            with suppress(InputError):  # some networks take only one size
                maps = self.subject.record(noise[..., top : top + side, left : left + side])
                places = {name: _place_of(expected[name], x) for name, x in maps.items()}
                if all(places.values()):
                    return replace(self, shape=(side, side), places=places)
        return self


def _place_of(responses: torch.Tensor, maps: torch.Tensor) -> tuple[int, ...]:
    """Return the one place in some maps that holds these responses, or () if there is no such."""
    if maps.shape[:2] != responses.shape:
        return ()
    gaps = (maps - responses[..., None, None]).abs().amax(dim=(0, 1))
    same = (gaps < 1e-4 * responses.std(dim=0).max()).nonzero()
    return tuple(same[0].tolist()) if len(same) == 1 else ()
