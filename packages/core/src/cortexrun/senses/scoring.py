"""Running a sense's analyses on some fields and on their control, and gathering one result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cortexrun.components import flag
from cortexrun.errors import InputError
from cortexrun.figures import Figure, Plot
from cortexrun.files import file_corpus
from cortexrun.findings import Source, Table
from cortexrun.interfaces.analysis import Analysis, Fields, Measurement
from cortexrun.lazy import np, pd
from cortexrun.reports.opening import opening
from cortexrun.results import Result
from cortexrun.stats import YOUR_CELLS
from cortexrun.support.progress import track
from cortexrun.tables import Cells, read_cells


def own_cells(file: str | None, analyses: Sequence[Analysis]) -> Cells | None:
    """Read the user's table of cells, if there is one."""
    if file is None:
        return None
    known = list(dict.fromkeys(name for analysis in analyses for name in analysis.cell_columns))
    if not known:
        raise InputError(f"--cells {file}: no analysis of this sense reads a table of cells.")
    ranges = {name: x for analysis in analyses for name, x in analysis.cell_ranges.items()}
    return read_cells(Path(file), known, ranges)


def file_sources(*files: str | Path | None) -> list[Source]:
    """Return the checksummed record of each file that is given."""
    return [file_corpus(str(file), [Path(file)]).source for file in files if file]


def measure_all(analyses: Sequence[Analysis], fields: Fields) -> list[Measurement]:
    """Run every analysis."""
    return [analysis.measure(fields) for analysis in track(analyses, "Measuring")]


def measure_stack(analyses: Sequence[Analysis], stack: Sequence[Fields]) -> list[list[Measurement]]:
    """Return `measure_all` of each of several models' fields, which have one shape and device."""
    found = [analysis.measure_stack(stack) for analysis in analyses]
    return [[part[index] for part in found] for index in range(len(stack))]


def with_methods(found: Sequence[Measurement], analyses: Sequence[Analysis]) -> list[Measurement]:
    """Record on each score the settings of the analysis that made it."""
    marked = []
    for part, analysis in zip(found, analyses, strict=True):
        method = {flag(name): str(value) for name, value in analysis.settings().items()}
        scores = [score.model_copy(update={"method": method}) for score in part.scores]
        marked.append(replace(part, scores=scores))
    return marked


def gather(
    title: str, fields: Fields, found: Sequence[Measurement], control: Sequence[Measurement] | None
) -> Result:
    """Join the analyses' findings, with the random control's beside them."""
    chance = {score.name: score for part in control or () for score in part.scores}
    own = f"{YOUR_CELLS} {fields.cells.fingerprint}" if fields.cells else YOUR_CELLS
    scores = [score.beside(chance.get(score.name)) for part in found for score in part.scores]
    scores = [x.model_copy(update={"against": x.against.replace(YOUR_CELLS, own)}) for x in scores]
    twins = {figure.name: figure for part in control or () for figure in part.figures}
    units = _units(fields, found)
    counts = {"units": len(units), "units_kept": int(units["kept"].sum())}
    notes = opening(scores) + [note for part in found for note in part.notes]
    if fields.cells:
        notes.append(f"Scored against {fields.cells.path} for {', '.join(fields.cells.columns)}.")
    return Result(
        title=title,
        notes=notes,
        scores=scores,
        metrics=counts | {name: x for part in found for name, x in part.metrics.items()},
        tables={"units": Table(units)},
        figures=[_with_control(x, twins.get(x.name)) for part in found for x in part.figures],
        arrays={"fields": fields.values},
        geometry=dict(fields.geometry),
        citations=[citation for part in found for citation in part.citations],
        warnings=[warning for part in found for warning in part.warnings],
    )


def _units(fields: Fields, found: Sequence[Measurement]) -> pd.DataFrame:
    count = len(fields.values)
    dropped = [part.dropped for part in found if len(part.dropped)]
    reasons = ["; ".join(dict.fromkeys(x[i] for x in dropped if x[i])) for i in range(count)]
    reasons = [fields.absent.get(unit, reason) for unit, reason in enumerate(reasons)]
    columns = {name: values for part in found for name, values in part.units.items()}
    kept = [not reason for reason in reasons]
    return pd.DataFrame({"unit": np.arange(count), "kept": kept, "reason": reasons, **columns})


def _with_control(figure: Figure, twin: Figure | None) -> Figure:
    if twin is None or len(twin.panels) != len(figure.panels):
        return figure
    look = {"role": "control", "label": "random control", "low": None, "high": None}
    panels = []
    for panel, other in zip(figure.panels, twin.panels, strict=True):
        if isinstance(panel, Plot) and isinstance(other, Plot) and panel.control:
            lines = [x for x in other.series if x.role == "model" and x.kind == "line"]
            extra = [line.model_copy(update=look) for line in lines]
            panel = panel.model_copy(update={"series": panel.series + extra})
        panels.append(panel)
    return figure.model_copy(update={"panels": panels})
