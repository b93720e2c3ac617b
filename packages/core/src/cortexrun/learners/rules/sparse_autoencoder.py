"""The sparse autoencoder."""

from __future__ import annotations

from typing import Literal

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
from cortexrun.learners.stack import Batch, Stack, standardised
from cortexrun.learners.training import State, batch_field, momentum_field, steps_field


class SparseAutoencoder(SigmoidLayer):
    """Sparse autoencoder: tanh units with a target activation, and a linear decoder.

    It minimises 0.5 |x - reconstruction|^2 + a weight decay + a penalty on each unit's mean
    activation, by stochastic gradient descent. The decoder is a multiple of the encoder.
    A unit's activation is (1 + tanh(y / 2)) / 2, which is sigmoid(y), for its input y.
    """

    name = "sparse-autoencoder"
    saved = ("weights", "bias", "activation")
    grid = {"target_activation": [0.005, 0.01, 0.03]}

    sparsity_method: Literal["kl", "lee"] = Field(
        default="kl",
        description="The penalty for missing the target activation: the KL divergence (kl), or "
        "the squared difference, which moves only the biases (lee: Lee et al. 2008).",
    )
    sparsity_weight: float = Field(
        default=30.0, ge=0, description="Weight of the penalty for missing the target activation."
    )
    weight_decay: float = decay_field(0.8)
    learning_rate: float = Field(default=0.3, gt=0, description="Step size of gradient descent.")
    momentum: float = momentum_field(0.9)
    steps: int = steps_field(800)
    batch_size: int = batch_field(512)
    decoder_gain: float = Field(
        default=4.0, gt=0, description="The decoder's weights, as a multiple of the encoder's."
    )

    def start(self, stack: Stack) -> State:
        target = stack["target_activation"]
        parameters = {"weights": small_weights(stack, self.units), "bias": self.resting_bias(stack)}
        return with_velocities(parameters) | {
            "pace": self.pace(stack),
            "activation": target.repeat(1, 1, self.units),
            "decay": stack["weight_decay"] * 2 * stack["decoder_gain"] * target * (1 - target),
        }

    def activations(self, state: State, samples: torch.Tensor) -> torch.Tensor:
        encoder = state["weights"].to(samples.dtype).mT
        return matmul(samples, encoder, add=state["bias"], sigmoid=True)

    def decoder(self, stack: Stack, state: State) -> torch.Tensor:
        return stack["decoder_gain"] * state["weights"]

    def step(self, stack: Stack, state: State, batch: Batch, rate: torch.Tensor) -> None:
        samples, low = batch.samples, batch.samples.dtype
        target, gain = stack["target_activation"], stack["decoder_gain"]
        shares, encoder = batch.shares.to(low), state["weights"].to(low).mT
        hidden = matmul(samples, encoder, add=state["bias"], sigmoid=True)
        centred = hidden - target.to(low)
        error = matmul(centred, self.decoder(stack, state).to(low)).sub_(samples)
        mean = state["activation"].lerp_(target + total(centred.mul_(shares)), 0.5)

        # The loss's slope at each unit's input, over the gain that both of its paths share.
        slopes = torch.ops.aten.sigmoid_backward(shares, hidden)  # shares h (1 - h), in one pass
        miss = stack["sparsity_weight"] * (mean - target) / gain
        if self.sparsity_method == "kl":
            pull = miss / (mean - mean * mean).clamp_min(1e-4)
            delta = matmul(error, encoder, add=pull).mul_(slopes)
            on_bias = total(delta)
        else:  # the square is over 2 t (1 - t), which gives it KL's strength near the target t
            delta = matmul(error, encoder).mul_(slopes)
            on_bias = total(delta) + total(slopes) * miss / (target - target * target)
        gradient = matmul(delta.mT, samples).add_(matmul(centred.mT, error)).float().mul_(gain)
        size = rate * state["pace"]
        descend(stack, state, "weights", gradient.addcmul_(state["weights"], state["decay"]), size)
        descend(stack, state, "bias", gain * on_bias, size)

    def objective(self, stack: Stack, state: State, samples: torch.Tensor) -> torch.Tensor:
        target, hidden = stack["target_activation"], self.activations(state, samples)
        error = matmul(hidden - target, self.decoder(stack, state)) - samples
        return error.square().sum(dim=-1).mean(dim=-1) / 2

    def encode(self, data: torch.Tensor, weights: Weights) -> torch.Tensor:
        return self.activations(weights.state, standardised(data, weights))
