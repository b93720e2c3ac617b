"""Sparse coding (Olshausen and Field 1996), learned online (Mairal et al. 2010)."""

from __future__ import annotations

from pydantic import Field

from cortexrun.errors import LearningError
from cortexrun.hardware import matmul
from cortexrun.lazy import torch
from cortexrun.learners.base import Weights
from cortexrun.learners.stack import Batch, Stack
from cortexrun.learners.training import StackedLearner, State, batch_field, steps_field


class SparseCoding(StackedLearner):
    """Sparse coding: minimise 0.5 |x - a D|^2 + penalty |a|_1 with atoms of unit length.

    Each step infers a batch's codes by FISTA, adds them to running statistics, and improves the
    dictionary on those. An atom that has fallen out of use restarts from a sample's residual.
    """

    name = "sparse-coding"
    citation = (
        "Olshausen and Field (1996). Emergence of simple-cell receptive field properties by "
        "learning a sparse code for natural images. Nature 381:607-609."
    )
    standardise = False  # the penalty is in the data's own units
    saved = ("atoms", "code_code", "code_data")
    grid = {"penalty": [0.5, 1.0, 2.0]}

    penalty: float = Field(default=1.0, gt=0, description="Weight of sparseness against error.")
    steps: int = steps_field(400)
    batch_size: int = batch_field(1024)
    learning_rate: float = Field(
        default=0.7, gt=0, le=1, description="Weight of the newest batch in the running statistics."
    )
    inference_steps: int = Field(
        default=12, gt=0, le=10_000, description="FISTA steps that find a batch's codes."
    )

    def start(self, stack: Stack) -> State:
        return {
            "atoms": unit_length(stack.normal(self.units, stack.components)),
            "code_code": stack.full(self.units, self.units),
            "code_data": stack.full(self.units, stack.components),
            "probe": stack.normal(1, self.units),
            "code_probe": stack.full(1, self.units, 1.0),
        }

    def step(self, stack: Stack, state: State, batch: Batch, rate: torch.Tensor) -> None:
        samples = batch.samples
        atoms, code_code, code_data = state["atoms"], state["code_code"], state["code_data"]
        codes = infer(samples, atoms, stack["penalty"], state["probe"], self.inference_steps)
        code_code.lerp_(matmul(codes.mT, codes).float() / samples.shape[1], rate)
        code_data.lerp_(matmul(codes.mT, samples).float() / samples.shape[1], rate)

        # Gradient steps on all atoms at once, each scaled by how much that atom is used.
        use = code_code.diagonal(dim1=1, dim2=2)[..., None]
        idle = use <= 1e-4 * use.mean(dim=1, keepdim=True)
        use = torch.where(idle, torch.inf, use)
        coupling = code_code * (use.rsqrt() * use.rsqrt().mT)
        stride = 1.5 / (use * largest_eigenvalue(coupling, state["code_probe"]).clamp_min(1))
        moved = atoms
        for _ in range(2):
            moved = unit_length(moved + stride * (code_data - matmul(code_code, moved)))
        rows = torch.arange(self.units, device=samples.device) % samples.shape[1]
        residuals = samples[:, rows] - matmul(codes[:, rows], atoms.to(samples.dtype))
        restart = unit_length(residuals.float() + 1e-3 * stack["penalty"] * atoms)
        atoms.copy_(torch.where(idle, restart, moved))

    def objective(self, stack: Stack, state: State, samples: torch.Tensor) -> torch.Tensor:
        samples = samples[:, :1024]
        codes = self._codes(stack, state, samples)
        error = (samples - matmul(codes, state["atoms"])).square().sum(dim=-1) / 2
        return (error + (stack["penalty"] * codes.abs()).sum(dim=-1)).mean(dim=-1)

    def finish(self, stack: Stack, state: State) -> State:
        signs = stack.skew_signs(state["atoms"])
        state["atoms"] *= signs
        state["code_data"] *= signs
        state["code_code"] *= signs * signs.mT
        unused = stack.unused(lambda batch: self._codes(stack, state, batch))
        return {"filters": state["atoms"], "unused": unused}

    def check(self, found: State) -> None:
        if found["unused"].all():
            raise LearningError(
                f"At --penalty {self.penalty:g} no sample uses any atom. Lower the penalty."
            )

    def encode(self, data: torch.Tensor, weights: Weights) -> torch.Tensor:
        atoms = weights.filters[None]
        probe = torch.linalg.svd(atoms, full_matrices=False).U[..., :1].mT.contiguous()
        penalty = data.new_full((1, 1, 1), self.penalty)
        return torch.cat([infer(x[None], atoms, penalty, probe, 200)[0] for x in data.split(1024)])

    def _codes(self, stack: Stack, state: State, batch: torch.Tensor) -> torch.Tensor:
        atoms, probe = state["atoms"], state["probe"]
        largest_eigenvalue(matmul(atoms, atoms.mT), probe, rounds=20)
        steps = 2 * self.inference_steps
        return infer(batch.to(stack.dtype), atoms, stack["penalty"], probe, steps).float()


def infer(
    batch: torch.Tensor, atoms: torch.Tensor, penalty: torch.Tensor, probe: torch.Tensor, steps: int
) -> torch.Tensor:
    """Return the codes (models, samples, units) after some steps of FISTA (Beck and Teboulle 2009).

    `probe` (models, 1, units) tracks the top eigenvector of the atoms' overlaps. Codes are found in
    units of the threshold, so that one kernel serves models with different penalties.
    """
    overlaps = matmul(atoms, atoms.mT)
    curvature = largest_eigenvalue(overlaps, probe, rounds=3).clamp_min(1) * 1.05
    recurrence = (torch.eye(atoms.shape[1], device=atoms.device) - overlaps / curvature).to(batch)
    drive = matmul(batch, (atoms / penalty).to(batch.dtype).mT)
    codes = ahead = torch.nn.functional.softshrink(drive, 1.0)
    for step in range(1, steps):
        newer = torch.nn.functional.softshrink(matmul(ahead, recurrence).add_(drive), 1.0)
        ahead, codes = codes.lerp_(newer, 1 + step / (step + 3)), newer
    return codes.mul_((penalty / curvature).to(batch.dtype))


def largest_eigenvalue(matrix: torch.Tensor, vector: torch.Tensor, rounds: int = 2) -> torch.Tensor:
    """Estimate the largest eigenvalue (models, 1, 1) of a matrix (models, n, n).

    `vector` (models, 1, n) is moved towards its eigenvector, in place, by power iteration.
    """
    for _ in range(rounds):
        product = vector @ matrix
        value: torch.Tensor = torch.linalg.vector_norm(product, dim=-1, keepdim=True)
        vector.copy_(product / value.clamp_min(1e-30) + 1e-3)
    return value


def unit_length(rows: torch.Tensor) -> torch.Tensor:
    """Scale each row to length 1."""
    return torch.nn.functional.normalize(rows, dim=-1, eps=1e-30)
