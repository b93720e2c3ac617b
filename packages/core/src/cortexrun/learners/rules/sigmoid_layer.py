"""What the sparse autoencoder and RBM share: saturating units with a target activation."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any

from pydantic import Field

from cortexrun.errors import LearningError
from cortexrun.lazy import torch
from cortexrun.learners.stack import Stack, StackedLearner, State

MOMENTUM = 0.9


class SigmoidLayer(StackedLearner):
    """A hidden layer whose activations, from 0 to 1, are held near a target mean."""

    citation = (
        "Lee, Ekanadham and Ng (2008). Sparse deep belief net model for visual area V2. NIPS 20."
    )
    spans_problems = True

    weight_decay: float
    target_activation: float = Field(
        default=0.01, gt=0, lt=1, description="Mean activation to hold each unit at, from 0 to 1."
    )

    @abstractmethod
    def activations(self, state: State, batch: torch.Tensor) -> torch.Tensor:
        """Return the hidden activations (models, samples, units), from 0 to 1."""

    def decoder(self, stack: Stack, state: State) -> torch.Tensor:
        """Return what each unit adds to a reconstruction, (models, units, components)."""
        return state["weights"]

    def resting_bias(self, stack: Stack) -> torch.Tensor:
        """Return the input (models, 1, units) at which a sigmoid gives the target."""
        return stack["target_activation"].logit().repeat(1, 1, self.units)

    def finish(self, stack: Stack, state: State) -> None:
        state["filters"] = state["weights"] / stack.scale
        state["bases"] = self.decoder(stack, state) * stack.scale
        low, high = stack.full(self.units, 1, 1), stack.full(self.units, 1, 0)
        for batch in stack.survey():
            hidden = self.activations(state, batch).mT
            low = low.minimum(hidden.amin(dim=-1, keepdim=True))
            high = high.maximum(hidden.amax(dim=-1, keepdim=True))
            state["unused"] = high - low < 0.05 * high  # its weights have decayed to nothing
            state["saturated"] = (high < 1e-3 * stack["target_activation"]) | (low > 1 - 1e-4)
            if not (state["unused"] | state["saturated"]).any():
                break

    def check(self, state: State) -> None:
        if saturated := int(state.pop("saturated").sum()):
            raise LearningError(
                f"{self.name} left {saturated} of {self.units} units saturated at 0 or 1, at "
                f"--learning-rate {self.learning_rate:g}. Try a tenth of that rate."
            )
        if state["unused"].all():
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


def with_velocities(state: State) -> State:
    """Return the state with a velocity of zero for each parameter."""
    return state | {f"_{name}": torch.zeros_like(value) for name, value in state.items()}


def batch_mean(values: torch.Tensor) -> torch.Tensor:
    """Return the float32 mean (models, 1, n) of values (models, samples, n)."""
    return values.sum(dim=1, keepdim=True).float() / values.shape[1]


def descend(state: State, name: str, gradient: torch.Tensor, rate: torch.Tensor) -> None:
    """Take one step of gradient descent with momentum on a parameter."""
    state[name].addcmul_(state[f"_{name}"].lerp_(gradient, 1 - MOMENTUM), rate, value=-1)


def small_weights(stack: Stack, units: int) -> torch.Tensor:
    """Draw starting weights (models, units, components) that give inputs of spread 0.1."""
    return stack.normal(units, stack.components) * (0.1 / math.sqrt(stack.components))
