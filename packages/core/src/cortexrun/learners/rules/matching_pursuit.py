"""A hard-sparse code, found by matching pursuit (Mallat and Zhang 1993), with costly wiring."""

from __future__ import annotations

from pydantic import Field

from cortexrun.hardware import argmax, chunk_rows, matmul
from cortexrun.lazy import torch
from cortexrun.learners.base import Weights
from cortexrun.learners.rules.receptor_space import receptor_maps, receptor_places
from cortexrun.learners.rules.sparse_coding import unit_length
from cortexrun.learners.stack import Stack, StackedLearner, State, batch_field, steps_field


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
    spans_problems = True

    active: int = Field(default=8, gt=0, le=1000, description="Atoms chosen for each sample.")
    wiring_cost: float = Field(
        default=0.0,
        ge=0,
        description="Decay per step of a connection that spans the whole sample. Shorter ones "
        "decay less, with the square of their length.",
    )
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
            state["_matrix"], state["_inverse"] = receptor_maps(stack)
            state["_places"] = receptor_places(stack)
        return state

    def step(self, stack: Stack, state: State, batch: torch.Tensor, rate: torch.Tensor) -> None:
        atoms, low = state["atoms"], batch.dtype
        codes = pursue(batch, atoms, self.active)
        energy = codes.square().mean(dim=1)[..., None]
        codes = codes.to(low)
        residuals = batch - matmul(codes, atoms.to(low))
        hebbian = matmul(codes.mT, residuals).float() / batch.shape[1]
        # The running mean keeps an atom that this batch hardly used from leaping.
        use = state["use"].lerp_(energy, 0.2).maximum(energy)
        moved = atoms + rate * hebbian / (use + 0.01 * use.mean(dim=1, keepdim=True) + 1e-30)
        if self.wiring_cost:
            filters = matmul(moved.to(low), state["_matrix"]).float()
            decay = (rate * stack["wiring_cost"]) * squared_lengths(filters, state["_places"])
            lost = filters.mul_(decay.div_(decay + 1))
            moved -= matmul(lost.to(low), state["_inverse"].mT)
        atoms.copy_(unit_length(moved))

    def objective(self, stack: Stack, state: State, batch: torch.Tensor) -> torch.Tensor:
        batch, atoms = batch[:, :1024], state["atoms"]
        residuals = batch - matmul(pursue(batch, atoms, self.active), atoms)
        return residuals.square().sum(dim=-1).mean(dim=-1) / 2

    def finish(self, stack: Stack, state: State) -> None:
        state["atoms"] = state["filters"] = state["atoms"] * stack.skew_signs(state["atoms"])
        state["unused"] = stack.unused(lambda batch: pursue(batch, state["atoms"], self.active))

    def encode(self, data: torch.Tensor, weights: Weights) -> torch.Tensor:
        return pursue(data[None], weights.filters[None], self.active)[0]


def pursue(batch: torch.Tensor, atoms: torch.Tensor, rounds: int) -> torch.Tensor:
    """Return the codes (models, samples, units) of a batch, for atoms of unit length.

    Each round gives the atom that best matches a sample's residual that match as its coefficient.
    The residuals are never formed: the atoms' overlaps say how every other match then changes.
    """
    models, units, _ = atoms.shape
    overlaps = matmul(atoms, atoms.mT).flatten(0, 1)
    first = torch.arange(models, device=atoms.device)[:, None] * units
    columns, parts = atoms.to(batch.dtype).mT, []
    for chunk in batch.split(chunk_rows(batch.device, 6 * models * units), dim=1):
        matches, chosen, amounts = matmul(chunk, columns).to(atoms.dtype), [], []
        for _ in range(rounds):
            best = argmax(matches.detach().abs())
            amount = matches.gather(2, best[..., None])
            change = overlaps.index_select(0, (best + first).flatten()).view_as(matches)
            matches = matches.addcmul(amount, change, value=-1)
            chosen.append(best)
            amounts.append(amount)
        codes = torch.zeros_like(matches)
        parts.append(codes.scatter_add_(2, torch.stack(chosen, dim=2), torch.cat(amounts, dim=2)))
    return torch.cat(parts, dim=1)


def squared_lengths(filters: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """Return each connection's squared distance from the centre of its filter's energy.

    `filters` and the result are (models, units, features); `places` is (1, features, axes).
    """
    energy = filters.square()
    centres = energy @ places / energy.sum(dim=-1, keepdim=True).clamp_min(1e-30)
    lengths = (-2 * centres) @ places.mT
    lengths += centres.square().sum(dim=-1, keepdim=True)
    return lengths.add_(places.square().sum(dim=-1)[:, None]).clamp_min_(0)
