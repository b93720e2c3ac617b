"""The sparse restricted Boltzmann machine (Lee, Ekanadham and Ng 2008)."""

from __future__ import annotations

from pydantic import Field

from cortexrun.hardware import matmul
from cortexrun.lazy import torch
from cortexrun.learners.base import Weights
from cortexrun.learners.rules.sigmoid_layer import (
    SigmoidLayer,
    batch_mean,
    decay_field,
    descend,
    small_weights,
    with_velocities,
)
from cortexrun.learners.stack import Stack, State, batch_field, standardised, steps_field


class SparseRbm(SigmoidLayer):
    """Sparse RBM: Gaussian visible and Bernoulli hidden units, by contrastive divergence.

    With s the visible scale, p(h | v) = sigmoid(W v / s^2 + b) and the mean of v given h is
    (h - target) W + c. As in Lee et al., sparseness acts through the hidden biases.
    """

    name = "sparse-rbm"
    grid = {"target_activation": [0.01, 0.03], "visible_scale": [0.5, 0.8]}

    sparsity_weight: float = Field(
        default=10.0, ge=0, description="Strength of the pull on the biases towards the target."
    )
    weight_decay: float = decay_field(0.8)
    visible_scale: float = Field(
        default=0.5, gt=0, description="Standard deviation of the visible units; the data's is 1."
    )
    learning_rate: float = Field(default=0.5, gt=0, description="Step size of the updates.")
    steps: int = steps_field(4000)
    batch_size: int = batch_field(256)
    gibbs_steps: int = Field(
        default=1, gt=0, le=100, description="Reconstructions in contrastive divergence."
    )

    def start(self, stack: Stack) -> State:
        rows = max(4096, 2 * stack.batch_size)
        parameters = {
            "weights": small_weights(stack, self.units),
            "bias": self.resting_bias(stack),
            "visible_bias": stack.full(1, stack.components),
        }
        target, gain = stack["target_activation"], stack["visible_scale"] ** -2
        return with_velocities(parameters) | {
            "_gain": gain,
            "_decay": stack["weight_decay"] * gain * target * (1 - target),
            # Drawing fresh numbers would take a third of each step, so a pool is walked through.
            "_noise": stack.uniform(rows | 1, self.units).to(stack.dtype),
            "_rows": torch.arange(stack.batch_size, device=stack.device),
        }

    def activations(self, state: State, batch: torch.Tensor) -> torch.Tensor:
        weights = (state["_gain"] * state["weights"]).to(batch.dtype)
        return matmul(batch, weights.mT, add=state["bias"], sigmoid=True)

    def step(self, stack: Stack, state: State, batch: torch.Tensor, rate: torch.Tensor) -> None:
        low, samples, gain = batch.dtype, batch.shape[1], state["_gain"]
        target = stack["target_activation"]
        down, up = state["weights"].to(low), (gain * state["weights"]).to(low).mT
        hidden = dreamt = matmul(batch, up, add=state["bias"], sigmoid=True)
        for _ in range(self.gibbs_steps):
            rows = state["_rows"].add_(samples).remainder_(state["_noise"].shape[1])
            spikes = state["_noise"].index_select(1, rows).lt_(dreamt)
            dream = matmul(spikes.sub_(target.to(low)), down, add=state["visible_bias"])
            dreamt = matmul(dream, up, add=state["bias"], sigmoid=True)

        # The mean of (h - target) v in the dream, less that in the data.
        drift = batch_mean(dream) - batch_mean(batch)
        gradient = matmul(dreamt.mT, dream).sub_(matmul(hidden.mT, batch)).float().div_(samples)
        gradient.sub_(target * drift).addcmul_(state["weights"], state["_decay"])
        descend(state, "weights", gradient, rate)
        mean = batch_mean(hidden)
        pull = stack["sparsity_weight"] * (mean - target)
        descend(state, "bias", gain * (batch_mean(dreamt) - mean + pull), rate)
        descend(state, "visible_bias", drift, rate)

    def objective(self, stack: Stack, state: State, batch: torch.Tensor) -> torch.Tensor:
        hidden = self.activations(state, batch) - stack["target_activation"]
        error = matmul(hidden, state["weights"]) + state["visible_bias"] - batch
        return error.square().sum(dim=-1).mean(dim=-1) / 2

    def encode(self, data: torch.Tensor, weights: Weights) -> torch.Tensor:
        state = weights.state | {"_gain": data.new_tensor(self.visible_scale**-2)}
        return self.activations(state, standardised(data, weights))
