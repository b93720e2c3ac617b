"""The settings of `cortex-run surround`."""

from pydantic import Field

from cortexrun import Component
from cortexrun.toolkit import Device, File, Names, Seed


class SurroundSettings(Component):
    """The run whose fields get lateral connections, and how those are learned and probed."""

    name = "surround-settings"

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
