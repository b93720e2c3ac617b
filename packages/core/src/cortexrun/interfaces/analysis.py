"""Analyses: measures of receptive fields, and their comparison with real cells."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from cortexrun.components import Component
from cortexrun.figures import Figure
from cortexrun.findings import Score
from cortexrun.interfaces.subject import Subject
from cortexrun.lazy import np
from cortexrun.tables import Cells


@dataclass(frozen=True)
class Fields:
    """What an analysis measures: `values` is float32 (units, rows, columns), at any scale.

    `respond` maps receptor signals (stimuli, rows, columns) to the model's real, nonlinear
    responses (stimuli, units). `mean` (rows, columns) and `spread`, the root mean square about it,
    describe the samples learned from, to pitch probes by. Recorded fields have none of the three.
    `cells` is the user's own table, to be used in place of the published data. `device` is the
    run's, where measures may work too: on a GPU `respond` also takes tensors, and returns them.
    `absent` gives, by unit, why a recorded neuron has no field. Its values are zeros.
    `subject` is the whole model, which takes raw stimuli.
    `memo` is where a sense's analyses may leave work on these fields for one another.
    """

    values: np.ndarray
    geometry: Mapping[str, Any]
    seed: int = 0
    respond: Callable[[np.ndarray], np.ndarray] | None = None
    mean: np.ndarray | None = None
    spread: float | None = None
    cells: Cells | None = None
    device: str = "cpu"
    absent: Mapping[int, str] = field(default_factory=dict)
    subject: Subject | None = None
    memo: dict[str, Any] = field(default_factory=dict, init=False, repr=False)


@dataclass(frozen=True)
class Curves:
    """Each measured unit's gain (units, points) at `x` (points,), which rises from zero."""

    x: np.ndarray
    gain: np.ndarray
    xlabel: str


@dataclass(frozen=True)
class Measurement:
    """What an analysis found.

    `units` holds columns of units.csv, each (units,). `dropped` gives for each unit why it could
    not be measured, or "" if it could. `notes` are sentences for the top of the report.
    `curves` are for comparing two populations by their mean curves.
    """

    units: Mapping[str, Any] = field(default_factory=dict)
    dropped: Sequence[str] = ()
    scores: Sequence[Score] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)
    figures: Sequence[Figure] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    citations: Sequence[str] = ()
    curves: Mapping[str, Curves] = field(default_factory=dict)


class Analysis(Component):
    """A measure of one sense's fields. It also runs on the random control's fields."""

    sense: ClassVar[str]
    probes: ClassVar[bool] = False
    """It shows stimuli to the model, as `cortex-run probe` does for all layers at once."""
    cell_columns: ClassVar[tuple[str, ...]] = ()
    """The columns of a user's table of cells that this analysis can score against."""
    cell_ranges: ClassVar[Mapping[str, tuple[float, float]]] = {}
    """The lowest and highest value of such columns, so that -999 for "missing" is refused."""

    @classmethod
    def listing(cls) -> tuple[str, str]:
        return "analyses", f"{cls.sense}/{cls.name}"

    @abstractmethod
    def measure(self, fields: Fields) -> Measurement:
        """Measure every unit. A field of zeros gives NaN and a reason, never an exception."""

    def measure_stack(self, stack: Sequence[Fields]) -> list[Measurement]:
        """Measure several models' fields of one shape. Override it to fill a GPU with them all."""
        return [self.measure(fields) for fields in stack]

    def compared(self, found: Measurement) -> dict[str, np.ndarray]:
        """Return the values (units,) that two populations are compared by, NaN if unmeasured."""
        kept = [not reason for reason in found.dropped] or True
        names = [name for name in self.cell_columns if name in found.units]
        return {name: np.where(kept, found.units[name], np.nan) for name in names}


class Recording(Component):
    """The settings, such as pixel size and axes, that describe fields from elsewhere."""

    usual_shape: ClassVar[tuple[int, int] | None] = None
    """The shape of the sense's own fields, by which a file's layout may be recognised."""
    localised: ClassVar[bool] = False
    """Whether a field fills only part of its map, so that the rest shows its noise."""

    @abstractmethod
    def describe(self, values: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        """Return fields (units, rows, columns) laid out as the sense's own, and their geometry."""

    def require_alike(self, shapes: Sequence[tuple[int, ...]]) -> None:
        """Refuse maps of these shapes if centring them on the largest would misplace their bins."""

    def account(self, geometry: Mapping[str, Any]) -> str:
        """Return a sentence that says how the fields' bins were understood."""
        return ""
