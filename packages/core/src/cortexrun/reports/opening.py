"""The sentences that open a run's report."""

from __future__ import annotations

import math
from collections.abc import Sequence

from cortexrun.findings import Score


def opening(scores: Sequence[Score]) -> list[str]:
    """Say where chance does as well, and where sampling noise limits the fit."""
    judged = [x for x in scores if x.goal is not None and not math.isnan(x.value + x.control)]
    matched = [x for x in judged if x.matched_by_control()]
    groups = {
        "The random control fits as well as these fields do on{}. A good score there is no "
        "evidence of learning.": matched,
        "As close to the cells as sampling noise allows on{}.": [
            x for x in scores if x.goal == "lower" and x.value <= x.floor95
        ],
        "Could not be measured{}.": [x for x in scores if math.isnan(x.value)],
    }
    lead = f"These fields beat random ones on {len(judged) - len(matched)} of {len(judged)} scores."

    def named(group: list[Score]) -> str:
        if group is matched and len(group) > 3:
            return f" the {len(group)} scores marked *"
        return ": " + "; ".join(x.label for x in group)

    return [lead] * bool(judged) + [text.format(named(x)) for text, x in groups.items() if x]
