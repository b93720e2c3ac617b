"""The sparse restricted Boltzmann machine (Lee, Ekanadham and Ng 2008)."""

from __future__ import annotations

from pydantic import Field

from cortexrun.hardware import matmul
from cortexrun.lazy import torch
from cortexrun.learners.base import Weights
from cortexrun.learners.rules.sigmoid_layer import (
    SigmoidLayer,
    decay_field,
    descend,
    small_weights,
    total,
    with_velocities,
)
from cortexrun.learners.sparse import SparseCodes
from cortexrun.learners.stack import Batch, Stack, standardised
from cortexrun.learners.training import State, batch_field, momentum_field, steps_field


class SparseRbm(SigmoidLayer):
    """Sparse RBM: Gaussian visible and Bernoulli hidden units, by contrastive divergence.

    With s the visible scale, p(h | v) = sigmoid(W v / s^2 + b) and the mean of v given h is
    (h - target) W + c. As in Lee et al., sparseness acts through the hidden biases.
    """

    name = "sparse-rbm"
    saved = ("weights", "bias", "visible_bias")
    grid = {"target_activation": [0.01, 0.03], "visible_scale": [0.5, 0.8]}

    sparsity_weight: float = Field(
        default=10.0, ge=0, description="Strength of the pull on the biases towards the target."
    )
    weight_decay: float = decay_field(0.8)
    visible_scale: float = Field(
        default=0.5, gt=0, description="Standard deviation of the visible units; the data's is 1."
    )
    learning_rate: float = Field(default=0.6, gt=0, description="Step size of the updates.")
    momentum: float = momentum_field(0.7)
    steps: int = steps_field(450)
    batch_size: int = batch_field(1024)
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
            "pace": self.pace(stack),
            "gain": gain,
            "decay": stack["weight_decay"] * gain * target * (1 - target),
            # Drawing fresh numbers would take a third of each step, so a pool is walked through.
            "noise": stack.uniform(rows | 1, self.units).to(stack.dtype),
            "rows": torch.arange(stack.batch_size, device=stack.device),
        }

    def activations(self, state: State, samples: torch.Tensor) -> torch.Tensor:
        weights = (state["gain"] * state["weights"]).to(samples.dtype)
        return matmul(samples, weights.mT, add=state["bias"], sigmoid=True)

    def step(self, stack: Stack, state: State, batch: Batch, rate: torch.Tensor) -> None:
        samples, low = batch.samples, batch.samples.dtype
        target, gain, weights = stack["target_activation"], state["gain"], state["weights"]
        shares, down, up = batch.shares.to(low), weights.to(low), (gain * weights).to(low).mT
        hidden = dreamt = matmul(samples, up, add=state["bias"], sigmoid=True)

        # The dream is spikes @ weights + rest. Few units spike, so it is quicker never to form it,
        # unless the units' overlaps would be larger than the batch.
        rest = state["visible_bias"] - target * total(weights)
        resting_input = state["bias"] + gain * (rest @ weights.mT)
        overlaps = matmul(down, up) if self.units <= stack.batch_size else None
        for _ in range(self.gibbs_steps):
            spikes = SparseCodes(self._noise(state) < dreamt, low)
            heard = matmul(spikes.times(down), up) if overlaps is None else spikes.times(overlaps)
            dreamt = heard.add_(resting_input.to(low)).sigmoid_()

        # The mean of (h - target) v in the dream, less that in the data.
        hidden, dreamt = hidden.mul_(shares), dreamt.mul_(shares)
        mean, dreamt_mean = total(hidden), total(dreamt)
        if overlaps is None:
            in_dream = matmul(dreamt.mT, spikes.times(down))
        else:
            in_dream = matmul(spikes.transposed_times(dreamt).mT, down)
        drift = spikes.transposed_times(shares).mT.float() @ weights + rest - shares.mT @ samples
        gradient = in_dream.sub_(matmul(hidden.mT, samples)).float().addcmul_(dreamt_mean.mT, rest)
        gradient.sub_(target * drift).addcmul_(weights, state["decay"])
        size = rate * state["pace"]
        descend(stack, state, "weights", gradient, size)
        pull = stack["sparsity_weight"] * (mean - target)
        descend(stack, state, "bias", gain * (dreamt_mean - mean + pull), size)
        descend(stack, state, "visible_bias", drift, rate)

    def _noise(self, state: State) -> torch.Tensor:
        """Return the pool's next uniform numbers, (models, samples, units)."""
        rows = state["rows"].add_(len(state["rows"])).remainder_(state["noise"].shape[1])
        return state["noise"].index_select(1, rows)

    def objective(self, stack: Stack, state: State, samples: torch.Tensor) -> torch.Tensor:
        hidden = self.activations(state, samples) - stack["target_activation"]
        error = matmul(hidden, state["weights"]) + state["visible_bias"] - samples
        return error.square().sum(dim=-1).mean(dim=-1) / 2

    def encode(self, data: torch.Tensor, weights: Weights) -> torch.Tensor:
        state = weights.state | {"gain": data.new_tensor(self.visible_scale**-2)}
        return self.activations(state, standardised(data, weights))
