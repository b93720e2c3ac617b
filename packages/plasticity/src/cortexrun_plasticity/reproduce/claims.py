"""The paper's claims about rearing, each with our number and a verdict."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from cortexrun import Score
from cortexrun.stats import Z95
from cortexrun.toolkit import Claim, judge, judge_bound
from cortexrun_plasticity.effects import MEANINGS, Effect
from cortexrun_plasticity.manipulations import BUILT_IN
from cortexrun_plasticity.published import Published
from cortexrun_plasticity.reproduce.studies import SIGMOID, Finding, Study, as_flags, paper_figure


def claims_of(study: Study, found: Mapping[tuple[str, Any], Finding]) -> Iterator[Claim]:
    """Yield a claim for each learner's rise, and for the share from which the paper's starts."""
    for (algo, value), finding in found.items():
        effect, paper = finding.effect, paper_figure(study, algo, finding.effect)
        name = f"{study.title}, {algo} ({study.figures[algo] if value == study.usual else 'moved'})"
        rise = Score(
            name="change",
            label=f"{name}: rise in units {effect.readout.what}",
            goal="higher",
            control=effect.random_change.value,
            paper=paper.at_target()["altered"] - paper.at_target()["normal"] if paper else math.nan,
            **effect.change._asdict(),
        )
        claim = judge_bound(rise, 0)
        verdict, why = claim.verdict, MEANINGS[effect.verdict]
        if value != study.usual:
            verdict = "no reference"
            usual = BUILT_IN[study.rearing].build({}).readout(finding.first.geometry)
            why += f" The share {usual.what} changes by {Effect.of(finding.units, usual).change}."
        elif algo in SIGMOID and study.sigmoid:
            why += f" With {as_flags(study.sigmoid)}."
        elif algo == "pca":
            verdict, why = "no reference", f"A control, for which the paper gives no count. {why}"
        elif paper and study.doses:
            why += " The dose was fitted to the paper's rise, so the size is no evidence."
        yield replace(claim, verdict=verdict, why=why)
        if paper:
            yield _normal_share(name, effect, paper)


def _normal_share(name: str, effect: Effect, paper: Published) -> Claim:
    """Compare the shares before any rearing. The paper draws one standard error for both."""
    theirs = paper.at_target()
    return judge(
        Score(
            name="normal_share",
            label=f"{name}: share after normal rearing",
            goal=None,
            control=effect.share(effect.random_normal).value,
            paper=theirs["normal"],
            paper_margin=Z95 * theirs["altered_sem"],
            **effect.share(effect.normal)._asdict(),
        )
    )
