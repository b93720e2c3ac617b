"""`cortex-run plasticity-dose`: the effect against one setting of the manipulation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from cortexrun import Result, Table, hardware
from cortexrun.figures import Figure, Heatmap, Plot
from cortexrun.lazy import np, pd
from cortexrun.toolkit import flag
from cortexrun_plasticity import plots
from cortexrun_plasticity.effects import KEY, Effect
from cortexrun_plasticity.pairs import rear, seconds_of, unit_table, warnings_of
from cortexrun_plasticity.readouts import Readout
from cortexrun_plasticity.settings import RearingExperiment, Share

SHARES = (0.25, 0.5, 0.75, 0.9)


class DoseResponse(RearingExperiment):
    """Measure a rearing's effect at several doses, or with its target moved."""

    name = "plasticity-dose"

    vary: str = Field(
        default="share", description="share, or a flag of the manipulation such as tone-db."
    )
    doses: tuple[float | str, ...] = Field(
        default=(),
        max_length=100,
        description=f"Its values; for share, by default {' '.join(map(str, SHARES))}.",
    )

    @model_validator(mode="after")
    def _check_doses(self) -> Self:
        known = ["share", *self.manipulation_kind.model_fields]
        if self._setting() not in known:
            names = ", ".join(name.replace("_", "-") for name in known)
            raise ValueError(f"--vary {self.vary}: choose one of {names}.")
        if self.altered_data and self._setting() != "share":
            raise ValueError("--altered-data is used as it is, so only its share can be varied.")
        if not self._doses():
            raise ValueError(f"--vary {self.vary} needs its values as --doses.")
        return self

    def _setting(self) -> str:
        return self.vary.replace("-", "_")

    def _doses(self) -> list[Any]:
        """Return the distinct doses, checked as the flag itself would be. Numbers are in order."""
        name = self._setting()
        if name == "share":
            values = [Share.build({name: x}).share for x in self.doses or SHARES]
        else:
            others, build = self.manipulation().settings(), self.manipulation_kind.build
            values = [getattr(build(others | {name: x}), name) for x in self.doses]
        distinct = list(dict.fromkeys(values))
        return sorted(distinct) if _numeric(distinct) else distinct

    def run(self) -> Result:
        name, doses, sources = self._setting(), self._doses(), self.sources()
        reared = rear([x.model_copy(update={name: dose}) for x in self.repeats() for dose in doses])
        pairs = {dose: reared[n :: len(doses)] for n, dose in enumerate(doses)}
        units = {dose: unit_table(found) for dose, found in pairs.items()}
        effects = {}
        for dose, found in pairs.items():
            readout = (
                self.model_copy(update={name: dose})
                .manipulation()
                .readout(found[0].normal.geometry)
            )
            effects[dose] = Effect.of(units[dose], readout)
        rows = pd.DataFrame([{name: dose, **effect.row()} for dose, effect in effects.items()])
        panels: list[Plot | Heatmap] = [_curves(effects, flag(name))]
        caption = "The change in the target bin, against normal rearing."
        if len({effect.readout.what for effect in effects.values()}) > 1:
            readouts = {dose: effect.readout for dose, effect in effects.items()}
            panels.append(specificity(units, readouts, flag(name)))
            caption += " An effect that follows the manipulation lies on the map's diagonal."
        verdicts = rows.groupby("verdict", sort=False)[name]
        return Result(
            title=self.title("Dose and response"),
            notes=[
                f"At {flag(name)} {', '.join(map(_spelt, alike))}: {verdict}."
                for verdict, alike in verdicts
            ],
            metrics={f"change_at_{_spelt(dose)}": x.change.value for dose, x in effects.items()},
            tables={
                "doses": Table(rows, "The share of units in the target bin", KEY),
                "units": Table(pd.concat(units, names=[name]).reset_index(level=name)),
            },
            figures=[
                Figure(name="dose", title="Dose and response", caption=caption, panels=[*panels])
            ],
            data=sources,
            citations=self.citations(),
            warnings=warnings_of(reared),
            seconds=seconds_of(reared),
            device=hardware.describe(hardware.device(self.sense().device)),
        )


def specificity(
    units: Mapping[Any, pd.DataFrame], readouts: Mapping[Any, Readout], label: str, title: str = ""
) -> Heatmap:
    """Map the change that each manipulation (rows) makes at the target of each (columns)."""
    ticks = {_spelt(dose): float(i) for i, dose in enumerate(units)}
    return Heatmap(
        title=title,
        x=list(ticks.values()),
        y=list(ticks.values()),
        values=[
            [Effect.of(x, readouts[dose]).change.value for dose in units] for x in units.values()
        ],
        xlabel="Read out at",
        ylabel=f"Reared with {label}",
        xticks=ticks,
        yticks=ticks,
        label="Change in share",
        diverging=True,
        annotate=True,
    )


def _curves(effects: Mapping[Any, Effect], label: str) -> Plot:
    numeric = _numeric(list(effects))
    x = list(effects) if numeric else np.arange(len(effects))
    kind = "line" if numeric and len(effects) > 1 else "points"
    random = [effect.random_change for effect in effects.values()]
    return Plot(
        series=[
            plots.curve("learned", x, [effect.change for effect in effects.values()], kind=kind),
            plots.curve("random weights", x, random, role="control", kind=kind),
        ],
        xlabel=label,
        ylabel="Change in share of units",
        xticks=None if numeric else {_spelt(dose): i for i, dose in enumerate(effects)},
    )


def _numeric(doses: list[Any]) -> bool:
    return all(type(dose) in (int, float) for dose in doses)


def _spelt(dose: Any) -> str:
    return f"{dose:g}" if isinstance(dose, float) else str(dose)
