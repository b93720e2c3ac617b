"""`cortex-run predict`: how well a model's responses predict recorded neurons."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt

from cortexrun import hardware, registry
from cortexrun.commands.model_settings import ModelSettings
from cortexrun.components import combine
from cortexrun.errors import InputError
from cortexrun.findings import Source, Table, timed
from cortexrun.interfaces.analysis import Fields
from cortexrun.interfaces.experiment import Experiment, Names, Seed
from cortexrun.interfaces.neurons import Neurons, NeuronSource
from cortexrun.interfaces.presentation import Receptors
from cortexrun.interfaces.subject import Subject
from cortexrun.lazy import np, pd
from cortexrun.prediction import features, linear_fields, ridge, shared
from cortexrun.prediction.features import Design
from cortexrun.prediction.lab_files import LabFiles
from cortexrun.prediction.scorecard import MODEL, RECEPTORS, UNTRAINED, Scorecard
from cortexrun.prediction.scores import mean_with_interval
from cortexrun.prediction.task import Task, set_task
from cortexrun.results import Result
from cortexrun.senses import scoring
from cortexrun.senses import sense as senses
from cortexrun.subjects.run import RunSubject
from cortexrun.support.cache import digest


@dataclass(frozen=True)
class _Prediction:
    """Predictions (rows, neurons) from each of the `layers`, and from the one `chosen` by fold."""

    rows: np.ndarray
    layers: dict[str, np.ndarray]
    chosen: list[str]


class Predict(LabFiles, ModelSettings, Experiment):
    """Predict recorded neurons from a run's or a network's responses, on held-out stimuli."""

    name = "predict"
    positional = ("sense", "model")
    selectors = ("sense", "neurons")

    layer: Names = Field(
        default=(),
        description="The layers to read out: a network's submodules (by default its output), or a "
        "run's drive (the default), rate or code. Each fold takes the best on its training data.",
    )
    read_out: Literal["linear", "shared"] = Field(
        default="linear",
        description="linear compares theories; shared adds a hidden layer, and predicts best.",
    )
    smooth_ms: float = Field(
        default=0, ge=0, le=2000, description="Width of a Hann window that smooths the responses."
    )
    onset_ms: float = Field(
        default=0, ge=0, description="Leave out the response to each sound's start for this long."
    )
    test: tuple[NonNegativeInt, ...] = Field(
        default=(), description="Stimuli to hold out, counted from 0, in place of cross-validation."
    )
    skip: tuple[NonNegativeInt, ...] = Field(
        default=(), description="Stimuli to leave out altogether, such as a later test's."
    )
    min_ceiling: float = Field(
        default=0.2, ge=0, lt=1, description="The noise ceiling that a neuron needs for a CCnorm."
    )
    causal: bool = Field(
        default=True, description="Delay a network that looks ahead in time, or refuse it."
    )
    fields: bool = Field(default=True, description="Fit and measure each neuron's linear field.")
    seed: Seed = 0

    @classmethod
    def specialise(cls, given: Mapping[str, Any]) -> type[Self]:
        if "sense" not in given:
            return cls
        kind = senses.sense(str(given["sense"]))
        source = _source(kind)
        return combine(
            cls, [kind.presenter(), source], source.named.get(str(given.get("neurons")), {})
        )

    def sources(self) -> list[Source]:
        return [*self.read_neurons(self._source()).sources, *self.model_sources()]

    def run(self) -> Result:
        seconds: dict[str, float] = {}
        with timed(seconds, "reading"):
            subject = self._subject()
            neurons, receptors = self.read_neurons(self._source()), self._receptors(subject)
        with timed(seconds, f"responding{RECEPTORS}"):
            level = receptors.level(list(neurons.stimuli.values), neurons.stimuli.rate)
            times = self.smooth_ms, self.onset_ms
            task = set_task(neurons, receptors, level, *times, self.test, self.skip)
        models = {MODEL: subject, UNTRAINED: subject.untrained(self.seed)}
        ahead_ms = self._look_ahead_ms(subject, neurons)
        found = {}
        for kind, model in models.items():
            with timed(seconds, f"responding{kind}"):
                designs = self._designs(model, task, level, ahead_ms)
            with timed(seconds, f"fitting{kind}"):
                found[kind] = self._read_out(designs, task)
        with timed(seconds, f"fitting{RECEPTORS}"):
            found[RECEPTORS] = self._read_out({"receptors": task.receptors}, task)
        with timed(seconds, "scoring"):
            predictions = {kind: x.rows for kind, x in found.items()}
            card = Scorecard(*task.held_out(), predictions, self.min_ceiling, self.seed)
            result = self._result(subject, task, card)
            if len(subject.layers) > 1:
                result.tables["layers"] = _layers(card, found)
        if self.fields:
            with timed(seconds, "measuring"):
                self._add_fields(result, task, receptors)
        if ahead_ms:
            result.notes.append(f"The network looks {ahead_ms:.0f} ms ahead, and was so delayed.")
        if not self.causal and neurons.stimuli.rate:
            result.warnings.append("With --no-causal, a network may use sound that is yet to come.")
        result.seconds, result.device = seconds, hardware.describe(hardware.device(self.device))
        return result

    def _source(self) -> NeuronSource:
        return self.part(_source(senses.sense(self.sense)))

    def _subject(self) -> Subject:
        subject = self.subject()
        if not isinstance(subject, RunSubject):
            return subject
        stride = max(1, min(subject.model.shape) // 4) if subject.receptors.axes == 2 else 1
        return replace(subject, layers=subject.layers if self.layer else ("drive",), stride=stride)

    def _receptors(self, subject: Subject) -> Receptors:
        """Return a run's own receptors or, for a network, those that predict best."""
        kind = senses.sense(self.sense)
        if isinstance(subject, RunSubject) or "predict" not in kind.presets:
            return subject.receptors
        dataset = kind.default_dataset(**kind.presets["predict"].settings)
        return self.part(kind.presenter()).receptors(dataset, None)

    def _look_ahead_ms(self, subject: Subject, neurons: Neurons) -> float:
        if isinstance(subject, RunSubject) or not neurons.stimuli.rate:
            return 0
        ahead_ms = features.look_ahead_ms(subject, neurons.stimuli)
        if self.causal and ahead_ms > features.MAX_LOOK_AHEAD_MS:
            raise InputError(
                f"{subject.label} responds to sound {ahead_ms:.0f} ms or more before it comes, "
                "which no neuron can. Choose an earlier --layer, or allow it with --no-causal."
            )
        return ahead_ms if self.causal else 0

    def _designs(
        self, model: Subject, task: Task, level: float | None, ahead_ms: float
    ) -> dict[str, Design]:
        if task.timing is None:
            return features.in_space(model, task.neurons.stimuli)
        timing = replace(task.timing, frame_ms=None)
        if isinstance(model, RunSubject) and task.timing.frame_ms:
            units, frames = features.without_future(model.model)
            model, timing = replace(model, model=units), task.timing
            ahead_ms = -frames * task.timing.frame_ms
        return features.in_time(model, task.neurons.stimuli, timing, level, ahead_ms)

    def _read_out(self, designs: dict[str, Design], task: Task) -> _Prediction:
        """Fit each layer, and take for each fold the layer that its training data prefers."""
        wanted, folds = task.responses.mean, task.folds
        layers, errors = {}, {}
        for name, design in designs.items():
            rows = task.used_rows(design)
            fit = ridge.predict(rows, wanted, folds)
            predictions, errors[name] = fit.predictions, fit.errors
            if self.read_out == "shared":
                predictions = (predictions + shared.predict(rows, wanted, folds, self.seed)) / 2
            # One mean for all folds: each fold's own would bias a correlation downward.
            layers[name] = predictions[task.scored] + pd.DataFrame(wanted).mean().to_numpy()
        chosen = {x: min(layers, key=lambda name: errors[name][x]) for x in folds.scored}
        best = np.empty_like(next(iter(layers.values())))
        for fold, name in chosen.items():
            own = folds.of_row[task.scored] == fold
            best[own] = layers[name][own]
        return _Prediction(best, layers, list(chosen.values()))

    def _result(self, subject: Subject, task: Task, card: Scorecard) -> Result:
        neurons = task.neurons
        against = f"neurons {digest([x.checksum for x in neurons.sources] + [*neurons.names])[:8]}"
        method = {"--read-out": self.read_out, "--min-ceiling": str(self.min_ceiling)}
        method["--onset-ms"] = str(self.onset_ms)
        method["--skip"] = " ".join(map(str, sorted(self.skip)))
        sources = [*neurons.sources, *subject.sources]
        return Result(
            title=f"{self.sense}: {subject.label} predicts {neurons.sources[0].label}",
            notes=[card.verdict(), task.contents(), task.account(), *card.caveats()],
            scores=card.scores(against, method),
            score_key=card.key(),
            metrics=card.metrics(),
            tables={
                "units": Table(pd.DataFrame({"neuron": neurons.names, **card.columns()})),
                "controls": card.controls(),
                "stimuli": task.table(),
            },
            figures=[card.figure(list(neurons.names), neurons.bin_ms)],
            arrays={"predictions": task.as_counts(card.predictions[MODEL])},
            data=sources,
            warnings=list(task.warnings),
        )

    def _add_fields(self, result: Result, task: Task, receptors: Receptors) -> None:
        """Add the weights of the receptors alone, and the sense's measures of them."""
        weights = linear_fields.weights(task)
        values, absent = linear_fields.cleaned(weights, result.units[f"cc_raw{RECEPTORS}"], task)
        source = self._source()
        geometry = source.geometry(receptors, task.neurons.bin_ms)
        fields = Fields(values, geometry, self.seed, absent=absent)
        analyses = [kind() for kind in registry.analyses(self.sense)]
        measured = scoring.gather("", fields, scoring.measure_all(analyses, fields), None)
        measured = source.without_guesses(measured)
        units = result.units.join(measured.units.drop(columns="unit"))
        result.tables["units"], result.geometry = Table(units), geometry
        result.arrays |= {"fields": values, "weights": weights}
        result.figures += [x for x in measured.figures if x.name == source.fields_figure]
        result.notes.append(
            f"{units['kept'].sum()} of {len(units)} neurons have a linear field that can be "
            "measured. Give this folder to `measure`, or its units.csv to --cells."
        )


def _source(sense: type[senses.Sense]) -> type[NeuronSource]:
    if sense.neuron_source is None:
        able = [name for name, kind in senses.senses().items() if kind.neuron_source]
        raise InputError(
            f"{sense.name} has no recorded neurons to predict. "
            + (f"Choose {' or '.join(able)}." if able else "Install a sense that has.")
        )
    return sense.neuron_source


def _layers(card: Scorecard, found: Mapping[str, _Prediction]) -> Table:
    rows = []
    for name in found[MODEL].layers:
        row: dict[str, Any] = {"layer": name, "folds_chosen": found[MODEL].chosen.count(name)}
        for kind in (MODEL, UNTRAINED):
            values = card.values(found[kind].layers[name])[card.lead]
            row[f"{card.lead}{kind}"] = mean_with_interval(values, card.seed)[0]
        rows.append(row)
    caption = "The scores above take, in each fold, the layer that did best on the training data."
    return Table(pd.DataFrame(rows), "Each layer alone", caption)
