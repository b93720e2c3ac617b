"""The context rule's circuit: interneurons that pool neighbouring units and feed back onto them.

Interneurons tile the layer in overlapping windows of places. There are three kinds.

1. Noise interneurons respond to patterns that clean images hardly ever evoke. Their energy tells
   how large an image's noise is, and an image that leaves them quiet passes untouched.
2. Fault interneurons give the error in one afferent, as predicted from the whole window. Where it
   is far larger than the other errors, they cancel the response that it evokes.
3. Pattern interneurons respond to what clean images do evoke. Each is passed in the measure that
   its energy, over the neighbouring windows, stands above the noise.

Noise sizes are variances of an afferent's error, in units of a clean afferent's own variance.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

PRIOR = 0.3  # the share of a pattern's gain that is set by its usual energy, not its present one
HALF_ENGAGED = 0.1  # the noise at which adaptation and normalisation have half of their effect
FAULT_SIZE = 2.0  # an error of this many times the mean size is half cancelled
CROWDING = 3.0  # the weight of nearby errors, above that mean, in raising the limit
TUNING_NOISE = 1.0  # the least noise that engaged laterals assume
SPARSE_SIDE = 14  # about this many windows along each side stand for a whole map
CHUNK_VALUES = 2**20  # of maps at a time, which then stay in a CPU's cache
TINY = 1e-12

SETTINGS = {
    "adaptation": (0.0, 1.0),
    "normalisation": (0.0, 0.5, 1.0),
    "tails": (0.76, 0.0, 1.0),
    "caution": (1.5, 0.75),
    "spared": (0.25, 0.0, 0.5),
    "onset": (0.0, 0.1),
    "strength": (1.0,),
}
"""The values that a search may try for each setting of `Context`, the default first."""


def _mean(x: Tensor) -> Tensor:
    return x.mean(dim=(1, 2, 3), keepdim=True)


def _nearby(x: Tensor) -> Tensor:
    """Average over each window and the eight around it."""
    return functional.avg_pool2d(x, 3, 1, 1, count_include_pad=False)


def sparse_steps(maps: Tensor, window: int) -> tuple[int, int]:
    """Return the rows and columns between the windows that stand for a whole map."""
    rows, columns = (max((window + 1) // 2, round(int(n) / SPARSE_SIDE)) for n in maps.shape[2:])
    return rows, columns


class Context(nn.Module):
    """Laterals for a layer's output (images, channels, rows, columns), best before its ReLU."""

    # Weights from the units of a window, (interneurons, channels, window, window):
    noise_weight: Tensor
    fault_weight: Tensor  # for each afferent at the window's centre, by channel, row and column
    weight: Tensor  # onto the pattern interneurons
    feedback: Tensor  # from them, back onto the window
    # The layer's own connections, which tell what a faulty afferent evokes:
    filters: Tensor  # (channels, afferent channels, rows, columns)
    stride: Tensor  # (2,)
    # What clean images evoke:
    mean: Tensor  # (channels, 1, 1)
    steadiness: Tensor  # (channels, 1, 1), 1 if a channel's mean is the same in every image
    energies: Tensor  # (patterns, 1, 1)
    other_energy: Tensor  # that of the mean pattern among those that have no interneuron
    quiet: Tensor  # the energy that the noise interneurons seldom exceed
    usual_error: Tensor  # the size of response that the fault interneurons seldom exceed
    # Settings:
    adaptation: Tensor  # how far the steady channels' means return to their usual values, 0 to 1
    normalisation: Tensor  # how far the layer's energy does, 0 to 1
    tails: Tensor  # faults are sought if errors' mean size / RMS is below this; Gaussian is 0.8
    caution: Tensor  # the noise that the gains assume, over the noise that is measured
    spared: Tensor  # the share of every pattern that passes whatever the noise
    onset: Tensor  # noise up to this size is ignored
    strength: Tensor  # the share of the correction that is applied, 0 to 1

    def __init__(self, **buffers: Tensor) -> None:
        super().__init__()
        for name, value in buffers.items():
            order = torch.channels_last if value.ndim == 4 else torch.contiguous_format  # faster
            self.register_buffer(name, value.clone(memory_format=order))
        self.window = self.weight.shape[-1]
        self.step = (self.window + 1) // 2
        self.afferent_steps: list[int] = self.stride.tolist()

    def forward(self, drive: Tensor, engaged: bool = False) -> Tensor:
        """Return the corrected drive. If `engaged`, even a clean image is taken to be noisy."""
        traced = torch.jit.is_tracing()  # type: ignore[attr-defined]
        recorded = traced or torch.compiler.is_compiling()
        # Skipping work needs a value, which a GPU would wait for and a recording would fix.
        skip = drive.is_cpu and not recorded
        if min(drive.shape[2:]) < self.window or (skip and not self.strength):
            return drive
        least = TUNING_NOISE if engaged else 0.0
        active = self.noise(drive).clamp(min=least) > 0
        share = self.strength * active
        if not skip:
            return drive.lerp(self.corrected(drive, least, skip), share)
        if not share.any():
            return drive
        result = torch.empty_like(drive)  # in the order of memory that the network expects
        count = max(1, CHUNK_VALUES // drive[0].numel())
        for part in (slice(start, start + count) for start in range(0, len(drive), count)):
            x = drive[part]
            if share[part].any():
                x = x.contiguous(memory_format=torch.channels_last)
                x = x.lerp(self.corrected(x, least, skip), share[part])
            result[part] = x
        return result

    def sampled(self, drive: Tensor, weight: Tensor) -> Tensor:
        """Return some interneurons' responses, in the few windows that stand for the map."""
        resting = (weight * self.mean).sum(dim=(1, 2, 3))
        steps = sparse_steps(drive, self.window)
        return functional.conv2d(drive, weight, -resting, steps)

    def surprise(self, drive: Tensor) -> Tensor:
        """Return the energy of the noise interneurons, (images, 1, 1, 1)."""
        return _mean(self.sampled(drive, self.noise_weight).square())

    def noise(self, drive: Tensor) -> Tensor:
        """Return the size of each image's noise, (images, 1, 1, 1). It is 0 for a clean image."""
        return (self.surprise(drive) - self.quiet - self.onset).clamp(min=0)

    def corrected(self, drive: Tensor, least_noise: float, skip: bool) -> Tensor:
        """Return the estimate of the clean drive."""
        noise = self.noise(drive).clamp(min=least_noise)
        engagement = noise / (noise + HALF_ENGAGED)
        below, beside = ((int(n) - self.window) % self.step for n in drive.shape[2:])
        tiled = drive[..., : drive.shape[2] - below, : drive.shape[3] - beside]
        tiled = self._without_faults(tiled, noise, skip)
        estimate = self._patterns(tiled, self.noise(tiled).clamp(min=least_noise), engagement)
        if not below and not beside:
            return estimate
        # Places that no window holds lean towards their neighbours' estimates.
        held = functional.pad(torch.ones_like(estimate[:1, :1]), (0, beside, 0, below))
        estimate = functional.pad(estimate, (0, beside, 0, below), mode="replicate")
        return drive.lerp(estimate, held.maximum(engagement))

    def _patterns(self, drive: Tensor, noise: Tensor, engagement: Tensor) -> Tensor:
        """Return the drive rebuilt from its patterns, each passed as far as it is above noise."""
        noise = self.caution * noise + TINY
        drift = drive.mean(dim=(2, 3), keepdim=True) - self.mean
        x = drive - (self.mean + self.adaptation * engagement * self.steadiness * drift)

        patterns = functional.conv2d(x, self.weight, stride=self.step)
        energy = _nearby(patterns.square())
        present = 1 - noise / energy.clamp(min=noise)
        gains = present.lerp(self.energies / (self.energies + noise), PRIOR)
        others = self.other_energy / (self.other_energy + noise)  # the gain of all other patterns
        # Pretrained networks do better with a little noise left in than with all texture gone.
        gains, others = (self.spared + (1 - self.spared) * g for g in (gains, others))
        passed = patterns * gains

        shortfall = (self.energies.mean() + TINY) / (_mean(passed.square()) + TINY)
        gain = shortfall.clamp(max=100) ** (0.5 * self.normalisation * engagement)
        returned = gain * passed.addcmul(patterns, -others)
        returned = functional.conv_transpose2d(returned, self.feedback, stride=self.step)
        windows = functional.conv_transpose2d(  # how many hold each place
            torch.ones_like(patterns[:1, :1]),
            torch.ones_like(self.weight[:1, :1]),
            stride=self.step,
        )
        return self.mean.addcmul(returned, 1 / windows).addcmul_(x, gain * others)

    def _without_faults(self, drive: Tensor, noise: Tensor, skip: bool) -> Tensor:
        """Return the drive less the responses to afferents that are far out of line."""
        errors = self.sampled(drive, self.fault_weight)
        size = _mean(errors.abs())
        share = ((self.tails - size / (_mean(errors.square()) + TINY).sqrt()) / 0.04).clamp(0, 1)
        if skip and not share.any():
            return drive
        resting = (self.fault_weight * self.mean).sum(dim=(1, 2, 3))
        errors = functional.conv2d(drive, self.fault_weight, -resting, self.step)
        # Where errors crowd together they are texture, or noise that follows the image: no faults.
        crowding = (_nearby(errors.abs().mean(dim=1, keepdim=True)) - size).relu()
        limit = (FAULT_SIZE * (size + CROWDING * crowding)).maximum(self.usual_error) + TINY
        faults = errors * (2 * errors.abs() / limit - 1.5).clamp(0, 1)
        most = (2 * noise / (_mean(faults.square()) + TINY)).clamp(max=1)  # the noise bounds them
        return drive - self._evoked(share * most * faults)

    def _evoked(self, faults: Tensor) -> Tensor:
        """Return the maps that errors evoke, given as the fault interneurons are laid out."""
        cell = [self.step * stride for stride in self.afferent_steps]
        by_afferent = faults.unflatten(1, (-1, *cell)).permute(0, 1, 4, 2, 5, 3)
        errors = by_afferent.flatten(4, 5).flatten(2, 3)
        margins: list[int] = []
        for side, stride in zip(self.filters.shape[2:], self.afferent_steps, strict=True):
            spare = side + stride * (self.window - 1 - self.step)
            margins[:0] = spare // 2, spare - spare // 2
        errors = functional.pad(errors, margins).contiguous(memory_format=torch.channels_last)
        return functional.conv2d(errors, self.filters, stride=self.afferent_steps)
