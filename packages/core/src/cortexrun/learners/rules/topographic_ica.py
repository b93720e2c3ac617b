"""Topographic ICA (Hyvärinen, Hoyer and Inki 2001)."""

from __future__ import annotations

import math

from pydantic import Field

from cortexrun.hardware import matmul
from cortexrun.lazy import torch
from cortexrun.learners.rules.ica import Ica, turn
from cortexrun.learners.stack import Batch, Stack
from cortexrun.learners.training import State, batch_field, momentum_field, steps_field

_FLOOR = 0.005  # keeps the square root of a silent pool smooth


class TopographicIca(Ica):
    """Topographic ICA: units lie on a sheet, and each neighbourhood's summed energy is sparse.

    It minimises the mean of sqrt(pooled squared responses) over rotations of white data. Units
    that are active together end up as neighbours, which makes a map.
    """

    name = "topographic-ica"
    citation = (
        "Hyvärinen, Hoyer and Inki (2001). Topographic independent component analysis. "
        "Neural Computation 13:1527-1558."
    )

    neighbourhood: int = Field(
        default=1, ge=0, le=20, description="Reach of a pool on the sheet: 1 gives 3 x 3 units."
    )
    steps: int = steps_field(600)
    batch_size: int = batch_field(2048)
    learning_rate: float = Field(default=1.0, gt=0, description="Step size of gradient descent.")
    momentum: float = momentum_field(0.9)

    def map_columns(self) -> int:
        return round(math.sqrt(self.units))

    def start(self, stack: Stack) -> State:
        pools = neighbourhoods(self.units, self.map_columns(), self.neighbourhood)
        return super().start(stack) | {"pools": pools.to(stack.device, stack.dtype)[None]}

    def step(self, stack: Stack, state: State, batch: Batch, rate: torch.Tensor) -> None:
        samples = batch.samples
        unmixing, pools = state["unmixing"], state["pools"]
        sources = matmul(samples, unmixing.to(samples.dtype).mT)
        gains = matmul(matmul(sources * sources, pools).add_(_FLOOR).rsqrt_(), pools)
        # On white data a gain that all samples share turns nothing, and only adds a batch's noise.
        gains -= (gains * sources * sources).mean(dim=1, keepdim=True)
        descent = matmul((gains * sources).mT, samples).float() / -samples.shape[1]
        overlap = matmul(descent, unmixing.mT)
        turn(stack, state, descent - matmul(overlap.mT, unmixing), rate)

    def objective(self, stack: Stack, state: State, samples: torch.Tensor) -> torch.Tensor:
        energies = matmul(samples, state["unmixing"].mT).square()
        return (matmul(energies, state["pools"].float()) + _FLOOR).sqrt().mean(dim=(1, 2))


def neighbourhoods(units: int, columns: int, reach: int) -> torch.Tensor:
    """Return each unit's weight in each pool, (units, units); it is symmetric, and rows sum to 1.

    Units fill the sheet row by row. A row's end joins the next row's start and the last unit the
    first, so the sheet has no edge whatever their number.
    """
    steps = torch.arange(-reach, reach + 1)
    offsets = (steps[:, None] * columns + steps).flatten()
    near = torch.zeros(units).index_fill_(0, offsets % units, 1)
    indices = torch.arange(units)
    return near[(indices[:, None] - indices) % units] / near.sum()
