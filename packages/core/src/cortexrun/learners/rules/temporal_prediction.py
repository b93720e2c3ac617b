"""Predicting the near future from the recent past (Singer et al. 2018)."""

from __future__ import annotations

from pydantic import Field

from cortexrun.errors import InputError, LearningError
from cortexrun.hardware import matmul
from cortexrun.lazy import torch
from cortexrun.learners.base import Weights
from cortexrun.learners.rules.receptor_space import receptor_maps
from cortexrun.learners.stack import Batch, Stack
from cortexrun.learners.training import StackedLearner, State, batch_field, steps_field

_PARAMETERS = ("synapses", "bias", "readout", "readout_bias")
_LEAK = 1e-3  # the largest share of a filter's energy that may lie in the future frames


class TemporalPrediction(StackedLearner):
    """Temporal prediction: sigmoid units predict a sample's last frames from its earlier ones.

    Time is the samples' last axis. Adam lowers the mean squared error, plus the error that noise
    in the input would add and an L1 cost on every weight. The units read the receptors themselves,
    through those mixtures of the kept components that lie in the past alone.
    """

    name = "temporal-prediction"
    citation = (
        "Singer, Teramoto, Willmore, Schnupp, King and Harper (2018). Sensory cortex is optimized "
        "for prediction of future input. eLife 7:e31557."
    )
    saved = _PARAMETERS

    future: int = Field(default=3, gt=0, description="Frames at the end of a sample to predict.")
    input_noise: float = Field(
        default=0.5, ge=0, description="SD of the noise in the past frames; the signal's is 1."
    )
    weight_cost: float = Field(default=1e-4, ge=0, description="L1 cost of a weight.")
    steps: int = steps_field(600)
    batch_size: int = batch_field(512)
    learning_rate: float = Field(default=0.003, gt=0, description="Step size of Adam.")

    def check_shape(self, shape: tuple[int, ...]) -> None:
        frames = shape[-1]
        if self.future >= frames:
            raise InputError(
                f"--future {self.future} leaves no past: a sample has {frames} frames along its "
                f"last axis. The largest value that works is {frames - 1}."
            )

    def start(self, stack: Stack) -> State:
        self.check_shape(stack.problem.shape)
        segments = receptor_maps(stack)[1].unflatten(2, (-1, stack.problem.shape[-1]))
        past, future = past_and_future(segments, self.future)
        parameters = {
            "synapses": stack.normal(self.units, past.shape[2]) * 0.1 / past.shape[2] ** 0.5,
            "bias": stack.full(1, self.units, -1.0),
            "readout": stack.normal(self.units, future.shape[2]) * 0.1 / self.units**0.5,
            "readout_bias": stack.full(1, future.shape[2]),
        }
        moments = {
            f"{name}_{moment}": torch.zeros_like(x)
            for name, x in parameters.items()
            for moment in ("mean", "square")
        }
        return parameters | moments | {"past": past, "future": future, "seen": stack.full(1, 2)}

    def step(self, stack: Stack, state: State, batch: Batch, rate: torch.Tensor) -> None:
        samples = batch.samples
        low, readout, synapses = samples.dtype, state["readout"], state["synapses"]
        hidden, error = self._predict(state, samples)
        slope = hidden - hidden * hidden
        delta = matmul(error, readout.to(low).mT).mul_(slope)
        # To first order, noise of variance v adds v E[slope^2] |synapses|^2 |readout|^2 to the
        # squared error (Bishop 1995), so none has to be drawn.
        noise = stack["input_noise"].square() * (slope * slope).sum(dim=1).float()[..., None]
        gradients = {
            "synapses": matmul(matmul(delta.mT, samples), state["past"]).float()
            + noise * readout.square().sum(dim=2, keepdim=True) * synapses,
            "bias": delta.float().sum(dim=1, keepdim=True),
            "readout": matmul(hidden.mT, error).float()
            + noise * synapses.square().sum(dim=2, keepdim=True) * readout,
            "readout_bias": error.float().sum(dim=1, keepdim=True),
        }
        seen = state["seen"]  # the weight that Adam's two running means have gathered
        seen[..., :1].mul_(0.9).add_(0.1)
        seen[..., 1:].mul_(0.99).add_(0.01)
        stride = rate * seen[..., 1:].sqrt() / seen[..., :1]
        for name in _PARAMETERS:
            gradient = gradients[name].mul_(2 / (error.shape[1] * error.shape[2]))
            if name in ("synapses", "readout"):
                gradient.addcmul_(state[name].sign(), stack["weight_cost"])
            mean = state[f"{name}_mean"].lerp_(gradient, 0.1)
            square = state[f"{name}_square"].lerp_(gradient.square_(), 0.01)
            state[name].addcmul_(mean / square.sqrt().add_(1e-9), stride, value=-1)

    def objective(self, stack: Stack, state: State, samples: torch.Tensor) -> torch.Tensor:
        error = self._predict(state, samples.to(stack.dtype))[1]
        return error.float().square().mean(dim=(1, 2))

    def finish(self, stack: Stack, state: State) -> State:
        filters = matmul(state["synapses"], state["past"].float().mT) / stack.scale
        hidden = self._predict(state, stack.monitor.to(stack.dtype))[0].float()
        # The L1 cost prunes whole units: what they add to the prediction is then rounding.
        share = hidden.std(dim=1)[..., None] * state["readout"].norm(dim=2, keepdim=True)
        unused = share <= 0.01 * share.amax(dim=1, keepdim=True)
        return {"filters": filters, "unused": unused, "contribution": share}

    def check(self, found: State) -> None:
        if found["contribution"].max() < 1e-3:
            raise LearningError(
                f"No unit of {self.name} predicts anything at --weight-cost {self.weight_cost:g}. "
                "Lower it, raise --components so that some lie in the past alone, or give samples "
                "whose last axis is time."
            )

    def encode(self, data: torch.Tensor, weights: Weights) -> torch.Tensor:
        centred = data - weights.state["mean"]
        return (centred @ weights.filters.T + weights.state["bias"]).sigmoid()

    def _predict(self, state: State, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the hidden activations and the prediction's error, (models, samples, n)."""
        weights = matmul(state["synapses"].to(batch.dtype), state["past"].mT)
        hidden = matmul(batch, weights.mT, state["bias"], sigmoid=True)
        prediction = matmul(hidden, state["readout"].to(batch.dtype), state["readout_bias"])
        return hidden, prediction.sub_(matmul(batch, state["future"]))


def past_and_future(segments: torch.Tensor, frames: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the maps (models, components, n) from whitened data to the input and to the target.

    `segments` (models, components, rows, time) are the components on the receptors. Each spans
    all the frames, so a past rebuilt from only some of them would give the future away.
    """
    lengths = segments.float().flatten(2).norm(dim=2, keepdim=True)
    past, future = (x.flatten(2) for x in segments.tensor_split([-frames], dim=3))
    # In float32, a GPU's solver can fail on the many zero eigenvalues of this matrix.
    leaks = (future / lengths).double()
    shares, mixtures = torch.linalg.eigh(leaks @ leaks.mT)
    blind = mixtures.float() * (shares < _LEAK)[:, None]
    return (lengths * (blind @ (blind.mT @ (past / lengths)))).to(segments.dtype), future
