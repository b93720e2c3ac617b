"""Ways of spoiling images. Each acts on pixels in [0, 1], before any standardisation.

Random numbers come from the host, so that a seed gives the same noise on every device.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Generator, Tensor
from torch.nn import functional

from cortexrun import InputError


def _uniform(images: Tensor, generator: Generator) -> Tensor:
    return torch.rand(images.shape, generator=generator).to(images.device)


def _normal(images: Tensor, generator: Generator) -> Tensor:
    return torch.randn(images.shape, generator=generator).to(images.device)


def gaussian(images: Tensor, level: float, generator: Generator) -> Tensor:
    """Add white Gaussian noise whose standard deviation is `level`."""
    return images + level * _normal(images, generator)


def salt_and_pepper(images: Tensor, level: float, generator: Generator) -> Tensor:
    """Set a share `level` of the values to black or white, each colour channel on its own."""
    draw = _uniform(images, generator)
    return torch.where(draw < level, (draw < level / 2).float(), images)


def impulse(images: Tensor, level: float, generator: Generator) -> Tensor:
    """Replace a share `level` of the values with uniform random ones."""
    return torch.where(_uniform(images, generator) < level, _uniform(images, generator), images)


def speckle(images: Tensor, level: float, generator: Generator) -> Tensor:
    """Multiply by white Gaussian noise of mean 1 and standard deviation `level`."""
    return images * gaussian(torch.ones_like(images), level, generator)


def blur(images: Tensor, level: float, generator: Generator) -> Tensor:
    """Blur with a Gaussian whose standard deviation is `level` pixels."""
    reach = max(1, round(3 * level))
    taps = (torch.arange(-reach, reach + 1) / max(level, 1e-3)).square().mul(-0.5).softmax(dim=0)
    planes = functional.pad(images.flatten(0, 1)[:, None], [reach] * 4, mode="replicate")
    return functional.conv2d(planes, taps.outer(taps)[None, None].to(images)).view(images.shape)


def blotches(images: Tensor, level: float, generator: Generator) -> Tensor:
    """Add Gaussian noise of standard deviation `level`, correlated over about two pixels."""
    smooth = blur(_normal(images, generator), 1.0, generator)
    return images + level * smooth / smooth.std()


def occlusion(images: Tensor, level: float, generator: Generator) -> Tensor:
    """Cover a share `level` of each image with one rectangle of the image's mean colour."""
    inside = []
    for side in images.shape[2:]:
        length = round(side * level**0.5)
        start = torch.randint(side - length + 1, (len(images), 1), generator=generator)
        inside.append((torch.arange(side) >= start) & (torch.arange(side) < start + length))
    covered = inside[0][:, None, :, None] & inside[1][:, None, None, :]
    return torch.where(covered.to(images.device), images.mean(dim=(2, 3), keepdim=True), images)


def contrast(images: Tensor, level: float, generator: Generator) -> Tensor:
    """Take away a share `level` of the contrast about each image's mean colour."""
    return images.lerp(images.mean(dim=(2, 3), keepdim=True), level)


KINDS: dict[str, Callable[[Tensor, float, Generator], Tensor]] = {
    "awgn": gaussian,
    "spn": salt_and_pepper,
    "impulse": impulse,
    "speckle": speckle,
    "blotches": blotches,
    "occlusion": occlusion,
    "blur": blur,
    "contrast": contrast,
}


