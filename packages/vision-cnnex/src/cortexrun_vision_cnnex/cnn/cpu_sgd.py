"""Backpropagation through the paper's network, written out over the CPU kernels.

All of it is float32, and a test holds each step to torch's autograd and SGD. A step uses up to two
threads, one for each half of the minibatch.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import nn

from cortexrun_vision_cnnex.kernels import descent
from cortexrun_vision_cnnex.kernels.blocks import aligned, raw
from cortexrun_vision_cnnex.kernels.convolution import BLOCK, Floats
from cortexrun_vision_cnnex.kernels.descent import FILTER_TO_POINTS, HALF, POINTS, SIZE, TILE


@contextmanager
def quietly() -> Iterator[None]:
    """Keep numpy's threads from competing with the kernels', and leave overflow to the caller."""
    with threadpool_limits(1, "blas"), np.errstate(all="ignore"):
        yield


def _halved(block: Floats) -> Floats:
    """View (..., BLOCK) as (2, ..., HALF)."""
    axes = range(block.ndim - 1)
    return block.reshape(*block.shape[:-1], 2, HALF).transpose(-2, *axes, -1)


class _ConvStage:
    """A 5 x 5 convolution, pooling, ReLU and a gain for each channel of each image."""

    def __init__(self, layer: nn.Conv2d, shape: Sequence[int], *, first: bool) -> None:
        rows, columns, channels = shape
        assert layer.bias is not None
        assert layer.kernel_size == (SIZE, SIZE)
        self.weight, self.bias = raw(layer.weight).copy(), layer.bias.detach().numpy().copy()
        self.pad, units = int(layer.padding[0]), len(self.bias)
        self.inside = np.s_[:, self.pad : self.pad + rows, self.pad : self.pad + columns]
        rows, columns = rows + 2 * self.pad, columns + 2 * self.pad
        self.padded = aligned(2, rows, columns, channels, HALF)
        self.padded[:] = 0
        self.out = aligned(2, (rows - SIZE + 1) // 2, (columns - SIZE + 1) // 2, units, HALF)
        self.winner = np.empty(self.out.shape, np.uint8)
        self.tiles = aligned(2, -(-self.out.shape[1] // 2), POINTS, columns, channels, HALF)
        drive = (columns - SIZE + 1, units, HALF)
        self.scratch = aligned(2, POINTS, *drive), aligned(2, TILE, *drive)
        self.d_weight, self.d_bias = aligned(2, POINTS, SIZE, channels, units), aligned(2, units)
        self.d_x = aligned(2, 0 if first else rows, columns, channels, HALF)

    def forward(self, x: Floats, gain: Floats) -> Floats:
        if self.pad or not x.flags.c_contiguous:
            self.padded[self.inside], x = x, self.padded
        self.gain = np.ascontiguousarray(_halved(gain))
        at_points = FILTER_TO_POINTS @ self.weight.reshape(SIZE, -1)
        self.at_points = at_points.reshape(self.d_weight.shape[1:])
        outputs = self.tiles, self.out, self.winner
        descent.forward(x, self.at_points, self.bias, self.gain, self.scratch, *outputs)
        return self.out

    def backward(self, d_out: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the gradients of the weights, the bias and, unless this is `first`, the input."""
        turned = np.ascontiguousarray(self.at_points[:, ::-1].swapaxes(2, 3))
        outputs = self.d_weight, self.d_bias, self.d_x
        descent.backward(d_out, turned, self.gain, self.winner, self.scratch, self.tiles, *outputs)
        d_weight = FILTER_TO_POINTS.T @ (self.d_weight[0] + self.d_weight[1]).reshape(POINTS, -1)
        d_x = np.ascontiguousarray(self.d_x[self.inside])
        return d_weight.reshape(self.weight.shape), self.d_bias[0] + self.d_bias[1], d_x


class KernelSGD:
    """A working copy of some convolutions and two linear layers, and their SGD state."""

    def __init__(
        self, convs: Sequence[nn.Conv2d], fc1: nn.Linear, fc2: nn.Linear, shape: Sequence[int]
    ) -> None:
        """`shape` is the first convolution's input: (rows, columns, channels)."""
        self.layers = (convs, fc1, fc2)
        self.stages: list[_ConvStage] = []
        for conv in convs:
            self.stages.append(_ConvStage(conv, shape, first=not self.stages))
            shape = self.stages[-1].out.shape[1:4]
        self.features = aligned(*shape, BLOCK)
        self.d_features = aligned(2, *shape, HALF)
        by_place = fc1.weight.unflatten(1, (shape[2], *shape[:2])).permute(0, 2, 3, 1).flatten(1)
        self.dense = [p.detach().numpy().copy() for p in (by_place, fc1.bias, fc2.weight, fc2.bias)]
        self.parameters = [p for s in self.stages for p in (s.weight, s.bias)] + self.dense
        self.velocities = [np.zeros_like(p) for p in self.parameters]

    def gradients(
        self, x: Floats, labels: NDArray[np.int64], gains: Sequence[Floats]
    ) -> list[Floats]:
        """Differentiate the mean cross-entropy of the first len(labels) images.

        `x` is a block or two half blocks. `gains` holds the dropout of each convolution and of the
        hidden layer, (units, BLOCK).
        """
        x = _halved(x) if x.shape[-1] == BLOCK else x
        for stage, gain in zip(self.stages, gains[:-1], strict=True):
            x = stage.forward(x, gain)
        w1, b1, w2, b2 = self.dense
        _halved(self.features)[:] = x
        features = self.features.reshape(-1, BLOCK)
        drive = w1 @ features + b1[:, None]
        slope = (drive > 0) * gains[-1]
        hidden = drive * slope
        scores = w2 @ hidden + b2[:, None]

        d_scores = np.exp(scores - scores.max(axis=0))
        d_scores /= d_scores.sum(axis=0)
        d_scores[labels, np.arange(len(labels))] -= 1
        d_scores[:, len(labels) :] = 0
        d_scores /= len(labels)
        d_scores[abs(d_scores) < 1e-20] = 0  # their products would be subnormal, and slow
        d_drive = (w2.T @ d_scores) * slope
        np.matmul(w1.T, _halved(d_drive), out=self.d_features.reshape(2, -1, HALF))
        found = [d_drive @ features.T, d_drive.sum(1), d_scores @ hidden.T, d_scores.sum(1)]
        d_x = self.d_features
        for stage in reversed(self.stages):
            d_weight, d_bias, d_x = stage.backward(d_x)
            found[:0] = d_weight, d_bias
        return found

    def descend(self, gradients: list[Floats], rate: float, momentum: float, decay: float) -> None:
        """Take one step of SGD. Weight decay spares the biases."""
        pace, carried, decayed, spared = np.array([rate, momentum, decay, 0], np.float32)
        for x, velocity, gradient in zip(self.parameters, self.velocities, gradients, strict=True):
            own = decayed if x.ndim > 1 else spared
            descent.descend(x.ravel(), velocity.ravel(), gradient.ravel(), pace, carried, own)

    @torch.no_grad()
    def write_back(self) -> None:
        """Copy the learned weights into the layers that they came from."""
        convs, fc1, fc2 = self.layers
        values = [torch.from_numpy(p) for p in self.parameters]
        for i in range(0, 2 * len(convs), 2):
            values[i] = values[i].permute(3, 2, 0, 1)
        values[-4] = values[-4].unflatten(1, self.features.shape[:3]).permute(0, 3, 1, 2).flatten(1)
        targets = (p for layer in (*convs, fc1, fc2) for p in layer.parameters())
        for target, value in zip(targets, values, strict=True):
            target.copy_(value)
