"""What the sparse autoencoder and RBM share: saturating units with a target activation."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any

from pydantic import Field

from cortexrun.errors import LearningError
from cortexrun.lazy import torch
from cortexrun.learners.stack import Stack
from cortexrun.learners.training import StackedLearner, State, favour_field

_FULL_BATCH = 1024
_NEARLY_WHITE = 3.0  # the largest variance along any direction, where the mean is 1


class SigmoidLayer(StackedLearner):
    """A hidden layer whose activations, from 0 to 1, are held near a target mean."""

    citation = (
        "Lee, Ekanadham and Ng (2008). Sparse deep belief net model for visual area V2. NIPS 20."
    )

    weight_decay: float
    momentum: float
    target_activation: float = Field(
        default=0.01, gt=0, lt=1, description="Mean activation to hold each unit at, from 0 to 1."
    )
    favour_strong: bool = favour_field()
    relative_rate: bool = Field(
        default=True,
        description="Scale the learning rate to the target activation, the batch size and the "
        "data, so that one rate suits them all. If off, the rate is the step size itself.",
    )

    @abstractmethod
    def activations(self, state: State, samples: torch.Tensor) -> torch.Tensor:
        """Return the hidden activations (models, samples, units), from 0 to 1."""

    def decoder(self, stack: Stack, state: State) -> torch.Tensor:
        """Return what each unit adds to a reconstruction, (models, units, components)."""
        return state["weights"]

    def resting_bias(self, stack: Stack) -> torch.Tensor:
        """Return the input (models, 1, units) at which a sigmoid gives the target."""
        return stack["target_activation"].logit().repeat(1, 1, self.units)

    def pace(self, stack: Stack) -> torch.Tensor:
        """Return the step of gradient descent at a learning rate of 1, (models, 1, 1).

        Sparser units have smaller gradients, and take longer steps. A small batch is noisier, and
        data that is far from white is steeper, so both take shorter ones.
        """
        if not self.relative_rate:
            return stack.full(1, 1, 1)
        target = stack["target_activation"]
        steepness = (stack.largest_variance() / _NEARLY_WHITE).clamp_min(1)
        return (
            min(1, self.batch_size / _FULL_BATCH) * (target - target * target).rsqrt() / steepness
        )

    def finish(self, stack: Stack, state: State) -> State:
        low, high = stack.full(self.units, 1, 1), stack.full(self.units, 1, 0)
        for samples in stack.survey():
            hidden = self.activations(state, samples).mT
            low = low.minimum(hidden.amin(dim=-1, keepdim=True))
            high = high.maximum(hidden.amax(dim=-1, keepdim=True))
            unused = high - low < 0.05 * high  # its weights have decayed to nothing
            saturated = (high < 1e-3 * stack["target_activation"]) | (low > 1 - 1e-4)
            if not (unused | saturated).any():
                break
        return {
            "filters": state["weights"] / stack.scale,
            "bases": self.decoder(stack, state) * stack.scale,
            "unused": unused | saturated,
            "saturated": saturated,
        }

    def check(self, found: State) -> None:
        # On clustered data a few units fall silent for a while at any rate. They count as unused.
        if (saturated := int(found["saturated"].sum())) > self.units / 4:
            raise LearningError(
                f"{self.name} left {saturated} of {self.units} units saturated at 0 or 1, at "
                f"--learning-rate {self.learning_rate:g}. Try a tenth of that rate, on white data."
            )
        if found["unused"].all():
            raise LearningError(
                f"No unit of {self.name} responds to the data at --weight-decay "
                f"{self.weight_decay:g}. Lower it to below 1."
            )


def decay_field(default: float) -> Any:
    """Return the `weight_decay` setting with a learner's own default."""
    return Field(
        default=default,
        ge=0,
        description="Weight decay, as a share of what would silence a unit on white data.",
    )


def with_velocities(parameters: State) -> State:
    """Return the parameters with a velocity of zero for each."""
    return parameters | {f"{name}_velocity": torch.zeros_like(x) for name, x in parameters.items()}


def total(values: torch.Tensor) -> torch.Tensor:
    """Return the float32 sum (models, 1, n) of values (models, samples, n)."""
    return values.sum(dim=1, keepdim=True).float()


def descend(
    stack: Stack, state: State, name: str, gradient: torch.Tensor, size: torch.Tensor
) -> None:
    """Take one step of gradient descent with momentum on a parameter."""
    velocity = state[f"{name}_velocity"].lerp_(gradient, 1 - stack["momentum"])
    state[name].addcmul_(velocity, size, value=-1)


def small_weights(stack: Stack, units: int) -> torch.Tensor:
    """Draw starting weights (models, units, components) that give inputs of spread 0.1."""
    return stack.normal(units, stack.components) * (0.1 / math.sqrt(stack.components))
