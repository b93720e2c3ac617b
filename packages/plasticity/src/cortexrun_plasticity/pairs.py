"""Rearing pairs of models, one normal and one altered, and reading out their units."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cortexrun import InputError, Measurement, Result, Score, Sense
from cortexrun.lazy import np, pd
from cortexrun.toolkit import Fitted, Pipeline, Prepared, digest, fit_together, track
from cortexrun_plasticity.readouts import Readout
from cortexrun_plasticity.settings import RearingExperiment
from cortexrun_plasticity.training_sets import require_shape, unlike_shapes

CONTROL_UNITS = 200  # at least, so that the control adds little noise to a small model's effect


@dataclass(frozen=True)
class Measured:
    """The read-out's columns for every unit of a model, and the sense's sanity score."""

    units: pd.DataFrame
    sanity: Score | None


@dataclass(frozen=True, eq=False)
class Reared:
    """A model reared in one way, and random weights behind the same whitening."""

    fields: np.ndarray
    learned: Measured
    control: Measured
    geometry: dict[str, Any]
    samples: int
    warnings: list[str]
    seconds: dict[str, float]
    run: Result | None


@dataclass(frozen=True)
class Pair:
    """One seed's two rearings."""

    seed: int
    normal: Reared
    altered: Reared


def pipelines_of(experiments: Sequence[RearingExperiment]) -> list[tuple[Pipeline, Pipeline]]:
    """Return each experiment's normal and altered pipeline. Equal training sets are one object."""
    normals, altereds, pairs = {}, {}, []
    for experiment in experiments:
        sense = experiment.sense()
        if (key := digest(sense.batch())) not in normals:
            normals[key] = sense.training_set()
        if (both := digest([key, experiment.alteration_key()])) not in altereds:
            altereds[both] = experiment.altered_training_set(normals[key])
        pairs.append((sense.pipeline(normals[key]), sense.pipeline(altereds[both])))
    return pairs


def prepare_both(
    experiment: RearingExperiment, normal: Pipeline, altered: Pipeline
) -> tuple[Prepared, Prepared, Readout]:
    """Return the normal and the altered samples, whitened, and the read-out."""
    first = normal.prepare()
    readout = experiment.manipulation().readout(first.geometry)
    try:
        second = altered.prepare()
    except InputError as error:
        raise _while_altered(experiment, error) from error
    require_shape(first, second.problem.shape)
    return first, second, readout


def rear(experiments: Sequence[RearingExperiment], full_runs: Collection[int] = ()) -> list[Pair]:
    """Rear a pair for each experiment of one seed. Those in `full_runs` take every measure."""
    both, pairs = pipelines_of(experiments), {}
    prepare_both(experiments[0], *both[0])  # what cannot work is refused before any learning
    for index, outcome in rear_together(experiments, both, full_runs):
        if isinstance(outcome, Exception):
            raise outcome
        pairs[index] = outcome
    return [pairs[index] for index in range(len(experiments))]


def rear_together(
    experiments: Sequence[RearingExperiment],
    both: Sequence[tuple[Pipeline, Pipeline]],
    full_runs: Collection[int],
) -> Iterator[tuple[int, Pair | Exception]]:
    """Yield each experiment's index with its pair, or its failure. No model is fitted twice."""
    users: dict[str, list[tuple[int, int]]] = {}
    for index, pair in enumerate(both):
        for side, pipeline in enumerate(pair):
            key = digest([experiments[index].sense().key(), pipeline.training_set.key()])
            users.setdefault(key, []).append((index, side))
    shared = list(users.values())
    pipelines = [both[index][side] for (index, side), *_ in shared]
    fitted = (item for fits in fit_together(pipelines) for item in fits.items())
    halves: dict[int, dict[int, Reared | Exception]] = {}
    for n, outcome in track(fitted, "Rearing", total=len(pipelines)):
        done: dict[tuple[tuple[str, ...], bool], Reared] = {}
        for index, side in shared[n]:
            experiment, half = experiments[index], halves.setdefault(index, {})
            try:
                if isinstance(outcome, Exception):
                    raise outcome
                columns = experiment.manipulation().readout(outcome.prepared.geometry).columns
                if (wanted := (tuple(columns), index in full_runs)) not in done:
                    done[wanted] = _reared(experiment.sense(), pipelines[n], outcome, *wanted)
                half[side] = done[wanted]
            except Exception as error:
                half[side] = error
            if len(half) == 2:
                del halves[index]
                yield index, _pair(experiment, half[0], half[1])


def read_out(
    sense: Sense, found: Sequence[Measurement], unused: np.ndarray, columns: Sequence[str]
) -> Measured:
    """Take the read-out's columns from a model's measurements."""
    units = {name: values for part in found for name, values in part.units.items()}
    if missing := [name for name in columns if name not in units]:
        warnings = " ".join(warning for part in found for warning in part.warnings)
        raise InputError(
            f"The read-out needs {missing[0]}, but on this data {sense.name} measures only "
            f"{', '.join(units)}. {warnings}".strip()
        )
    sanity = next((x for part in found for x in part.scores if x.name == sense.sanity), None)
    return Measured(pd.DataFrame({"unused": unused, **{x: units[x] for x in columns}}), sanity)


def _reared(
    sense: Sense, pipeline: Pipeline, fitted: Fitted, columns: Sequence[str], full_run: bool
) -> Reared:
    model, prepared = fitted.model, fitted.prepared
    found = pipeline.measure(fitted, () if full_run else columns)
    units = max(CONTROL_UNITS, pipeline.learner.units)
    shares_the_runs = full_run and units == pipeline.learner.units
    control = pipeline.control(prepared, units, () if shares_the_runs else columns)
    return Reared(
        fields=pipeline.fields(fitted).values,
        learned=read_out(sense, found, model.unused, columns),
        control=read_out(sense, control, np.zeros(units, bool), columns),
        geometry=prepared.geometry,
        samples=len(prepared.problem.data),
        warnings=[*prepared.warnings, *model.warnings],
        seconds=fitted.seconds,
        run=sense.annotated(pipeline.result(fitted, found)) if full_run else None,
    )


def _pair(
    experiment: RearingExperiment, normal: Reared | Exception, altered: Reared | Exception
) -> Pair | Exception:
    if isinstance(normal, Exception):
        return normal
    if isinstance(altered, InputError):
        return _while_altered(experiment, altered)
    if isinstance(altered, Exception):
        return altered
    if normal.fields.shape[1:] != altered.fields.shape[1:]:
        return unlike_shapes(normal.fields.shape[1:], altered.fields.shape[1:])
    warnings = [*altered.warnings, *unequal_samples(normal.samples, altered.samples)]
    return Pair(experiment.sense().seed, normal, replace(altered, warnings=warnings))


def _while_altered(experiment: RearingExperiment, error: InputError) -> InputError:
    return type(error)(f"With --share {experiment.share:g} altered: {error}")


def unequal_samples(normal: int, altered: int) -> Iterator[str]:
    """Yield a warning if the two rearings had different numbers of samples."""
    if normal != altered:
        yield (
            f"Normal rearing had {normal:,} samples and altered rearing {altered:,}, which may "
            "itself have an effect. Lower --samples."
        )


def seconds_of(pairs: Sequence[Pair]) -> dict[str, float]:
    """Return the seconds of each stage, summed over the models."""
    total = Counter[str]()
    for seconds in {
        id(x.seconds): x.seconds for p in pairs for x in (p.normal, p.altered)
    }.values():
        total.update(seconds)
    return dict(total)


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
