"""The paper's network: conv5-10, pool, conv5-20, pool, FC-50, FC-10 (its Table 1)."""

import torch
from torch import Tensor, nn

from cortexrun_vision_cnnex.kernels import blocks
from cortexrun_vision_cnnex.settings import Scaling

UNITS = (10, 20, 50)  # channels of the two convolutions, and hidden units


class BlockConv(nn.Conv2d):
    """A stride-1 convolution that takes the fast path on blocks."""

    def forward(self, x: Tensor) -> Tensor:
        return blocks.conv2d(x, self.weight, self.bias, int(self.padding[0]))


class PaperCNN(nn.Module):
    """Class scores for images (n, channels, rows, columns) with pixels in [0, 1].

    It standardises its own input, so that noise is always in pixel units. The weights are
    drawn as torch draws them, uniform within 1 / sqrt(fan-in), but from `generator`.
    """

    mean: Tensor
    spread: Tensor

    def __init__(
        self,
        shape: tuple[int, ...],
        classes: int,
        generator: torch.Generator | None = None,
        padding: int = 0,
    ) -> None:
        super().__init__()
        generator = generator or torch.Generator()
        channels, *sides = shape
        rows, columns = (((n + 2 * padding - 4) // 2 + 2 * padding - 4) // 2 for n in sides)
        self.conv1 = BlockConv(channels, UNITS[0], 5, padding=padding, device="meta")
        self.relu1 = nn.ReLU()
        self.conv2 = BlockConv(UNITS[0], UNITS[1], 5, padding=padding, device="meta")
        self.relu2 = nn.ReLU()
        self.fc1 = nn.Linear(UNITS[1] * rows * columns, UNITS[2], device="meta")
        self.fc2 = nn.Linear(UNITS[2], classes, device="meta")
        self.to_empty(device="cpu")
        for layer in (self.conv1, self.conv2, self.fc1, self.fc2):
            bound = layer.weight[0].numel() ** -0.5
            for parameter in layer.parameters():
                nn.init.uniform_(parameter, -bound, bound, generator=generator)
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("spread", torch.ones(channels, 1, 1))

    def set_scaling(self, images: Tensor, scaling: Scaling) -> None:
        """Choose the standardisation, given the uint8 training images."""
        for channel, plane in enumerate(images.unbind(1)):
            share = plane.flatten().bincount(minlength=256).cpu().double() / plane.numel()
            values = torch.arange(256).double() / 255
            mean = float(share @ values)
            spread = float(share @ (values - mean) ** 2) ** 0.5
            if scaling == "within":
                spread = float(plane.flatten(1).float().std(dim=1).mean()) / 255
            fixed = {"half": (0.5, 0.5), "unit": (0.0, 1.0)}
            self.mean[channel], self.spread[channel] = fixed.get(scaling, (mean, spread or 1.0))

    def standardise(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.spread

    def first(self, images: Tensor) -> Tensor:
        """Return the first layer's responses."""
        responses: Tensor = self.relu1(self.conv1(self.standardise(images)))
        return responses

    def second(self, first: Tensor) -> Tensor:
        """Return the second layer's responses to the first's."""
        responses: Tensor = self.relu2(self.conv2(blocks.max_pool(first)))
        return responses

    def readout(self, second: Tensor) -> Tensor:
        """Return class scores from the second layer's responses."""
        scores: Tensor = self.fc2(self.fc1(blocks.max_pool(second).flatten(1)).relu())
        return scores

    def forward(self, images: Tensor) -> Tensor:
        return self.readout(self.second(self.first(images)))
