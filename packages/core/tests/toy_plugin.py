"""Two toy senses: sparse bars on a small grid, scored against made-up test cells."""

import sys
from pathlib import Path

import numpy as np
from pydantic import Field

from cortexrun import (
    Analysis,
    Corpus,
    Dataset,
    Fields,
    Measurement,
    Preset,
    Recording,
    Samples,
    Score,
    Source,
    Stimulus,
    hookimpl,
    stats,
)
from cortexrun.figures import Figure, Mosaic
from cortexrun.files import file_corpus, find_files
from cortexrun.lazy import torch
from cortexrun.toolkit import (
    Neurons,
    NeuronSource,
    Presentation,
    Probed,
    Protocol,
    Published,
    Receptors,
    SaxeSense,
    Stimuli,
    judge,
)

plugin = sys.modules[__name__]
SAMPLED = []
CELLS = stats.Histogram(np.linspace(0.1, 0.9, 5), np.array([1.0, 2, 10, 20, 40]), cells=73)


class Spots(Dataset):
    """Sparse spots, simulated or from NPY files."""

    name = "spots"
    density: float = Field(default=0.1, gt=0, le=1, description="Share of bins that are on.")

    def corpus(self, source):
        if source == "simulated":
            return Corpus(Source(name=source, checksum="1", simulated=True))
        return file_corpus(source, find_files(Path(source), {".npy"}, "arrays"))

    def stimuli(self, corpus, seed):
        for file in corpus.files:
            yield Stimulus(file.name, np.load(file))
        if not corpus.files:
            rng = np.random.default_rng(seed)
            spots = rng.exponential(size=(2000, 3, 4)) * (rng.random((2000, 3, 4)) < self.density)
            yield Stimulus("spots", spots)

    def sample(self, corpus, count, seed, alteration=None):
        SAMPLED.append(seed)
        rng, stimuli = np.random.default_rng(seed), self.stimuli(corpus, seed)
        stimuli = [alteration.apply(x, rng.spawn(1)[0]) if alteration else x for x in stimuli]
        pool = np.concatenate([stimulus.values for stimulus in stimuli])
        return Samples(pool[rng.integers(len(pool), size=count)].astype(np.float32), {"pitch": 1})


class Focus(Analysis):
    """The share of each field's energy in its strongest bin."""

    name = "focus"
    sense = "toy"
    cell_columns = ("focus",)

    def measure(self, fields):
        energy = fields.values.reshape(len(fields.values), -1) ** 2
        with np.errstate(invalid="ignore"):
            focus = energy.max(axis=1) / energy.sum(axis=1)
        cells = CELLS.following(fields.cells.columns["focus"]) if fields.cells else CELLS
        score = stats.score_histograms("focus_l1", "Focus", [(focus, cells)], fields.seed, 0.9)
        mean = Score(name="focus", label="Mean focus", value=np.nanmean(focus), goal="higher")
        panels = [stats.plot_histogram(focus, cells, "Focus"), Mosaic()]
        return Measurement(
            units={"focus": focus},
            dropped=["flat" if np.isnan(x) else "" for x in focus],
            scores=[score, mean],
            figures=[Figure(name="focus", title="Focus", panels=panels)],
        )


class Stored(Recording):
    """Fields as they are."""

    name = "stored"
    usual_shape = (3, 4)

    def describe(self, values):
        return values, {"pitch": 1}


class Bare(Receptors):
    """Receptors that pass a stimulus on as it is."""

    axes = 0

    def sheets(self, stimuli, rate, level):
        return np.asarray(stimuli, np.float32)


class Shown(Presentation):
    """Stimuli are samples, for runs and networks alike."""

    name = "shown"
    axes = 2

    def receptors(self, dataset, run):
        return Bare()

    def for_network(self, stimuli, rate, channels):
        return torch.as_tensor(stimuli)

    def examples(self, count, seed):
        return np.random.default_rng(seed).random((count, *self.extent()), np.float32)

    def extent(self):
        return 6, 6


class Poking(Protocol):
    """Maps a run's fields one pixel at a time."""

    name = "poking"
    headline = {"focus": "Focus"}

    def probe(self, subject, analyses, seed, cells):
        shape = subject.model.shape
        pixels, found = np.eye(np.prod(shape)).reshape(-1, *shape), {}
        for layer, responses in subject.respond(pixels).items():
            fields = Fields(responses.T.reshape(-1, *shape).numpy(), {}, seed, cells=cells)
            parts = [analysis.measure(fields) for analysis in analyses]
            found[layer] = Probed(fields, parts, fields.values.std(axis=(1, 2)) > 0)
        return found


class SpotNeurons(NeuronSource):
    """Neurons that each count the spots in one bin."""

    name = "spot-neurons"

    def fetch(self, name, bin_ms):
        raise NotImplementedError

    def simulate(self, bin_ms):
        rng = np.random.default_rng(0)
        spots = rng.exponential(size=(60, 3, 4)).astype(np.float32)
        counts = rng.poisson(5 * spots.reshape(60, 12).T[..., None, None], (12, 60, 4, 1))
        source = Source(name="spot neurons", checksum="1", simulated=True)
        stimuli = Stimuli(list(spots), [f"#{index}" for index in range(60)])
        return Neurons(stimuli, list(counts), list("abcdefghijkl"), [source], groups=np.arange(60))

    def stimulus_files(self, path):
        return find_files(path, {".npy"}, "arrays")

    def read_stimuli(self, files):
        return Stimuli([np.load(file) for file in files], [file.name for file in files])


class Toy(SaxeSense):
    """A toy sense."""

    name = "toy"
    dataset = Spots
    recording = Stored
    presentation = Shown
    protocol = Poking
    neuron_source = SpotNeurons
    presets = {
        "best": Preset(
            {"algo": "ica", "data": ("simulated",), "samples": 1000, "components": 12, "units": 12},
            learners={"kmeans": {"units": 7}},
        ),
        "paper": Preset(
            {"data": ("simulated",), "samples": 500, "components": 8, "units": 8},
            learners={
                name: {"steps": 12}
                for name in ("ica", "kmeans", "sparse-coding", "sparse-autoencoder", "sparse-rbm")
            },
        ),
    }
    selection = ("focus_l1",)
    sanity = "focus"
    ablations = {"No sparseness": {"density": 1.0}}
    published = Published(
        algo="ica",
        grid={"components": [6, 12]},
        claims=lambda found: map(judge, found.pooled.scores),
        units=50,
        points=(2, 1),
    )


class OtherFocus(Focus):
    """The same measure, for the second sense."""

    sense = "other-toy"


class OtherToy(Toy):
    """A second toy sense."""

    name = "other-toy"
    standardise = True


@hookimpl
def cortexrun_datasets():
    return [Spots]


@hookimpl
def cortexrun_analyses():
    return [Focus, OtherFocus]


@hookimpl
def cortexrun_experiments():
    return [Toy, OtherToy]
