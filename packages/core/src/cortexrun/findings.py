"""Findings: the plain data from which the terminal table, the report and the folder are made."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from cortexrun.figures import Data, Figure, Mosaic, Number
from cortexrun.lazy import np, pd

Z95 = 1.959964
"""The standard deviations that a 95 % interval reaches each way."""
_HALF_OVERLAP = 1.0  # the L1 distance between histograms that have half of their mass in common


class Source(Data):
    """An input: its name as the user gave it, and a checksum of its content."""

    name: str
    checksum: str
    simulated: bool = False
    citation: str = ""

    @property
    def label(self) -> str:
        """The name to show, which says so if the data is simulated."""
        silent = self.simulated and "simulated" not in self.name
        return f"{self.name} (simulated)" if silent else self.name


@dataclass(frozen=True)
class Corpus:
    """One `--data`. Its source's checksum must change whenever its content does."""

    source: Source
    files: tuple[Path, ...] = ()


def verdict_of(low: float, high: float) -> Literal["better", "worse", "undecided"]:
    """Judge the interval of one error less another."""
    return "better" if high < 0 else "worse" if low > 0 else "undecided"


class Counts(Data):
    """The units in each bin of a histogram, the cells' share in each, and the number of cells."""

    units: list[int]
    cell_shares: list[float]
    cells: int | None = None


class Score(Data):
    """A figure of merit, with what a reader needs to judge it.

    `low` and `high` bound its 95 % interval. `goal` says what is better: lower, higher, or nearer
    to a number (the cells' own value). `floor` and `floor95` are the mean and the 95th percentile
    of what a perfect model would score, given the numbers of cells and of units. `control`
    is the random control's score, and `paper` that of the published model.
    """

    name: str
    label: str
    value: Number
    low: Number = math.nan
    high: Number = math.nan
    unit: str = ""
    goal: Literal["lower", "higher"] | float | None = "lower"
    floor: Number = math.nan
    floor95: Number = math.nan
    paper: Number = math.nan
    paper_margin: Number = math.nan
    """How far the paper's number is uncertain each way, as a 95 % interval would reach."""
    control_low: Number = math.nan
    control_high: Number = math.nan
    goal_sd: Number = math.nan
    """The standard error of a goal that was measured from cells."""
    histograms: list[Counts] = Field(default_factory=list, repr=False)
    """What a mean L1 distance was made from, so that a comparison can resample the cells."""
    method: dict[str, str] = Field(default_factory=dict)
    """The flags with which it was measured. Scores that differ in these cannot be ranked."""
    control: Number = math.nan
    against: str = ""
    """The cells that it was scored against. Scores that differ in this cannot be ranked."""

    def error(self, value: float) -> float:
        """Return how bad a value of this score is: less is better."""
        if isinstance(self.goal, float):
            return abs(value - self.goal)
        return -value if self.goal == "higher" else value

    def limits(self) -> tuple[float, float]:
        """Return the least and the most that an L1 distance or a share in percent can be."""
        most = {"L1": 2.0, "%": 100.0}.get(self.unit, math.nan)
        return (0.0, most) if 0 <= self.value <= most else (-math.inf, math.inf)

    def beside(self, control: Score | None) -> Score:
        """Return the score with its random control's beside it."""
        if control is None:
            return self
        bounds = {"control_low": control.low, "control_high": control.high}
        return self.model_copy(update={"control": control.value, **bounds})

    def against_control(self) -> Literal["better", "worse", "undecided"] | None:
        """Judge the score against the random control's, by both intervals; None if it cannot be."""
        if self.goal is None or math.isnan(self.value + self.low + self.control):
            return None
        gap = self.error(self.value) - self.error(self.control)
        down, up = self._reach(self.value, self.low, self.high)
        its_down, its_up = self._reach(self.control, self.control_low, self.control_high)
        return verdict_of(gap - math.hypot(down, its_up), gap + math.hypot(up, its_down))

    def fits_cells(self) -> bool | None:
        """Say whether sampling noise can explain the distance from the cells.

        It is None if that noise is unknown, or so large that nearly anything would fit.
        """
        if self.goal == "lower" and not math.isnan(self.value + self.floor95):
            fits = self.value <= self.floor95
            return None if fits and self.unit == "L1" and self.floor95 > _HALF_OVERLAP else fits
        if isinstance(self.goal, float) and not math.isnan(self.value + self.low):
            reach = self.value - self.low if self.value > self.goal else self.high - self.value
            error = self.error(self.value)
            if error <= reach or error <= math.hypot(reach, Z95 * self.goal_sd):
                return None if self.goal and reach > abs(self.goal) else True
            if not math.isnan(self.goal_sd):
                return False
        return None

    def _reach(self, value: float, low: float, high: float) -> tuple[float, float]:
        """Return how far the error falls and how far it rises within an interval."""
        if math.isnan(low):
            return 0.0, 0.0
        error, (least, most) = self.error(value), sorted(map(self.error, (low, high)))
        spans_goal = isinstance(self.goal, float) and low <= self.goal <= high
        return error if spans_goal else error - least, most - error

    def metrics(self) -> dict[str, float]:
        """Return the score's numbers under flat names."""
        extras = ("low", "high", "floor", "floor95", "paper", "control")
        return {self.name: self.value} | {f"{self.name}_{x}": getattr(self, x) for x in extras}


