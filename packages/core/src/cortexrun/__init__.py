"""Learn receptive fields, measure them, and score them against real neurons."""

from cortexrun.api import fit, run, sweep
from cortexrun.components import Component
from cortexrun.errors import InputError, LearningError
from cortexrun.findings import Corpus, Score, Source, Table
from cortexrun.hooks import hookimpl
from cortexrun.interfaces.analysis import Analysis, Fields, Measurement, Recording
from cortexrun.interfaces.dataset import Alteration, Dataset, Samples, Stimulus
from cortexrun.interfaces.experiment import Experiment, Reproduction
from cortexrun.interfaces.windows import WindowedDataset
from cortexrun.learners.base import Learner, Problem, Weights
from cortexrun.learners.model import Model
from cortexrun.results import Result, load
from cortexrun.senses.sense import Preset, Sense

__all__ = [
    "Alteration",
    "Analysis",
    "Component",
    "Corpus",
    "Dataset",
    "Experiment",
    "Fields",
    "InputError",
    "Learner",
    "LearningError",
    "Measurement",
    "Model",
    "Preset",
    "Problem",
    "Recording",
    "Reproduction",
    "Result",
    "Samples",
    "Score",
    "Sense",
    "Source",
    "Stimulus",
    "Table",
    "Weights",
    "WindowedDataset",
    "fit",
    "hookimpl",
    "load",
    "run",
    "sweep",
]
