"""Training a stack of models at once. A single fit is a stack of one.

A stacked learner writes its step once, over a leading model axis. Its float settings may differ
from model to model, and so may its data; the other settings, which set shapes, are shared.
"""

from __future__ import annotations

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Literal, Self

from pydantic import Field

from cortexrun import hardware
from cortexrun.errors import LearningError
from cortexrun.lazy import np, torch
from cortexrun.learners.base import Learner, Problem, Weights, skew_signs
from cortexrun.support.progress import track

State = dict[str, "torch.Tensor"]
"""Named float32 tensors, each (models, rows, columns)."""

_MONITOR_SAMPLES = 4096
_LOW_PRECISION_DIMENSIONS = 16
_STEPS_PER_ROUND = 10  # in one CUDA graph
_ROUNDS_PER_CHECK = 25  # between looks for divergence, for which the host must wait


def steps_field(default: int) -> Any:
    """Return the `steps` setting with a learner's own default."""
    return Field(default=default, gt=0, le=10**8, description="Updates, each on one batch.")


def batch_field(default: int) -> Any:
    """Return the `batch_size` setting with a learner's own default."""
    return Field(default=default, gt=0, le=10**7, description="Samples in a batch.")


class StackedLearner(Learner):
    """A learner that takes a set number of steps on random batches, at a falling rate."""

    standardise: ClassVar[bool] = True
    """Centre the data and scale it to a mean variance of 1, whether it was whitened or not."""

    spans_problems: ClassVar[bool] = False
    """It sees data through the stack's methods alone, so each model can have its own."""

    steps: int
    batch_size: int
    learning_rate: float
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
    def step(self, stack: Stack, state: State, batch: torch.Tensor, rate: torch.Tensor) -> None:
        """Update the state in place from a batch (models, samples, components).

        The batch may be bfloat16; `rate` is (models, 1, 1). Take float settings from the stack, and
        read nothing back to the host, so that a GPU can replay the step.
        """

    @abstractmethod
    def objective(self, stack: Stack, state: State, batch: torch.Tensor) -> torch.Tensor:
        """Return what learning lowers, (models,), on a float32 batch."""

    @abstractmethod
    def finish(self, stack: Stack, state: State) -> None:
        """Add `filters` and `unused` (models, units, 1) to the state, and any `bases`."""

    def check(self, state: State) -> None:
        """Raise LearningError if one model's finished state is of no use."""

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
    """Yield, in order, what learners of one stack key make of a problem each, all of one shape."""
    fresh = all(x.start is None and x.whitening.matrix is not None for x in problems)
    spanning = [x for x in learners if isinstance(x, StackedLearner) and x.spans_problems]
    if spanning and fresh and len(set(map(id, problems))) > 1:
        yield from _learn_stacks(spanning, problems, generators)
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
    rows = max(min(first.batch_size, len(data)), _MONITOR_SAMPLES) + first.units
    workspace, orders = 24 * rows * (first.units + data.shape[1]), 16 * len(data)
    share = data.nbytes * len(set(map(id, problems))) // len(problems)
    done, size = 0, hardware.stack_size(data.device, workspace + orders + share)
    while members := learners[done : done + size]:
        part = slice(done, done + size)
        unused = [generator.get_state() for generator in generators[part]]
        try:
            outcomes = train(Stack(members, problems[part], generators[part]))
        except Exception as error:
            if isinstance(error, torch.OutOfMemoryError) and len(members) > 1:
                for generator, state in zip(generators[part], unused, strict=True):
                    generator.set_state(state)
                size = len(members) // 2
                continue
            outcomes = [error] * len(members)
        done += len(members)
        yield from outcomes


