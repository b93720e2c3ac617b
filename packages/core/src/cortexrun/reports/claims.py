"""A paper's claims, each with our number and a verdict."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, get_args

from cortexrun.findings import Score, Table
from cortexrun.lazy import pd
from cortexrun.reports import display

Verdict = Literal[
    "reproduced", "not reproduced", "undecided", "random does better", "not counted", "no reference"
]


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

    def aside(self, reason: str) -> Claim:
        """Return the claim as one that is shown but not counted."""
        return replace(self, verdict="not counted", why=f"{reason} Its verdict: {self.verdict}.")


def judge(score: Score) -> Claim:
    """Judge a score against the paper's, allowing for the sampling error of both.

    A distance from the cells may be smaller than the paper's. Any other number must match it. Our
    whole interval must lie within twice the paper's margin, so a wide one decides nothing.
    """
    if math.isnan(score.paper):
        return _claim(score, "no reference", "The paper gives no number.")
    if math.isnan(score.value):
        return _claim(score, "not reproduced", "It could not be measured.")
    margin = 0.0 if math.isnan(score.paper_margin) else score.paper_margin
    gaps = [x - score.paper for x in (score.value, score.low, score.high)]
    if score.goal == "higher" or (score.goal != "lower" and gaps[0] < 0):
        gaps = [-gaps[0], -gaps[2], -gaps[1]]
    gap, least, most = gaps
    if score.goal not in ("lower", "higher"):
        most = max(most, -least)
    enough_units = most - gap <= 2 * margin  # a few units are within sampling noise of anything
    if score.goal == "lower" and score.value <= score.floor95 and enough_units:
        return _if_beyond_random(score, "Within sampling noise of the cells.")
    if gap > math.hypot(gap - least, margin):
        why = f"It misses the paper's by {display.text(gap)}, more than both sampling errors."
        return _claim(score, "not reproduced", why)
    if most <= 2 * margin:
        better = most < 0
        why = "Nearer the cells than the paper." if better else "Within the paper's sampling error."
        return _if_beyond_random(score, why)
    return _claim(score, "undecided", "The interval holds both a match and a miss.")


def judge_bound(score: Score, bound: float) -> Claim:
    """Judge a claim made in words: that a score lies on its goal's side of a bound."""
    ends = [score.error(x) - score.error(bound) for x in (score.low, score.high)]
    side, other = ("above", "below") if score.goal == "higher" else ("below", "above")
    if max(ends) < 0:
        return _if_beyond_random(score, f"The interval lies {side} {bound:g}.")
    if min(ends) > 0:
        return _claim(score, "not reproduced", f"The interval lies {other} {bound:g}.")
    return _claim(score, "undecided", f"It is not shown to lie {side} or {other} {bound:g}.")


def _if_beyond_random(score: Score, why: str) -> Claim:
    """Count a match as reproduced, unless random weights score better still."""
    claim = _claim(score, "reproduced", why)
    if score.goal is not None and score.error(score.control) < score.error(score.value):
        return replace(claim, verdict="random does better")
    if score.against_control() == "undecided":
        return replace(claim, why=f"{why} Random weights may do as well.")
    return claim


def _claim(score: Score, verdict: Verdict, why: str) -> Claim:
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
    words = {
        "random does better": "in which random weights do better",
        "no reference": "with no reference to compare with",
    }
    always, others = get_args(Verdict)[:2], get_args(Verdict)[2:]
    shown = [*always, *(x for x in others if x in counts)]
    return ", ".join(f"{counts.get(x, 0)} {words.get(x, x)}" for x in shown)
