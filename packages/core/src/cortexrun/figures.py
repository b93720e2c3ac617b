"""Figures as plain data, so that they are stored with a result and can be redrawn."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from cortexrun.support.names import printable


def _from_array(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _nan_from_null(value: Any) -> Any:
    return math.nan if value is None else value


Number = Annotated[float, BeforeValidator(_nan_from_null)]
"""A float whose NaN is stored as JSON's null."""
Numbers = Annotated[list[Number], BeforeValidator(_from_array)]
_Label = Annotated[str, AfterValidator(printable)]
FileName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.+-]*$")]


class Data(BaseModel):
    """Frozen, plain data."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Series(Data):
    """One set of marks. Its role sets its look, which is distinct without colour.

    `low` and `high` are error bars or, around a line, a band. Series of the role `other` each get a
    look of their own.
    """

    label: _Label
    x: Numbers
    y: Numbers
    kind: Literal["line", "bars", "points"] = "line"
    role: Literal["model", "animal", "paper", "control", "other"] = "model"
    low: Numbers | None = None
    high: Numbers | None = None


class Panel(Data):
    """What every panel has. Axis labels include their units."""

    title: _Label = ""
    xlabel: _Label = ""
    ylabel: _Label = ""
    xticks: dict[_Label, float] | None = None
    """Label to position, where plain numbers will not do."""
    yticks: dict[_Label, float] | None = None


class Plot(Panel):
    """Lines, bars and points. The random control's lines are added unless `control` is off."""

    type: Literal["plot"] = "plot"
    series: list[Series]
    xlog: bool = False
    ylog: bool = False
    xlim: tuple[float, float] | None = None
    ylim: tuple[float, float] | None = None
    control: bool = True


class Heatmap(Panel):
    """`values[i][j]` drawn at `(x[j], y[i])`, with y rising upwards."""

    type: Literal["heatmap"] = "heatmap"
    x: Numbers
    y: Numbers
    values: Annotated[list[Numbers], BeforeValidator(_from_array)]
    label: _Label = ""
    limits: tuple[float, float] | None = None
    diverging: bool = False
    annotate: bool = False


class Mosaic(Panel):
    """Tiles from one of the result's arrays, (tiles, rows, columns) or with a last axis of RGB.

    `tiles` defaults to the first hundred. Signed tiles are each scaled to their largest magnitude,
    unless `shared_scale`; grey and RGB tiles are drawn from 0 to 1. `aspect` is a bin's height over
    its width. `outline` is a mask (rows, columns) whose outside is shaded on every tile.

    `label` names the colour bar. Ticks are placed by the columns and rows of one tile. With no
    `xticks`, a scale bar as wide as a tile is labelled `tile_width`, or with its number of pixels.
    """

    type: Literal["mosaic"] = "mosaic"
    array: str = "fields"
    tiles: Annotated[list[int], BeforeValidator(_from_array)] | None = None
    columns: int | None = None
    palette: Literal["signed", "signed-grey", "grey"] = "signed"
    origin: Literal["upper", "lower"] = "upper"
    aspect: float = 1.0
    shared_scale: bool = False
    outline: Annotated[list[list[bool]], BeforeValidator(_from_array)] | None = None
    label: _Label = ""
    tile_width: str = ""

    def shown(self, count: int) -> list[int]:
        """Return which of an array's `count` tiles are drawn."""
        return list(range(min(100, count))) if self.tiles is None else self.tiles


class Figure(Data):
    """Panels in a grid, saved as figures/NAME.svg, .pdf and .csv."""

    name: FileName
    title: _Label
    caption: str = ""
    panels: list[Annotated[Plot | Heatmap | Mosaic, Field(discriminator="type")]]
    columns: int = 3
    section: str = ""
    simulated: bool | None = None
    """Whether to stamp it as made from simulated data. None: if any of its result's data is."""

    def labels(self) -> list[str]:
        """Return the panels' legend entries, axis labels, titles and named ticks."""
        found: dict[str, str] = {}
        for panel in self.panels:
            _reworded(panel, lambda text: found.setdefault(text, text))
        return [text for text in found if text]

    def relabelled(self, changes: Mapping[str, str]) -> Figure:
        """Return the figure with some of its `labels` replaced."""
        panels = [_reworded(panel, lambda text: changes.get(text, text)) for panel in self.panels]
        return self.model_copy(update={"panels": panels})


def _reworded(part: Panel | Series, reword: Callable[[str], str]) -> Any:
    changes: dict[str, Any] = {}
    for name, value in part:
        if name in ("title", "xlabel", "ylabel", "label", "tile_width"):
            changes[name] = reword(value)
        elif name in ("xticks", "yticks") and value:
            changes[name] = {reword(text): place for text, place in value.items()}
        elif name == "series":
            changes[name] = [_reworded(series, reword) for series in value]
    return part.model_copy(update=changes)
