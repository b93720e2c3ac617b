"""Heat maps of the selection score over a sweep's grid (Saxe et al., supplement figures 1, 2)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from cortexrun.components import flag
from cortexrun.figures import Figure, Heatmap
from cortexrun.sweeps.selection import Candidate

_FIRST_AXES = ("components", "units")


def landscapes(points: Sequence[Candidate], label: str) -> list[Figure]:
    """Map each learner's best score over two settings: sizes if they vary, then the others."""
    by_algo: dict[str, list[Candidate]] = {}
    for candidate in points:
        if not math.isnan(candidate.score):
            by_algo.setdefault(candidate.algo, []).append(candidate)
    axes = {algo: _varying(group) for algo, group in by_algo.items()}
    figures = []
    for start in range(0, max(map(len, axes.values()), default=0), 2):
        panels = [
            _heatmap(algo, group, axes[algo][start : start + 2], label)
            for algo, group in by_algo.items()
            if len(axes[algo]) > start
        ]
        scores = [x for panel in panels for row in panel.values for x in row if math.isfinite(x)]
        limits = (min(scores), max(scores)) if len(set(scores)) > 1 else None
        figures.append(
            Figure(
                name=f"landscape-{start // 2 + 1}",
                title="Fit over the grid",
                caption=f"{label}, lower is better: the mean over seeds, at the best of the "
                "settings that are not shown. Blank cells failed or were not run.",
                panels=[panel.model_copy(update={"limits": limits}) for panel in panels],
            )
        )
    return figures


def _values(group: Sequence[Candidate], name: str) -> list[str]:
    values: list[Any] = [candidate.settings[name] for candidate in group]
    numeric = all(isinstance(value, int | float) for value in values)
    return list(dict.fromkeys(map(str, sorted(values) if numeric else values)))


def _varying(group: Sequence[Candidate]) -> list[str]:
    names = dict.fromkeys([*_FIRST_AXES, *(name for x in group for name in x.point)])
    return [name for name in names if len(_values(group, name)) > 1]


def _heatmap(algo: str, group: Sequence[Candidate], names: list[str], label: str) -> Heatmap:
    xs, ys = _values(group, names[0]), _values(group, names[1]) if names[1:] else [""]
    best = [[math.nan] * len(xs) for _ in ys]
    for candidate in sorted(group, key=lambda x: -x.score):
        row = ys.index(str(candidate.settings[names[1]])) if names[1:] else 0
        best[row][xs.index(str(candidate.settings[names[0]]))] = candidate.score
    return Heatmap(
        title=algo,
        x=range(len(xs)),
        y=range(len(ys)),
        values=best,
        xticks={text: i for i, text in enumerate(xs)},
        yticks={text: i for i, text in enumerate(ys)},
        xlabel=flag(names[0]),
        ylabel=flag(names[1]) if names[1:] else "",
        label=label,
        annotate=len(xs) <= 8 and len(ys) <= 12,
    )
