"""What a sense tells `reproduce saxe2011` about the paper, and what it is told in return."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cortexrun.findings import Score
from cortexrun.reports.claims import Claim
from cortexrun.results import Result


@dataclass(frozen=True)
class Evidence:
    """The fresh runs of the paper's learner at its best settings, and their pooled measures.

    `varied` runs them, or the first so many, again with some settings changed. `spreads` holds each
    selection score's standard deviation over the search, for a sense that standardises.
    """

    runs: Sequence[Result]
    pooled: Result
    varied: Callable[[Mapping[str, Any], int | None], Evidence]
    spreads: Mapping[str, float]

    def score(self, name: str) -> Score:
        """Return a score of the pooled units."""
        return next(score for score in self.pooled.scores if score.name == name)


@dataclass(frozen=True)
class Published:
    """What the paper shows of one sense, and how it is searched for."""

    algo: str
    """The learner behind its figures."""
    grid: Mapping[str, Sequence[Any]]
    """Searched by every learner that has these settings, on top of the learner's own grid."""
    claims: Callable[[Evidence], Iterable[Claim]]
    units: int
    """The measured units behind its figures."""
    points: tuple[int, int] = (100, 12)
    """The most points of the grid that are tried: for its learner, and for each of the others."""
    repeats: int = 1
    """The seeds on which its learner is tried at each point."""
    measures: Mapping[str, Any] = field(default_factory=dict)
    """The settings that measure as it did."""
    quick: Mapping[str, Any] = field(default_factory=dict)
    """The small sizes of a quick run."""
    figures: tuple[str, ...] = ()
    """Our figures that match its own, the main comparison first."""
    caveat: str = ""
    """What is known to set the reproduction apart."""
