"""A hard-sparse code, found by matching pursuit (Mallat and Zhang 1993), with costly wiring."""

from __future__ import annotations

from pydantic import Field

from cortexrun.hardware import argmax, chunk_rows, matmul
from cortexrun.lazy import torch
from cortexrun.learners.base import Weights
from cortexrun.learners.rules.receptor_space import receptor_maps, receptor_places
from cortexrun.learners.rules.sparse_coding import unit_length
from cortexrun.learners.sparse import SparseCodes
from cortexrun.learners.stack import Batch, Stack
from cortexrun.learners.training import (
    StackedLearner,
    State,
    batch_field,
    favour_field,
    steps_field,
)


class MatchingPursuit(StackedLearner):
    """Hard-sparse coding: each sample is built from a few atoms, chosen greedily.

    Silent units cost no spikes, however many there are (Rehn and Sommer 2007). Each atom learns
    by Hebb's rule from what the code leaves unexplained. With a wiring cost, a unit's connections
    from the receptors decay with their squared distance from its centre.
    """

    name = "matching-pursuit"
    citation = (
        "Rehn and Sommer (2007). A network that uses few active neurones to code visual input "
        "predicts the diverse shapes of cortical receptive fields. J. Comput. Neurosci. 22:135-146."
    )
    standardise = False
    saved = ("atoms", "use")
    grid = {"active": [4, 10, 30]}

    active: int = Field(default=8, gt=0, le=1000, description="Atoms chosen for each sample.")
    wiring_cost: float = Field(
        default=0.0,
        ge=0,
        description="Decay per step of a connection that spans the whole sample. Shorter ones "
        "decay less, with the square of their length.",
    )
    favour_strong: bool = favour_field()
    steps: int = steps_field(200)
    batch_size: int = batch_field(1024)
    learning_rate: float = Field(
        default=1.0, gt=0, le=2, description="Share of the least-squares step that an atom takes."
    )

    def stack_key(self) -> object:
        return [super().stack_key(), self.wiring_cost > 0]

    def start(self, stack: Stack) -> State:
        state = {
            "atoms": unit_length(stack.normal(self.units, stack.components)),
            "use": stack.full(self.units, 1),
        }
        if self.wiring_cost:
            matrix, inverse = receptor_maps(stack)
            wired = matrix.any(dim=1).any(dim=0)  # no filter reads a receptor that never varies
            state["matrix"], state["inverse"] = matrix[..., wired], inverse[..., wired]
            state["places"] = receptor_places(stack)[:, wired]
        return state

    def step(self, stack: Stack, state: State, batch: Batch, rate: torch.Tensor) -> None:
        atoms, low = state["atoms"], batch.samples.dtype
        # A code grows in proportion to its sample, so this weighs every product by the shares.
        samples = batch.samples.mul_(batch.shares.sqrt().to(low))
        dense = pursue(samples, atoms, self.active)
        codes, energy = SparseCodes(dense, low), dense.square().sum(dim=1)[..., None]
        hebbian = codes.transposed_times(samples.sub_(codes.times(atoms))).float()
        # The running mean keeps an atom that this batch hardly used from leaping.
        use = state["use"].lerp_(energy, 0.2).maximum(energy)
        stride = rate / (use + 0.01 * use.mean(dim=1, keepdim=True) + 1e-30)
        moved = atoms.addcmul(hebbian, stride)
        if self.wiring_cost:
            filters = matmul(moved.to(low), state["matrix"]).float()
            divisors = wiring_divisors(filters, state["places"], rate * stack["wiring_cost"])
            lost = filters.addcdiv_(filters, divisors, value=-1)
            moved -= matmul(lost.to(low), state["inverse"].mT)
        atoms.copy_(unit_length(moved))

    def objective(self, stack: Stack, state: State, samples: torch.Tensor) -> torch.Tensor:
        samples, atoms = samples[:, :1024], state["atoms"]
        residuals = samples - matmul(pursue(samples, atoms, self.active), atoms)
        return residuals.square().sum(dim=-1).mean(dim=-1) / 2

    def finish(self, stack: Stack, state: State) -> State:
        atoms = state["atoms"].mul_(stack.skew_signs(state["atoms"]))
        return {"filters": atoms, "unused": stack.unused(lambda x: pursue(x, atoms, self.active))}

    def encode(self, data: torch.Tensor, weights: Weights) -> torch.Tensor:
        return pursue(data[None], weights.filters[None], self.active)[0]


def pursue(samples: torch.Tensor, atoms: torch.Tensor, rounds: int) -> torch.Tensor:
    """Return the codes (models, samples, units) of samples, for atoms of unit length.

    Each round gives the atom that best matches a sample's residual that match as its coefficient.
    The residuals are never formed: the atoms' overlaps say how every other match then changes.
    """
    models, units, _ = atoms.shape
    overlaps = matmul(atoms, atoms.mT).flatten(0, 1)
    columns, parts = atoms.to(samples.dtype).mT, []
    for chunk in samples.split(chunk_rows(samples.device, 2 * models * units), dim=1):
        matches = matmul(chunk, columns).to(atoms.dtype).flatten(0, 1)
        rows = torch.arange(len(matches), device=atoms.device)
        first_match, first_atom = rows * units, rows // chunk.shape[1] * units
        sizes, places, amounts = torch.empty_like(matches), [], []
        for _ in range(rounds):
            best = argmax(torch.abs(matches.detach(), out=sizes))
            places.append(first_match + best)
            amounts.append(matches.view(-1).index_select(0, places[-1]))
            change = overlaps.index_select(0, first_atom + best)
            matches.addcmul_(change, amounts[-1][:, None], value=-1)
        codes = matches.new_zeros(matches.numel())
        codes.index_add_(0, torch.cat(places), torch.cat(amounts))
        parts.append(codes.view(models, -1, units))
    return torch.cat(parts, dim=1)


def wiring_divisors(
    filters: torch.Tensor, places: torch.Tensor, cost: torch.Tensor
) -> torch.Tensor:
    """Return 1 + cost d^2, for each connection's distance d from the centre of its filter's energy.

    `filters` and the result are (models, units, features); `places` is (1, features, axes).
    """
    energy = filters.square()
    centres = (places.mT @ energy.mT).mT / energy.sum(dim=-1, keepdim=True).clamp_min(1e-30)
    # d^2 = |centre|^2 - 2 centre.place + |place|^2, which is one product for all connections.
    near, far = (x.square().sum(dim=-1, keepdim=True) for x in (centres, places))
    by_unit = torch.cat([1 + cost * near, -2 * cost * centres, cost.expand_as(near)], dim=-1)
    return (by_unit @ torch.cat([torch.ones_like(far), places, far], dim=-1).mT).clamp_min_(1)
