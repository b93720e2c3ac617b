"""Rearing models and reading out their units, with no work done twice."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cortexrun import InputError, Model, Result, Score, Sense, hardware
from cortexrun.lazy import np, pd
from cortexrun.toolkit import Experience, Prepared, Random, digest, fit_model, timed
from cortexrun_plasticity.experiences import require_shape
from cortexrun_plasticity.readouts import Readout
from cortexrun_plasticity.settings import RearingExperiment

CONTROL_UNITS = 200  # at least, so that the control adds little noise to a small model's effect


@dataclass(frozen=True)
class Measured:
    """A model's fields, the read-out's columns for every unit, and the sense's sanity score."""

    fields: np.ndarray
    units: pd.DataFrame
    sanity: Score | None


@dataclass(frozen=True)
class Reared:
    """A model reared in one way, and random weights behind the same whitening."""

    learned: Measured
    control: Measured
    warnings: list[str]
    run: Result | None = None


@dataclass(frozen=True)
class Pair:
    """One seed's two rearings."""

    seed: int
    normal: Reared
    altered: Reared
    geometry: dict[str, Any]


def measure(sense: Sense, model: Model, prepared: Prepared, columns: Sequence[str]) -> Measured:
    """Run the sense's analyses, as far as is needed to find the columns."""
    fields, sanity = sense.fields(model, prepared), None
    found: dict[str, Any] = {}
    warnings: list[str] = []
    for analysis in sense.analyses():
        measurement = analysis.measure(fields)
        found |= measurement.units
        warnings += measurement.warnings
        sanity = next((x for x in measurement.scores if x.name == sense.sanity), sanity)
        if found.keys() >= set(columns):
            units = pd.DataFrame({"unused": model.unused, **{x: found[x] for x in columns}})
            return Measured(fields.values, units, sanity)
    missing = next(name for name in columns if name not in found)
    raise InputError(
        f"The read-out needs {missing}, but on this data {sense.name} measures only "
        f"{', '.join(found)}. {' '.join(warnings)}".strip()
    )


@dataclass
class Nursery:
    """Keeps the last normal and the last altered stimuli, and what was reared on the normal."""

    seconds: dict[str, float] = field(default_factory=dict)
    _experiences: dict[str, tuple[str, Experience]] = field(default_factory=dict)
    _normals: dict[str, Reared] = field(default_factory=dict)
    _controls: dict[str, Measured] = field(default_factory=dict)

    def prepare(self, job: RearingExperiment) -> tuple[Prepared, Prepared, Readout]:
        """Return the normal and the altered samples, whitened, and the read-out."""
        sense = job.sense()
        normal, altered = self._both(job)
        with timed(self.seconds, "stimuli"):
            first = normal.prepare(sense.whitening(), hardware.device(sense.device))
            readout = job.manipulation().readout(first.geometry)
            try:
                second = altered.prepare(sense.whitening(), hardware.device(sense.device))
            except InputError as error:
                raise InputError(f"With --share {job.share:g} altered: {error}") from error
        require_shape(first, second.problem.shape)
        if len({len(x.problem.data) for x in (first, second)}) > 1:
            note = (
                f"Normal rearing had {len(first.problem.data):,} samples and altered rearing "
                f"{len(second.problem.data):,}, which may itself have an effect. Lower --samples."
            )
            second = replace(second, warnings=[*second.warnings, note])
        return first, second, readout

    def pair(self, job: RearingExperiment, *, full_runs: bool = False) -> Pair:
        """Rear one seed's two models. A full run also takes every measure of the sense."""
        sense = job.sense()
        first, second, readout = self.prepare(job)
        normal, altered = self._both(job)

        def rear(experience: Experience, prepared: Prepared, alteration: Any) -> Reared:
            with timed(self.seconds, "learning"):
                run = sense.learn_from(experience) if full_runs else None
                model = (run and run.model) or fit_model(
                    sense.learner(), prepared.problem, sense.seed
                )
            with timed(self.seconds, "measuring"):
                learned = measure(sense, model, prepared, readout.columns)
                control = self._control(sense, prepared, readout.columns, alteration)
            return Reared(learned, control, [*prepared.warnings, *model.warnings], run)

        key = digest([sense.key(), readout.columns, full_runs])
        if key not in self._normals:
            self._normals[key] = rear(normal, first, None)
        reared = rear(altered, second, job.alteration_key())
        return Pair(sense.seed, self._normals[key], reared, first.geometry)

    def _both(self, job: RearingExperiment) -> tuple[Experience, Experience]:
        held, sense = self._experiences, job.sense()
        normal, altered = digest(sense.batch()), digest(job.alteration_key())
        if "normal" not in held or held["normal"][0] != normal:
            for memory in (held, self._normals, self._controls):
                memory.clear()
            held["normal"] = normal, sense.experience()
        if "altered" not in held or held["altered"][0] != altered:
            held["altered"] = altered, job.altered_experience(held["normal"][1])
        return held["normal"][1], held["altered"][1]

    def _control(
        self, sense: Sense, prepared: Prepared, columns: Sequence[str], alteration: Any
    ) -> Measured:
        learner = Random(units=max(CONTROL_UNITS, sense.learner().units))
        parts = [part.key() for part in (learner, sense.whitening(), *sense.analyses())]
        key = digest([parts, sense.field, sense.device, columns, alteration])
        if key not in self._controls:
            model = fit_model(learner, prepared.problem, sense.seed)
            self._controls[key] = measure(sense, model, prepared, columns)
        return self._controls[key]


def unit_table(pairs: Sequence[Pair]) -> pd.DataFrame:
    """Return a row for every unit of every seed, rearing and kind of weights."""
    tables = {
        (pair.seed, rearing, weights): measured.units
        for pair in pairs
        for rearing, reared in (("normal", pair.normal), ("altered", pair.altered))
        for weights, measured in (("learned", reared.learned), ("random", reared.control))
    }
    return pd.concat(tables, names=["seed", "rearing", "weights", "unit"]).reset_index()


def warnings_of(pairs: Sequence[Pair]) -> list[str]:
    """Return each distinct warning once, with the rearing that it came from."""
    normal = [text for pair in pairs for text in pair.normal.warnings]
    altered = [text for pair in pairs for text in pair.altered.warnings]
    prefix = {(True, True): "", (True, False): "Normal: ", (False, True): "Altered: "}
    return [prefix[x in normal, x in altered] + x for x in dict.fromkeys(normal + altered)]
