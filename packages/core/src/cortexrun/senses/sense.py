"""The experiment that every sense shares: sample, whiten, learn, measure, score."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from cortexrun import hardware, registry
from cortexrun.components import combine
from cortexrun.errors import InputError
from cortexrun.findings import Corpus, Source
from cortexrun.interfaces.analysis import Analysis, Recording
from cortexrun.interfaces.dataset import Alteration, Dataset
from cortexrun.interfaces.experiment import (
    CellsFile,
    Device,
    Experiment,
    Half,
    Names,
    Seed,
)
from cortexrun.interfaces.neurons import NeuronSource
from cortexrun.interfaces.presentation import Presentation
from cortexrun.interfaces.probes import Protocol
from cortexrun.learners.adapters import find_learner
from cortexrun.learners.base import Learner
from cortexrun.learners.whitening import WhiteningSettings
from cortexrun.results import Result
from cortexrun.senses import scoring
from cortexrun.senses.batching import run_together
from cortexrun.senses.pipeline import Pipeline
from cortexrun.senses.training_set import TrainingSet, halved
from cortexrun.subjects.run import RunSubject
from cortexrun.support.groups import grouped
from cortexrun.support.user_code import file_of

MAX_SAMPLES = 10_000_000
_SEEDS_PER_POOL = 32


@dataclass(frozen=True)
class Preset:
    """Defaults for any of a sense's settings, and for each learner those that differ."""

    settings: Mapping[str, Any]
    learners: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)


