"""Settings that are newer than some stored runs, with the values that describe those runs."""

from collections.abc import Mapping
from typing import Any

ADDED: dict[str, dict[str, Any]] = {
    "target_activation": {"favour_strong": False, "momentum": 0.9, "relative_rate": False},
    "decoder_gain": {"sparsity_method": "kl"},
    "wiring_cost": {"favour_strong": False, "annealing": 1.0},
    "y_direction": {"conventions": "ours"},
    "mtf": {"conventions": "ours"},
    "scramble_phase": {"conventions": "ours", "adaptation_px": 0.0},
    "adaptation_ms": {"front_end": "filterbank", "frame_ms": 10.0, "window_ms": 25.0},
    "regulariser": {
        "device": "auto",
        "variable": None,
        "image_axis": "auto",
        "class_order": "text",
    },
    "unit_axis": {
        "slice_axis": "auto",
        "origin": "learned",
        "against": None,
        "against_origin": "auto",
    },
    "probe": {"response": "code"},
    "sweeps": {"trust": False},
}
"""Under each setting that a run has always stored, those that have joined it since."""


def completed(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a run's stored settings, and those added since at the values that it ran with."""
    added = {
        name: x for sibling in ADDED if sibling in stored for name, x in ADDED[sibling].items()
    }
    return {**stored, **{name: x for name, x in added.items() if name not in stored}}
