"""A bounded sample of a run's images, dealt into three sets that share none."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cortexrun import Corpus, InputError
from cortexrun.toolkit import track
from cortexrun_vision_cnnex.surround.origin import Origin
from cortexrun_vision_cnnex.surround.sheet import tiled

MOST_PLACES = 32  # on a side of the part of an image that is kept
_DEAL = (0, 1, 2, 0, 1)  # of every five images, the set that each goes to


@dataclass(frozen=True)
class Scenes:
    """Receptor images (rows, columns), a list for each corpus, for patches of this `side`."""

    corpora: Sequence[Sequence[np.ndarray]]
    side: int

    def __len__(self) -> int:
        return sum(map(len, self.corpora))

    def views(
        self, places: int, margin: int, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, int]]:
        """Yield views (views, rows, columns) of an image, and how many of their places to use.

        Each view sets the grid of patches down anew. Corpora share the `places` equally, as do a
        corpus's images. Places within `margin` of the edge do not count.
        """
        for images in self.corpora:
            wanted = math.ceil(places / len(self.corpora) / len(images))
            for image in images:
                down, across = ((n + 1) // self.side - 1 for n in image.shape)
                inner = (down - 2 * margin) * (across - 2 * margin)
                at_once = inner * max(1, 2048 // (down * across))
                for start in range(0, wanted, at_once):
                    count = min(at_once, wanted - start)
                    corners = rng.integers(self.side, size=(math.ceil(count / inner), 2))
                    views = [
                        image[r:, c:][: down * self.side, : across * self.side] for r, c in corners
                    ]
                    yield np.stack(views), count

    def contrast(self, percentile: float) -> float:
        """Return a percentile of the patches' root mean square contrast, blank ones aside."""
        patches = (tiled(image, self.side) for images in self.corpora for image in images)
        contrasts = np.concatenate([(x - x[..., :1, :1]).std(axis=(2, 3)).ravel() for x in patches])
        return float(np.percentile(contrasts[contrasts > 0], percentile))


class SceneSets(NamedTuple):
    """The images that teach the weights, those that set the strengths, and those that test both."""

    weights: Scenes
    strengths: Scenes
    test: Scenes
    warnings: list[str]


def split(origin: Origin, most: int, reach: int, rng: np.random.Generator) -> SceneSets:
    """Draw at most `most` images from each corpus, and deal them out."""
    side = origin.fields.shape[-1]
    least = (2 * reach + 2) * side - 1  # a whole surround, wherever the grid starts
    sets: list[list[list[np.ndarray]]] = [[], [], []]
    warnings = []
    for corpus in origin.corpora:
        name = corpus.source.name
        images, unfit = _draw(origin, corpus, most, least, rng)
        if unfit:
            warnings.append(
                f"{unfit} image(s) of {name} went unused: blank, or under {least} pixels a side."
            )
        if len(images) < 3:
            strips = (np.array_split(x, 3, axis=int(np.argmax(x.shape))) for x in images)
            images = [x for x in itertools.chain(*strips) if _fit(x, least)]
            warnings.append(f"{name} has under three images, so strips of them stand for images.")
        if len(images) < 3:
            raise InputError(
                f"--reach {reach} needs three images that are not blank and have {least} pixels on "
                f"each side, or one three times as long, and {name} has too few. Lower --reach, "
                "or learn the fields from larger images or with a smaller --patch-size."
            )
        for number, corpora in enumerate(sets):
            corpora.append([x for x, to in zip(images, itertools.cycle(_DEAL)) if to == number])
    weights, strengths, test = (Scenes(corpora, side) for corpora in sets)
    return SceneSets(weights, strengths, test, warnings)


def _fit(image: np.ndarray, least: int) -> bool:
    return bool(min(image.shape) >= least and image.min() < image.max())


def _draw(
    origin: Origin, corpus: Corpus, most: int, least: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], int]:
    """Return parts of images in random order, and count those passed over.

    Files are read in random order until there are enough, and a stack in one file is sampled whole.
    """
    longest = max((MOST_PLACES + 1) * origin.fields.shape[-1], 3 * least)
    parts = [replace(corpus, files=(corpus.files[i],)) for i in rng.permutation(len(corpus.files))]
    kept: list[tuple[float, np.ndarray]] = []
    unfit = 0
    for part in track(parts or [corpus], "Reading images"):
        stimuli = origin.dataset.stimuli(part, int(rng.integers(2**32)))
        for stimulus in stimuli if parts else itertools.islice(stimuli, most):  # a simulator's
            image = origin.receptors.receptor_image(stimulus.values, rng)
            row, column = (rng.integers(max(0, n - longest) + 1) for n in image.shape)
            image = image[row : row + longest, column : column + longest]
            if _fit(image, least):
                kept = sorted([*kept, (rng.random(), image.copy())], key=lambda x: x[0])[:most]
            else:
                unfit += 1
        if len(kept) == most:
            break
    return [image for _, image in kept], unfit