class Sense(Experiment):
    """Learn one sense's receptive fields, and score them against its cortex.

    Its flags are its own and those of its dataset, the whitening, the learner and its analyses.
    """

    selectors = ("algo", "preset")

    dataset: ClassVar[type[Dataset]]
    recording: ClassVar[type[Recording] | None] = None
    """What `measure` needs to know of fields from elsewhere."""
    presentation: ClassVar[type[Presentation] | None] = None
    """How raw stimuli reach a model, which `respond` and `probe` need."""
    protocol: ClassVar[type[Protocol] | None] = None
    """The experiments that `probe` does on a model."""
    neuron_source: ClassVar[type[NeuronSource] | None] = None
    """Where `predict` finds recorded neurons."""
    presets: ClassVar[Mapping[str, Preset]]
    selection: ClassVar[tuple[str, ...]] = ()
    """The scores by which a sweep chooses its best model."""
    standardise: ClassVar[bool] = False
    """Sum those errors, each over its spread among models, in place of taking their mean."""
    sanity: ClassVar[str | None] = None
    """The score that tells learned fields from noise."""
    sanity_minimum: ClassVar[float | None] = None
    """The least of that score that a sweep's winner must have."""
    headline: ClassVar[Mapping[str, str]] = {}
    """The metrics that the leaderboard shows, with their headings. By default, those above."""
    ablations: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """The default model without each of its ingredients: a label, and the settings that differ."""
    sweep_settings: ClassVar[Mapping[str, Any]] = {}
    """What makes a search's measures cheap, and keeps held-out data out of it."""

    algo: str = Field(
        default="ica", description="A learner (see `cortex-run list`), or my_file.py:MyLearner."
    )
    preset: str = Field(
        default="best",
        description="The defaults: best (ours), paper (the published pipeline) or, where a "
        "sense has it, predict (the best for predicting neurons).",
    )
    data: Names = Field(
        default=(),
        min_length=1,
        description="Corpora, sampled equally: folders, files or named sets.",
    )
    half: Half = "both"
    samples: int = Field(default=50_000, gt=1, le=MAX_SAMPLES, description="Samples per corpus.")
    field: Literal["filter", "basis"] = Field(
        default="filter",
        description="Analyse what drives a unit (filter) or what it codes (basis).",
    )
    cells: CellsFile = None
    seed: Seed = 0
    device: Device = "auto"

    @classmethod
    def specialise(cls, given: Mapping[str, Any]) -> type[Self]:
        name = given.get("preset", "best")
        if not isinstance(name, str) or name not in cls.presets:
            raise InputError(f"--preset {name}: choose one of {', '.join(cls.presets)}.")
        algo = str(given.get("algo", cls.presets[name].settings.get("algo", "ica")))
        return _specialised(cls, name, algo, find_learner(algo))  # type: ignore[return-value]

    @model_validator(mode="before")
    @classmethod
    def _fit_default_sizes(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Lower the sizes that were not given to what the given ones leave room for."""
        settings = {name: info.default for name, info in cls.model_fields.items()} | given

        def cap(name: str, limit: Any) -> None:
            if name not in given and settings[name] and str(limit).isdecimal():
                settings[name] = min(settings[name], max(1, int(limit)))

        with contextlib.suppress(InputError):  # the settings' own validation will name it
            dataset = cls.dataset.build({name: settings[name] for name in cls.dataset.model_fields})
            cap("components", dataset.directions())
            cap("noise_floor", dataset.directions())
        if find_learner(str(settings["algo"])).needs_white_data:
            cap("units", settings["components"])
        return {name: settings[name] for name in ("components", "noise_floor", "units", *given)}

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        self.part(self.dataset), self.learner(), self.analyses()
        return self

    @classmethod
    def presenter(cls) -> type[Presentation]:
        """Return the sense's Presentation, or say that it has none."""
        if cls.presentation is None:
            raise InputError(
                f"{cls.name} cannot be shown raw stimuli: it has no `presentation`. Give samples "
                "to `result.model.transform` instead."
            )
        return cls.presentation

    @classmethod
    def default_dataset(cls, **settings: Any) -> Dataset:
        """Return the dataset of the default preset, or that of a run with these settings."""
        given = {**cls.presets["best"].settings, **settings}
        return cls.dataset.build({k: x for k, x in given.items() if k in cls.dataset.model_fields})

    @classmethod
    def subject(cls, run: Result, layers: tuple[str, ...], stride: int | None = None) -> RunSubject:
        """Return a run of this sense behind its own receptors."""
        assert run.model is not None
        receptors = cls.presenter()().receptors(cls.default_dataset(**run.settings), run)
        return RunSubject(run.title, layers, receptors, run.data, "cpu", run.model, stride)

    def learner(self) -> Learner:
        """Return the learner, with its settings."""
        return self.part(find_learner(self.algo))

    def analyses(self) -> list[Analysis]:
        """Return the analyses, with their settings."""
        return [self.part(kind) for kind in registry.analyses(self.name)]

    def whitening(self) -> WhiteningSettings:
        """Return the whitening's settings. A learner defined on white data gets no noise floor."""
        settings = self.part(WhiteningSettings)
        exact = self.learner().needs_white_data
        return settings.model_copy(update={"noise_floor": 0}) if exact else settings

    def corpora(self) -> list[Corpus]:
        """Resolve each `--data`."""
        dataset = self.part(self.dataset)
        return [halved(dataset.corpus(source), self.half) for source in self.data]

    def training_set(self, alteration: Alteration | None = None, share: float = 1.0) -> TrainingSet:
        """Return the stimuli to learn from, with a share of the samples altered."""
        dataset = self.part(self.dataset)
        return TrainingSet(dataset, self.corpora(), self.samples, self.seed, alteration, share)

    def pipeline(self, training_set: TrainingSet | None = None) -> Pipeline:
        """Return the steps of this run, on its own stimuli or on those given."""
        return Pipeline(
            sense=self.name,
            training_set=training_set or self.training_set(),
            whitening=self.whitening(),
            learner=self.learner(),
            analyses=self.analyses(),
            field=self.field,
            cells=self.cells,
            seed=self.seed,
            device=self.device,
            presentation=self.presentation,
        )

    def code(self) -> list[type]:
        return [type(self), find_learner(self.algo), *registry.analyses(self.name)]

    def inputs(self) -> Any:
        return [self.part(self.dataset).key(), self.data, self.half, self.cells, self.algo]

    def sources(self) -> list[Source]:
        return [corpus.source for corpus in self.corpora()] + self.other_sources()

    def run(self) -> Result:
        return self.annotated(self.pipeline().run())

    def annotated(self, result: Result) -> Result:
        """Add to the pipeline's result what only these settings and this sense can say."""
        result.data += self.other_sources()
        if self.whitening() != self.part(WhiteningSettings):
            result.warnings.append(
                f"{self.algo} needs exactly white data, so no noise floor was used."
            )
        self.credit(result)
        return result

    @classmethod
    def credit(cls, result: Result) -> None:
        """Name, in a result of this sense's measures, any study that they come from."""

    def batch(self) -> Any:
        return [
            self.name,
            self.part(self.dataset).key(),
            self.data,
            self.half,
            self.samples,
            self.seed,
        ]

    def pool(self) -> Any:
        if not hardware.stacks_models(self.device):
            return self.batch()
        return self.model_copy(update={"seed": self.seed // _SEEDS_PER_POOL}).batch()

    @classmethod
    def run_batch(cls, experiments: Sequence[Self]) -> Iterator[tuple[int, Result | Exception]]:
        stimuli = cache(lambda index: experiments[index].training_set())  # files are listed once
        batches = grouped(range(len(experiments)), lambda i: experiments[i].batch())
        first = {index: batch[0] for batch in batches for index in batch}
        pipelines = [x.pipeline(stimuli(first[index])) for index, x in enumerate(experiments)]
        for index, outcome in run_together(pipelines):
            if isinstance(outcome, Result):
                experiments[index].annotated(outcome)
            yield index, outcome

    def other_sources(self) -> list[Source]:
        """Return the inputs that are not stimuli: a table of cells, a learner's file."""
        return scoring.file_sources(self.cells, file_of(self.algo))


@cache
def _specialised(sense: type[Sense], name: str, algo: str, learner: type[Learner]) -> type[Sense]:
    preset = sense.presets[name]
    defaults = {**preset.settings, **preset.learners.get(algo, {}), "algo": algo, "preset": name}
    if learner.needs_white_data:
        defaults["noise_floor"] = 0
    analyses = registry.analyses(sense.name)
    return combine(sense, [WhiteningSettings, learner, sense.dataset, *analyses], defaults)


def sense(name: str) -> type[Sense]:
    """Return an installed sense by name."""
    kind = registry.experiment(name)
    if not issubclass(kind, Sense):
        raise InputError(f"{name} is not a sense. Choose one of {', '.join(senses())}.")
    return kind


def senses() -> dict[str, type[Sense]]:
    """Return the installed senses by name."""
    return {name: kind for name, kind in registry.experiments().items() if issubclass(kind, Sense)}


def ranked_senses() -> list[str]:
    """Return the names of the installed senses that say how to rank their models."""
    names = [name for name, kind in senses().items() if kind.selection]
    if not names:
        raise InputError("No sense is installed. Install the package of one first.")
    return names
