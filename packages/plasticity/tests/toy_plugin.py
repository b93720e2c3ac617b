"""A toy sense of noisy gratings, standing in for vision, and manipulations of it."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from cortexrun import (
    Analysis,
    Corpus,
    Dataset,
    Measurement,
    Preset,
    Samples,
    Sense,
    Source,
    Stimulus,
    hookimpl,
)
from cortexrun_plasticity import Rearing, readouts

SIDE = 10
LEARNERS = ("ica", "kmeans", "sparse-coding", "sparse-autoencoder", "sparse-rbm")


def grating(degrees):
    """Return stripes (..., SIDE, SIDE) at these orientations."""
    up, right = np.mgrid[SIDE - 1 : -1 : -1, :SIDE] - (SIDE - 1) / 2
    angle = np.radians(degrees)[..., None, None]
    return np.cos(2 * (up * np.cos(angle) - right * np.sin(angle)))


class Gratings(Dataset):
    """`any` has all orientations; a number, such as `90`, has that one alone."""

    name = "gratings"

    patch_size: int = Field(default=SIDE, description="Ignored.")
    conventions: str = Field(default="ours", description="Ignored.")

    def corpus(self, source):
        return Corpus(Source(name=source, checksum=source, simulated=True))

    def stimuli(self, corpus, seed):
        rng, name = np.random.default_rng(seed), corpus.source.name
        while True:
            degrees = rng.uniform(0, 180) if name == "any" else float(name) + rng.normal()
            yield Stimulus("grating", grating(degrees))

    def sample(self, corpus, count, seed, alteration=None):
        stimuli, rng = self.stimuli(corpus, seed), np.random.default_rng([seed, 1])
        drawn = [next(stimuli) for _ in range(count)]
        values = np.stack([(alteration.apply(x, rng) if alteration else x).values for x in drawn])
        noise = np.random.default_rng([seed, 2]).normal(0, 0.1, values.shape)
        return Samples((values + noise).astype(np.float32))


class Orientation(Analysis):
    """The grating that each field resembles most."""

    name = "orientation"
    sense = "vision-rf"

    def measure(self, fields):
        match = np.einsum("uij,aij->ua", fields.values, grating(np.arange(180)))
        return Measurement(units={"peak_orientation_deg": 1.0 * abs(match).argmax(axis=1)})


class Toy(Sense):
    """Learn from gratings."""

    name = "vision-rf"
    dataset = Gratings
    presets = dict.fromkeys(
        ("best", "paper"),
        Preset(
            {
                "algo": "sparse-coding",
                "data": ("any",),
                "samples": 700,
                "components": 8,
                "units": 30,
            }
            | {"field": "basis"},
            {algo: {"steps": 40} for algo in LEARNERS},
        ),
    )


class Stripes(Rearing):
    """A world of one orientation."""

    sense = "vision-rf"
    usual_share = 0.7

    stripes_deg: float = Field(default=90, ge=0, description="The orientation.")

    def apply(self, stimulus, rng):
        return replace(stimulus, values=grating(self.stripes_deg + 2 * rng.normal()))

    def readout(self, geometry):
        return readouts.orientation(self.stripes_deg)


class Unchanged(Stripes):
    def apply(self, stimulus, rng):
        return stimulus


class Unmeasured(Stripes):
    def readout(self, geometry):
        return readouts.histogram("colour", [0, 1], 1)


class Unfinished(Rearing):
    def apply(self, stimulus, rng):
        return stimulus


class Plugin:
    @hookimpl
    def cortexrun_analyses(self):
        return [Orientation]

    @hookimpl
    def cortexrun_experiments(self):
        return [Toy]
