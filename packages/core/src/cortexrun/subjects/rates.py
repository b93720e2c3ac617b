"""One physiological response model for the units of every learner."""

from __future__ import annotations

from cortexrun.lazy import torch

SEMISATURATION = 0.3


def firing_rates(drive: torch.Tensor) -> torch.Tensor:
    """Return the rates (..., units) for linear drives of about unit variance (Heeger 1992)."""
    pool = drive.square().mean(dim=-1, keepdim=True)
    return drive.relu().square() / (SEMISATURATION**2 + pool)
