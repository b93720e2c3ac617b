"""The context rule's laterals in files of release 0.2.0. They are loaded, and no longer learned.

Each unit's drive is predicted linearly from its surround. The prediction, normalised, replaces the
drive as far as it fails by more than it does on clean images.
"""

from torch import Tensor, nn
from torch.nn import functional


def _energy(x: Tensor) -> Tensor:
    return x.square().mean(dim=(1, 2, 3), keepdim=True)


class LinearContext(nn.Module):
    """Laterals for a layer's output (images, channels, rows, columns)."""

    weight: Tensor  # (onto, from, size, size); empty in the control without laterals
    mean: Tensor  # (channels, 1, 1), over clean images
    adaptation: Tensor  # (channels, 1, 1), the share of a mean's deviation that is removed
    energy: Tensor  # the mean square of clean, adapted drives
    whitener: Tensor  # (channels, channels, 1, 1), of clean prediction errors
    threshold: Tensor  # the surprise at which blending starts; it is complete at twice this
    saturation: Tensor
    strength: Tensor

    def __init__(self, **buffers: Tensor) -> None:
        super().__init__()
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def forward(self, drive: Tensor, engaged: bool = False) -> Tensor:
        """`engaged` blends the prediction in whatever the surprise."""
        adapted = drive - self.mean.lerp(drive.mean(dim=(2, 3), keepdim=True), self.adaptation)
        predicted = error = adapted
        if self.weight.numel():
            predicted = functional.conv2d(adapted, self.weight, padding=self.weight.shape[-1] // 2)
            error = adapted - predicted
        floor = self.saturation * self.energy + 1e-6 * self.energy + 1e-20
        gain = ((self.energy + floor) / (_energy(predicted) + floor)).sqrt()
        share = self.strength.expand_as(gain)
        if not engaged:
            gated = self.threshold > 0  # left as a tensor, so that the host never waits for it
            surprise = _energy(functional.conv2d(error, self.whitener))
            excess = surprise / self.threshold.where(gated, 1) - 1
            share = share * excess.clamp(0, 1).where(gated, 1)
        return (drive * (1 - share)).addcmul_(predicted, share * gain).add_(share * self.mean)
