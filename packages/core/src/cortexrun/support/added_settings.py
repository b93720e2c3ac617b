"""Settings that are newer than some stored runs, with the values that describe those runs."""

from collections.abc import Mapping
from typing import Any

ADDED: dict[str, dict[str, Any]] = {
    "target_activation sparsity_weight weight_decay tolerance": {
        "favour_strong": False,
        "momentum": 0.9,
        "relative_rate": False,
    },
    "decoder_gain sparsity_weight tolerance": {"sparsity_method": "kl"},
    "wiring_cost active tolerance": {"favour_strong": False, "annealing": 1.0},
    "probe arcmin_per_pixel": {"conventions": "ours", "response": "code"},
    "probe mtf": {"conventions": "ours", "response": "code"},
    "scramble_phase semisaturation": {"adaptation_px": 0.0},
    "adaptation_ms log_floor_db": {"front_end": "filterbank", "frame_ms": 10.0, "window_ms": 25.0},
    "regulariser short_batch": {
        "device": "auto",
        "variable": None,
        "image_axis": "auto",
        "class_order": "text",
    },
    "unit_axis sense": {
        "slice_axis": "auto",
        "origin": "learned",
        "against": None,
        "against_origin": "auto",
    },
    "sweeps seeds": {"trust": False},
}
"""Under some settings that a component has always stored, those that have joined them since.

A key names several, since a user's own learner or sense may well have one of them too.
"""


def completed(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return a run's stored settings, and those added since at the values that it ran with."""
    rows = [row for names, row in ADDED.items() if all(name in stored for name in names.split())]
    added = {name: x for row in rows for name, x in row.items()}
    return {**stored, **{name: x for name, x in added.items() if name not in stored}}
