"""The paper's laterals with their sums taken by the CPU kernels, for the paper's own network."""

from torch import Tensor

from cortexrun_vision_cnnex.kernels import blocks
from cortexrun_vision_cnnex.laterals.hebbian import HebbianRule, Modulation, rewired


class FastHebbianRule(HebbianRule):
    """Equation 3, faster on blocks."""

    def moments(self, responses: Tensor) -> tuple[Tensor, Tensor]:
        return blocks.lagged_products(responses, self.reach), blocks.map_mean(responses).flatten(1)


class FastModulation(Modulation):
    """Equation 2, faster on blocks."""

    def drive(self, responses: Tensor) -> Tensor:
        return blocks.conv2d(responses, self.weight, pad=self.weight.shape[-1] // 2)


class UniformModulation(Modulation):
    """The control in which every connection has the learned weights' mean."""

    def __init__(self, weight: Tensor, strength: Tensor | float = 0.0) -> None:
        super().__init__(rewired(weight, "uniform"), strength)

    def drive(self, responses: Tensor) -> Tensor:
        pooled = responses.permute(2, 3, 1, 0).sum(dim=2, keepdim=True).permute(3, 2, 0, 1)
        return blocks.conv2d(pooled, self.weight[:1, :1], pad=self.weight.shape[-1] // 2)
