"""Showing a learner's units where they lie on its sheet."""

from __future__ import annotations

from cortexrun.figures import Figure, Mosaic
from cortexrun.findings import Findings
from cortexrun.results import Result

MOST_TILES = 1024


def fields_mosaic(result: Findings) -> Mosaic | None:
    """Return the first panel in which a result shows its fields, and so how its sense draws one."""
    panels = (panel for figure in result.figures for panel in figure.panels)
    return next((x for x in panels if isinstance(x, Mosaic) and x.array == "fields"), None)


def add_map(result: Result, columns: int | None) -> None:
    """Add each unit's place on a sheet of so many columns, if there is one, and its figure."""
    if columns is None:
        return
    units = result.units
    units["map_row"], units["map_column"] = divmod(units["unit"], columns)
    if mosaic := fields_mosaic(result):
        shown = list(range(min(len(units), MOST_TILES)))
        caption = f"{len(shown)} of {len(units)} units, each at its place. The edges wrap around."
        panel = mosaic.model_copy(update={"tiles": shown, "columns": columns})
        result.figures.append(
            Figure(name="map", title="The map", caption=caption, panels=[panel], columns=1)
        )
