"""Several of the paper's networks as one, so that a GPU trains them all in each step.

It is what `cpu_sgd` is to the CPU, and tests hold both to torch's autograd and SGD.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

from cortexrun import hardware


@contextmanager
def repeatable() -> Iterator[None]:
    """Hold convolutions to full float32 and, on a GPU, to algorithms whose results repeat."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        with hardware.full_precision():
            yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


class StackedSGD:
    """A working copy of each model's convolutions and two linear layers, and their SGD state.

    Each model is one group of a grouped convolution, and one row of `weights`.
    """

    def __init__(
        self,
        models: Sequence[Sequence[nn.Conv2d | nn.Linear]],
        momenta: Sequence[float],
        decays: Sequence[float],
        device: torch.device,
    ) -> None:
        self.parameters = [[p for x in layers for p in x.parameters()] for layers in models]
        self.shapes = [p.shape for p in self.parameters[0]]
        self.paddings = [x.padding for x in models[0] if isinstance(x, nn.Conv2d)]
        rows = [torch.cat([p.detach().flatten() for p in own]) for own in self.parameters]
        self.weights = torch.stack(rows).to(device)
        self.velocity = torch.zeros_like(self.weights)
        decayed = torch.cat([torch.full((x.numel(),), len(x) > 1) for x in self.shapes])
        self.decay = (torch.tensor(decays)[:, None] * decayed).to(self.weights)  # not the biases
        self.momentum = torch.tensor(momenta)[:, None].to(self.weights)

    @torch.enable_grad()
    def gradient(
        self, x: Tensor, labels: Tensor, gains: Sequence[Tensor], shares: Tensor
    ) -> Tensor:
        """Differentiate each model's cross-entropy, in which each image has its one of `shares`.

        `x` is (images, models, channels, rows, columns) and `labels` (images, models). `gains`
        holds the dropout of each convolution and of the hidden layer, (images, models, units).
        """
        images, models = labels.shape
        weights = self.weights.detach().requires_grad_()
        *convs, w1, b1, w2, b2 = self._unpacked(weights)
        x = x.flatten(1, 2)
        for index, padding in enumerate(self.paddings):
            weight, bias = (p.flatten(0, 1) for p in convs[2 * index : 2 * index + 2])
            drive = functional.conv2d(x, weight, bias, padding=padding, groups=models)
            x = functional.max_pool2d(drive, 2).relu() * gains[index].reshape(images, -1, 1, 1)
        features = x.reshape(images, models, -1).transpose(0, 1)
        hidden = b1[:, None].baddbmm(features, w1.mT).relu() * gains[-1].transpose(0, 1)
        scores = b2[:, None].baddbmm(hidden, w2.mT)
        losses = -scores.log_softmax(dim=2).gather(2, labels.T[..., None])
        return torch.autograd.grad((losses[..., 0] * shares).sum(), weights)[0]

    def descend(self, gradient: Tensor, rates: Tensor) -> None:
        """Take one step of SGD, at each model's own rate (models, 1)."""
        self.velocity.mul_(self.momentum).add_(gradient).addcmul_(self.decay, self.weights)
        self.weights.addcmul_(self.velocity, rates, value=-1)

    @torch.no_grad()
    def write_back(self) -> None:
        """Copy the learned weights into the layers that they came from."""
        learned = self._unpacked(self.weights.to(self.parameters[0][0].device))
        for model, own in enumerate(self.parameters):
            for target, values in zip(own, learned, strict=True):
                target.copy_(values[model])

    def _unpacked(self, weights: Tensor) -> list[Tensor]:
        parts = weights.split([shape.numel() for shape in self.shapes], dim=1)
        return [x.unflatten(1, shape) for x, shape in zip(parts, self.shapes, strict=True)]
