"""Is one model better than another? Each pair's difference on each measure, with its interval."""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from cortexrun.findings import Z95, Counts, Findings, Score, verdict_of
from cortexrun.lazy import np, pd
from cortexrun.stats import l1_distance

Models = Mapping[str, Sequence[Findings]]
"""Each model's runs, which differ only in seed."""

_CELL_DRAWS, _UNIT_DRAWS = 200, 12

_REFERENCE_SETTINGS = ("neurons", "stimuli", "groups", "test", "bin_ms", "smooth_ms")


@dataclass(frozen=True)
class Difference:
    """The first model's score less the second's, and whether the first is better.

    Where a score should be near a number, it is the difference of the distances from that number.
    `reason` says why two scores were not compared.
    """

    first: str
    second: str
    measure: str
    verdict: Literal["better", "worse", "undecided", "not compared"]
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    reason: str = ""


def differences(models: Models, names: Iterable[str] | None = None) -> list[Difference]:
    """Compare every pair of models on the named scores, or on all that have a goal.

    The intervals cover seeds, units and cells, and all of them hold at once with 95 % confidence.
    A score that is also a column of a `units` table with a row for each `neuron` is paired over
    the neurons. Scores that `conditions` tells apart are not compared.
    """
    if names is None:
        scores = (score for runs in models.values() for run in runs for score in run.scores)
        names = dict.fromkeys(score.name for score in scores if score.goal is not None)
    return _compared({x: {k: _errors(runs, x) for k, runs in models.items()} for x in names})


def overall_differences(models: Models, weights: Mapping[str, float]) -> list[Difference]:
    """Compare every pair of models on a weighted sum of their errors, as the measure `overall`."""
    return _compared({"overall": {k: _summed(runs, weights) for k, runs in models.items()}})


def conditions(run: Findings, score: Score) -> dict[str, str]:
    """Return all that must be equal for two scores of one name to be ranked."""
    settings, checksums = run.settings, {source.name: source.checksum for source in run.data}
    # Where no score names its cells, as in older folders, any of them may rest on --cells.
    named = any(x.against for x in run.scores)
    given = _REFERENCE_SETTINGS + (() if named else ("cells",))
    texts = {name: str(settings[name]) for name in given if settings.get(name)}
    return {
        "sense": run.sense_name(),
        "record": "" if named else "without its cells named",
        "cells": score.against,
        "goal": f"{score.goal} {score.unit}",
        **{f"--{k.replace('_', '-')}": checksums.get(x, x) for k, x in texts.items()},
        **score.method,
    }


@dataclass(frozen=True)
class _Errors:
    """One model's errors on one measure. Less is better.

    `unit_variance` is one run's, over resampled units. `by_cells` is the mean error against each
    of the resamples of the cells, which all models share. Of its variance, `unit_share` comes from
    the luck of the units and is counted there. `inflation` is what the luck of the
    units adds to the error, on average.
    """

    by_seed: np.ndarray
    unit_variance: float
    by_cells: np.ndarray
    unit_share: float
    inflation: float
    conditions: dict[str, str]
    by_neuron: pd.Series | None = None
    sign: int = 1
    """-1 if the errors are the negatives of the scores."""
    span: float = math.inf
    """The most by which two such errors can differ."""


def _compared(measures: Mapping[str, Mapping[str, _Errors | None]]) -> list[Difference]:
    pairs = [
        (first, second, name, a, b)
        for name, errors in measures.items()
        for (first, a), (second, b) in itertools.combinations(errors.items(), 2)
        if a or b
    ]
    reasons = [_obstacle(a, b) for *_, a, b in pairs]
    tail = 0.025 / max(1, reasons.count(""))  # Bonferroni's correction
    found = []
    for (first, second, name, a, b), reason in zip(pairs, reasons, strict=True):
        if reason or not (a and b):
            found.append(Difference(first, second, name, "not compared", reason=reason))
            continue
        gap, *bounds = _gap(a, b, tail)
        span = max(a.span, b.span)
        low, high = np.clip(bounds, -span, span).tolist()
        ends = (low, high) if a.sign > 0 else (-high, -low)
        found.append(Difference(first, second, name, verdict_of(low, high), a.sign * gap, *ends))
    return found


