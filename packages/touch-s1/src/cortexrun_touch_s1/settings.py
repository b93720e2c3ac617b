"""The settings that say what the pixels of a map are, how maps are made, and how measured."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from cortexrun import Component


class SkinSettings(Component):
    """What the pixels of a user's maps are."""

    layout: Path | None = Field(
        None,
        description="Array file with a label for each pixel: 0 no skin, 1 to 5 thumb to little "
        "finger, 11 to 15 their tips, 6 the palm. Without it, an array is one patch of fingertip.",
    )
    mm_per_px: float | None = Field(
        None, ge=0.01, le=50, description="Pixel size of your arrays; by default a patch's is 0.4."
    )


class MapSettings(SkinSettings):
    """How contact maps are made from each kind of source."""

    map_size: int = Field(
        60, ge=20, le=240, description="Pixels along a simulated or photographed map."
    )
    grips: Literal["macaque", "human"] = Field(
        "macaque", description="Whose mix of grips to simulate."
    )
    fused: Literal["none", "1-2", "2-3", "3-4", "4-5"] = Field(
        "none", description="Adjacent digits of the simulated hand that move as one."
    )
    neutral: Path | None = Field(
        None,
        description="Photograph of the clean glove; by default the one with `neutral` in its name.",
    )
    palm_width_mm: float = Field(
        85, ge=10, le=200, description="Width of the photographed palm, which sets the scale."
    )
    powder_threshold: float = Field(
        0.33,
        gt=0,
        lt=1,
        description="Share of the clean glove's saturation that powder takes away.",
    )
    variable: str | None = Field(None, description="Which array of a MAT or NPZ file to read.")
    map_axis: Literal["auto", "first", "last"] = Field(
        "auto", description="The axis of an array along which its maps lie."
    )
    shape: tuple[int, int] | None = Field(
        None, description="Rows and columns of a map, where an array leaves that open."
    )

    def fused_digits(self) -> tuple[int, ...]:
        """Return the digits that move as one, such as (3, 4), or () if none do."""
        return () if self.fused == "none" else tuple(map(int, self.fused.split("-")))


class BalanceSettings(Component):
    """How excitation and inhibition are measured on a fingertip."""

    fingertip: Literal["peak", "any"] = Field(
        "peak",
        description="Measure the units whose field peaks on a fingertip, or every unit on its "
        "strongest fingertip, however weak the field is there.",
    )
    bins: Literal["mm", "pixels"] = Field(
        "mm",
        description="Interpolate to DiCarlo's 0.4 mm bins, or take each pixel for one such bin.",
    )
    smoothing_mm: float = Field(0.3, ge=0, le=10, description="SD of the Gaussian smoothing.")
    threshold: float = Field(
        0.1, ge=0, lt=1, description="Bins below this share of the fingertip's peak are zeroed."
    )
    island_mm2: float = Field(0.7, ge=0, description="Islands smaller than this are removed.")
