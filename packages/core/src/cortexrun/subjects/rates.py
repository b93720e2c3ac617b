"""One physiological response model for the units of every learner.

The drive is divided by the population's (Heeger 1992; Carandini, Heeger and Movshon 1997), and what
then passes a threshold adds to a spontaneous rate. The constants come from the odd-numbered simple
cells of Ringach, Shapley and Hawken (2002): see docs/scripts/response_model.py.
"""

from __future__ import annotations

from cortexrun.lazy import torch

THRESHOLD = 0.25
SEMISATURATION = 4.0
SPONTANEOUS = 0.05  # about 1 % of the rate for a unit's best grating, as in the median cell


def firing_rates(
    drive: torch.Tensor, threshold: float = THRESHOLD, semisaturation: float = SEMISATURATION
) -> torch.Tensor:
    """Return the rates (..., units) for linear drives whose SD on natural stimuli is about 1."""
    pool = torch.linalg.vector_norm(drive, dim=-1, keepdim=True).square() / drive.shape[-1]
    gain = (1 + pool / semisaturation**2).rsqrt()
    return (drive * gain).sub_(threshold).relu_().add_(SPONTANEOUS)
