"""One physiological response model for the units of every learner.

A unit's drive is divided by a pool of its own and the population's (after Heeger 1992), and what
then passes a threshold adds to a spontaneous rate. The constants come from the odd-numbered simple
cells of Ringach, Shapley and Hawken (2002): see docs/scripts/response_model.py.
"""

from __future__ import annotations

from cortexrun.lazy import torch

SPONTANEOUS = 0.03  # about 1 % of the rate for a unit's best grating, as in the median cell


def firing_rates(
    drive: torch.Tensor,
    threshold: float = 0.25,
    semisaturation: float = 4.0,
    own_weight: float = 1.0,
) -> torch.Tensor:
    """Return the rates (..., units) for linear drives whose SD on natural stimuli is about 1."""
    population = torch.linalg.vector_norm(drive, dim=-1, keepdim=True).square() / drive.shape[-1]
    pool = torch.addcmul(semisaturation**2 + population, drive, drive, value=own_weight)
    return (semisaturation * drive * pool.rsqrt()).sub_(threshold).relu_().add_(SPONTANEOUS)
