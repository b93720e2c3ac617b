"""Where `predict vision-rf` finds neurons: a lab's images, Henaff et al.'s set, or a simulation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from cortexrun import InputError, Result, Table
from cortexrun.lazy import np
from cortexrun.toolkit import Neurons, NeuronSource, Stimuli, block_means, track
from cortexrun_vision_rf.analyses import mosaic
from cortexrun_vision_rf.histograms import IN_PIXELS
from cortexrun_vision_rf.units import MAX_SIDE_PX


class VisualNeurons(NeuronSource):
    """Neurons that were shown still images."""

    name = "visual-neurons"
    named = {"henaff2021": {"min_ceiling": 0.7}}
    fields_figure = "fields"

    stimuli_shrink: int | None = Field(
        default=None,
        ge=1,
        le=64,
        description="Average blocks of this many pixels a side in your images. By default, the "
        f"fewest that bring them within {MAX_SIDE_PX}.",
    )
    stimuli_variable: str | None = Field(
        default=None, description="The array of images to read, if its file holds several."
    )
    image_axis: Literal["auto", "first", "last", "none"] = Field(
        default="auto", description="Where an array's images lie; none for one colour image."
    )

    def fetch(self, name: str, bin_ms: float | None) -> Neurons:
        from cortexrun_vision_rf import henaff2021

        return henaff2021.fetch()

    def simulate(self, bin_ms: float | None) -> Neurons:
        from cortexrun_vision_rf import planted

        return planted.population()

    def stimulus_files(self, path: Path) -> list[Path]:
        from cortexrun.images import find_images

        return find_images(path)

    def read_stimuli(self, files: Sequence[Path]) -> Stimuli:
        """Read images of one size, and scale them all together to lie within 0 and 1."""
        from cortexrun.images import read_pictures

        images: list[np.ndarray] = []
        for file in track(files, "Reading images"):
            for pixels in read_pictures(file, self.stimuli_variable, self.image_axis):
                images.append(self._planes(pixels))
                if images[-1].shape[1:] != images[0].shape[1:]:
                    raise InputError(
                        f"{file} is not the size of {files[0]}. Give the images as they filled "
                        "the screen, all of one size, so that a neuron's field keeps its place."
                    )
        stack = np.stack(np.broadcast_arrays(*images))
        low, high = min(0, stack.min()), stack.max()
        if low < 0 or high > 1:
            stack = (stack - low) / (255 if low == 0 and 8 < high <= 255 else high - low)
        numbers = [f"#{index}" for index in range(len(stack))]
        names = [file.name for file in files] if len(files) == len(stack) else numbers
        return Stimuli(list(stack), names)

    def without_guesses(self, measured: Result) -> Result:
        """Keep to pixels. A model's visual angle may be fitted to the cells, but not a neuron's."""
        units = measured.units.drop(columns=list(IN_PIXELS))
        figure = mosaic(len(units), measured.fields.shape[2])
        return replace(measured, tables={"units": Table(units)}, figures=[figure])

    def _planes(self, pixels: np.ndarray) -> np.ndarray:
        """Return an image as float32 (channels, rows, columns), shrunk and without its alpha."""
        planes = np.moveaxis(np.atleast_3d(pixels), 2, 0)
        planes = planes[: 3 if len(planes) >= 3 else 1]
        return block_means(planes, self.stimuli_shrink or -(-max(planes.shape) // MAX_SIDE_PX))
