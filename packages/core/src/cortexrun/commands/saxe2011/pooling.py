"""Runs of one model on several seeds, measured as one population of the paper's size."""

from __future__ import annotations

import math
from collections.abc import Sequence

from cortexrun.findings import Score
from cortexrun.interfaces.analysis import Fields
from cortexrun.interfaces.experiment import build
from cortexrun.lazy import np
from cortexrun.results import Result
from cortexrun.senses import scoring
from cortexrun.senses.sense import Sense
from cortexrun.stats import evenly, mean_interval


def pooled(runs: Sequence[Result], units: int, controls: Sequence[Result] = ()) -> Result:
    """Measure the runs' units together, with the controls' beside them.

    A distance between histograms falls with the number of units. So no more are taken, evenly from
    all the runs, than give about `units` that can be measured.
    """
    settings = dict(runs[0].settings)
    run = build(settings.pop("experiment"), settings)
    assert isinstance(run, Sense)
    run = run.model_copy(update=run.sweep_settings)  # pooled fields have no model to probe

    def population(parts: Sequence[Result]) -> Fields:
        values, kept = np.concatenate([x.fields for x in parts]), max(measurable(parts), 1)
        taken = evenly(np.arange(len(values)), math.ceil(len(values) * units / kept))
        return Fields(values[taken], parts[0].geometry, run.seed)

    fields, analyses = population(runs), run.analyses()
    chance = scoring.measure_all(analyses, population(controls)) if controls else None
    result = scoring.gather(run.algo, fields, scoring.measure_all(analyses, fields), chance)
    share = measurable([result]) / units
    result.scores = [_over_seeds(score, runs, share) for score in result.scores]
    result.data = runs[0].data
    return result


def measurable(runs: Sequence[Result]) -> int:
    """Count the units that could be measured."""
    return sum(int(run.metrics["units_kept"]) for run in runs)


def _over_seeds(score: Score, runs: Sequence[Result], share: float) -> Score:
    """Widen an interval over units to that over seeds, and estimate the paper's own margin.

    Each seed draws its units afresh, so the spread over seeds holds both kinds of luck. We have a
    `share` of the paper's units, and its margin is what ours would be with all of them.
    """
    mean, _, high = mean_interval([run.metrics.get(score.name, math.nan) for run in runs])
    low, high = score.value - (high - mean), score.value + (high - mean)
    margin = (score.high - score.low) / 2 * math.sqrt(share)
    return score.model_copy(
        update={
            "low": np.fmin(score.low, max(low, 0) if score.low >= 0 else low),
            "high": np.fmax(score.high, high),
            "paper_margin": margin if math.isnan(score.paper_margin) else score.paper_margin,
        }
    )
