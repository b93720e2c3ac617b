"""The paper's figures of rearing, drawn from our findings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from cortexrun import Result
from cortexrun.figures import Figure, Heatmap, Mosaic
from cortexrun.toolkit import flag
from cortexrun_plasticity import plots
from cortexrun_plasticity.dose import specificity
from cortexrun_plasticity.manipulations import BUILT_IN
from cortexrun_plasticity.reproduce.studies import Finding, Study, as_flags, paper_figure


def figures_of(
    study: Study, found: Mapping[tuple[str, Any], Finding], result: Result
) -> Iterator[Figure]:
    """Yield one rearing's figures, and add the fields that they show to the result."""
    usual = {algo: x for (algo, value), x in found.items() if value == study.usual}
    titles = {algo: f"{algo}\n{study.figures[algo]}" for algo in usual}
    panels: list[Any] = [
        plots.histograms(x.effect, titles[algo], paper_figure(study, algo, x.effect))
        for algo, x in usual.items()
    ]
    settings = next(iter(found.values())).first.settings
    shown = [*BUILT_IN[study.rearing].model_fields, "share", "samples", "components", "units"]
    flags = as_flags({name: settings[name] for name in shown})
    caption = f"Means over seeds, with 95 % intervals. Settings: --preset paper {flags}."
    caption = f"{caption} {study.note}".strip()
    if moves := _moves(study, found):
        panels.append(moves)
        caption += " The map shows whether the effect follows the manipulation when that is moved."
    columns = 3 if len(panels) <= 6 else 4
    yield Figure(
        name=study.rearing, title=study.title, caption=caption, panels=panels, columns=columns
    )

    if study.rearing == "syndactyly" and usual:
        yield Figure(
            name="syndactyly-fields",
            title="Fields learned with digits 3 and 4 joined (Fig. 26)",
            caption="The first seed. Two-digit fields come first, and each title counts them. For "
            "PCA, the first four components.",
            panels=[_fused_fields(algo, finding, result) for algo, finding in usual.items()],
            columns=2,
        )


def _moves(study: Study, found: Mapping[tuple[str, Any], Finding]) -> Heatmap | None:
    both = {value: x for (algo, value), x in found.items() if algo == study.main_algo}
    if len(both) < 2:
        return None
    units = {value: x.units for value, x in both.items()}
    readouts = {value: x.effect.readout for value, x in both.items()}
    return specificity(units, readouts, flag(study.setting), f"{study.main_algo}\nmoved")


def _fused_fields(algo: str, finding: Finding, result: Result) -> Mosaic:
    """Return four of a learner's fields as a panel, and add those alone to the result's arrays."""
    units = finding.first.units.query("rearing == 'altered' and weights == 'learned'")
    name = f"syndactyly-{algo}"
    panel = plots.mosaic(name, units, finding.effect.readout, algo, most=4, columns=4)
    tiles = slice(4) if algo == "pca" else panel.tiles
    result.arrays[name] = finding.first.arrays["altered-fields"][tiles]
    return panel.model_copy(update={"tiles": None})