def corrupt(
    images: Tensor,
    kind: str,
    level: float,
    seed: int = 0,
    *,
    mean: Sequence[float] | float | None = None,
    std: Sequence[float] | float | None = None,
) -> Tensor:
    """Spoil images (n, channels, rows, columns), clipped to the range of a pixel.

    Images are uint8 or floats in [0, 1], and come back as they went in. For images that are
    already normalised, give the `mean` and `std` that were used: `level` stays in pixel units.
    The same arguments always give the same images.
    """
    if kind == "none":
        return images
    if kind not in KINDS:
        raise InputError(f"There is no noise called {kind!r}. Choose from {', '.join(KINDS)}.")
    most = 1 if kind in ("spn", "impulse", "occlusion", "contrast") else 100
    if not 0 <= level <= most:
        raise InputError(f"The level of {kind} is {level}. Give a number from 0 to {most}.")
    if not isinstance(images, Tensor):
        raise InputError(f"The images are a {type(images).__name__}. Give a torch tensor.")
    if mean is not None or std is not None:
        return _corrupt_normalised(images, kind, level, seed, mean, std)
    floats = images.is_floating_point()
    in_range = 0 <= images.min() <= images.max() <= 1 if floats else images.dtype == torch.uint8
    if images.ndim != 4 or not in_range:
        raise InputError(
            "Noise is in pixel units. Give (images, channels, rows, columns) as uint8 or in "
            "[0, 1]. If they are normalised, give the mean= and std= that were used."
        )
    generator = torch.Generator().manual_seed(seed)
    result = torch.empty_like(images)
    for clean, out in zip(images.split(128), result.split(128), strict=True):
        if floats:
            out.copy_(KINDS[kind](clean.float(), level, generator).clamp_(0, 1))
        else:
            out.copy_(KINDS[kind](clean / 255, level, generator).clamp_(0, 1).mul_(255).round_())
    return result


def _corrupt_normalised(
    images: Tensor, kind: str, level: float, seed: int, mean: Any, std: Any
) -> Tensor:
    refusal = InputError(
        f"mean={mean} and std={std} do not turn these images back into pixels in [0, 1]. Give both "
        "as they were used to normalise such pixels: one number, or one for each channel."
    )
    if mean is None or std is None or images.ndim != 4 or not images.is_floating_point():
        raise refusal
    centre, spread = (
        torch.as_tensor(x).float().view(-1, 1, 1).to(images.device) for x in (mean, std)
    )
    if {len(centre), len(spread)} - {1, images.shape[1]} or not (spread > 0).all():
        raise refusal
    pixels = images * spread + centre
    if not -0.01 <= pixels.min() <= pixels.max() <= 1.01:  # 16 bits round this far
        raise refusal
    return ((corrupt(pixels.clamp(0, 1), kind, level, seed) - centre) / spread).to(images.dtype)


def corrupt_in_range(images: Tensor, conditions: Sequence[tuple[str, float]], seed: int) -> Tensor:
    """Spoil images in unknown units, taking each channel's own range for black to white."""
    if not images.is_floating_point():
        return corrupt_in_turn(images, conditions, seed)
    dtype, images = images.dtype, images.float()
    low, high = images.amin((0, 2, 3), keepdim=True), images.amax((0, 2, 3), keepdim=True)
    span = torch.where(high > low, high - low, 1)
    spoilt = corrupt_in_turn((images - low) / span, conditions, seed)
    return (low + (high - low) * spoilt).to(dtype)


def corrupt_in_turn(images: Tensor, conditions: Sequence[tuple[str, float]], seed: int) -> Tensor:
    """Give the images the conditions in turn, one each."""
    result, step = images.clone(), len(conditions)
    for index, condition in enumerate(conditions[: len(images)]):
        result[index::step] = corrupt(images[index::step], *condition, seed + index)
    return result


def median_filter(images: Tensor, size: int) -> Tensor:
    """Filter uint8 images over `size` x `size` windows, repeating the pixels at their edges."""
    return torch.cat([_median(part, size) for part in images.split(64)])


def _median(images: Tensor, size: int) -> Tensor:
    rows, columns = images.shape[2:]
    padded = (
        functional.pad(images, [size // 2] * 4, mode="replicate").permute(2, 3, 1, 0).contiguous()
    )
    values = [padded[y : y + rows, x : x + columns] for y in range(size) for x in range(size)]
    # Neither the least nor the greatest of just over half of the values can be their median.
    working, waiting = values[: len(values) // 2 + 2], values[len(values) // 2 + 2 :]
    while len(working) > 1:
        for i in range(len(working) - 1):
            a, b = working[i : i + 2]
            working[i : i + 2] = a.minimum(b), a.maximum(b)
        working.pop()
        for i in range(len(working) - 1):
            a, b = working[i : i + 2]
            working[i : i + 2] = a.maximum(b), a.minimum(b)
        working[-1:] = [waiting.pop()] if waiting else []
    return working[0].permute(3, 2, 0, 1).contiguous()
