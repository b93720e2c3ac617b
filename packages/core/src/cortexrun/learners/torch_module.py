"""A fitted model as a torch module."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from cortexrun.arrays import require_axis_order
from cortexrun.errors import InputError
from cortexrun.learners.base import Learner, Weights
from cortexrun.learners.whitening import Whitening


class Encoder(nn.Module):
    """A model's whitening and nonlinear response. `Model.as_module` makes one.

    Its weights are buffers, so they move with it and an optimiser leaves them as they are.
    """

    mean: Tensor
    mean_remainder: Tensor
    whitening: Tensor | None
    filters: Tensor
    bases: Tensor | None

    def __init__(
        self,
        whitening: Whitening,
        learner: Learner,
        weights: Weights,
        shape: tuple[int, ...],
        stride: int | None,
    ) -> None:
        super().__init__()
        if stride is not None and (stride < 1 or len(shape) not in (2, 3)):
            raise InputError(
                f"stride={stride} needs a positive stride, and a model fitted to (samples, rows, "
                f"columns) or (samples, channels, rows, columns). Its samples were {shape}."
            )
        mean = torch.tensor(whitening.mean)
        self.learner, self.own_encoder = learner, weights.encoder
        self.shape, self.stride = shape, stride
        self.state_names = {name: f"state_{name}".replace(".", "_") for name in weights.state}
        # Not every device has float64, so the mean is kept as two float32 parts.
        tensors = {"mean": mean.float(), "mean_remainder": (mean - mean.float()).float()}
        tensors |= {self.state_names[name]: x for name, x in weights.state.items()}
        optional = {"whitening": whitening.matrix, "bases": weights.bases}
        for name, x in {"filters": weights.filters, **optional, **tensors}.items():
            self.register_buffer(name, None if x is None else torch.asarray(x, copy=True))

    def forward(self, samples: Tensor) -> Tensor:
        """Return the responses (samples, units) or, with a stride, maps of them."""
        if self.stride is None:
            if samples.ndim < 2 or math.prod(samples.shape[1:]) != len(self.mean):
                raise InputError(
                    f"The samples are {tuple(samples.shape)}, but the model was fitted to samples "
                    f"of {self.shape}. For larger images, use as_module(stride=1)."
                )
            require_axis_order(samples.shape[1:], self.shape)
            return self._respond(samples.flatten(1))
        channels, rows, columns = (1, *self.shape)[-3:]
        if samples.ndim != 4 or samples.shape[1] != channels:
            raise InputError(
                f"The images are {tuple(samples.shape)}. Give (images, {channels}, rows, columns)."
            )
        if samples.shape[2] < rows or samples.shape[3] < columns:
            raise InputError(
                f"The images are {tuple(samples.shape)}, smaller than the model's samples of "
                f"{self.shape}. Pad them, or give larger ones."
            )
        windows = samples.unfold(2, rows, self.stride).unfold(3, columns, self.stride).movedim(1, 3)
        # An image at a time, since its windows take many times its own memory.
        maps = [self._respond(x.reshape(-1, len(self.mean))).T for x in windows]
        return torch.stack(maps).unflatten(2, windows.shape[1:3])

    def extra_repr(self) -> str:
        return f"{self.learner.name}, {self.shape} -> {len(self.filters)}, stride={self.stride}"

    def _respond(self, rows: Tensor) -> Tensor:
        data = (rows - self.mean).to(self.filters.dtype) - self.mean_remainder
        data = data if self.whitening is None else data @ self.whitening.T
        if self.own_encoder:
            return self.own_encoder(data)
        state = {name: getattr(self, buffer) for name, buffer in self.state_names.items()}
        return self.learner.encode(data, Weights(self.filters, self.bases, state))
