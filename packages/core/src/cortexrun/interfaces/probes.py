"""Protocols: what `cortex-run probe` does with a model of one sense."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from pydantic import Field

from cortexrun.components import Component
from cortexrun.interfaces.analysis import Analysis, Fields, Measurement
from cortexrun.interfaces.subject import Subject
from cortexrun.lazy import np
from cortexrun.tables import Cells


class ResponseChoice(Component):
    """Which of a run's responses its own probes record."""

    response: Literal["rate", "code"] = Field(
        default="rate",
        description="Probe the firing rate that every learner's fields are given, or the "
        "learner's own code.",
    )


@dataclass(frozen=True)
class Probed:
    """What was found in one layer. `responsive` (units,) marks the units that answered at all.

    `maps` are the fields at a size that all layers share, if `fields` are cut smaller. `arrays`
    are any others that the figures draw.
    """

    fields: Fields
    found: Sequence[Measurement]
    responsive: np.ndarray
    maps: np.ndarray | None = None
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)


class Protocol(Component):
    """A physiologist's experiments on the units of one sense."""

    headline: ClassVar[Mapping[str, str]]
    """The columns of units.csv by which layers are set side by side, with their headings."""
    held_out: ClassVar[Mapping[str, str]] = {}
    """A run's scores against cells that no setting saw, with their headings on the leaderboard."""
    defaults: ClassVar[Mapping[str, Any]] = {}
    """The settings of the sense's Presentation that differ for probing."""

    @abstractmethod
    def probe(
        self, subject: Subject, analyses: Sequence[Analysis], seed: int, cells: Cells | None
    ) -> dict[str, Probed]:
        """Record from every layer, and give the fields that are found to the `analyses`."""
