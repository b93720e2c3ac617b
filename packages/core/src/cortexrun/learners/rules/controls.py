"""The controls: what whitening gives with no learning at all."""

from __future__ import annotations

from cortexrun.lazy import torch
from cortexrun.learners.base import Learner, Problem, skew_signs


class Pca(Learner):
    """Control: the leading principal components."""

    name = "pca"
    needs_white_data = True

    def learn(self, problem: Problem, generator: torch.Generator) -> torch.Tensor:
        # Whitening has already put the components in order.
        filters = torch.eye(self.units, problem.data.shape[1]).to(problem.data)
        return filters * skew_signs(filters, problem.data)


class Random(Learner):
    """Control: random weights behind the same whitening."""

    name = "random"

    def learn(self, problem: Problem, generator: torch.Generator) -> torch.Tensor:
        shape = (self.units, problem.data.shape[1])
        weights = torch.randn(shape, generator=generator, device=generator.device)
        return torch.nn.functional.normalize(weights, dim=1)
