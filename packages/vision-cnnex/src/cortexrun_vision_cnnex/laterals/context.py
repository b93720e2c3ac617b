"""The lateral connections of cnnex-plus: prediction from context, normalisation and surprise.

1. Adaptation brings each channel's mean over the image back towards its usual value.
2. Lateral connections replace each unit's drive with its prediction from the neighbourhood.
3. Divisive normalisation, pooled over the layer, restores the usual contrast.
4. All this is blended in only as far as the predictions fail by more than is usual.

Everything is solved from the covariance of responses to clean, unlabelled images.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from cortexrun_vision_cnnex.kernels import blocks
from cortexrun_vision_cnnex.laterals.hebbian import Wiring, pair_counts, rewired

DRIFT = 0.3  # the expected drift of a channel's mean, as a share of the channel's variance
PRIVATE = 0.02  # the share of a unit's unreliability that it does not share with its neighbours
TINY = 1e-20


@dataclass(frozen=True)
class ContextSettings:
    """What a search on validation images may change."""

    ridge: float = 1.5
    """How unreliable the responses are taken to be, relative to their variance."""
    saturation: float = 1.0
    """The normalisation's semi-saturation, relative to the usual energy. 0 restores it fully."""
    strength: float = 1.0
    """The most of the prediction that is blended in, 0 to 1."""
    familiar: float = 0.9
    """The share of clean images that pass unchanged. At 0 the laterals are always on."""


CHOICES = {
    "saturation": (0.0, 1.0),
    "ridge": (1.5, 4.0),
    "strength": (0.0, 0.25, 1.0),
    "familiar": (0.0, 0.9),
}


def _energy(x: Tensor) -> Tensor:
    return x.square().mean(dim=(1, 2, 3), keepdim=True)


