"""`cortex-run plasticity`: normal against altered rearing."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Self

from pydantic import Field

from cortexrun import Reproduction, Result, Score, Source, Table, hardware
from cortexrun.figures import Figure
from cortexrun.lazy import np
from cortexrun.stats import mean_interval
from cortexrun_plasticity import plots
from cortexrun_plasticity.effects import KEY, MEANINGS, Effect, Estimate
from cortexrun_plasticity.pairs import (
    Pair,
    pipelines_of,
    rear,
    rear_together,
    seconds_of,
    unit_table,
    warnings_of,
)
from cortexrun_plasticity.published import NO_ANIMAL_DATA, Published, published
from cortexrun_plasticity.reproduce import reproduce
from cortexrun_plasticity.settings import RearingExperiment

_TILES = 24


class Plasticity(RearingExperiment):
    """Rear one learner on normal and on altered stimuli, and compare its fields."""

    name = "plasticity"
    paper = "saxe2011"

    full_runs: bool = Field(
        default=True,
        description="Write the first seed's models as the run folders normal/ and altered/.",
    )

    def run(self) -> Result:
        sources = self.sources()
        return self._result(rear(self.repeats(), [0] if self.full_runs else []), sources)

    @classmethod
    def run_batch(cls, experiments: Sequence[Self]) -> Iterator[tuple[int, Result | Exception]]:
        owners = [(i, n) for i, x in enumerate(experiments) for n in range(x.seeds)]
        repeats = [repeat for x in experiments for repeat in x.repeats()]
        full_runs = {k for k, (i, n) in enumerate(owners) if n == 0 and experiments[i].full_runs}
        waiting: dict[int, dict[int, Pair]] = {i: {} for i in range(len(experiments))}
        for k, outcome in rear_together(repeats, pipelines_of(repeats), full_runs):
            i, n = owners[k]
            if i not in waiting:  # another of its seeds has failed
                continue
            if isinstance(outcome, Exception):
                del waiting[i]
                yield i, outcome
                continue
            waiting[i][n], experiment = outcome, experiments[i]
            if len(waiting[i]) == experiment.seeds:
                pairs = [pair for _, pair in sorted(waiting.pop(i).items())]
                yield i, experiment._result(pairs, experiment.sources())

    @classmethod
    def reproduce(cls, request: Reproduction) -> Result:
        return reproduce(request)

    def _result(self, pairs: Sequence[Pair], sources: list[Source]) -> Result:
        first, units = pairs[0], unit_table(pairs)
        readout = self.manipulation().readout(first.normal.geometry)
        effect, paper = Effect.of(units, readout), published(self.rearing, readout)
        normal, altered = effect.share(effect.normal), effect.share(effect.altered)
        notes = [
            f"{effect.verdict.capitalize()}: the share of units {readout.what} goes from "
            f"{normal.value:.3f} to {altered.value:.3f}, a change of {effect.change}. Random "
            f"weights behind the same whitenings change by {effect.random_change}.",
            MEANINGS[effect.verdict],
        ]
        if paper:
            notes.append(f"The paper's numbers are for its {paper.algo}. {NO_ANIMAL_DATA}")
        return Result(
            title=self.title("Altered rearing"),
            notes=notes,
            scores=[*_scores(effect, paper), *_sanity(pairs)],
            score_key=KEY,
            metrics={"seeds": len(pairs), "seeds_with_rise": int(np.sum(effect.changes > 0))},
            tables={"units": Table(units)},
            figures=_figures(effect, paper, first),
            arrays={
                "normal-fields": first.normal.fields,
                "altered-fields": first.altered.fields,
            },
            children=self._children(first),
            geometry=first.normal.geometry,
            data=sources,
            citations=self.citations(),
            warnings=warnings_of(pairs),
            seconds=seconds_of(pairs),
            device=hardware.describe(hardware.device(self.sense().device)),
        )

    def _children(self, pair: Pair) -> dict[str, Result]:
        normal, altered = pair.normal.run, pair.altered.run
        if normal is None or altered is None:
            return {}
        # The sense's settings alone would run the normal rearing again, so these are our own.
        altered = replace(altered, title=f"{altered.title}, reared with {self.rearing}")
        return {
            "normal": self.sense().stamped(normal),
            "altered": self.repeats()[0].stamped(altered),
        }


def _score(name: str, label: str, estimate: Estimate, **others: float) -> Score:
    return Score.model_validate(
        {"name": name, "label": label, "goal": None, **estimate._asdict(), **others}
    )


def _scores(effect: Effect, paper: Published | None) -> list[Score]:
    before, after = (paper.at_target()[x] if paper else math.nan for x in ("normal", "altered"))
    what, share = effect.readout.what, effect.share
    return [
        _score(
            "normal_share", f"Share {what}, normal", share(effect.normal),
            control=share(effect.random_normal).value, paper=before,
        ),
        _score(
            "altered_share", f"Share {what}, altered", share(effect.altered),
            control=share(effect.random_altered).value, paper=after,
        ),
        _score(
            "change", "Change", effect.change,
            control=effect.random_change.value, paper=after - before,
        ),
        _score(
            "change_beyond_random", "Change less that of random weights",
            Estimate.of(effect.changes - effect.random_changes, effect.units),
        ),
    ]  # fmt: skip


def _sanity(pairs: Sequence[Pair]) -> Iterator[Score]:
    """Yield the sense's own score of whether the fields are more than noise, for each rearing."""
    for rearing in ("normal", "altered"):
        reared = [getattr(pair, rearing) for pair in pairs]
        if first := reared[0].learned.sanity:
            values = [x.learned.sanity.value for x in reared]
            estimate = Estimate(*mean_interval(values, first.limits()))
            control = mean_interval([x.control.sanity.value for x in reared])[0]
            name, label = f"{rearing}_{first.name}", f"{first.label}, {rearing}"
            score = _score(name, label, estimate, control=control)
            yield score.model_copy(update={"unit": first.unit})


def _figures(effect: Effect, paper: Published | None, first: Pair) -> list[Figure]:
    readout, seeds = effect.readout, len(effect.normal)
    means = f"Means of {seeds} seeds; the band is the 95 % interval."
    return [
        Figure(
            name="rearing",
            title="Preferences after normal and altered rearing",
            caption=means if seeds > 1 else "One seed, which gives no interval.",
            panels=[plots.histograms(effect, paper=paper)],
        ),
        Figure(
            name="fields",
            title="Receptive fields of the first seed",
            caption=f"The units {readout.what} come first, and each title counts them.",
            panels=[
                plots.mosaic(f"{name}-fields", x.learned.units, readout, name.title(), _TILES, 6)
                for name, x in (("normal", first.normal), ("altered", first.altered))
            ],
        ),
    ]
