"""What a learner is given, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from pydantic import Field

from cortexrun.components import Component
from cortexrun.lazy import torch
from cortexrun.learners.whitening import Whitening

MAX_UNITS = 20_000


@dataclass(frozen=True)
class Weights:
    """What was learned, in the whitened space: `filters` and `bases` are (units, components).

    `bases` default to the filters. `state` is whatever `encode` and further learning need.
    `unused` (units,) marks units that respond to no sample. `converged` is None if unknown.
    `encoder` replaces the learner's `encode` for as long as the process lives; it is not saved.
    """

    filters: torch.Tensor
    bases: torch.Tensor | None = None
    state: dict[str, torch.Tensor] = field(default_factory=dict)
    unused: torch.Tensor | None = None
    converged: bool | None = None
    objective: float | None = None
    encoder: Callable[[torch.Tensor], torch.Tensor] | None = None


@dataclass(frozen=True)
class Problem:
    """Whitened `data`, float32 (samples, components), with where it came from.

    `data @ whitening.inverse` has the samples' own `shape` again, so a learner can tell one axis
    from another. `start` holds earlier weights to go on learning from.
    """

    data: torch.Tensor
    whitening: Whitening
    shape: tuple[int, ...]
    start: Weights | None = None


class Learner(Component):
    """A learning rule. Write `fit`, or `learn` if you need the whole Problem."""

    citation: ClassVar[str] = ""
    """Where the rule was published, for the references of a report."""

    needs_white_data: ClassVar[bool] = False
    """The rule is defined on exactly white data, and has at most a unit per component."""

    grid: ClassVar[Mapping[str, Sequence[Any]]] = {}
    """The values of its own settings that `reproduce` and `leaderboard` search."""

    units: int = Field(default=200, gt=0, le=MAX_UNITS, description="Units to learn.")

    @classmethod
    def listing(cls) -> tuple[str, str]:
        return "learners", cls.name

    def fit(self, data: torch.Tensor, generator: torch.Generator) -> torch.Tensor | Weights:
        """Learn filters (units, components) from whitened data (samples, components)."""
        raise NotImplementedError(f"{type(self).__name__} needs a method fit(data, generator).")

    def learn(self, problem: Problem, generator: torch.Generator) -> torch.Tensor | Weights:
        """Learn from a problem, drawing random numbers from the generator alone."""
        # A copy, since the control and other models learn from the same data.
        return self.fit(problem.data.clone(), generator)

    def encode(self, data: torch.Tensor, weights: Weights) -> torch.Tensor:
        """Return the responses (samples, units) to whitened data."""
        return data @ weights.filters.T

    def refusal(self, components: int) -> str | None:
        """Return why these settings cannot work with so many whitened components, if so."""
        if self.needs_white_data and self.units > components:
            return (
                f"--units {self.units}: {self.name} has at most a unit per component. The largest "
                f"value that works is {components}; for more, raise --components."
            )
        return None

    def check_shape(self, shape: tuple[int, ...]) -> None:
        """Raise an InputError if these settings cannot work with samples of this shape."""

    def can_resume(self) -> bool:
        """Say whether `learn` goes on from `Problem.start`."""
        return False

    def map_columns(self) -> int | None:
        """Return the width of the sheet that the units fill row by row, if they form a map."""
        return None

    def stack_key(self) -> Any:
        """Return JSON data that is equal for learners that can be trained together."""
        return self.key()

    @classmethod
    def learn_all(
        cls, learners: Sequence[Self], problem: Problem, generators: Sequence[torch.Generator]
    ) -> Iterator[torch.Tensor | Weights | Exception]:
        """Yield, in order, the weights or the failure of learners that share a stack key."""
        for learner, generator in zip(learners, generators, strict=True):
            try:
                yield learner.learn(problem, generator)
            except Exception as error:
                yield error


def skew_signs(filters: torch.Tensor, data: torch.Tensor) -> torch.Tensor:
    """Return the signs (..., units, 1) that skew the filters' responses to the positive side.

    For rules that leave each unit's sign open, this makes its rare, large responses excitatory.
    """
    responses = filters @ data[:: max(1, len(data) // 8192)].T
    responses = responses / responses.abs().amax(dim=-1, keepdim=True).clamp_min(1e-30)
    return torch.where((responses * responses.square()).sum(dim=-1, keepdim=True) < 0, -1.0, 1.0)