class Context(nn.Module):
    """Laterals for a layer's output (images, channels, rows, columns), best before its ReLU."""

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

    def predict(self, drive: Tensor) -> tuple[Tensor, Tensor]:
        """Return the prediction of the adapted drive, and its error."""
        adapted = drive - blocks.as_block(self.mean.lerp(blocks.map_mean(drive), self.adaptation))
        if not self.weight.numel():
            return adapted, adapted
        predicted = blocks.conv2d(adapted, self.weight, pad=self.weight.shape[-1] // 2)
        return predicted, adapted - predicted

    def surprise(self, error: Tensor) -> Tensor:
        """Return each image's whitened error, (images, 1, 1, 1). Clean images average 1."""
        return _energy(blocks.conv2d(error, self.whitener))

    def forward(self, drive: Tensor, engaged: bool = False) -> Tensor:
        """`engaged` blends the prediction in whatever the surprise."""
        predicted, error = self.predict(drive)
        floor = self.saturation * self.energy + 1e-6 * self.energy + TINY
        gain = ((self.energy + floor) / (_energy(predicted) + floor)).sqrt()
        share = self.strength.expand_as(gain)
        if not engaged:
            gated = self.threshold > 0  # left as a tensor, so that the host never waits for it
            excess = self.surprise(error) / self.threshold.where(gated, 1) - 1
            share = share * excess.clamp(0, 1).where(gated, 1)
        restored = blocks.as_block(share * self.mean)
        # Each term leads with a whole map, so that the result keeps the order of its memory.
        return (drive * (1 - share)).addcmul_(predicted, share * gain).add_(restored)


class ContextRule:
    """Learns `Context` for one layer from a streaming pass over clean responses."""

    def __init__(self, size: int, layer: nn.Module) -> None:
        self.reach = size // 2
        self.overlap = afferent_overlap(layer, 2 * self.reach)
        zero = torch.zeros((), dtype=torch.float64)
        self.products = self.pairs = self.means = self.mean_products = zero
        self.images = 0

    def update(self, drive: Tensor) -> None:
        """Take in a batch (images, channels, rows, columns)."""
        means = blocks.map_mean(drive)
        within = blocks.lagged_products(drive - means, 2 * self.reach)
        self.products = self.products + within.cpu().double()
        self.pairs = self.pairs + len(drive) * pair_counts(
            drive.shape[2], drive.shape[3], 2 * self.reach
        )
        flat = means.flatten(1).cpu().double()
        self.means, self.mean_products = (
            self.means + flat.sum(0),
            self.mean_products + flat.T @ flat,
        )
        self.images += len(drive)

    def build(
        self,
        settings: ContextSettings,
        sample: list[Tensor],
        wiring: Wiring = "learned",
        seed: int = 0,
    ) -> Context:
        """Solve for the weights, and set the threshold on `sample`, batches of clean drives."""
        centre = 2 * self.reach
        places = self.pairs[centre, centre]  # one divisor for all offsets keeps it semidefinite
        mean = self.means / self.images
        between = self.mean_products / self.images - torch.outer(mean, mean)
        varying = between.diag().clamp(min=0)
        variance = varying + self.products[..., centre, centre].diag() / places
        kept = varying / (varying + DRIFT * variance + TINY)
        between = between * torch.outer(kept, kept)
        covariance = (self.products + between[..., None, None] * self.pairs) / places

        weight = torch.empty(0)
        if wiring != "off":
            weight = rewired(self._solve(covariance, settings.ridge), wiring, seed)
        context = Context(
            weight=weight,
            mean=mean[:, None, None],
            adaptation=1 - kept[:, None, None],
            energy=covariance[..., centre, centre].diag().mean(),
            whitener=torch.empty(0),
            threshold=torch.zeros(()),
            saturation=torch.tensor(settings.saturation),
            strength=torch.tensor(settings.strength),
        ).to(sample[0])
        _calibrate(context, sample, settings.familiar)
        return context

    def _solve(self, covariance: Tensor, ridge: float) -> Tensor:
        """Return the least-squares predictor of a unit from its unreliable neighbourhood."""
        channels, size = len(covariance), 2 * self.reach + 1
        signal = _neighbourhood_matrix(covariance)
        unreliability = torch.eye(len(signal), dtype=torch.float64)
        if self.overlap is not None:
            unreliability = PRIVATE * unreliability + _neighbourhood_matrix(self.overlap)
        system = signal + (ridge * signal.diag().mean() + TINY) * unreliability
        targets = signal.view(-1, channels, size, size)[..., self.reach, self.reach]
        weight: Tensor = torch.linalg.solve(system, targets)
        return weight.T.reshape(channels, channels, size, size)


def afferent_overlap(layer: nn.Module, reach: int) -> Tensor | None:
    """Return how much input two units of a convolution share, at each offset, or else None.

    Units that share input err together, so their agreement is no evidence. The result is laid
    out as `lagged_products`, and a unit's overlap with itself is 1 on average.
    """
    if not isinstance(layer, nn.Conv2d) or layer.groups != 1:
        return None
    filters = layer.weight.detach().cpu().double()
    down, across = (reach * step for step in layer.stride)
    spread = filters.new_zeros(
        *filters.shape[:2],
        *((n - 1) * d + 1 for n, d in zip(layer.kernel_size, layer.dilation, strict=True)),
    )
    spread[..., :: layer.dilation[0], :: layer.dilation[1]] = filters
    overlap = functional.conv2d(spread, spread, padding=(down, across), stride=layer.stride)
    return overlap / (overlap[..., reach, reach].diag().mean() + TINY)


def _neighbourhood_matrix(lagged: Tensor) -> Tensor:
    """Turn (j, k, offset, offset) into the matrix over all pairs of units in a neighbourhood."""
    size = lagged.shape[-1] // 2 + 1
    offset = torch.arange(size) - torch.arange(size)[:, None] + size - 1
    pairs = lagged[:, :, offset[:, None, :, None], offset[None, :, None, :]]
    return pairs.permute(0, 2, 3, 1, 4, 5).reshape(len(lagged) * size**2, -1)


def _calibrate(context: Context, sample: list[Tensor], familiar: float) -> None:
    errors = [context.predict(drive)[1] for drive in sample]
    scatter = torch.stack([blocks.lagged_products(e, 0)[..., 0, 0] for e in errors]).sum(dim=0)
    variances, axes = torch.linalg.eigh(scatter.double() / sum(e[:, 0].numel() for e in errors))
    whitener = axes / (variances.clamp(min=0) + 1e-3 * variances.mean() + TINY).sqrt()
    context.whitener = whitener.T[..., None, None].to(context.mean).contiguous()
    if familiar > 0:
        surprises = torch.cat([context.surprise(e) for e in errors])
        context.threshold = surprises.double().quantile(familiar).to(context.mean)
