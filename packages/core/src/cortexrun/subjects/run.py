"""A run as a subject: its receptors, its whitening and its units, tiled over the stimulus."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from cortexrun import hardware
from cortexrun.errors import InputError
from cortexrun.interfaces.subject import Subject
from cortexrun.lazy import np, torch
from cortexrun.learners.base import Problem
from cortexrun.learners.model import Model, fit_model
from cortexrun.learners.rules.controls import Random
from cortexrun.subjects.rates import firing_rates

LAYERS = ("receptors", "drive", "rate", "code")
MAX_RESPONSES = 2**31
_VALUES_AT_ONCE = 2**21  # in the windows that are cut out together


@dataclass(frozen=True)
class Units:
    """A model's units, which take samples (samples, rows, columns) and give (samples, units).

    `drive` is each filter's output, at the scale of a filter of length 1 on the whitened samples.
    `rate` is the firing rate that the drives give, and `code` is the learner's own response.
    """

    model: Model

    def respond(self, samples: torch.Tensor, layer: str) -> torch.Tensor:
        """Return one of the three kinds of response, on the samples' device."""
        if layer == "code":
            return torch.as_tensor(self._unchecked.transform(samples))
        mean, filters = (x.to(samples.device) for x in self._linear)
        drive = hardware.matmul(samples.flatten(1) - mean, filters)
        return drive if layer == "drive" else firing_rates(drive)

    @cached_property
    def _unchecked(self) -> Model:
        return replace(self.model, check=None)

    @cached_property
    def _linear(self) -> tuple[torch.Tensor, torch.Tensor]:
        lengths = self.model.weights.filters.norm(dim=1).clamp(min=1e-30)
        filters = torch.tensor(self.model.filters, device="cpu").T / lengths
        return torch.tensor(self.model.whitening.mean, device="cpu").float(), filters.contiguous()


@dataclass(frozen=True)
class RunSubject(Subject):
    """A run's `model` behind its receptors. Its layers are among `LAYERS`.

    Units lie `stride` rows and columns apart: by default half a field in space, a frame in time.
    """

    model: Model
    stride: int | None = None

    def __post_init__(self) -> None:
        if unknown := [name for name in self.layers if name not in LAYERS]:
            raise InputError(f"--layer {unknown[0]}: a run has the layers {', '.join(LAYERS)}.")
        if self.stride is not None and (not isinstance(self.stride, int) or self.stride < 1):
            raise InputError(f"stride={self.stride} must be a whole number, 1 or more.")

    @cached_property
    def units(self) -> Units:
        """The units alone, which take the receptors' samples."""
        return Units(self.model)

    def respond(
        self, stimuli: Any, *, rate: float | None = None, level: float | None = None
    ) -> dict[str, torch.Tensor]:
        return self.respond_to_sheets(self.receptors.sheets(stimuli, rate, level))

    @hardware.full_precision()
    def respond_to_sheets(self, sheets: np.ndarray) -> dict[str, torch.Tensor]:
        """Do the rest of `respond`, for what the receptors have made of some stimuli."""
        shape = self.model.shape
        if np.less(sheets.shape[1:], shape).any():
            raise InputError(
                f"The receptors make {sheets.shape[1]} x {sheets.shape[2]} values of a stimulus, "
                f"less than a field of {shape[0]} x {shape[1]}. Give larger or longer stimuli."
            )
        axes = self.receptors.axes
        step = self.stride or (max(1, min(shape) // 2) if axes == 2 else 1)
        views = np.lib.stride_tricks.sliding_window_view(sheets, shape, axis=(1, 2))
        found = self._tiled(views[:, ::step, ::step])
        found = {name: x.reshape(*x.shape[:2], *x.shape[4 - axes :]) for name, x in found.items()}
        if "receptors" in self.layers:
            # In time, each window is stood for by its newest frame.
            alone = sheets[..., shape[1] - 1 :: step] if axes == 1 else sheets[:, None]
            found["receptors"] = torch.from_numpy(np.ascontiguousarray(alone))
        return {name: found[name] for name in self.layers}

    def untrained(self, seed: int) -> Self:
        units, components = self.model.weights.filters.shape
        problem = Problem(torch.empty(0, components), self.model.whitening, self.model.shape)
        return replace(self, model=fit_model(Random(units=units), problem, seed))

    def _tiled(self, windows: np.ndarray) -> dict[str, torch.Tensor]:
        """Return (stimuli, units, down, across) for windows (stimuli, down, across, ...)."""
        places, units = windows.shape[:3], len(self.model.filters)
        count, layers = math.prod(places), [name for name in self.layers if name != "receptors"]
        if layers and count * units > MAX_RESPONSES:
            raise InputError(
                f"{units} units at {count:,} places are past the limit of {MAX_RESPONSES:,} "
                "responses. Give fewer stimuli at a time, or a larger stride."
            )
        found = {name: torch.empty(count, units, device="cpu") for name in layers}
        at_once = max(1, _VALUES_AT_ONCE // math.prod(windows.shape[3:]))
        for start in range(0, count if layers else 0, at_once):
            some = np.unravel_index(np.arange(start, min(start + at_once, count)), places)
            samples = torch.from_numpy(self.receptors.samples(windows[some])).to(self.device)
            for name, responses in found.items():
                responses[start : start + at_once] = self.units.respond(samples, name)
        return {name: x.view(*places, units).movedim(3, 1) for name, x in found.items()}
