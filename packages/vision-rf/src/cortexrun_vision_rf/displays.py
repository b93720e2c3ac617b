"""Patterns of contrast on a grey screen, shown to a run, to a network or to linear fields."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from cortexrun.toolkit import Electrode, RunSubject
from cortexrun_vision_rf.screen import Retina

GREY = 0.5
COLOURS = {"grey": (1.0, 1.0, 1.0), "red-green": (1.0, -1.0, 0.0), "blue-yellow": (-0.5, -0.5, 1.0)}
LINEAR = "linear"


@dataclass(frozen=True)
class Eye:
    """A run's receptors, which look at a screen through a `margin` and pass on its middle."""

    retina: Retina
    contrast: float
    margin: int

    def __call__(self, patterns: Tensor) -> Tensor:
        sheets = self.retina.sheets(GREY + GREY * self.contrast * patterns, None, None)
        middle = slice(self.margin, sheets.shape[1] - self.margin)
        return torch.from_numpy(sheets[:, middle, middle].copy())


@dataclass(frozen=True)
class Display:
    """A screen of `shape` before units whose fields are at most `field_px` a side.

    `respond` gives each layer's responses (stimuli, units) to what the `eye` passes on, if there is
    one. What the `firing` layers give on a blank screen is a spontaneous rate, and not an offset.
    """

    respond: Callable[[Tensor], dict[str, Tensor]]
    shape: tuple[int, ...]
    field_px: int
    firing: tuple[str, ...] = ()
    eye: Eye | None = None

    @classmethod
    def of_fields(cls, fields: np.ndarray, device: str) -> Self:
        """Show patterns to one layer of linear units, with these fields (units, rows, columns)."""
        weights = torch.tensor(np.ascontiguousarray(fields), device=device).flatten(1).T.float()

        def show(patterns: Tensor) -> dict[str, Tensor]:
            return {LINEAR: (patterns.flatten(1).to(device) @ weights).cpu()}

        return cls(show, fields.shape[1:], max(fields.shape[1:]))

    @classmethod
    def of_run(cls, run: RunSubject, contrast: float) -> Self:
        """Show images to one column of a run's units, in the run's own pixels.

        Receptors that adapt to their neighbourhood get half a field of it on every side.
        """
        assert isinstance(run.receptors, Retina)
        retina = replace(
            run.receptors, dataset=run.receptors.dataset.model_copy(update={"shrink": 1})
        )
        side = run.model.shape[0]
        margin = side // 2 if retina.dataset.adaptation_px else 0

        def respond(sheets: Tensor) -> dict[str, Tensor]:
            return {k: x.flatten(1) for k, x in run.respond_to_sheets(sheets.numpy()).items()}

        eye = Eye(retina, contrast, margin)
        return cls(respond, (side + 2 * margin,) * 2, side, ("rate",), eye)

    @classmethod
    def of_network(cls, electrode: Electrode, contrast: float, colour: str = "grey") -> Self:
        """Show images to a network, with their contrast along one of `COLOURS`."""
        axis = torch.tensor(COLOURS[colour][: electrode.subject.channels])[:, None, None]

        def show(patterns: Tensor) -> dict[str, Tensor]:
            return electrode.record(GREY + GREY * contrast * axis * patterns[:, None])

        return cls(show, electrode.shape, max(electrode.shape) // 2)

    def show(self, patterns: Tensor) -> dict[str, Tensor]:
        """Return each layer's responses to patterns (stimuli, rows, columns) from -1 to 1."""
        return self.respond(self.eye(patterns) if self.eye else patterns)

    def blank(self) -> dict[str, Tensor]:
        """Return each layer's responses to the grey screen, (1, units)."""
        return self.show(torch.zeros(1, *self.shape, device="cpu"))