def _obstacle(a: _Errors | None, b: _Errors | None) -> str:
    """Say why two models cannot be ranked on a measure, or nothing if they can."""
    if a is None or b is None:
        return "one has no such score"
    ours, theirs = a.conditions, b.conditions
    unlike = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
    if "sense" in unlike:
        return "different senses or commands"
    if "record" in unlike:
        return "one is from a release that did not record its cells, so rerun it"
    if {"cells", "--cells", "--neurons", "neurons"} & set(unlike):
        return "scored against different cells"
    return f"measured with different {', '.join(unlike)}" if unlike else ""


def _gap(a: _Errors, b: _Errors, tail: float) -> tuple[float, float, float]:
    """Return the first's error less the second's, and its interval, by Welch's approximation."""
    from scipy.special import stdtrit

    if a.by_neuron is not None and b.by_neuron is not None:
        paired = (a.by_neuron - b.by_neuron).dropna()
        gap = float(paired.mean())
        parts = [_over_seeds(x.by_seed, 0.0) for x in (a, b)]
        parts.append((float(np.var(paired, ddof=1)) / max(1, len(paired)), len(paired) - 1))
    else:
        gap = float(a.by_seed.mean() - b.by_seed.mean())
        parts = [_over_seeds(x.by_seed, x.unit_variance) for x in (a, b)]
        over_cells = float(np.var(a.by_cells - b.by_cells)) - a.unit_share - b.unit_share
        parts.append((max(0.0, over_cells), math.inf))
    variance = sum(part for part, _ in parts)
    if not variance > 0:  # nothing shows how far the scores would vary
        return gap, math.nan, math.nan
    doubt = sum((part / variance) ** 2 / freedom for part, freedom in parts)
    reach = -float(stdtrit(1 / max(doubt, 1e-9), tail)) * math.sqrt(variance)
    # Fewer units give a larger distance by chance alone, so the interval allows for that too.
    by_size = a.inflation - b.inflation
    return gap, gap - reach - max(by_size, 0), gap + reach - min(by_size, 0)


def _over_seeds(errors: np.ndarray, unit_variance: float) -> tuple[float, float]:
    """Return the variance of a mean over seeds, and its degrees of freedom.

    Seeds vary at least as much as resampled units do, and one seed shows no more than that. Where
    the two agree, the resamples count as one more seed.
    """
    seeds = len(errors)
    if seeds == 1:
        return unit_variance, math.inf
    least = unit_variance if unit_variance > 0 else 0.0
    variance = max(float(errors.var(ddof=1)), least)
    return variance / seeds, seeds - 1 + (least / variance if variance else 0)


def _errors(runs: Sequence[Findings], name: str) -> _Errors | None:
    """Gather a score over a model's runs; None unless every run has it."""
    scores = [x for run in runs for x in run.scores if x.name == name and math.isfinite(x.value)]
    if not runs or len(scores) != len(runs) or scores[0].goal is None:
        return None
    by_cells, unit_shares = zip(*map(_against_other_cells, scores), strict=True)
    by_neuron = _by_neuron(runs, scores[0])
    neurons = {} if by_neuron is None else {"neurons": str(sorted(map(str, by_neuron.index)))}
    return _Errors(
        by_seed=np.array([x.error(x.value) for x in scores]),
        unit_variance=float(np.mean([((x.high - x.low) / (2 * Z95)) ** 2 for x in scores])),
        by_cells=np.mean(by_cells, axis=0),
        unit_share=sum(unit_shares) / len(runs) ** 2,
        inflation=_inflation(scores),
        conditions=conditions(runs[0], scores[0]) | neurons,
        by_neuron=by_neuron,
        sign=-1 if scores[0].goal == "higher" else 1,
        span=max(most - least for least, most in map(Score.limits, scores)),
    )


