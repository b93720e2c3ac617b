"""The ticks and labels along one edge of a panel.

They are plain lines and texts. Matplotlib's own ticks are five artists each, and take a third of
the time that a figure needs.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.markers import TICKDOWN, TICKLEFT, TICKRIGHT
from matplotlib.transforms import Transform, offset_copy

from cortexrun.reports.layout import GAP, LINE, TICK, text_height, text_width
from cortexrun.reports.panels import Ticks

# The way outwards, the marker of a tick, and the point of a text that is nearest to the edge.
_SIDES: dict[str, tuple[tuple[int, int], int, dict[str, Any]]] = {
    "left": ((-1, 0), TICKLEFT, {"ha": "right", "va": "center"}),
    "right": ((1, 0), TICKRIGHT, {"ha": "left", "va": "center"}),
    "bottom": ((0, -1), TICKDOWN, {"ha": "center", "va": "top"}),
}


@dataclass
class Edge:
    """One side of some axes. Each thing goes beyond the last; `depth` is the inches so far."""

    axes: Axes
    side: Literal["left", "right", "bottom"]
    depth: float = 0.0

    def add_ticks(self, ticks: Ticks, turn_deg: float = 0) -> None:
        """Add ticks with their labels, which at the bottom may be turned."""
        if not ticks:
            return
        _, marker, look = _SIDES[self.side]
        bottom = self.side == "bottom"
        along = self.axes.get_xaxis_transform() if bottom else self.axes.get_yaxis_transform()
        points = [self._point(place) for _, place in ticks]
        self._line(points, along, linestyle="", marker=marker, markersize=3, markeredgewidth=0.6)
        if turn_deg:
            va = "center" if turn_deg == 90 else "top"
            look = {"ha": "right", "va": va, "rotation": turn_deg, "rotation_mode": "anchor"}
        beyond = self._outwards(along, 0.8 * TICK)
        labels = [label for label, _ in ticks]
        for label, point in zip(labels, points, strict=True):
            self.axes.text(*point, label, transform=beyond, **look)
        angle = math.radians(turn_deg if bottom else 90)
        tallest = max(map(text_height, labels))
        self.depth += TICK + text_width(labels) * math.sin(angle) + tallest * math.cos(angle)

    def add_scale_bar(self, label: str, columns: int) -> None:
        """Underline so many columns of an image, from its left."""
        along = self._outwards(self.axes.get_xaxis_transform(), GAP)
        self._line([(-0.5, 0), (columns - 0.5, 0)], along, solid_capstyle="butt")
        self.axes.text(-0.5, 0, label, va="top", transform=self._outwards(along, GAP / 2))
        self.depth += 1.5 * GAP + LINE

    def add_label(self, text: str) -> None:
        """Add the name of the axis."""
        if not text:
            return
        beyond = self._outwards(self.axes.transAxes, self.depth + GAP / 2)
        look: dict[str, Any] = _SIDES[self.side][2] | {
            "rotation": 0 if self.side == "bottom" else 90
        }
        self.axes.text(*self._point(0.5), text, transform=beyond, multialignment="center", **look)
        self.depth += GAP / 2 + text_height(text)

    def _point(self, place: float) -> tuple[float, float]:
        return {"left": (0, place), "right": (1, place), "bottom": (place, 0)}[self.side]

    def _outwards(self, transform: Transform, inches: float) -> Transform:
        (x, y), *_ = _SIDES[self.side]
        canvas: Any = self.axes.figure
        return offset_copy(transform, canvas, inches * x, inches * y)

    def _line(self, points: list[tuple[float, float]], transform: Transform, **look: Any) -> None:
        x, y = zip(*points, strict=True)
        line = Line2D(x, y, transform=transform, color="black", clip_on=False, **look)
        self.axes.add_artist(line)
