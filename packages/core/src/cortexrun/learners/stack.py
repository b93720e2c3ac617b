"""Models that are trained together: their settings, their random numbers and their data.

A single fit is a stack of one. Every tensor has a leading axis of models.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cortexrun import hardware
from cortexrun.lazy import np, torch
from cortexrun.learners.base import Learner, Problem, Weights, skew_signs

MONITOR_SAMPLES = 4096
_LOW_PRECISION_DIMENSIONS = 16
_EVEN_ODDS = 0.2  # as a share of the mean energy: keeps faint samples from being passed over


class Batch(NamedTuple):
    """`samples` (models, n, components), and the weight of each in a mean over them.

    `shares` (models, n, 1) sum to 1. They differ only where strong samples are favoured.
    """

    samples: torch.Tensor
    shares: torch.Tensor


class Stack:
    """Learners that differ only in their float settings, with a generator and a problem each.

    Different problems must be whitened, fresh and of one shape; `problem` is the first model's.
    `monitor` (models, n, components) is a fixed sample of the data, on which progress is judged.
    """

    def __init__(
        self,
        learners: Sequence[Learner],
        problems: Sequence[Problem],
        generators: Sequence[torch.Generator],
        standardise: bool,
    ) -> None:
        self.problems, self.problem, self.generators = problems, problems[0], generators
        first, shared = self.problem.data, learners[0].settings()
        self.units = learners[0].units
        self.models, self.device = len(learners), first.device
        self.samples, self.components = first.shape
        self.batch_size = min(shared["batch_size"], self.samples)
        self._settings = {
            name: first.new_tensor([getattr(x, name) for x in learners]).view(-1, 1, 1)
            for name, value in shared.items()
            if isinstance(value, float)
        }
        distinct = {id(x): x.data for x in self.problems}
        self._sources = list(distinct.values())
        owners = [list(distinct).index(id(x)) for x in self.problems]
        self._source_of = torch.tensor(owners, device=self.device)

        watched = np.random.default_rng(0).permutation(self.samples)[:MONITOR_SAMPLES]
        monitors = [x[torch.from_numpy(watched).to(self.device)] for x in self._sources]
        self.mean, self.scale = self._mean_and_scale(monitors[0], standardise)
        self._reframed = bool(self.mean.any() or self.scale != 1)
        monitors = [self._standardised(x) for x in monitors]
        self.monitor = self._by_model(monitors).expand(self.models, -1, -1)
        self.dtype = self._dtype(monitors, shared["precision"])
        self.data = self._pooled()
        # A batch that holds most of the data is nearly exact as it is.
        self._odds = (
            self._by_energy()
            if shared.get("favour_strong") and self.samples > 2 * self.batch_size
            else None
        )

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
        for chunk in self.exact_chunks(MONITOR_SAMPLES):
            yield chunk.expand(self.models, -1, -1)

    def unused(self, codes: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
        """Mark the units (models, units, 1) whose `codes` of a batch are zero for every sample."""
        unused = self.full(self.units, 1, 1).bool()
        for batch in self.survey():
            unused &= ~codes(batch).any(dim=1)[..., None]
            if not unused.any():
                break
        return unused

    def skew_signs(self, filters: torch.Tensor) -> torch.Tensor:
        """Return the signs (models, units, 1) that skew each model's responses to its own data."""
        pairs = zip(filters, self.problems, strict=True)
        return torch.stack([skew_signs(own, problem.data) for own, problem in pairs])

    def largest_variance(self) -> torch.Tensor:
        """Estimate the data's variance along its first principal axis, (models, 1, 1)."""
        axis = self.normal(1, self.components)
        for _ in range(8):  # power iteration
            axis = torch.nn.functional.normalize(axis, dim=-1) @ self.monitor.mT @ self.monitor
        return axis.square().sum(dim=-1, keepdim=True).sqrt() / self.monitor.shape[1]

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
        whole = self.samples - self.samples % self.batch_size
        while True:
            yield from self._epoch()[:, :whole].split(self.batch_size, dim=1)

    def take(self, indices: torch.Tensor) -> Batch:
        """Return the batch at indices (models, n). A sample that is drawn often counts less."""
        if len(self._sources) > 1:
            indices = indices + self.samples * self._source_of[:, None]
        samples = self.data.index_select(0, indices.flatten()).view(*indices.shape, -1)
        if self._odds is None:
            return Batch(samples, self.full(indices.shape[1], 1, 1 / indices.shape[1]))
        shares = 1 / self._odds.take(indices)[..., None]
        return Batch(samples, shares / shares.sum(dim=1, keepdim=True))

    def _epoch(self) -> torch.Tensor:
        """Draw indices (models, samples), in which each sample comes as often as its odds say."""
        if self._odds is None:
            return self.shuffle()
        ends = self._odds[self._source_of].cumsum(dim=1, dtype=torch.float64)
        places = torch.arange(self.samples, device=self.device) + self.uniform(1).double()
        drawn = torch.searchsorted(ends, places * (ends[:, -1:] / self.samples))
        return drawn.clamp_max_(self.samples - 1).gather(1, self.shuffle())

    def _by_energy(self) -> torch.Tensor:
        """Return odds (problems, samples) that grow with each sample's energy.

        Natural stimuli are mostly faint, and the few strong ones make most of an update's noise.
        Drawing those more often, at less weight, gives the same mean update with less noise.
        """
        lengths = torch.linalg.vector_norm(self.data, dim=1).float().view(-1, self.samples)
        energies = (lengths / lengths.amax(dim=1, keepdim=True)).square()
        return (energies / energies.mean(dim=1, keepdim=True)).nan_to_num() + _EVEN_ODDS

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

    def _mean_and_scale(
        self, monitor: torch.Tensor, standardise: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        if self.problem.start is not None:
            earlier = self.problem.start.state
            return earlier["mean"].to(self.device), earlier["scale"].to(self.device)
        if not standardise or self.problem.whitening.matrix is not None:
            return monitor.new_zeros(1, self.components), monitor.new_ones(1, 1)
        mean = self.problem.data.mean(dim=0, keepdim=True)
        scale = (monitor - mean).double().square().mean().sqrt().float().view(1, 1)
        return mean, torch.where(scale > 0, scale, 1.0)

    def _dtype(self, monitors: Sequence[torch.Tensor], precision: str) -> torch.dtype:
        """Keep float32 where a few directions hold the variance: bfloat16 would drown the rest."""
        low = hardware.low_precision(self.device, precision)
        if precision != "auto" or low == torch.float32:
            return low
        for monitor in monitors:
            # Not numpy's product: its threads would go on spinning beside the first steps.
            moments = hardware.matmul(monitor.T, monitor)
            moments = moments / moments.trace()
            if not 1 / moments.square().sum() >= _LOW_PRECISION_DIMENSIONS:
                return torch.float32
        return low


def standardised(data: torch.Tensor, weights: Weights) -> torch.Tensor:
    """Return data as the stack that learned these weights saw it."""
    return (data - weights.state["mean"]) / weights.state["scale"]
