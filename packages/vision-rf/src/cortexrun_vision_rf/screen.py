"""Showing images to a run or to a network."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from cortexrun import Dataset, InputError
from cortexrun.arrays import require_finite
from cortexrun.lazy import np, torch
from cortexrun.toolkit import Presentation, Receptors, as_numpy
from cortexrun_vision_rf.datasets import Images


def as_images(stimuli: Any) -> np.ndarray:
    """Return one image or a stack, grey or in colour, as float32 (images, channels, rows, columns).

    Integers are divided by the largest value of 8 bits, or if they pass that of 16.
    """
    if isinstance(stimuli, list | tuple) and len({np.shape(x) for x in stimuli}) != 1:
        raise InputError("Give one or more images of one size at a time.")
    images = as_numpy(stimuli)
    if images.ndim not in (2, 3, 4) or not images.size or images.dtype.kind not in "biuf":
        raise InputError(f"The images are {images.shape}. Give numbers, (images, rows, columns).")
    if images.ndim == 2 or (images.ndim == 3 and images.shape[2] in (1, 3, 4)):
        images = images[None]
    if images.ndim == 3:
        images = images[:, None]
    elif images.shape[3] in (1, 3, 4):
        images = np.moveaxis(images, 3, 1)
    if images.shape[1] not in (1, 3, 4):
        raise InputError(f"The images have {images.shape[1]} channels. Give grey, RGB or RGBA.")
    require_finite(images, "The stack of images")
    if images.dtype.kind in "iu":
        images = images / np.float32(255 if images.max() <= 255 else 65535)
    return np.asarray(images[:, :3], np.float32)


def _grey(images: np.ndarray) -> np.ndarray:
    from cortexrun_vision_rf.images import to_grey

    rows = np.moveaxis(images, 1, 3).reshape(-1, images.shape[3], images.shape[1])
    return to_grey(rows).reshape(len(images), *images.shape[2:])


@dataclass(frozen=True)
class Retina(Receptors):
    """A dataset's receptors. Each image is taken relative to its own mean."""

    axes = 2

    dataset: Images

    def sheets(self, stimuli: Any, rate: float | None, level: float | None) -> np.ndarray:
        # Scrambling belongs to the images that a control learned from, and not to its eye.
        eye, rng = (
            self.dataset.model_copy(update={"scramble_phase": False}),
            np.random.default_rng(0),
        )
        return eye.receptor_image(_grey(as_images(stimuli)), rng)

    def samples(self, windows: np.ndarray) -> np.ndarray:
        return self.dataset.normalise(windows)


class Screen(Presentation):
    """Images (images, channels, side, side) from 0 to 1, in colour or grey as a network takes."""

    name = "screen"
    axes = 2
    channels = (3, 1)

    side: int = Field(default=224, ge=8, le=1024, description="Side of a network's images, pixels.")

    def extent(self) -> tuple[int, ...]:
        return self.side, self.side

    def receptors(self, dataset: Dataset, run: Any) -> Retina:
        assert isinstance(dataset, Images)
        return Retina(dataset)

    def for_network(self, stimuli: Any, rate: float | None, channels: int | None) -> torch.Tensor:
        """Resize the images to the side, with a grey margin if they are not square."""
        images = as_images(stimuli)
        if images.min() < 0 or images.max() > 1:
            raise InputError(
                f"The images run from {images.min():g} to {images.max():g}. A network takes them "
                "from 0 to 1: scale them, or give 8-bit integers."
            )
        shown = torch.tensor(_grey(images)[:, None] if channels == 1 else images)
        if shown.shape[2:] != self.extent():
            size = [max(1, round(x * self.side / max(shown.shape[2:]))) for x in shown.shape[2:]]
            shown = torch.nn.functional.interpolate(shown, size, mode="bilinear", antialias=True)
            margins = [(self.side - x + end) // 2 for x in reversed(size) for end in (0, 1)]
            shown = torch.nn.functional.pad(shown, margins, value=0.5)
        return shown.expand(-1, channels or -1, -1, -1)

    def examples(self, count: int, seed: int) -> np.ndarray:
        """Return squares cut at random from the default photographs."""
        dataset, rng = Images(), np.random.default_rng(seed)
        photographs = [x.values for x in dataset.stimuli(dataset.corpus("photographs"), seed)]
        side, squares = min(self.side, *(min(x.shape) for x in photographs)), []
        for index in range(count):
            photograph = photographs[index % len(photographs)]
            top, left = rng.integers(np.subtract(photograph.shape, side - 1))
            squares.append(photograph[top : top + side, left : left + side] / photograph.max())
        return np.stack(squares)