def _summed(runs: Sequence[Findings], weights: Mapping[str, float]) -> _Errors | None:
    """Return a weighted sum of errors, whose noise over units is taken to be independent."""
    parts = [(weight, x) for name, weight in weights.items() if (x := _errors(runs, name))]
    if len(parts) < len(weights):
        return None
    names = dict.fromkeys(name for _, x in parts for name in x.conditions)
    return _Errors(
        by_seed=np.sum([w * x.by_seed for w, x in parts], axis=0),
        unit_variance=sum(w**2 * x.unit_variance for w, x in parts),
        by_cells=np.sum([w * x.by_cells for w, x in parts], axis=0),
        unit_share=sum(w**2 * x.unit_share for w, x in parts),
        inflation=sum(w * x.inflation for w, x in parts),
        conditions={name: str([x.conditions.get(name) for _, x in parts]) for name in names},
    )


def _inflation(scores: Sequence[Score]) -> float:
    """Return what the luck of so few units adds to the seeds' L1 distance, on average.

    It is most where the model is nearest to the cells, so each bin's gap is first cut by its
    standard error.
    """
    from scipy.special import ndtr

    added = []
    for seeds in zip(*(score.histograms for score in scores), strict=True):
        counts, cells = np.array([x.units for x in seeds]), np.array(seeds[0].cell_shares)
        shares = counts.sum(axis=0) / counts.sum()
        larger = np.maximum(shares, cells)
        sd = np.sqrt(larger * (1 - larger) * np.mean(1 / counts.sum(axis=1))) + 1e-12
        z = np.maximum(np.abs(shares - cells) / sd - len(seeds) ** -0.5, 0)
        added.append(sd @ (np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2) - 2 * z * ndtr(-z)))
    return float(np.mean(added or [np.nan_to_num(score.floor) for score in scores]))


def _by_neuron(runs: Sequence[Findings], score: Score) -> pd.Series | None:
    """Return each neuron's error, averaged over the runs, if they have a row for each neuron."""
    tables = [run.units for run in runs if "units" in run.tables]
    tables = [x for x in tables if {"neuron", score.name} <= set(x) and x["neuron"].is_unique]
    if len(tables) < len(runs):
        return None
    columns = [table.set_index("neuron")[score.name].astype(float) for table in tables]
    return pd.concat(columns, axis=1).map(score.error).mean(axis=1, skipna=False)


def _against_other_cells(score: Score) -> tuple[np.ndarray, float]:
    """Return a run's error against each resample of the cells, and a share of its variance.

    That share is the units': the interaction of resampled units with resampled cells.
    """
    if isinstance(score.goal, float) and score.goal_sd > 0:
        goals = score.goal + score.goal_sd * _generator(score.name).standard_normal(_CELL_DRAWS)
        sd = np.nan_to_num(score.high - score.low) / (2 * Z95)
        values = score.value + sd * np.r_[0, _generator(score.value).standard_normal(_UNIT_DRAWS)]
        table = np.abs(values[:, None] - goals)
    elif score.histograms:
        table = np.mean([_distances(counts) for counts in score.histograms], axis=0)
    else:
        return np.zeros(_CELL_DRAWS), 0.0
    resampled = table[1:] - table[1:].mean(axis=1, keepdims=True)
    return table[0], float(resampled.var(axis=0, ddof=1).mean())


def _distances(counts: Counts) -> np.ndarray:
    """Return L1 distances (1 + unit draws, cell draws). Row 0 is not resampled."""
    units = np.array(counts.units)
    drawn = _generator(counts.units).multinomial(units.sum(), units / units.sum(), _UNIT_DRAWS)
    cells = _resampled_cells(tuple(counts.cell_shares), counts.cells)
    return l1_distance(np.vstack([units, drawn])[:, None], cells)


@lru_cache(maxsize=64)
def _resampled_cells(shares: tuple[float, ...], cells: int | None) -> np.ndarray:
    if not cells:
        return np.tile(shares, (_CELL_DRAWS, 1))
    return _generator(shares).multinomial(cells, shares, _CELL_DRAWS)


def _generator(subject: object) -> np.random.Generator:
    """Return a generator that is the same for equal subjects."""
    return np.random.default_rng(zlib.crc32(repr(subject).encode()))
