"""The paper's claims about rearing, each with our number and a verdict."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from cortexrun.toolkit import Claim, Verdict
from cortexrun_plasticity.effects import MEANINGS, Effect, Estimate
from cortexrun_plasticity.manipulations import BUILT_IN
from cortexrun_plasticity.published import Published
from cortexrun_plasticity.reproduce.studies import SIGMOID, Finding, Study, as_flags, paper_figure


def claims_of(study: Study, found: Mapping[tuple[str, Any], Finding]) -> Iterator[Claim]:
    """Yield a claim for each learner's rise, and for each share that the paper gives."""
    for (algo, value), finding in found.items():
        effect, paper = finding.effect, paper_figure(study, algo, finding.effect)
        verdict: Verdict = "reproduced" if effect.change.low > 0 else "not reproduced"
        why, where = MEANINGS[effect.verdict], study.figures[algo]
        if value != study.usual:
            verdict, where = "no reference", "moved"
            usual = BUILT_IN[study.rearing].build({}).readout(finding.first.geometry)
            why += f" The share {usual.what} changes by {Effect.of(finding.units, usual).change}."
        elif algo in SIGMOID and study.sigmoid:
            why += f" With {as_flags(study.sigmoid)}."
        elif algo == "pca":
            verdict, why = "no reference", f"A control, for which the paper gives no count. {why}"
        rise = paper.at_target()["altered"] - paper.at_target()["normal"] if paper else math.nan
        what = f"{study.title}, {algo} ({where}): rise in units {effect.readout.what}"
        yield _claim(what, effect.change, verdict, why, rise, effect.random_change.value)
        if paper:
            yield from _share_claims(f"{study.title}, {algo} ({where})", effect, paper)


def _share_claims(name: str, effect: Effect, paper: Published) -> Iterator[Claim]:
    """Compare the two shares themselves. The paper draws one standard error, which serves both."""
    theirs = paper.at_target()
    reach = 2 * theirs["altered_sem"]
    for rearing, learned, random, unknown in (
        ("normal", effect.normal, effect.random_normal, "Its stimuli were not ours"),
        ("altered", effect.altered, effect.random_altered, "It does not give its dose"),
    ):
        ours = effect.share(learned)
        bounds = [x for x in ours if not math.isnan(x)]
        verdict: Verdict = "reproduced"
        why = "The interval reaches the paper's."
        if not min(bounds) - reach <= theirs[rearing] <= max(bounds) + reach:
            side = "Higher" if ours.value > theirs[rearing] else "Lower"
            verdict, why = "not reproduced", f"{side} than in the paper. {unknown}."
        what = f"{name}: share after {rearing} rearing"
        yield _claim(what, ours, verdict, why, theirs[rearing], effect.share(random).value)


def _claim(
    what: str, ours: Estimate, verdict: Verdict, why: str, paper: float, control: float
) -> Claim:
    return Claim(what, ours.value, verdict, why, paper, ours.low, ours.high, control)
