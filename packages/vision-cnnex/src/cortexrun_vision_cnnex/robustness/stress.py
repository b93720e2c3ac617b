"""Harder tests of a model: noise in its units, and adversarial images."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Generator, Tensor, nn

from cortexrun_vision_cnnex.kernels import blocks
from cortexrun_vision_cnnex.laterals.module import class_scores

PGD_STEPS = 20


@contextmanager
def noisy_units(layer: nn.Module, level: float, seed: int) -> Iterator[None]:
    """Add independent Gaussian noise to a layer's output, ahead of any laterals on it.

    `level` is its standard deviation relative to that of each channel over the batch.
    """
    generator = cache(lambda device: Generator(device).manual_seed(seed))

    def disturb(_layer: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
        draw = torch.empty_like(output)
        # Drawn in the order of the memory, which for a block is many times faster.
        draw.as_strided((draw.numel(),), (1,)).normal_(generator=generator(draw.device))
        centred = output - blocks.map_mean(output).mean(dim=0)
        spread = blocks.map_mean(centred.square()).mean(dim=0).sqrt()
        return output.addcmul(draw, spread, value=level)

    with layer.register_forward_hook(disturb, prepend=True):
        yield


@torch.enable_grad()
def adversarial(
    model: nn.Module, images: Tensor, labels: Tensor, radius: float, steps: int
) -> Tensor:
    """Move each pixel in [0, 1] by at most `radius` to raise the loss, through the whole model.

    One step is FGSM (Goodfellow et al., 2015); more are PGD (Madry et al., 2018).
    """
    stride = radius if steps == 1 else 2.5 * radius / steps
    low, high = (images - radius).clamp(min=0), (images + radius).clamp(max=1)
    attacked = images
    for _ in range(steps):
        attacked = attacked.detach().requires_grad_()
        # The log odds against the label rise with the cross-entropy, so their gradients have the
        # same sign, but a confident answer rounds only the cross-entropy's to zero.
        scores = class_scores(model(attacked)).float()
        others = scores.scatter(1, labels[:, None], -torch.inf).logsumexp(dim=1, keepdim=True)
        odds = others - scores.gather(1, labels[:, None])
        (gradient,) = torch.autograd.grad(odds.sum(), attacked)
        attacked = (attacked + stride * gradient.sign()).clamp(low, high)
    return attacked.detach()
