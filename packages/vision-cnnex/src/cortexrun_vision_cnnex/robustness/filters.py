"""The dullest controls for our laterals: a filter on the image, with the same tuning."""

from dataclasses import dataclass

from torch import Tensor, nn

from cortexrun_vision_cnnex import noise
from cortexrun_vision_cnnex.kernels import blocks

FILTER_SIZES: dict[str, tuple[float, ...]] = {"median": (3, 5), "blur": (0.5, 1.0, 1.5)}
"""The sides of a median filter's window, and the standard deviations of a blur, in pixels."""


def filtered(images: Tensor, kind: str, size: float) -> Tensor:
    """Filter images (n, channels, rows, columns) that are uint8 or in [0, 1]."""
    if kind == "median":
        return noise.median_filter(images, int(size))
    return noise.corrupt(images, "blur", size)


@dataclass(frozen=True)
class InputFilter:
    """A hook that filters a network's input."""

    kind: str
    size: float

    def __call__(self, _net: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        result = filtered(inputs[0], self.kind, self.size)
        return blocks.as_block(result) if blocks.is_block(inputs[0]) else result
