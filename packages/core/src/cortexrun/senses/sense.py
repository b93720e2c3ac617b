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
from cortexrun.interfaces.analysis import Analysis, Fields, Recording
from cortexrun.interfaces.dataset import Alteration, Corpus, Dataset
from cortexrun.interfaces.experiment import (
    CellsFile,
    Device,
    Experiment,
    Half,
    Names,
    Reproduction,
    Seed,
)
from cortexrun.lazy import np
from cortexrun.learners.base import Learner
from cortexrun.learners.model import Model
from cortexrun.learners.whitening import WhiteningSettings
from cortexrun.results import Result, Source
from cortexrun.senses import scoring
from cortexrun.senses.batching import Bench
from cortexrun.senses.training_set import Experience, Prepared, halved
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
    presets: ClassVar[Mapping[str, Preset]]
    small: ClassVar[Mapping[str, Any]] = {}
    """Settings for a run of a second or two, for tests."""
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
    paper_algo: ClassVar[str | None] = None
    """The learner behind the figures of Saxe et al., if this is one of that paper's senses."""
    paper_figures: ClassVar[tuple[str, ...]] = ()
    """The names of the figures that the paper shows, its main comparison first."""
    paper_caveat: ClassVar[str] = ""
    """What is known to set this sense's reproduction apart from the paper."""
    paper_grid: ClassVar[Mapping[str, Sequence[Any]]] = {}
    """What `reproduce` searches. It adds to each learner's own grid, and overrides it."""

    algo: str = Field(
        default="ica", description="A learner (see `cortex-run list`), or my_file.py:MyLearner."
    )
    preset: str = Field(
        default="best", description="The defaults: best (ours) or paper (the published pipeline)."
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

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.paper_algo:
            cls.paper, cls.data_keys = "saxe2011", (cls.name,)

    @classmethod
    def specialise(cls, given: Mapping[str, Any]) -> type[Self]:
        name = given.get("preset", "best")
        if not isinstance(name, str) or name not in cls.presets:
            raise InputError(f"--preset {name}: choose one of {', '.join(cls.presets)}.")
        algo = str(given.get("algo", cls.presets[name].settings.get("algo", "ica")))
        return _specialised(cls, name, algo, registry.learner(algo))  # type: ignore[return-value]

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
        if registry.learner(str(settings["algo"])).needs_white_data:
            cap("units", settings["components"])
        return {name: settings[name] for name in ("components", "noise_floor", "units", *given)}

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        self.part(self.dataset), self.learner(), self.analyses()
        return self

    def learner(self) -> Learner:
        """Return the learner, with its settings."""
        return self.part(registry.learner(self.algo))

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

    def experience(self, alteration: Alteration | None = None, share: float = 1.0) -> Experience:
        """Return the stimuli to learn from, with a share of the samples altered."""
        dataset = self.part(self.dataset)
        return Experience(dataset, self.corpora(), self.samples, self.seed, alteration, share)

    def code(self) -> list[type]:
        return [type(self), registry.learner(self.algo), *registry.analyses(self.name)]

    def inputs(self) -> Any:
        return [self.part(self.dataset).key(), self.data, self.half, self.cells, self.algo]

    def sources(self) -> list[Source]:
        return [corpus.source for corpus in self.corpora()] + self.other_sources()

    def run(self) -> Result:
        return self.learn_from(self.experience())

    def learn_from(self, experience: Experience) -> Result:
        """Run on the given experience in place of the normal one."""
        scoring.own_cells(self.cells, self.analyses())  # a bad table fails before the long work
        ((_, outcome),) = Bench(experience).run([self])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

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
        return Bench().run(experiments)

    @classmethod
    def reproduce(cls, request: Reproduction) -> Result:
        from cortexrun.commands.saxe2011 import reproduce_sense

        return reproduce_sense(cls, request)

    def fields(self, model: Model, prepared: Prepared) -> Fields:
        """Return a model's fields, ready to be measured."""
        values = model.filters if self.field == "filter" else model.bases
        return Fields(
            values=values.reshape(-1, *model.shape),
            geometry=prepared.geometry,
            seed=self.seed,
            respond=model.transform,
            mean=model.whitening.mean.reshape(model.shape).astype(np.float32),
            spread=prepared.spread,
            device=prepared.problem.data.device.type,
            cells=scoring.own_cells(self.cells, self.analyses()),
        )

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
