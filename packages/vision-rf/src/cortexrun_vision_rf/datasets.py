"""Patches from photographs, read one image at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from cortexrun import Alteration, Corpus, Dataset, InputError, Samples, Stimulus
from cortexrun.files import file_corpus
from cortexrun.lazy import np
from cortexrun.toolkit import block_means, in_threads
from cortexrun_vision_rf import receptors
from cortexrun_vision_rf.named_sets import NAMED_SETS
from cortexrun_vision_rf.units import MIN_SIDE_PX

MAX_SAMPLE_VALUES = 2**31
PIXELS_AT_ONCE = 2**26  # in all the images that threads are working on


class Images(Dataset):
    """Patches from a folder or stack of images, or photographs, van-hateren or olshausen."""

    name = "images"
    names: ClassVar[tuple[str, ...]] = tuple(NAMED_SETS)

    patch_size: int = Field(default=16, ge=MIN_SIDE_PX, le=64, description="Side in pixels.")
    intensity: Literal["log", "sqrt", "linear"] = Field(
        default="log", description="Transform of each image, taken relative to its mean."
    )
    adaptation_px: float = Field(
        default=0,
        ge=0,
        le=10_000,
        description="SD of the neighbourhood whose mean is taken from each pixel. With 0, each "
        "patch loses its own mean.",
    )
    normalise_contrast: bool = Field(
        default=True, description="Divide each patch by its own contrast."
    )
    semisaturation: float = Field(
        default=0.1, ge=1e-6, description="Contrast (RMS) below which patches are not amplified."
    )
    shrink: int = Field(
        default=1, ge=1, le=64, description="Average blocks of this many pixels a side first."
    )
    scramble_phase: bool = Field(
        default=False, description="Control: keep each image's spectrum and destroy its edges."
    )
    variable: str | None = Field(
        default=None, description="The array to read from MAT and NPZ files that hold several."
    )
    image_axis: Literal["auto", "first", "last", "none"] = Field(
        default="auto", description="Where an array's images lie; none for one colour image."
    )

    def directions(self) -> int:
        """Return a patch's pixels, less one for a mean that may have been removed."""
        return self.patch_size**2 - 1

    def planned(self, corpus: Corpus, count: int) -> tuple[int, tuple[int, int]]:
        return count, (self.patch_size, self.patch_size)

    def corpus(self, source: str) -> Corpus:
        """Resolve a folder, a file or a named set. A name wins: write ./NAME for a folder."""
        from cortexrun.images import find_images

        if source in NAMED_SETS:
            return file_corpus(source, NAMED_SETS[source].files(), NAMED_SETS[source].citation)
        kind = f"images (the named sets are {', '.join(NAMED_SETS)})"
        return file_corpus(source, find_images(Path(source), kind))

    def stimuli(self, corpus: Corpus, seed: int) -> Iterator[Stimulus]:
        """Stream whole grey images: float32 (rows, columns), row 0 on top, values as stored."""
        for path in corpus.files:
            yield from self._read(path, gaps=False)

    def sample(
        self, corpus: Corpus, count: int, seed: int, alteration: Alteration | None = None
    ) -> Samples:
        """Draw patches from every image, in proportion to the places that it has for one.

        No patch covers a pixel that holds a fill value of missing data.
        """
        side = self.patch_size
        if count * side**2 > MAX_SAMPLE_VALUES:
            raise InputError(
                f"--samples {count} is past the limit of {MAX_SAMPLE_VALUES // side**2:,} patches "
                f"of {side} x {side}. Lower --samples or --patch-size."
            )
        by_file = [self._places(path) for path in corpus.files]
        firsts, places = np.cumsum([0, *map(len, by_file)]).tolist(), np.concatenate(by_file)
        if not places.any():
            raise InputError(
                f"No image in {corpus.source.name} is {side * self.shrink} pixels on each side. "
                "Lower --patch-size or --shrink, or check --image-axis."
            )
        patches = np.empty((count, side, side), dtype=np.float32)
        order = np.random.default_rng(seed).permutation(count)
        negative: dict[int, str] = {}
        with_gaps: dict[int, str] = {}

        def draw(file: int) -> None:
            for index, stimulus in enumerate(self._read(corpus.files[file]), firsts[file]):
                if not shares[index]:
                    continue
                place_rng, alter_rng, phase_rng = np.random.default_rng([seed, index]).spawn(3)
                allowed = None
                if np.isnan(stimulus.values.min()):
                    missing = np.isnan(stimulus.values)
                    allowed = receptors.clear_places(block_means(missing, self.shrink) > 0, side)
                    with_gaps[index], places[index] = stimulus.name, len(allowed)
                    if not len(allowed):
                        continue
                    stimulus = replace(stimulus, values=receptors.bridge(stimulus.values, missing))
                if stimulus.values.min() < 0:
                    negative[index] = stimulus.name
                if alteration is not None:
                    stimulus = alteration.apply(stimulus, alter_rng)
                image = self.receptor_image(stimulus.values, phase_rng)
                slots = order[ends[index] - shares[index] : ends[index]]
                for some, drawn in receptors.draw_patches(
                    image, side, len(slots), place_rng, allowed
                ):
                    patches[slots[some]] = self.normalise(drawn)

        largest = max(int(x.sum()) for x in by_file) * self.shrink**2
        threads = 1 if alteration else PIXELS_AT_ONCE // largest  # an alteration may not be safe
        known_gaps = -1
        while len(with_gaps) > known_gaps:  # gaps show only on decoding, and change the shares
            if not places.any():
                raise InputError(
                    f"Every patch of {corpus.source.name} covers a fill value of missing data, "
                    "such as -9999. Lower --patch-size, or give other images."
                )
            known_gaps, shares = len(with_gaps), receptors.share_out(count, places)
            ends = np.cumsum(shares)
            needed = np.flatnonzero(np.add.reduceat(shares, firsts[:-1])).tolist()
            in_threads(draw, needed, "Reading images", threads)
        if not (patches[0].any() or patches.any()):
            raise InputError(f"Every patch of {corpus.source.name} is blank. Give other images.")
        counts = {"images": len(shares), "images_used": int(np.count_nonzero(shares))}
        small = [path.name for path, x in zip(corpus.files, by_file, strict=True) if not x.all()]
        warnings = _warnings(corpus, small, places, shares, negative, with_gaps)
        return Samples(patches, {"patch_size": side}, counts, tuple(warnings))

    def receptor_image(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a raw image as the receptors pass it on. `normalise` its patches for a model."""
        image = block_means(np.asarray(image), self.shrink)
        image = receptors.transform_intensity(image, self.intensity)
        if self.adaptation_px:
            image = receptors.adapt(image, self.adaptation_px)
        return receptors.scramble_phase(image, rng) if self.scramble_phase else image

    def normalise(self, patches: np.ndarray) -> np.ndarray:
        """Turn patches (..., side, side) of a receptor image into samples."""
        if not self.adaptation_px:
            patches = receptors.remove_means(patches)
        if self.normalise_contrast:
            patches = receptors.normalise_contrast(patches, self.semisaturation)
        return patches

    def _read(self, path: Path, *, gaps: bool = True) -> Iterator[Stimulus]:
        from cortexrun_vision_rf.images import read_images

        for index, image in enumerate(read_images(path, self.variable, self.image_axis, gaps=gaps)):
            yield Stimulus(f"{path.name}[{index}]" if index else path.name, image)

    def _places(self, path: Path) -> np.ndarray:
        """Return how many patch positions each image of a file has."""
        from cortexrun.images import image_sizes

        sides = np.array(image_sizes(path, self.variable, self.image_axis)) // self.shrink
        return np.asarray((sides - self.patch_size + 1).clip(min=0).prod(axis=1))


def _warnings(
    corpus: Corpus,
    small: list[str],
    places: np.ndarray,
    shares: np.ndarray,
    negative: dict[int, str],
    with_gaps: dict[int, str],
) -> Iterator[str]:
    if small:
        yield f"{len(small)} file(s), such as {small[0]}, went unused: smaller than a patch."
    if unused := np.count_nonzero(places) - np.count_nonzero(shares):
        yield f"{unused} image(s) of {corpus.source.name} gave no patch. Raise --samples."
    if shares.sum() > places.sum():
        yield (
            f"{corpus.source.name} has only {places.sum():,} different patches, "
            f"so the {shares.sum():,} samples repeat them."
        )
    if with_gaps:
        yield (
            f"{len(with_gaps)} image(s), such as {with_gaps[min(with_gaps)]}, hold fill values of "
            "missing data. No patch covers them."
        )
    if negative:
        yield (
            f"{len(negative)} image(s), such as {negative[min(negative)]}, have negative values "
            "and were raised to start at zero. If they are log or whitened, give "
            "--intensity linear."
        )
