"""Products of a layer's responses at pairs of places, from which laterals are learned."""

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight


def lagged_products(x: Tensor, reach: int) -> Tensor:
    """Sum x[j, m] x[k, m + d] over images and places m, for offsets d up to `reach` each way.

    Returns (j, k, 2 reach + 1, 2 reach + 1), laid out as a convolution's weight.
    """
    shape = (x.shape[1], x.shape[1], reach + 1, 2 * reach + 1)
    return mirrored(conv2d_weight(functional.pad(x, (reach, reach, 0, reach)), shape, x))


def mirrored(below: Tensor) -> Tensor:
    """Add the upward offsets to the level and downward ones: j to k at d is k to j at -d."""
    return torch.cat([below[:, :, 1:].transpose(0, 1).flip(2, 3), below], dim=2)
