"""The shared read-out: a hidden layer that all neurons share, trained on their responses."""

from __future__ import annotations

import math

from cortexrun.lazy import np, torch
from cortexrun.prediction.features import reduced
from cortexrun.prediction.folds import Folds
from cortexrun.support.progress import track

COMPONENTS, HIDDEN, DROPOUT = 384, 128, 0.3
EPOCHS, BATCH, RATE, DECAY = 8, 256, 3e-3, 1.0
_FEWEST_STEPS = 100


def predict(rows: np.ndarray, responses: np.ndarray, folds: Folds, seed: int) -> np.ndarray:
    """Return predictions for the scored folds, as `ridge.predict` does."""
    inputs = torch.from_numpy(reduced(rows, COMPONENTS)[0])
    inputs = inputs * (2 / inputs.square().mean().sqrt().clamp(min=1e-30))
    predictions = np.full(responses.shape, np.nan, np.float32)
    for fold in track(folds.scored, "Training the shared layer"):
        held = torch.from_numpy(folds.of_row == fold)
        wanted = torch.from_numpy(responses)[~held]
        mean = wanted.nanmean(dim=0).nan_to_num()
        spread = (wanted - mean).square().nanmean(dim=0).sqrt().nan_to_num().clamp(min=1e-30)
        lowest = wanted.where(wanted.isfinite(), mean).amin(dim=0)
        network = _Network(inputs.shape[1], len(mean), torch.Generator().manual_seed(seed))
        network.learn(inputs[~held], ((wanted - lowest) / spread).float())
        with torch.no_grad():
            predictions[held] = (network(inputs[held]) * spread + lowest - mean).numpy()
    return predictions


class _Network:
    """Two layers of weights, with rectifiers softened after each."""

    def __init__(self, inputs: int, outputs: int, generator: torch.Generator) -> None:
        self.generator, self.weights = generator, []
        for before, after in ((inputs, HIDDEN), (HIDDEN, outputs)):
            drawn = torch.randn(after, before, generator=generator) / math.sqrt(3 * before)
            self.weights += [drawn.requires_grad_(), torch.zeros(after, requires_grad=True)]

    def __call__(self, inputs: torch.Tensor, dropout: float = 0) -> torch.Tensor:
        functional = torch.nn.functional
        hidden = functional.gelu(functional.linear(inputs, *self.weights[:2]))
        if dropout:
            kept = torch.rand(hidden.shape, generator=self.generator) > dropout
            hidden = hidden * kept / (1 - dropout)
        return functional.softplus(functional.linear(hidden, *self.weights[2:]), beta=2)

    def learn(self, inputs: torch.Tensor, wanted: torch.Tensor) -> None:
        """Lower the squared error from responses (rows, neurons), leaving out their NaN."""
        batch = min(BATCH, len(inputs))
        steps = max(_FEWEST_STEPS, EPOCHS * len(inputs) // batch)
        epochs = range(math.ceil(steps * batch / len(inputs)))
        order = torch.cat([torch.randperm(len(inputs), generator=self.generator) for _ in epochs])
        optimiser = torch.optim.AdamW(self.weights, RATE, weight_decay=DECAY, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, steps, pct_start=0.1)
        known, wanted = wanted.isfinite(), wanted.nan_to_num()
        with torch.enable_grad():
            for some in order[: steps * batch].view(steps, batch):
                optimiser.zero_grad()
                errors = (self(inputs[some], DROPOUT) - wanted[some]) * known[some]
                errors.square().mean().backward()
                optimiser.step()
                schedule.step()
