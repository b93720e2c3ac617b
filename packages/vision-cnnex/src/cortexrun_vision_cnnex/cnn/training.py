"""Supervised training of the paper's network (its sections 2.2 and 2.4).

A seed gives the same start, minibatches and dropout on every device, alone or in a stack.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cortexrun import LearningError, hardware
from cortexrun_vision_cnnex.cnn.cpu_sgd import KernelSGD, quietly
from cortexrun_vision_cnnex.cnn.network import UNITS, PaperCNN
from cortexrun_vision_cnnex.cnn.stacked_sgd import StackedSGD, repeatable
from cortexrun_vision_cnnex.kernels import descent
from cortexrun_vision_cnnex.kernels.blocks import aligned
from cortexrun_vision_cnnex.kernels.convolution import BLOCK
from cortexrun_vision_cnnex.kernels.threads import shared_while_faster
from cortexrun_vision_cnnex.settings import DROPOUT, WEIGHT_DECAY, Regulariser, Training


@dataclass(frozen=True)
class Recipe:
    """All that decides a network, beside its images."""

    training: Training
    regulariser: Regulariser
    seed: int

    @property
    def dropout(self) -> float:
        return DROPOUT if self.regulariser in ("d", "wd+d") else 0.0

    @property
    def decay(self) -> float:
        return WEIGHT_DECAY if self.regulariser in ("wd", "wd+d") else 0.0

    def stack_key(self) -> Training:
        """Return what the networks of one stack have in common."""
        return self.training.model_copy(update={"learning_rate": 1, "momentum": 0})

    def draw_epoch(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Return the order of the images, and the units that dropout keeps (steps, units, BLOCK).

        The units are the channels of both convolutions, and then the hidden units.
        """
        order = shuffled(count, generator, whole=self.training.short_batch == "drop")
        draws = torch.rand(-(-len(order) // BLOCK), sum(UNITS), BLOCK, generator=generator)
        return order, draws < 1 - self.dropout


def shuffled(count: int, generator: torch.Generator, *, whole: bool) -> Tensor:
    """Return an epoch's order. `whole` leaves out a short last minibatch, if there are others."""
    used = count - count % BLOCK if whole and count >= BLOCK else count
    return torch.randperm(count, generator=generator)[:used]


def train(images: Tensor, labels: Tensor, classes: int, recipe: Recipe) -> PaperCNN:
    """Train one network by the CPU kernels, on uint8 images (n, channels, rows, columns)."""
    (net,), (generator,) = _untrained(images, classes, [recipe])
    channels, rows, columns = images.shape[1:]
    training = recipe.training
    working = KernelSGD([net.conv1, net.conv2], net.fc1, net.fc2, (rows, columns, channels))
    pixels = images.permute(0, 2, 3, 1).flatten(1)
    if spare := -pixels.shape[1] % 4:
        pixels = functional.pad(pixels, (0, spare))
    words, answers = pixels.contiguous().numpy().view(np.uint32), labels.numpy()
    scale = (1 / (255 * net.spread)).flatten().repeat(rows * columns).numpy()
    shift = (-net.mean / net.spread).flatten().repeat(rows * columns).numpy()
    x = aligned(2, rows, columns, channels, descent.HALF)
    with quietly():
        for _ in range(training.epochs):
            order, kept = recipe.draw_epoch(len(images), generator)
            minibatches = np.split(order.numpy(), range(BLOCK, len(order), BLOCK))
            dropouts = (part.numpy() for part in (kept / (1 - recipe.dropout)).split(UNITS, dim=1))
            for chosen, *gains in shared_while_faster(zip(minibatches, *dropouts, strict=True)):
                descent.gather(words, chosen, scale, shift, x.reshape(2, -1, descent.HALF))
                gradients = working.gradients(x, answers[chosen], gains)
                working.descend(gradients, training.learning_rate, training.momentum, recipe.decay)
    working.write_back()
    return net


def train_stack(
    images: Tensor, labels: Tensor, classes: int, recipes: Sequence[Recipe]
) -> list[PaperCNN]:
    """Train networks of one `stack_key` together on the images' device, and return them on the CPU.

    The host sends each epoch's draws, and reads nothing back until the end.
    """
    device = images.device
    nets, generators = _untrained(images, classes, recipes)
    layers: list[list[nn.Conv2d | nn.Linear]] = [[x.conv1, x.conv2, x.fc1, x.fc2] for x in nets]
    momenta, decays = [x.training.momentum for x in recipes], [x.decay for x in recipes]
    stack = StackedSGD(layers, momenta, decays, device)
    rates = torch.tensor([[x.training.learning_rate] for x in recipes]).to(device)
    boosts = torch.tensor([[1 / (1 - x.dropout)] for x in recipes]).to(device)
    mean, spread = nets[0].mean.to(device), nets[0].spread.to(device)

    def step(chosen: Tensor, kept: Tensor, real: Tensor) -> None:
        x = (images[chosen] / 255 - mean) / spread
        gains = (kept.permute(2, 0, 1) * boosts).split(UNITS, dim=2)
        stack.descend(stack.gradient(x, labels[chosen], gains, real / real.sum()), rates)

    replay = hardware.replayed(step, device)
    with repeatable():
        for _ in range(recipes[0].training.epochs):
            pairs = zip(recipes, generators, strict=True)
            draws = zip(*(x.draw_epoch(len(images), own) for x, own in pairs), strict=True)
            order, kept = (torch.stack(parts, dim=1).to(device) for parts in draws)
            # A short minibatch is filled out with images that have no share in the loss.
            chosen = functional.pad(order, (0, 0, 0, -len(order) % BLOCK))
            real = torch.arange(len(chosen), device=device) < len(order)
            for inputs in zip(chosen.split(BLOCK), kept, real.split(BLOCK), strict=True):
                replay(*inputs)
    stack.write_back()
    return nets


def stacked_bytes(images: Tensor) -> int:
    """Return a generous estimate of the memory that one more network adds to a stack."""
    count, _, rows, columns = images.shape
    floats = 80 * BLOCK + 6 * UNITS[1] * UNITS[2] // 16  # for each pixel: responses, and weights
    return 4 * floats * rows * columns + 2 * count * (sum(UNITS) + 16)


def require_finite(net: nn.Module, setting: str) -> None:
    """Stop if training has diverged."""
    if not all(parameter.isfinite().all() for parameter in net.parameters()):
        raise LearningError(f"Training diverged: the weights are not finite. Lower {setting}.")


def _untrained(
    images: Tensor, classes: int, recipes: Sequence[Recipe]
) -> tuple[list[PaperCNN], list[torch.Generator]]:
    training = recipes[0].training
    generators = [torch.Generator().manual_seed(x.seed) for x in recipes]
    nets = [PaperCNN(images.shape[1:], classes, x, training.padding).eval() for x in generators]
    nets[0].set_scaling(images, training.scaling)
    for net in nets[1:]:
        net.mean.copy_(nets[0].mean)
        net.spread.copy_(nets[0].spread)
    return nets, generators
