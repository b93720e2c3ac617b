"""The `vision-rf` command, its presets, and the flags of `measure vision-rf`."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field

from cortexrun import Preset, Recording
from cortexrun.lazy import np
from cortexrun.toolkit import SaxeSense
from cortexrun_vision_rf import paper
from cortexrun_vision_rf.analyses import V1Protocol
from cortexrun_vision_rf.datasets import Images
from cortexrun_vision_rf.histograms import FIVE
from cortexrun_vision_rf.neurons import VisualNeurons
from cortexrun_vision_rf.screen import Screen
from cortexrun_vision_rf.units import require_measurable


class RecordedMaps(Recording):
    """Spatial receptive field maps on square pixels, recorded or learned elsewhere."""

    name = "v1-maps"
    localised = True

    axes: Literal["yx", "xy"] = Field(
        default="yx", description="Order of a map's axes: yx is rows, then columns."
    )
    y_direction: Literal["down", "up"] = Field(
        default="down", description="Which way the y index runs: down if index 0 is the top."
    )
    subtract_baseline: bool = Field(
        default=False, description="Subtract each map's median, even from learned weights."
    )

    def describe(self, values: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        """Return the maps as (units, rows, columns) with row 0 on top."""
        require_measurable(values.shape)
        maps = values.swapaxes(1, 2) if self.axes == "xy" else values
        if self.subtract_baseline:
            maps = maps - np.median(maps, axis=(1, 2), keepdims=True)
        return np.ascontiguousarray(maps[:, ::-1] if self.y_direction == "up" else maps), {}


# Chosen from docs/sweeps/vision-rf.toml.
_WINNER = {"components": 200, "noise_floor": 3, "units": 400}
_BEST = Preset(
    settings={
        "algo": "matching-pursuit",
        "data": ("photographs",),
        "samples": 100_000,
        "patch_size": 24,
        "adaptation_px": 24.0,
        "components": 50,
        "noise_floor": 15,
        "units": 300,
    },
    learners={
        "matching-pursuit": _WINNER | {"active": 10, "wiring_cost": 0.6},
        "random": _WINNER,
        "sparse-coding": {"noise_floor": 4, "penalty": 0.2},
        "kmeans": {"components": 25},
        "sparse-autoencoder": {"learning_rate": 0.12, "steps": 2000},
        "sparse-rbm": {"noise_floor": 25, "target_activation": 0.02, "weight_decay": 0.2},
        "temporal-prediction": {"components": 100},
        "topographic-ica": {"components": 36},
    },
)

# Chosen by cross-validation on four of Henaff et al.'s recordings.
_PREDICT = Preset(
    settings={"algo": "matching-pursuit", "data": ("photographs",), "samples": 50_000}
    | {"patch_size": 16, "intensity": "sqrt", "adaptation_px": 24.0, "normalise_contrast": False}
    | {"components": 50, "noise_floor": 20, "units": 128},
    learners={"matching-pursuit": {"active": 8}},
)


class VisionRF(SaxeSense):
    """Learn receptive fields from photographs and score them against V1."""

    name = "vision-rf"
    dataset = Images
    presentation = Screen
    protocol = V1Protocol
    neuron_source = VisualNeurons
    recording = RecordedMaps
    presets = {"best": _BEST, "paper": paper.PRESET, "predict": _PREDICT}
    selection = (*(f"{measure.name}_l1" for measure in FIVE), "shape_l1")
    standardise = False
    sanity = "gabor_like_percent"
    sanity_minimum = 70.0
    headline = {
        "mean_l1": "Mean L1",
        "shape_l1": "Shape L1",
        "blob_percent": "Blobs (%)",
        "gabor_like_percent": "Gabor-like (%)",
    }
    ablations = {
        "No logarithm": {"intensity": "linear"},
        "No adaptation": {"adaptation_px": 0},
        "No contrast normalisation": {"normalise_contrast": False},
        "No noise floor": {"noise_floor": 0},
        "No wiring cost": {"wiring_cost": 0},
        "Half the wiring cost": {"wiring_cost": 0.3},
        "One atom a sample": {"active": 1},
        "Dense code (60 atoms)": {"active": 60},
        "Not overcomplete": {"units": 200},
        "No learning": {"algo": "random"},
    }
    sweep_settings = {"probe": False}
    published = paper.PUBLISHED
    small = {
        "samples": 3000,
        "patch_size": 8,
        "components": 24,
        "noise_floor": 0,
        "units": 16,
    }
