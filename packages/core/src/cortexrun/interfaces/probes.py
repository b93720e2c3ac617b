"""Showing probe stimuli to a model, on the device that holds them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from cortexrun.lazy import torch

Respond = Callable[[Any], Any]
"""Stimuli (stimuli, rows, columns) to responses (stimuli, units): numpy, or tensors on a GPU."""


def responses(respond: Respond, stimuli: torch.Tensor) -> torch.Tensor:
    """Return the responses (stimuli, units), on the stimuli's device."""
    shown = stimuli.numpy() if stimuli.is_cpu else stimuli
    return torch.as_tensor(respond(shown), device=stimuli.device)
