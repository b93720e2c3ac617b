"""One physiological response model for the units of every learner.

A unit's drive is divided by the population's (after Heeger 1992), and what then passes a threshold
adds to a spontaneous rate. docs/scripts/response_model.py chooses the constants, on cells that are
not used to score responses.
"""

from __future__ import annotations

from cortexrun.lazy import torch

SPONTANEOUS = 0.05  # about 1 % of the rate for a unit's best grating, as in the median cell


def firing_rates(
    drive: torch.Tensor, threshold: float = 0.5, semisaturation: float = 4.0
) -> torch.Tensor:
    """Return the rates (..., units) for linear drives whose SD on natural stimuli is about 1."""
    pool = torch.linalg.vector_norm(drive, dim=-1, keepdim=True).square() / drive.shape[-1]
    gain = (1 + pool / semisaturation**2).rsqrt()
    return (drive * gain).sub_(threshold).relu_().add_(SPONTANEOUS)
