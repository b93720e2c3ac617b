"""For rules that care where their receptors lie: the way between those and the whitened space."""

from __future__ import annotations

from cortexrun.lazy import torch
from cortexrun.learners.stack import Stack


def receptor_maps(stack: Stack) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each model's whitening matrix and its inverse, (models, components, features).

    `weights @ matrix` are filters on the receptors, and `filters @ inverse.mT` goes back. The two
    are in the type of the stack's batches, and scaled so that the receptors' unit does not matter.
    """
    whitenings = [problem.whitening for problem in stack.problems]
    if whitenings[0].matrix is None:
        identity = torch.eye(stack.components, dtype=stack.dtype, device=stack.device)
        return identity.expand(stack.models, -1, -1), identity.expand(stack.models, -1, -1)
    matrix = torch.stack([torch.tensor(x.matrix, device=stack.device) for x in whitenings])
    inverse = torch.stack([torch.tensor(x.inverse, device=stack.device) for x in whitenings])
    spread = inverse.double().square().sum(dim=1, keepdim=True).mean(dim=2, keepdim=True).sqrt()
    return (matrix * spread).to(stack.dtype), (inverse / spread).to(stack.dtype)


def receptor_places(stack: Stack) -> torch.Tensor:
    """Return where each feature lies, (1, features, axes), from 0 to 1 along each axis."""
    axes = [torch.linspace(0, 1, side, device=stack.device) for side in stack.problem.shape]
    return torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1).view(1, -1, len(axes))
