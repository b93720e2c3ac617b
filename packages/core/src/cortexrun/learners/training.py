"""Learners that take steps on random batches, and the loop that trains a stack of them.

A step is written once, over a leading axis of models. Float settings and data may differ from
model to model; the other settings, which set shapes, are shared.
"""

from __future__ import annotations

import itertools
import math
import traceback
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from cortexrun import hardware
from cortexrun.errors import InputError, LearningError
from cortexrun.lazy import torch
from cortexrun.learners.base import Learner, Problem, Weights
from cortexrun.learners.stack import MONITOR_SAMPLES, Batch, Stack
from cortexrun.support.progress import track

State = dict[str, "torch.Tensor"]
"""A stack's tensors by name. Those that a model keeps are (models, rows, columns)."""

_STEPS_PER_ROUND = 10  # in one CUDA graph
_ROUNDS_PER_CHECK = 25  # between looks for divergence, for which the host must wait


def steps_field(default: int) -> Any:
    """Return the `steps` setting with a learner's own default."""
    return Field(default=default, gt=0, le=10**8, description="Updates, each on one batch.")


def batch_field(default: int) -> Any:
    """Return the `batch_size` setting with a learner's own default."""
    return Field(default=default, gt=0, le=10**7, description="Samples in a batch.")


def favour_field() -> Any:
    """Return the `favour_strong` setting, for a learner whose step reads `Batch.shares`."""
    return Field(
        default=True,
        description="Draw strong samples more often and weigh them less, which gives the same "
        "mean update with less noise.",
    )


def momentum_field(default: float) -> Any:
    """Return the `momentum` setting with a learner's own default."""
    return Field(
        default=default, ge=0, lt=1, description="Share of the last step that is taken again."
    )


class StackedLearner(Learner):
    """A learner that takes a set number of steps on random batches, at a falling rate."""

    saved: ClassVar[tuple[str, ...]]
    """The names in the state that a model keeps, to respond with and to go on learning from."""

    standardise: ClassVar[bool] = True
    """Centre the data and scale it to a mean variance of 1, whether it was whitened or not."""

    steps: int
    batch_size: int
    learning_rate: float
    annealing: float = Field(
        default=1.0,
        gt=0,
        description="The rate falls to zero over the second half of the steps, as this power of "
        "the time left. A higher power leaves less noise in the weights.",
    )
    tolerance: float = Field(
        default=0.1,
        gt=0,
        description="Learning has converged if less than this share of its progress came in the "
        "second quarter of the steps, the last before the rate falls.",
    )
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        default="auto", description="Type of the large products. Auto takes bfloat16 where safe."
    )

    @abstractmethod
    def start(self, stack: Stack) -> State:
        """Return the untrained state."""

    @abstractmethod
    def step(self, stack: Stack, state: State, batch: Batch, rate: torch.Tensor) -> None:
        """Update the state in place from a batch, at a `rate` (models, 1, 1).

        The samples may be bfloat16. Take float settings from the stack, and read nothing back to
        the host, so that a GPU can replay the step.
        """

    @abstractmethod
    def objective(self, stack: Stack, state: State, samples: torch.Tensor) -> torch.Tensor:
        """Return what learning lowers, (models,), on float32 samples (models, n, components)."""

    @abstractmethod
    def finish(self, stack: Stack, state: State) -> State:
        """Return `filters`, `unused` (models, units, 1), any `bases`, and what `check` reads."""

    def check(self, found: State) -> None:
        """Raise LearningError if what `finish` found for one model is of no use."""

    def can_resume(self) -> bool:
        return True

    def learn(self, problem: Problem, generator: torch.Generator) -> Weights:
        outcome = next(self.learn_all([self], problem, [generator]))
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def stack_key(self) -> Any:
        return [self.name, {k: v for k, v in self.settings().items() if not isinstance(v, float)}]

    @classmethod
    def learn_all(
        cls, learners: Sequence[Self], problem: Problem, generators: Sequence[torch.Generator]
    ) -> Iterator[Weights | Exception]:
        return _learn_stacks(learners, [problem] * len(learners), generators)


def learn_across(
    learners: Sequence[Learner], problems: Sequence[Problem], generators: Sequence[torch.Generator]
) -> Iterator[torch.Tensor | Weights | Exception]:
    """Yield, in order, the weights or the failure of each learner on its own problem.

    The learners share a stack key, and the problems a shape.
    """
    fresh = all(x.start is None and x.whitening.matrix is not None for x in problems)
    stacked = [x for x in learners if isinstance(x, StackedLearner)]
    if stacked and fresh and len(set(map(id, problems))) > 1:
        yield from _learn_stacks(stacked, problems, generators)
        return
    for _, group in itertools.groupby(range(len(problems)), lambda i: id(problems[i])):
        indices = list(group)
        part = slice(indices[0], indices[-1] + 1)
        yield from learners[0].learn_all(learners[part], problems[part.start], generators[part])


