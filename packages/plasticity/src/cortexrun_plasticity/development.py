"""`plasticity-schedule` and `plasticity-critical-period`: one model that keeps learning."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from cortexrun import Result, Table, hardware
from cortexrun.figures import Figure, Plot
from cortexrun.lazy import np, pd
from cortexrun.toolkit import Names, timed, track
from cortexrun_plasticity import plots
from cortexrun_plasticity.effects import KEY, MEANINGS, Estimate, Verdict, verdict
from cortexrun_plasticity.lives import History, Lives
from cortexrun_plasticity.pairs import pipelines_of, prepare_both, unequal_samples
from cortexrun_plasticity.settings import RearingExperiment
from cortexrun_plasticity.training_sets import aligned

MAX_PERIODS = 1000
PERIODS_IN_A_FIT = 4
_SLOWEST = 2.0**-60  # of the starting rate: as good as none, and still a valid setting
_TWIN = (
    "The change is against a twin of the same age and seed that was reared normally. Whitening "
    "alone is the twin's weights behind the present whitening."
)
HalfLife = Annotated[
    float | None,
    Field(gt=0, description="Periods in which the learning rate halves (None: it stays)."),
]


@dataclass(frozen=True)
class Outcome:
    """The shares of units at the target, each (seeds,), at the end of one life."""

    units: int
    reared: np.ndarray
    twin: np.ndarray
    whitening_alone: np.ndarray

    @property
    def change(self) -> Estimate:
        """The effect size."""
        return Estimate.of(self.reared - self.twin, self.units)

    @property
    def by_whitening(self) -> Estimate:
        """The change that needs no learning."""
        return Estimate.of(self.whitening_alone - self.twin, self.units)

    @property
    def verdict(self) -> Verdict:
        """What may be said of the effect."""
        return verdict(self.reared - self.twin, self.whitening_alone - self.twin, self.units)

    def row(self) -> dict[str, Any]:
        """Return the outcome as a row of a table."""
        return {
            "share": self.reared.mean(),
            "twin": self.twin.mean(),
            **dict(zip(("change", "low", "high"), self.change, strict=True)),
            "whitening_alone": self.by_whitening.value,
        }


class Development(RearingExperiment):
    """An experiment on models that start untrained and learn for one period after another."""

    period_steps: int | None = Field(
        default=None,
        gt=0,
        le=10**8,
        description=f"The learner's steps in a period (None: --steps over {PERIODS_IN_A_FIT}).",
    )
    half_life: HalfLife = None

    @model_validator(mode="after")
    def _check_learner(self) -> Self:
        sense = self.sense()
        learner = sense.learner()
        if not (learner.can_resume() and {"steps", "learning_rate"} <= learner.settings().keys()):
            raise ValueError(
                f"--algo {sense.algo} cannot go on learning from earlier weights for a number of "
                "`steps` at a `learning_rate`. Choose one that can, such as sparse-coding."
            )
        return self

    def _settings_at(self, half_life: float | None, age: int) -> dict[str, float]:
        learner = self.sense().learner().settings()
        slowing = max(0.5 ** (age / half_life), _SLOWEST) if half_life else 1
        return {
            "steps": self.period_steps or max(1, learner["steps"] // PERIODS_IN_A_FIT),
            "learning_rate": learner["learning_rate"] * slowing,
        }

    def _live(
        self, title: str, histories: Sequence[History], half_lives: Sequence[float | None]
    ) -> tuple[Result, str, list[list[Outcome]]]:
        """Return a result to fill in, the target in words, and outcomes[half-life][history]."""
        result = Result(self.title(title), data=self.sources())
        shares = np.empty((len(half_lives), len(histories), 3, self.seeds))
        for n, repeat in enumerate(track(self.repeats(), "Rearing")):
            (pipelines,) = pipelines_of([repeat])
            with timed(result.seconds, "stimuli"):
                normal, altered, readout = prepare_both(repeat, *pipelines)
            counts = len(normal.problem.data), len(altered.problem.data)
            result.warnings += [*normal.warnings, *altered.warnings, *unequal_samples(*counts)]
            if self.whitening == "adapts" and self.share:
                altered = aligned(altered, normal)
            for i, half_life in enumerate(half_lives):
                settings = partial(self._settings_at, half_life)
                lives = Lives(repeat.sense(), pipelines[0], normal, altered, readout, settings)
                with timed(result.seconds, "living"):
                    shares[i, ..., n] = [lives.compare(history) for history in histories]
        result.warnings = list(dict.fromkeys(result.warnings))
        result.citations = self.citations()
        result.device = hardware.describe(normal.problem.data.device)
        units = self.sense().learner().units
        return result, readout.what, [[Outcome(units, *life) for life in lives] for lives in shares]


class Schedule(Development):
    """Keep one model learning through normal and altered phases: onset and recovery."""

    name = "plasticity-schedule"

    phases: Names = Field(
        default=("normal:4", "altered:4", "normal:4"),
        min_length=1,
        description="The life from birth, each phase as normal:PERIODS or altered:PERIODS.",
    )

    @field_validator("phases")
    @classmethod
    def _check_phases(cls, phases: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"(normal|altered):[1-9][0-9]{0,8}", x) for x in phases):
            raise ValueError("write each phase as normal:4 or altered:4, with its periods")
        if sum(int(phase.partition(":")[2]) for phase in phases) > MAX_PERIODS:
            raise ValueError(f"a life has at most {MAX_PERIODS} periods; raise --period-steps")
        if not any(phase.startswith("altered") for phase in phases):
            raise ValueError("add an altered phase, or there is nothing to compare")
        return phases

    def run(self) -> Result:
        phases = [(kind, int(n)) for kind, n in (phase.split(":") for phase in self.phases)]
        inputs = [kind for kind, periods in phases for _ in range(periods)]
        life, ages = tuple(kind == "altered" for kind in inputs), range(1, len(inputs) + 1)
        histories = [life[:age] for age in ages]
        result, what, (outcomes,) = self._live("Schedule", histories, [self.half_life])
        rows = [
            {"age": age, "input": kind, **outcome.row()}
            for age, kind, outcome in zip(ages, inputs, outcomes, strict=True)
        ]
        ends = list(itertools.accumulate(periods for _, periods in phases))
        for end in (end for end in ends if any(life[:end])):
            change = outcomes[end - 1].change
            if life[end - 1] or self.seeds == 1:
                meaning = MEANINGS[outcomes[end - 1].verdict]
            else:
                meaning = "An excess remains." if change.low > 0 else "No reliable excess remains."
            result.notes.append(
                f"After {inputs[end - 1]} input, at age {end}, the share of units {what} differs "
                f"from the twin's by {change}. {meaning}"
            )
        result.metrics = {f"change_at_{row['age']}": float(row["change"]) for row in rows}
        result.tables["schedule"] = Table(pd.DataFrame(rows), f"Units {what}", f"{_TWIN} {KEY}")
        plot = Plot(
            title=", ".join(
                f"{kind} to {end}" for (kind, _), end in zip(phases, ends, strict=True)
            ),
            series=[
                plots.curve("learning", ages, [x.change for x in outcomes]),
                plots.curve(
                    "whitening alone", ages, [x.by_whitening for x in outcomes], role="control"
                ),
            ],
            xlabel="Age (periods)",
            ylabel="Change in share of units",
            xticks={str(age): age for age in (0, *ends)},
        )
        result.figures = [
            Figure(name="schedule", title=f"Units {what}", caption=_TWIN, panels=[plot])
        ]
        return result


class CriticalPeriod(Development):
    """Give the same altered input at different ages, under a falling learning rate."""

    name = "plasticity-critical-period"

    half_life: HalfLife = 1.0
    onsets: tuple[Annotated[int, Field(ge=0, le=MAX_PERIODS)], ...] = Field(
        default=(1, 4, 8, 12), min_length=1, description="Ages at which altered input starts."
    )
    exposure: int = Field(default=2, gt=0, le=MAX_PERIODS, description="Periods of altered input.")

    def run(self) -> Result:
        onsets = sorted(set(self.onsets))
        histories = [(False,) * onset + (True,) * self.exposure for onset in onsets]
        rates: dict[str, float | None] = {"falling": self.half_life} if self.half_life else {}
        rates |= {"constant": None}
        result, what, found = self._live("Critical period", histories, list(rates.values()))
        rows, series = [], []
        kind = "line" if len(onsets) > 1 else "points"
        for rate, outcomes in zip(rates, found, strict=True):
            rows += [
                {"rate": rate, "onset": onset, **outcome.row(), "verdict": outcome.verdict}
                for onset, outcome in zip(onsets, outcomes, strict=True)
            ]
            changes = [outcome.change for outcome in outcomes]
            series.append(plots.curve(f"{rate} rate", onsets, changes, role="other", kind=kind))
            if len(onsets) > 1:
                result.notes.append(_decline(rate, outcomes[0], outcomes[-1], onsets))
        alone = [outcome.by_whitening for outcome in found[0]]
        series.append(plots.curve("whitening alone", onsets, alone, role="control", kind=kind))
        result.metrics = {f"{x['rate']}_change_at_{x['onset']}": float(x["change"]) for x in rows}
        caption = f"Measured after {self.exposure} altered periods. {_TWIN}"
        result.tables["onsets"] = Table(pd.DataFrame(rows), f"Units {what}", f"{caption} {KEY}")
        plot = Plot(
            series=series, xlabel="Age at onset (periods)", ylabel="Change in share of units"
        )
        result.figures = [
            Figure(name="critical-period", title=f"Units {what}", caption=caption, panels=[plot])
        ]
        return result


def _decline(rate: str, early: Outcome, late: Outcome, onsets: Sequence[int]) -> str:
    """Call it a critical period if a reliable early effect reliably falls, by half or more."""
    difference = Estimate.of(late.reared - late.twin - early.reared + early.twin, early.units)
    finding = "no reliable decline"
    if difference.high < 0:
        closes = early.change.low > 0 and late.change.value <= early.change.value / 2
        finding = "a critical period" if closes else "a decline, but no critical period"
    return (
        f"With a {rate} rate, the effect at onset {onsets[-1]} differs from that at onset "
        f"{onsets[0]} by {difference}: {finding}."
    )
