"""Learning the context rule's weights from the covariance of responses to clean images.

Units that share afferents err together, so their agreement is no evidence. A window's responses are
therefore first put in coordinates in which independent errors in the afferents stay independent
and of equal size. Every interneuron is solved from the clean covariance in those coordinates.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cortexrun import InputError
from cortexrun_vision_cnnex.laterals.context import SETTINGS, TINY, Context, sparse_steps
from cortexrun_vision_cnnex.laterals.hebbian import Wiring

WEAKEST = 3e-3  # afferent patterns to which the layer responds less than this are left out
ROUNDING = 1e-3  # noise interneurons tolerate errors in the units of this share of their variance
NOISE_INTERNEURONS = 16
LEAST_PATTERN = 0.1  # patterns of less energy get no interneuron
LEAST_NOISE = 0.003  # smaller noise is never corrected
FAULT_NOISE = 0.7  # the noise in the other afferents that a fault interneuron allows for
DRIFT = 0.3  # the expected drift of a channel's mean, as a share of the channel's variance
UNFILTERED = 6e4  # an energy at which patterns pass whatever the noise; float16 holds it
MOST_AFFERENTS = 5000  # in a window; with more, each unit is taken to err on its own


class ContextRule:
    """Learns `Context` for one layer from a streaming pass over clean responses."""

    def __init__(self, window: int, layer: nn.Module, drive: Tensor) -> None:
        """`window` is in places, and `drive` is a first batch of the layer's output."""
        self.window, self.channels = window, drive.shape[1]
        self.filters, self.stride = afferent_filters(layer, self.channels, window)
        self.sides = [
            side + stride * (window - 1)
            for side, stride in zip(self.filters.shape[2:], self.stride, strict=True)
        ]
        shape = (self.filters.shape[1], *self.sides)
        impulses = torch.eye(shape[0] * shape[1] * shape[2]).view(-1, *shape)
        evoked = functional.conv2d(impulses, self.filters, stride=self.stride).flatten(1)
        units, gains, afferents = torch.linalg.svd(evoked.T.double(), full_matrices=False)
        kept = gains > WEAKEST * gains[0]
        self.gains, self.afferents = gains[kept], afferents[kept].unflatten(1, shape)
        self.whitener, self.unwhitener = units[:, kept] / self.gains, units[:, kept] * self.gains

        self.origin = drive.mean(dim=(0, 2, 3))[:, None, None]  # so that sums of squares are small
        zero = torch.zeros((), dtype=torch.float64)
        self.sums = self.products = self.means = self.mean_squares = self.squares = zero
        self.windows = self.images = 0

    def update(self, drive: Tensor) -> None:
        """Take in a batch (images, channels, rows, columns)."""
        if min(drive.shape[2:]) < self.window:
            raise InputError(
                f"Some images give maps of only {tuple(drive.shape[2:])}, too small for a surround "
                f"of size {2 * self.window - 1}. Leave them out, or give a smaller size."
            )
        x = drive - self.origin
        down, across = sparse_steps(x, self.window)
        windows = x.unfold(2, self.window, down).unfold(3, self.window, across)
        windows = windows.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(0, 2)
        whitened = windows @ self.whitener.to(x)
        means = x.mean(dim=(2, 3)).cpu().double()
        self.sums = self.sums + whitened.sum(dim=0).cpu().double()
        self.products = self.products + (whitened.T @ whitened).cpu().double()
        self.means, self.mean_squares = (
            self.means + means.sum(0),
            self.mean_squares + means.square().sum(0),
        )
        self.squares = self.squares + x.square().mean(dim=(2, 3)).sum(dim=0).cpu().double()
        self.windows, self.images = self.windows + len(windows), self.images + len(x)

    def build(self, sample: list[Tensor], wiring: Wiring = "learned", seed: int = 0) -> Context:
        """Solve for the weights, and set the thresholds on `sample`, batches of clean drives."""
        centre = self.sums / self.windows
        covariance = self.products / self.windows - torch.outer(centre, centre)
        unit = covariance.diag().mean().clamp(min=TINY).sqrt()  # a clean afferent's spread
        energies, patterns = torch.linalg.eigh(covariance / unit**2)
        energies, patterns = energies.clamp(min=0).flip(0), patterns.flip(1)
        quietest = self._quietest(energies, patterns)
        energies, patterns = _rewired(energies, patterns, wiring, seed)
        count = min(len(energies), 16 * max(1, round(int((energies > LEAST_PATTERN).sum()) / 16)))

        def over_window(basis: Tensor, columns: Tensor) -> Tensor:
            return (basis @ columns).T.reshape(-1, self.channels, self.window, self.window)

        mean = self.means / self.images
        between = (self.mean_squares / self.images - mean**2).clamp(min=0)
        drift = DRIFT * (self.squares / self.images - mean**2).clamp(min=0) + TINY
        connected = wiring != "off"
        others = energies[count:].sum() / max(1, len(energies) - count)
        learned = {
            "noise_weight": over_window(self.whitener / unit, quietest),
            "fault_weight": over_window(
                self.whitener / unit, connected * self._faults(energies, patterns)
            ),
            "weight": over_window(self.whitener / unit, patterns[:, :count]),
            "feedback": over_window(self.unwhitener * unit, connected * patterns[:, :count]),
            "filters": self.filters * unit,
            "mean": self.origin.cpu() + mean[:, None, None],
            "steadiness": (drift / (drift + between))[:, None, None],
            "energies": energies[:count, None, None],
            "other_energy": others if connected else torch.tensor(UNFILTERED),
            "quiet": torch.zeros(()),
            "usual_error": torch.zeros(()),
        } | {name: torch.tensor(values[0]) for name, values in SETTINGS.items()}
        context = Context(stride=torch.tensor(self.stride), **learned).to(sample[0])

        _set_thresholds(context, sample)
        return context

    def _quietest(self, energies: Tensor, patterns: Tensor) -> Tensor:
        """Return the patterns that best tell noise from clean images, as columns.

        Patterns that never occur at all, such as colour in grey images, are passed over, since
        the noise may lack them too.
        """
        count = max(1, int((energies > 1e-6).sum()))
        energies, patterns = energies[:count], patterns[:, :count]
        unit_variance = (self.unwhitener @ patterns).square().mean(dim=0) @ energies
        rounding = ROUNDING * unit_variance * (patterns.T / self.gains**2) @ patterns
        quietest: Tensor = patterns @ torch.linalg.eigh(energies.diag() + rounding)[1]
        return quietest[:, : max(1, min(NOISE_INTERNEURONS, count // 4))]

    def _faults(self, energies: Tensor, patterns: Tensor) -> Tensor:
        """Return the least-squares estimate of each central afferent's error, as columns."""
        central = self.afferents
        for axis, (side, stride) in enumerate(zip(self.sides, self.stride, strict=True)):
            cell = (self.window + 1) // 2 * stride
            central = central.narrow(2 + axis, (side - cell) // 2, cell)
        evoked = central.flatten(1)
        weighted = (patterns / (energies + FAULT_NOISE)) @ (patterns.T @ evoked)
        # Afferents that the layer tells apart poorly would each claim the whole of one error.
        distinct = evoked.square().sum(dim=0)
        return weighted * distinct / ((weighted * evoked).sum(dim=0) + TINY)


def _set_thresholds(context: Context, sample: list[Tensor]) -> None:
    """Measure how strongly clean drives excite the noise and fault interneurons."""
    surprises = torch.cat([context.surprise(x).flatten().cpu() for x in sample])
    errors = torch.cat([context.sampled(x, context.fault_weight).flatten().cpu() for x in sample])
    context.quiet.fill_(2 * float(surprises.quantile(0.9)) + LEAST_NOISE)
    context.usual_error.fill_(float(np.quantile(errors.abs().numpy(), 0.99)))


def _rewired(
    energies: Tensor, patterns: Tensor, wiring: Wiring, seed: int
) -> tuple[Tensor, Tensor]:
    """Return a control: each pattern's weights dealt out at random, or all patterns alike."""
    if wiring == "shuffled":
        order = torch.randperm(len(patterns), generator=torch.Generator().manual_seed(seed))
        return energies, patterns[order]
    if wiring == "uniform":
        return torch.ones_like(energies), torch.eye(len(patterns)).to(patterns)
    return energies, patterns


def afferent_filters(layer: nn.Module, channels: int, window: int) -> tuple[Tensor, list[int]]:
    """Return a convolution's filters (channels, afferent channels, rows, columns), and its stride.

    They are measured as gradients, which allows for groups, dilation and reparametrised weights.
    In any other layer, each unit is taken to have one afferent of its own.
    """
    own = torch.eye(channels)[..., None, None], [1, 1]
    if not isinstance(layer, nn.Conv2d) or layer.out_channels != channels:
        return own
    stride = list(layer.stride)
    spans = [
        max((side - 1) * dilation + 1, step)
        for side, dilation, step in zip(layer.kernel_size, layer.dilation, stride, strict=True)
    ]
    sides = [span + step * (window - 1) for span, step in zip(spans, stride, strict=True)]
    if layer.in_channels * sides[0] * sides[1] > MOST_AFFERENTS:
        return own
    with torch.enable_grad():
        shape = (channels, layer.in_channels, 3 * spans[0], 3 * spans[1])
        blank = layer.weight.new_zeros(shape, requires_grad=True)
        maps = layer.forward(blank)
        central = maps[..., maps.shape[2] // 2, maps.shape[3] // 2]
        filters = torch.autograd.grad(central.diagonal().sum(), blank)[0].cpu().float()
    if not filters.any():
        return own
    for axis, span in enumerate(spans):
        first = int(filters.movedim(2 + axis, 0).flatten(1).any(dim=1).nonzero()[0])
        filters = filters.narrow(2 + axis, min(first, 2 * span), span)
    return filters.contiguous(), stride