def _learn_stacks(
    learners: Sequence[StackedLearner],
    problems: Sequence[Problem],
    generators: Sequence[torch.Generator],
) -> Iterator[Weights | Exception]:
    """Train stacks as large as memory allows, and halve one that proves too large."""
    first, data = learners[0], problems[0].data
    rows = max(min(first.batch_size, len(data)), MONITOR_SAMPLES) + first.units
    workspace, orders = 24 * rows * (first.units + data.shape[1]), 16 * len(data)
    share = data.nbytes * len(set(map(id, problems))) // len(problems)
    done, size = 0, hardware.stack_size(data.device, workspace + orders + share)
    while members := learners[done : done + size]:
        part = slice(done, done + size)
        beginnings = [generator.get_state() for generator in generators[part]]
        try:
            outcomes = train(members, problems[part], generators[part])
        except Exception as error:
            if isinstance(error, torch.OutOfMemoryError) and len(members) > 1:
                for generator, state in zip(generators[part], beginnings, strict=True):
                    generator.set_state(state)
                size = len(members) // 2
                continue
            outcomes = [_storable(error)] * len(members)
        done += len(members)
        yield from outcomes


def _storable(error: Exception) -> Exception:
    """Cut an error loose from its frames, which would keep the stack and its graph alive."""
    if not isinstance(error, InputError):  # a fault in the code, which someone must be able to find
        error.add_note("".join(traceback.format_exception(error)))
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)


def _stepper(learner: StackedLearner, stack: Stack, state: State) -> Callable[[torch.Tensor], None]:
    """Return a function that takes the next steps, on the samples at (steps, models, batch size).

    The count of steps is kept on the device, so that a replay needs nothing else from the host.
    """
    numbers = torch.arange(_STEPS_PER_ROUND, dtype=torch.float64, device=stack.device)

    def take_steps(batches: torch.Tensor) -> None:
        # The rate holds for the first half of the steps, then falls to zero.
        fractions = (2 - 2 * numbers[: len(batches)] / learner.steps).clamp_max(1).float()
        rates = fractions.view(-1, 1, 1, 1) ** stack["annealing"] * stack["learning_rate"]
        for indices, rate in zip(batches, rates, strict=True):
            learner.step(stack, state, stack.take(indices), rate)
        numbers.add_(len(batches))

    return take_steps


def train(
    learners: Sequence[StackedLearner],
    problems: Sequence[Problem],
    generators: Sequence[torch.Generator],
) -> list[Weights | Exception]:
    """Train learners as one stack. One that fails leaves the others as they would be alone."""
    learner, start = learners[0], problems[0].start
    stack = Stack(learners, problems, generators, learner.standardise)
    state = learner.start(stack)
    if start is not None:
        for name in learner.saved:
            state[name].copy_(start.state[name])
    histories = _descend(learner, stack, state).tolist()
    found = {name: x.cpu() for name, x in learner.finish(stack, state).items()}
    saved = {name: state[name].cpu() for name in learner.saved}
    frame = {"mean": stack.mean.cpu(), "scale": stack.scale.cpu()}

    outcomes: list[Weights | Exception] = []
    for i, history in enumerate(histories):
        own, kept = ({name: x[i].clone() for name, x in part.items()} for part in (found, saved))
        try:
            outcomes.append(_weights(learners[i], own, kept | frame, history, start is None))
        except LearningError as error:
            outcomes.append(_storable(error))
    return outcomes


def _descend(learner: StackedLearner, stack: Stack, state: State) -> torch.Tensor:
    """Take all the steps. Return the objectives (models, 4) after 0, 1/4, 1/2 and all."""
    take_steps = hardware.replayed(_stepper(learner, stack, state), stack.device)
    batches = stack.batches()
    marks = sorted({0, learner.steps // 4, learner.steps // 2, learner.steps})
    rounds = [
        range(first, min(first + _STEPS_PER_ROUND, end))
        for begin, end in itertools.pairwise(marks)
        for first in range(begin, end, _STEPS_PER_ROUND)
    ]
    objectives = []
    for count, numbers in enumerate(track(rounds, f"Learning ({learner.name})"), start=1):
        if numbers.start in marks:
            objectives.append(learner.objective(stack, state, stack.monitor))
        take_steps(torch.stack([next(batches) for _ in numbers]))
        if count % _ROUNDS_PER_CHECK == 0:
            sums = torch.stack([state[name].sum(dim=(1, 2)) for name in learner.saved])
            if not sums.isfinite().all(dim=0).any():  # every model has diverged
                break
    objectives.append(learner.objective(stack, state, stack.monitor))
    return torch.stack(objectives, dim=1)


def _weights(
    learner: StackedLearner, found: State, state: State, history: list[float], fresh: bool
) -> Weights:
    first, last = history[0], history[-1]
    finite = math.isfinite(last) and all(x.isfinite().all() for x in (found | state).values())
    if not finite or (first > 0 and last > 10 * first + 1):
        raise LearningError(
            f"{learner.name} diverged at --learning-rate {learner.learning_rate:g}: its objective "
            f"went from {first:.4g} to {last:.4g}. Try a tenth of that rate."
        )
    learner.check(found)
    return Weights(
        filters=found["filters"],
        bases=found.get("bases"),
        unused=found["unused"].flatten().bool(),
        state=state,
        # Progress is judged against an untrained start, which a resumed model does not have.
        converged=_converged(learner, history) if fresh else None,
        objective=last,
    )


def _converged(learner: StackedLearner, history: list[float]) -> bool:
    """Say whether the objective had levelled off at the full rate: a falling one stops anything."""
    if learner.steps < 8:
        return False
    first, quarter, half, last = history
    progress = first - last
    if abs(progress) <= 1e-6 * abs(first):  # it started at the optimum, or did not move
        return learner.learning_rate >= 0.01
    return quarter - half < learner.tolerance * progress and half - last < progress / 2
