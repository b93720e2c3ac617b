"""Tuning with labels, with the laterals in place. No noise is added to any image."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from cortexrun import InputError, hardware
from cortexrun.toolkit import copy_network
from cortexrun_vision_cnnex.cnn.cpu_sgd import KernelSGD, quietly
from cortexrun_vision_cnnex.cnn.network import UNITS, PaperCNN
from cortexrun_vision_cnnex.cnn.stacked_sgd import StackedSGD, repeatable
from cortexrun_vision_cnnex.cnn.training import require_finite, shuffled
from cortexrun_vision_cnnex.kernels import blocks
from cortexrun_vision_cnnex.kernels.convolution import BLOCK
from cortexrun_vision_cnnex.laterals.batches import as_input, batches
from cortexrun_vision_cnnex.laterals.module import WithLaterals, class_scores

MOMENTUM = 0.9
DECAY = 5e-4
WARM_UP = 0.05  # of all steps
LARGEST_GRADIENT = 10.0

Step = tuple[Tensor, Tensor, float]  # images, labels, learning rate


def fine_tune(
    model: WithLaterals,
    images: Tensor,
    labels: Tensor,
    *,
    epochs: int = 5,
    learning_rate: float = 0.015,
    mixing: float = 0.55,
    seed: int = 0,
) -> WithLaterals:
    """Return a copy whose layers after the first laterals are tuned on clean, labelled images.

    Clean images seldom engage the laterals, so every other minibatch forces them on. In those,
    each image is also mixed with `mixing` times the difference of two others, displaced, and
    keeps its label. The laterals, the layers before them and batch statistics stay as they are.
    A gradient longer than 10 is shortened to 10.
    """
    if not isinstance(model, WithLaterals):
        raise InputError(f"The model is a {type(model).__name__}. Give what add_laterals returns.")
    if not isinstance(images, Tensor | np.ndarray):
        raise InputError(f"The images are a {type(images).__name__}. Give a tensor or an array.")
    images, labels = torch.as_tensor(images), torch.as_tensor(labels)
    if images.ndim != 4 or labels.shape != images.shape[:1] or not len(images):
        raise InputError(
            f"Images {tuple(images.shape)} and labels {tuple(labels.shape)} do not match. Give "
            "(n, channels, rows, columns) and n class numbers."
        )
    for _ in batches(images):  # which checks their values
        pass
    model = copy_network(model)
    with torch.no_grad():
        classes = class_scores(model(as_input(model, images[:1]))).shape[1]
    if labels.is_floating_point() or not 0 <= labels.min() <= labels.max() < classes:
        raise InputError(f"The network has {classes} classes. Give labels from 0 to {classes - 1}.")
    labels = labels.to(images.device, torch.long)
    steps = _steps(model, images, labels, epochs, learning_rate, mixing, seed)
    net = model.net
    if not (type(net) is PaperCNN and model.layers == ["conv1"] and _is_as_built(net)):
        _descend_by_autograd(model, steps)
    elif net.mean.is_cpu:
        _descend_by_kernels(net, steps)
    else:
        _descend_by_graphs(model, net, steps)
    model.engaged = False
    require_finite(model, "learning_rate")
    return model


def _steps(
    model: WithLaterals,
    images: Tensor,
    labels: Tensor,
    epochs: int,
    rate: float,
    mixing: float,
    seed: int,
) -> Iterator[Step]:
    """Yield each step, having set whether the model's laterals are forced on for it."""
    generator = torch.Generator().manual_seed(seed)
    total = epochs * max(1, len(images) // BLOCK)
    reach = min(images.shape[2:]) // 7
    orders = (shuffled(len(images), generator, whole=True) for _ in range(epochs))
    minibatches = (chosen for order in orders for chosen in order.to(images.device).split(BLOCK))
    for step, chosen in enumerate(minibatches):
        model.engaged = step % 2 == 1
        x = as_input(model, images[chosen])
        if model.engaged and mixing:
            shift = torch.randint(-reach, reach + 1, (2,), generator=generator).tolist()
            others = images[chosen].roll(shift, dims=(2, 3))
            x = x.add(
                as_input(model, others.roll(1, 0)) - as_input(model, others.roll(2, 0)),
                alpha=mixing,
            )
        warmed = min(1, (step + 1) / (WARM_UP * total))
        yield x, labels[chosen], rate * warmed * (1 - step / total)


def _is_as_built(net: PaperCNN) -> bool:
    """Say whether the later layers are the plain float32 ones that the faster steps assume."""
    later = [x for name, x in net.named_modules() if name != "conv1"]
    return not any(
        x._forward_hooks or x._forward_pre_hooks or parametrize.is_parametrized(x) for x in later
    ) and all(p.requires_grad and p.dtype == torch.float32 for p in net.parameters())


@torch.no_grad()
@quietly()
def _descend_by_kernels(net: PaperCNN, steps: Iterator[Step]) -> None:
    working = None
    no_dropout = [np.ones((units, BLOCK), np.float32) for units in UNITS[1:]]
    for x, labels, rate in steps:
        pooled = blocks.max_pool(net.first(x))
        block = blocks.raw(pooled if len(x) == BLOCK else pooled[torch.arange(BLOCK) % len(x)])
        working = working or KernelSGD([net.conv2], net.fc1, net.fc2, block.shape[:3])
        gradients = working.gradients(block, labels.cpu().numpy(), no_dropout)
        length = sum(float(np.vdot(x, x)) for x in gradients) ** 0.5
        if length > LARGEST_GRADIENT:
            gradients = [x * np.float32(LARGEST_GRADIENT / length) for x in gradients]
        working.descend(gradients, rate, MOMENTUM, DECAY)
    if working:
        working.write_back()


@torch.no_grad()
def _descend_by_graphs(model: WithLaterals, net: PaperCNN, steps: Iterator[Step]) -> None:
    device = net.mean.device
    stack = StackedSGD([[net.conv2, net.fc1, net.fc2]], [MOMENTUM], [DECAY], device)

    def step(x: Tensor, labels: Tensor, rate: Tensor) -> None:
        pooled, no_dropout = blocks.max_pool(net.first(x)), x.new_ones(len(x), 1, 1)
        shares = x.new_full((len(x),), 1 / len(x))
        gradient = stack.gradient(pooled[:, None], labels[:, None], [no_dropout] * 2, shares)
        stack.descend(gradient * (LARGEST_GRADIENT / gradient.norm()).clamp(max=1), rate)

    replays = {engaged: hardware.replayed(step, device) for engaged in (False, True)}
    with repeatable():
        for x, labels, rate in steps:
            replays[model.engaged](x, labels.to(device), x.new_full((1, 1), rate))
    stack.write_back()


def _descend_by_autograd(model: WithLaterals, steps: Iterator[Step]) -> None:
    def detach(_layer: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
        return output.detach()

    parameters = list(model.parameters())
    groups: list[dict[str, Any]] = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": DECAY},
        {"params": [p for p in parameters if p.ndim <= 1]},
    ]
    optimiser = torch.optim.SGD(groups, momentum=MOMENTUM)
    first = model.net.get_submodule(model.layers[0])
    with torch.enable_grad(), first.register_forward_hook(detach):
        for x, labels, rate in steps:
            for group in optimiser.param_groups:
                group["lr"] = rate
            loss = functional.cross_entropy(class_scores(model(x)), labels.to(x.device))
            if not loss.requires_grad:
                raise InputError("No weight after the laterals requires a gradient. Unfreeze some.")
            loss.backward()
            nn.utils.clip_grad_norm_(parameters, LARGEST_GRADIENT)
            optimiser.step()
            optimiser.zero_grad()
