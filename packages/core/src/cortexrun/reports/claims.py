"""A paper's claims, each with our number and a verdict."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from cortexrun.findings import Score, Table
from cortexrun.lazy import pd
from cortexrun.reports import display

Verdict = Literal["reproduced", "not reproduced", "no reference"]
_CONTROL = {"undecided": " Random weights may do as well.", "worse": " Random weights do better."}


@dataclass(frozen=True)
class Claim:
    """What a paper reports, beside what we find. `why` explains the verdict."""

    what: str
    ours: float
    verdict: Verdict
    why: str = ""
    paper: float = math.nan
    low: float = math.nan
    high: float = math.nan
    control: float = math.nan


def judge(score: Score) -> Claim:
    """Count a score as reproduced if it fits the cells as well as the paper's, within its noise."""
    bounds = [x for x in (score.value, score.low, score.high) if not math.isnan(x)]
    verdict: Verdict = "reproduced"
    if math.isnan(score.paper):
        verdict, why = "no reference", "The paper gives no number."
    elif not bounds:
        verdict, why = "not reproduced", "It could not be measured."
    elif score.error(score.value) <= score.error(score.paper):
        why = "At least as close to the cells."
    elif min(map(score.error, bounds)) <= score.error(score.paper):
        why = "The interval reaches the paper's fit."
    elif score.goal == "lower" and score.value <= score.floor95:
        why = "Within sampling noise of the cells."
    else:
        gap = display.text(score.error(score.value) - score.error(score.paper))
        verdict, why = "not reproduced", f"Further from the cells by {gap}, beyond the interval."
    why += _CONTROL.get(score.against_control() or "", "")
    what = display.labelled(score)
    return Claim(what, score.value, verdict, why, score.paper, score.low, score.high, score.control)


def claims_table(claims: Iterable[Claim], title: str, caption: str = "") -> Table:
    """Lay claims out. `reproduce` tallies every table that is called `claims`."""
    columns = ["Claim", "Ours", "Low", "High", "Random", "Paper", "Verdict", "Why"]
    rows = [[x.what, x.ours, x.low, x.high, x.control, x.paper, x.verdict, x.why] for x in claims]
    return Table(pd.DataFrame(rows, columns=columns), title, caption)


def tally(table: Table) -> str:
    """Count a table's verdicts in words."""
    counts = table.rows["Verdict"].value_counts()
    return (
        f"{counts.get('reproduced', 0)} reproduced, {counts.get('not reproduced', 0)} not "
        f"reproduced, {counts.get('no reference', 0)} with no reference to compare with"
    )
