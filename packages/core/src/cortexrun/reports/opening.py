"""The sentences that open a run's report: how near the cells it is, and then how chance does."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from cortexrun.findings import Score
from cortexrun.reports.display import text


def opening(scores: Sequence[Score]) -> list[str]:
    """Sum up the scores of some fields, whether these were learned or recorded."""
    sentences = [*_nearness(scores), _against_chance(scores)]
    if missing := [x for x in scores if math.isnan(x.value)]:
        sentences.append(f"Could not be measured: {_labels(missing)}.")
    return [sentence for sentence in sentences if sentence]


def _nearness(scores: Sequence[Score]) -> Iterator[str]:
    near = [x for x in scores if x.fits_cells()]
    far = [x for x in scores if x.fits_cells() is False]
    measured = [x for x in scores if not math.isnan(x.value)]
    untested = [x for x in measured if x.against and x.fits_cells() is None]
    if near or far:
        more = f" For {len(untested)} more, that noise is unknown or too large." if untested else ""
        yield (
            f"These fields match the cells, within sampling noise, on {len(near)} of "
            f"{len(near) + len(far)} measures, and differ from them on {len(far)}.{more}"
        )
    if near:
        yield f"They match on: {_labels(near)}."
    if far:
        worst = max(far, key=lambda x: x.value / x.floor95 if x.floor95 > 0 else 0)
        perfect = worst.goal if isinstance(worst.goal, float) else worst.floor
        yield (
            f"The clearest difference: {worst.label} is {_amount(worst)}, where a perfect model "
            f"would score about {text(perfect)}."
        )
    if untested:
        listed = "; ".join(f"{x.label} is {_amount(x)}" for x in untested)
        yield f"With the sampling noise unknown or too large to judge by: {listed}."


def _against_chance(scores: Sequence[Score]) -> str:
    better, undecided, worse = (
        [x for x in scores if x.against_control() == verdict]
        for verdict in ("better", "undecided", "worse")
    )
    if not (count := len(better) + len(undecided) + len(worse)):
        return ""
    words = (
        f"Against the random control they are better on {len(better)} of {count} scores, "
        f"undecided on {len(undecided)} and worse on {len(worse)}"
    )
    words += f" ({_labels(worse)})." if worse else "."
    if easy := [x for x in (*undecided, *worse) if x.fits_cells()]:
        words += f" A match says little where they do not beat that control: {_labels(easy)}."
    return words


def _amount(score: Score) -> str:
    return f"{text(score.value)} {score.unit}".strip()


def _labels(scores: Sequence[Score]) -> str:
    return "; ".join(score.label for score in scores)