class Stack:
    """The models being trained together: their settings, their random numbers and their data.

    They share a problem or have one each; several must be whitened, fresh and of one shape.
    `problem` is the first model's.
    """

    def __init__(
        self,
        learners: Sequence[StackedLearner],
        problems: Problem | Sequence[Problem],
        generators: Sequence[torch.Generator],
    ) -> None:
        self.problems = [problems] * len(learners) if isinstance(problems, Problem) else problems
        self.learners, self.problem, self.generators = learners, self.problems[0], generators
        first = self.problem.data
        self.models, self.device = len(learners), first.device
        self.samples, self.components = first.shape
        self.batch_size = min(learners[0].batch_size, self.samples)
        self._settings = {
            name: first.new_tensor([getattr(x, name) for x in learners]).view(-1, 1, 1)
            for name, value in learners[0].settings().items()
            if isinstance(value, float)
        }
        distinct = {id(x): x.data for x in self.problems}
        self._sources = list(distinct.values())
        owners = [list(distinct).index(id(x)) for x in self.problems]
        self._source_of = torch.tensor(owners, device=self.device)

        watched = np.random.default_rng(0).permutation(self.samples)[:_MONITOR_SAMPLES]
        monitors = [x[torch.from_numpy(watched).to(self.device)] for x in self._sources]
        self.mean, self.scale = self._frame(monitors[0])
        self._reframed = bool(self.mean.any() or self.scale != 1)
        monitors = [self._standardised(x) for x in monitors]
        self.monitor = self._by_model(monitors).expand(self.models, -1, -1)
        self.dtype = self._precision(monitors)
        self.data = self._pooled()

    def __getitem__(self, setting: str) -> torch.Tensor:
        """Return a float setting of every model, (models, 1, 1)."""
        return self._settings[setting]

    def exact_chunks(self, rows: int) -> Iterator[torch.Tensor]:
        """Yield all the data in float32, to be read only, (rows, components) at a time.

        Where the models have different problems, a chunk is (models, rows, components).
        """
        for chunks in zip(*(x.split(rows) for x in self._sources), strict=True):
            yield self._standardised(self._by_model(chunks))

    def survey(self) -> Iterator[torch.Tensor]:
        """Yield float32 batches (models, n, components): a sample first, then all the data."""
        yield self.monitor
        for chunk in self.exact_chunks(_MONITOR_SAMPLES):
            yield chunk.expand(self.models, -1, -1)

    def unused(self, codes: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
        """Mark the units (models, units, 1) whose `codes` of a batch are zero for every sample."""
        unused = self.full(self.learners[0].units, 1, 1).bool()
        for batch in self.survey():
            unused &= ~codes(batch).any(dim=1)[..., None]
            if not unused.any():
                break
        return unused

    def skew_signs(self, filters: torch.Tensor) -> torch.Tensor:
        """Return the signs (models, units, 1) that skew each model's responses to its own data."""
        pairs = zip(filters, self.problems, strict=True)
        return torch.stack([skew_signs(own, problem.data) for own, problem in pairs])

    def full(self, rows: int, columns: int, value: float = 0.0) -> torch.Tensor:
        """Return a constant (models, rows, columns)."""
        return self.problem.data.new_full((self.models, rows, columns), value)

    def normal(self, *shape: int) -> torch.Tensor:
        """Draw (models, *shape) standard normal numbers, each model from its own generator."""
        draws = [torch.randn(shape, generator=g, device=g.device) for g in self.generators]
        return torch.stack(draws).to(self.problem.data)

    def uniform(self, *shape: int) -> torch.Tensor:
        """Draw (models, *shape) numbers between 0 and 1."""
        draws = [torch.rand(shape, generator=g, device=g.device) for g in self.generators]
        return torch.stack(draws).to(self.problem.data)

    def shuffle(self) -> torch.Tensor:
        """Draw an order of the samples for each model, (models, samples)."""
        draws = [
            torch.randperm(self.samples, generator=g, device=g.device) for g in self.generators
        ]
        return torch.stack(draws).to(self.device)

    def batches(self) -> Iterator[torch.Tensor]:
        """Yield sample indices (models, batch size) without end, epoch after shuffled epoch."""
        while True:
            whole = self.samples - self.samples % self.batch_size
            yield from self.shuffle()[:, :whole].split(self.batch_size, dim=1)

    def take(self, indices: torch.Tensor) -> torch.Tensor:
        """Return the samples (models, n, components) at indices (models, n)."""
        if len(self._sources) > 1:
            indices = indices + self.samples * self._source_of[:, None]
        return self.data.index_select(0, indices.flatten()).view(*indices.shape, -1)

    def _by_model(self, parts: Sequence[torch.Tensor]) -> torch.Tensor:
        """Give each model the part from its own problem. A part that all share stays as it is."""
        return parts[0] if len(parts) == 1 else torch.stack(list(parts))[self._source_of]

    def _standardised(self, data: torch.Tensor) -> torch.Tensor:
        return (data - self.mean).div_(self.scale) if self._reframed else data

    def _pooled(self) -> torch.Tensor:
        """Return the problems' samples, one after another, as steps are given them."""
        if len(self._sources) == 1 and self.dtype == torch.float32 and not self._reframed:
            return self.problem.data
        shape = (len(self._sources), self.samples, self.components)
        pooled = hardware.empty(shape, self.dtype, self.device)
        rows = hardware.chunk_rows(self.device, self.components)
        for own, source in zip(pooled, self._sources, strict=True):
            for target, chunk in zip(own.split(rows), source.split(rows), strict=True):
                target.copy_(self._standardised(chunk))
        return pooled.flatten(0, 1)

    def _frame(self, monitor: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if self.problem.start is not None:
            earlier = self.problem.start.state
            return earlier["mean"].to(self.device), earlier["scale"].to(self.device)
        if not self.learners[0].standardise or self.problem.whitening.matrix is not None:
            return monitor.new_zeros(1, self.components), monitor.new_ones(1, 1)
        mean = self.problem.data.mean(dim=0, keepdim=True)
        scale = (monitor - mean).double().square().mean().sqrt().float().view(1, 1)
        return mean, torch.where(scale > 0, scale, 1.0)

    def _precision(self, monitors: Sequence[torch.Tensor]) -> torch.dtype:
        """Keep float32 where a few directions hold the variance: bfloat16 would drown the rest."""
        precision = self.learners[0].precision
        for monitor in monitors if precision == "auto" else ():
            # Not numpy's product: its threads would go on spinning beside the first steps.
            moments = hardware.matmul(monitor.T, monitor)
            moments = moments / moments.trace()
            if not 1 / moments.square().sum() >= _LOW_PRECISION_DIMENSIONS:
                return torch.float32
        return hardware.low_precision(self.device, precision)


def stepper(stack: Stack, state: State) -> Callable[[torch.Tensor], None]:
    """Return a function that takes the next steps, on the samples at (steps, models, batch size).

    The count of steps is kept on the device, so that a replay needs nothing else from the host.
    """
    learner = stack.learners[0]
    numbers = torch.arange(_STEPS_PER_ROUND, dtype=torch.float64, device=stack.device)

    def take_steps(batches: torch.Tensor) -> None:
        # The rate holds for the first half of the steps, then falls in a line to zero.
        shares = (2 - 2 * numbers[: len(batches)] / learner.steps).clamp_max(1).float()
        rates = shares.view(-1, 1, 1, 1) * stack["learning_rate"]
        for indices, rate in zip(batches, rates, strict=True):
            learner.step(stack, state, stack.take(indices), rate)
        numbers.add_(len(batches))

    return take_steps


def train(stack: Stack) -> list[Weights | Exception]:
    """Train every model of a stack. One that fails leaves the others as they would be alone."""
    learner, start = stack.learners[0], stack.problem.start
    state = learner.start(stack)
    if start is not None:
        for name in state.keys() & start.state.keys():
            state[name].copy_(start.state[name])

    take_steps, batches = hardware.replayed(stepper(stack, state), stack.device), stack.batches()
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
        if count % _ROUNDS_PER_CHECK == 0 and not _finite(state).any():
            break
    objectives.append(learner.objective(stack, state, stack.monitor))
    learner.finish(stack, state)

    history = torch.stack(objectives, dim=1).tolist()
    kept = {name: x.cpu() for name, x in state.items() if not name.startswith("_")}
    frame = {"mean": stack.mean.cpu(), "scale": stack.scale.cpu()}
    outcomes: list[Weights | Exception] = []
    for i, finite in enumerate(_finite(state).tolist()):
        own = {name: x[i].clone() for name, x in kept.items()} | frame
        try:
            outcomes.append(_weights(stack.learners[i], own, history[i], finite, start is None))
        except LearningError as error:
            outcomes.append(error)
    return outcomes


def _finite(state: State) -> torch.Tensor:
    sums = [x.sum(dim=(1, 2)) for name, x in state.items() if not name.startswith("_")]
    return torch.stack(sums).isfinite().all(dim=0)


def _weights(
    learner: StackedLearner, state: State, history: list[float], finite: bool, fresh: bool
) -> Weights:
    first, last = history[0], history[-1]
    if not finite or not math.isfinite(last) or (first > 0 and last > 10 * first + 1):
        raise LearningError(
            f"{learner.name} diverged at --learning-rate {learner.learning_rate:g}: its objective "
            f"went from {first:.4g} to {last:.4g}. Try a tenth of that rate."
        )
    learner.check(state)
    return Weights(
        filters=state.pop("filters"),
        bases=state.pop("bases", None),
        unused=state.pop("unused").flatten().bool(),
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


def standardised(data: torch.Tensor, weights: Weights) -> torch.Tensor:
    """Return data as the stack that learned these weights saw it."""
    return (data - weights.state["mean"]) / weights.state["scale"]


def largest_eigenvalue(matrix: torch.Tensor, vector: torch.Tensor, rounds: int = 2) -> torch.Tensor:
    """Estimate it, (models, 1, 1), by power iteration on `vector` (models, 1, n), kept in place."""
    for _ in range(rounds):
        product = vector @ matrix
        value: torch.Tensor = torch.linalg.vector_norm(product, dim=-1, keepdim=True)
        vector.copy_(product / value.clamp_min(1e-30) + 1e-3)
    return value