@dataclass(frozen=True)
class Table:
    """A table saved as NAME.csv. One with a title is also shown in the report and the terminal."""

    rows: pd.DataFrame
    title: str = ""
    caption: str = ""
    section: str = ""


@dataclass
class Findings:
    """What an experiment found, as plain data.

    `notes` are the sentences that open the report, the verdict first. `score_key` says what the
    intervals are, if not bootstraps over units. `arrays` are saved as
    NAME.npy and `tensors` as NAME.safetensors.
    """

    title: str
    notes: list[str] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    score_key: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    tensors: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    geometry: dict[str, Any] = field(default_factory=dict)
    data: list[Source] = field(default_factory=list)
    citations: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    device: str = "cpu"
    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        flat = {name: x for score in self.scores for name, x in score.metrics().items()}
        # What could not be measured is absent, so that every metric is a number.
        self.metrics = {k: float(x) for k, x in (flat | self.metrics).items() if math.isfinite(x)}

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.title}>"

    @property
    def fields(self) -> np.ndarray:
        """The analysed fields, (units, rows, columns)."""
        return self.arrays["fields"]

    @property
    def units(self) -> pd.DataFrame:
        """A row per unit, kept or not."""
        return self.tables["units"].rows

    def sense_name(self) -> str:
        """Name the sense whose measures these are or, if they are of none, the command."""
        return str(self.settings.get("sense") or self.settings.get("experiment"))

    def shows_simulated(self, figure: Figure) -> bool:
        """Say whether one of this result's figures is made from simulated data."""
        return any(x.simulated for x in self.data) if figure.simulated is None else figure.simulated

    def draw_on(self, part: Findings) -> None:
        """Take over the inputs, citations and device of other findings on which these rest."""
        self.data += [source for source in part.data if source not in self.data]
        self.citations += [x for x in dict.fromkeys(part.citations) if x not in self.citations]
        if part.device != "cpu":  # the default, which findings that computed nothing keep
            self.device = part.device


def borrow_figures(whole: Findings, part: Findings, label: str, names: Sequence[str] = ()) -> None:
    """Add another result's figures, or those named, and the arrays they draw, under a label."""
    prefix = re.sub(r"[^A-Za-z0-9]+", "-", label).strip("-")
    for figure in part.figures:
        if names and figure.name not in names:
            continue
        panels = list(figure.panels)
        for index, panel in enumerate(panels):
            if isinstance(panel, Mosaic):
                whole.arrays[f"{prefix}-{panel.array}"] = part.arrays[panel.array]
                panels[index] = panel.model_copy(update={"array": f"{prefix}-{panel.array}"})
        renamed = {"name": f"{prefix}-{figure.name}", "title": f"{label}: {figure.title}"}
        origin = {"panels": panels, "simulated": part.shows_simulated(figure)}
        whole.figures.append(figure.model_copy(update={**renamed, **origin}))


@contextmanager
def timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    """Add the time that the block takes to `seconds[stage]`."""
    start = time.perf_counter()
    yield
    seconds[stage] = seconds.get(stage, 0.0) + time.perf_counter() - start
