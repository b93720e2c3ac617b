"""The sparse autoencoder, with the sparseness penalty of Lee, Ekanadham and Ng (2008)."""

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


class SparseAutoencoder(SigmoidLayer):
    """Sparse autoencoder: tanh units with a target activation, and a linear decoder.

    It minimises 0.5 |x - reconstruction|^2 + sparsity_weight KL(target, mean activation) + a
    weight decay, by stochastic gradient descent. The decoder is a multiple of the encoder.
    A unit's activation is (1 + tanh(y / 2)) / 2, which is sigmoid(y), for its input y.
    """

    name = "sparse-autoencoder"
    grid = {"target_activation": [0.005, 0.01, 0.03]}

    sparsity_weight: float = Field(
        default=30.0, ge=0, description="Weight of the penalty for missing the target activation."
    )
    weight_decay: float = decay_field(0.8)
    learning_rate: float = Field(default=0.3, gt=0, description="Step size of gradient descent.")
    steps: int = steps_field(4000)
    batch_size: int = batch_field(256)
    decoder_gain: float = Field(
        default=4.0, gt=0, description="The decoder's weights, as a multiple of the encoder's."
    )

    def start(self, stack: Stack) -> State:
        target = stack["target_activation"]
        parameters = {"weights": small_weights(stack, self.units), "bias": self.resting_bias(stack)}
        return with_velocities(parameters) | {
            "activation": target.repeat(1, 1, self.units),
            "_decay": stack["weight_decay"] * 2 * stack["decoder_gain"] * target * (1 - target),
        }

    def activations(self, state: State, batch: torch.Tensor) -> torch.Tensor:
        return matmul(batch, state["weights"].to(batch.dtype).mT, add=state["bias"], sigmoid=True)

    def decoder(self, stack: Stack, state: State) -> torch.Tensor:
        return stack["decoder_gain"] * state["weights"]

    def step(self, stack: Stack, state: State, batch: torch.Tensor, rate: torch.Tensor) -> None:
        low, target, gain = batch.dtype, stack["target_activation"], stack["decoder_gain"]
        encoder = state["weights"].to(low).mT
        hidden = matmul(batch, encoder, add=state["bias"], sigmoid=True)
        centred = hidden - target.to(low)
        error = matmul(centred, self.decoder(stack, state).to(low)).sub_(batch)

        # The loss's slope at each unit's input, over the gain that both of its paths share.
        mean = state["activation"].lerp_(batch_mean(hidden), 0.5)
        pull = stack["sparsity_weight"] * (mean - target) / (mean - mean * mean).clamp_min(1e-4)
        delta = matmul(error, encoder, add=pull / gain)
        delta = torch.ops.aten.sigmoid_backward(delta, hidden)  # delta h (1 - h), in one pass
        gradient = matmul(delta.mT, batch).add_(matmul(centred.mT, error)).float()
        gradient.mul_(gain / batch.shape[1])
        descend(state, "weights", gradient.addcmul_(state["weights"], state["_decay"]), rate)
        descend(state, "bias", gain * batch_mean(delta), rate)

    def objective(self, stack: Stack, state: State, batch: torch.Tensor) -> torch.Tensor:
        target, hidden = stack["target_activation"], self.activations(state, batch)
        error = matmul(hidden - target, self.decoder(stack, state)) - batch
        return error.square().sum(dim=-1).mean(dim=-1) / 2

    def encode(self, data: torch.Tensor, weights: Weights) -> torch.Tensor:
        return self.activations(weights.state, standardised(data, weights))
