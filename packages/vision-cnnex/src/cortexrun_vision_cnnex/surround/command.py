"""The settings of `cortex-run surround`."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from cortexrun import Experiment, Result, Source
from cortexrun.toolkit import Device, File, Names, Seed


class Surround(Experiment):
    """Learn lateral connections between the V1 fields of a run, and probe their surrounds."""

    name = "surround"
    positional = ("run_dir",)

    run_dir: File = Field(description="The folder of a vision-rf run.")
    data: Names = Field(
        default=(), description="Where the run's images are now, if they have moved; in its order."
    )
    reach: int = Field(
        default=3, ge=1, le=7, description="Patches that connections span each way; 3 is 7 x 7."
    )
    samples: int = Field(
        default=30_000, ge=100, le=10_000_000, description="Patches that the weights learn from."
    )
    images: int = Field(
        default=50, ge=3, le=1000, description="The most images used of each corpus, at random."
    )
    contrast_percentile: float = Field(
        default=95, gt=0, le=100, description="The gratings' contrast, among the images' patches."
    )
    arcmin_per_pixel: float | None = Field(
        default=None, gt=0, description="Visual angle of a pixel (None: the run's own)."
    )
    seed: Seed = 0
    device: Device = "auto"

    def run(self) -> Result:
        from cortexrun_vision_cnnex.surround import study

        return study.run(self)

    def inputs(self) -> Any:
        return [self.run_dir, self.data]

    def sources(self) -> list[Source]:
        from cortexrun_vision_cnnex.surround.origin import open_run

        return open_run(self.run_dir, self.data).sources
