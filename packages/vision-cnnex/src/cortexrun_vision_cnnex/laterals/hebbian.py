"""The paper's lateral connections: its equations 2 and 3, and the controls on their weights."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from cortexrun_vision_cnnex.lags import lagged_products

Wiring = Literal["learned", "shuffled", "uniform", "off"]


def pair_counts(rows: int, columns: int, reach: int) -> Tensor:
    """Count the pairs of places in a map at each offset, (2 reach + 1, 2 reach + 1)."""
    distance = torch.arange(-reach, reach + 1, dtype=torch.float64).abs()
    return torch.outer((rows - distance).clamp(min=0), (columns - distance).clamp(min=0))


class HebbianRule:
    """Equation 3 in one streaming pass, pooled over places, for a surround of `size` x `size`."""

    def __init__(self, size: int) -> None:
        self.reach = size // 2
        self.products = self.pairs = self.sums = self.lowest = torch.zeros((), dtype=torch.float64)

    def update(self, responses: Tensor) -> None:
        """Take in a batch of responses (images, channels, rows, columns)."""
        images, _, rows, columns = responses.shape
        products, means = self.moments(responses)
        self.products = self.products + products.cpu().double()
        self.pairs = self.pairs + images * pair_counts(rows, columns, self.reach)
        self.sums = self.sums + rows * columns * means.cpu().double().sum(dim=0)
        self.lowest = self.lowest.minimum(responses.amin().cpu())

    def moments(self, responses: Tensor) -> tuple[Tensor, Tensor]:
        """Return the summed products at each offset, and each map's mean (images, channels)."""
        return lagged_products(responses, self.reach), responses.mean(dim=(2, 3))

    def weights(self) -> Tensor:
        """Return W (onto, from, size, size): <f_j f_k> / (<f_j> <f_k>) - 1.

        It is zero at the centre, where equation 2 has no connection, and for a silent channel.
        """
        means = self.sums / self.pairs[self.reach, self.reach]
        by_chance = torch.outer(means, means)[..., None, None] * self.pairs
        weights = torch.where(by_chance > 0, self.products / by_chance - 1, 0)
        weights[..., self.reach, self.reach] = 0
        return weights.float()


class Modulation(nn.Module):
    """Equation 2: each response times 1 + strength * (the weighted sum of its surround)."""

    weight: Tensor
    strength: Tensor

    def __init__(self, weight: Tensor, strength: Tensor | float = 0.0) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.register_buffer("strength", torch.as_tensor(strength, dtype=weight.dtype).to(weight))

    def drive(self, responses: Tensor) -> Tensor:
        """Return the weighted sum of each unit's surround."""
        return functional.conv2d(responses, self.weight, padding=self.weight.shape[-1] // 2)

    def forward(self, responses: Tensor) -> Tensor:
        drive = self.drive(responses)
        if not responses.is_cpu:  # reading the strength would make the host wait
            return modulate(responses, self.strength * drive, 1.0)
        return modulate(responses, drive, float(self.strength))


def modulate(responses: Tensor, drive: Tensor, strength: float) -> Tensor:
    """Return responses * (1 + strength * drive)."""
    return responses.addcmul(responses, drive, value=strength)


def surround_mask(weight: Tensor) -> Tensor:
    """Mark the weights that join different places."""
    mask = torch.ones_like(weight, dtype=torch.bool)
    mask[..., weight.shape[-2] // 2, weight.shape[-1] // 2] = False
    return mask


def rewired(weight: Tensor, wiring: Wiring, seed: int = 0) -> Tensor:
    """Return a control: the surround's weights dealt out at random, all at their mean, or zero."""
    surround, result = surround_mask(weight), weight.clone()
    if wiring == "shuffled":
        order = torch.randperm(int(surround.sum()), generator=torch.Generator().manual_seed(seed))
        result[surround] = weight[surround][order]
    elif wiring != "learned":
        result[surround] = weight[surround].mean() if wiring == "uniform" else 0
    return result
