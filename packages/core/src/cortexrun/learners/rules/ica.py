"""FastICA with the log-cosh contrast (Hyvärinen and Oja 1997)."""

from __future__ import annotations

import math

from pydantic import Field

from cortexrun.hardware import matmul
from cortexrun.lazy import torch
from cortexrun.learners.stack import Batch, Stack
from cortexrun.learners.training import (
    StackedLearner,
    State,
    batch_field,
    momentum_field,
    steps_field,
)

GAUSSIAN_LOG_COSH = 0.3745672075
"""The mean of log cosh over a standard normal variable."""


class Ica(StackedLearner):
    """Independent component analysis: symmetric FastICA with the log-cosh contrast.

    Each step is the fixed-point step on one batch, taken as a rotation. Momentum averages over
    batches and speeds up the slow last phase; the fixed points are those of FastICA.
    """

    name = "ica"
    citation = (
        "Hyvärinen and Oja (1997). A fast fixed-point algorithm for independent component "
        "analysis. Neural Computation 9:1483-1492."
    )
    needs_white_data = True
    standardise = False
    saved = ("unmixing",)

    steps: int = steps_field(300)
    batch_size: int = batch_field(4096)
    learning_rate: float = Field(
        default=0.8, gt=0, le=1, description="Share of the fixed-point step that is taken."
    )
    momentum: float = momentum_field(0.7)

    def start(self, stack: Stack) -> State:
        unmixing = torch.linalg.qr(stack.normal(stack.components, self.units)).Q.mT.contiguous()
        return {
            "unmixing": unmixing,
            "velocity": torch.zeros_like(unmixing),
            "slope": stack.full(1, self.units, 0.6),
        }

    def step(self, stack: Stack, state: State, batch: Batch, rate: torch.Tensor) -> None:
        samples = batch.samples
        unmixing, slope = state["unmixing"], state["slope"]
        doubled = matmul(samples, (2 * unmixing).to(samples.dtype).mT)
        tanh = doubled.sigmoid().sub_(0.5).mul_(2)  # several times faster than torch.tanh
        slope.copy_(1 - (tanh * tanh).mean(dim=1, keepdim=True).float())
        # E[x tanh(y)] - E[tanh'(y)] w. On white data w = E[x y], which cancels the batch's noise.
        tanh.addcmul_(doubled, (-slope / 2).to(samples.dtype))
        target = matmul(tanh.mT, samples).float() / samples.shape[1]

        own = (target * unmixing).sum(dim=-1, keepdim=True)
        target, size = target * own.sign(), own.abs().clamp_min(0.01)
        overlap = matmul(target, unmixing.mT)
        change = matmul((overlap - overlap.mT) / (size + size.mT), unmixing)
        if self.units < stack.components:
            change += (target - matmul(overlap, unmixing)) / size
        turn(stack, state, change, rate)

    def objective(self, stack: Stack, state: State, samples: torch.Tensor) -> torch.Tensor:
        return -contrast(matmul(samples, state["unmixing"].mT))

    def finish(self, stack: Stack, state: State) -> State:
        unmixing = orthonormalise(state["unmixing"], rounds=6)
        state["unmixing"] = unmixing * stack.skew_signs(unmixing)
        return {"filters": state["unmixing"], "unused": stack.full(self.units, 1)}


def turn(stack: Stack, state: State, change: torch.Tensor, rate: torch.Tensor) -> None:
    """Move the unmixing by `rate * change` and its momentum, keeping its rows orthonormal."""
    unmixing, velocity = state["unmixing"], state["velocity"]
    velocity.mul_(stack["momentum"]).addcmul_(change, rate)
    longest = torch.linalg.vector_norm(velocity, dim=-1, keepdim=True).amax(1, keepdim=True)
    velocity.div_((longest / 0.4).clamp_min(1))  # keeps `orthonormalise` convergent
    moved = orthonormalise(unmixing + velocity, rounds=2)
    velocity.copy_(moved - unmixing)
    unmixing.copy_(moved)


def contrast(sources: torch.Tensor) -> torch.Tensor:
    """Return how far unit-variance sources (..., samples, units) are from Gaussian, on average."""
    size = sources.abs()
    log_cosh = size - (2 * size).sigmoid().log() - math.log(2)
    return (log_cosh.mean(dim=-2) - GAUSSIAN_LOG_COSH).abs().mean(dim=-1)


def orthonormalise(rows: torch.Tensor, rounds: int) -> torch.Tensor:
    """Make nearly orthonormal rows more so, by Newton-Schulz rounds of matrix products."""
    for _ in range(rounds):
        rows = 1.5 * rows - 0.5 * matmul(matmul(rows, rows.mT), rows)
    return rows
