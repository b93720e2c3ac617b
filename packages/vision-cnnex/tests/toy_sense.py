"""A stand-in for vision-rf that reads NPY images, so that these tests need only core."""

from pathlib import Path

import numpy as np

from cortexrun import Dataset, Preset, Samples, Sense, Stimulus, hookimpl
from cortexrun.files import file_corpus, find_files


class Sheets(Dataset):
    """Patches of the images, or stacks of them, in a folder."""

    name = "sheets"

    side: int = 8
    adaptation_px: float = 0

    def corpus(self, source):
        return file_corpus(source, find_files(Path(source), {".npy"}, "images"))

    def stimuli(self, corpus, seed):
        for path in corpus.files:
            stack = np.load(path)
            yield from (Stimulus(path.name, x) for x in stack.reshape(-1, *stack.shape[-2:]))

    def sample(self, corpus, count, seed, alteration=None):
        images = np.array([x.values[: self.side, : self.side] for x in self.stimuli(corpus, seed)])
        noise = np.random.default_rng(seed).normal(size=(count, self.side, self.side))
        return Samples(self.normalise(images.mean(axis=0) + noise).astype(np.float32))

    def receptor_image(self, image, rng):
        return image.astype(np.float32)

    def normalise(self, patches):
        return patches - patches.mean(axis=(-2, -1), keepdims=True)


class Toy(Sense):
    """Learn nothing."""

    name = "vision-rf"
    dataset = Sheets
    presets = {"best": Preset({"algo": "random", "samples": 100, "components": 4, "units": 4})}


class Plugin:
    @hookimpl
    def cortexrun_experiments(self):
        return [Toy]
