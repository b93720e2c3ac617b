"""What `predict` reports: scores with their controls, a row for each neuron, and figures."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from cortexrun.figures import Figure, Plot, Series
from cortexrun.findings import Score, Table, verdict_of
from cortexrun.lazy import np, pd
from cortexrun.prediction.scores import FEWEST_GROUPS, Responses, correlations, mean_with_interval

MODEL, UNTRAINED, RECEPTORS = "", "_control", "_ln"
"""How the names of each one's metrics and columns end."""
LABELS = {MODEL: "the model", UNTRAINED: "the model untrained", RECEPTORS: "the receptors alone"}
_MEASURES = {
    "cc_norm": "Correlation over its ceiling, CCnorm",
    "cc_raw": "Raw correlation",
    "cc_norm_within": "CCnorm with deepSTRF's ceiling",
}
_EXAMPLE_ROWS = 300


@dataclass(frozen=True)
class Scorecard:
    """The held-out `responses`, each row's `group`, and the three `predictions` of them.

    Neurons whose ceiling is not above `min_ceiling` have no CCnorm.
    """

    responses: Responses
    group: np.ndarray
    predictions: Mapping[str, np.ndarray]
    min_ceiling: float
    seed: int

    @cached_property
    def ceilings(self) -> np.ndarray:
        """Each neuron's noise ceiling, (neurons,)."""
        return self.responses.ceilings()

    @property
    def lead(self) -> str:
        """The measure that comes first: CCnorm, if any neuron has one."""
        return next(iter(self._divisors))

    def values(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        """Return each measure for each neuron, (1 + resamples, neurons)."""
        raw = correlations(predictions, self.responses.mean, self.group, self.seed)
        return {name: raw / divisor for name, divisor in self._divisors.items()}

    def scores(self, against: str, method: dict[str, str]) -> list[Score]:
        """Return the model's scores. Those of the controls, which are paired, have a table."""
        found = []
        for name in self._divisors:
            value, low, high = self._mean(name, MODEL)
            common = {"goal": "higher", "against": against, "method": method}
            score = Score(name=name, label=_MEASURES[name], value=value, low=low, high=high)
            found.append(score.model_copy(update=common))
        return found

    def metrics(self) -> dict[str, float]:
        """Return the controls' means, and the model's paired gains over them."""
        found = {
            "neurons": float(len(self.ceilings)),
            "neurons_scored": float(np.isfinite(self._values[MODEL][self.lead][0]).sum()),
            "ceiling": float(pd.Series(self.ceilings).mean()),
        }
        for name in self._divisors:
            for control in (UNTRAINED, RECEPTORS):
                found[f"{name}{control}"] = self._mean(name, control)[0]
                gain = f"{name}_over{control}"
                keys = gain, f"{gain}_low", f"{gain}_high"
                found |= dict(zip(keys, self._gain(name, control), strict=True))
        return found

    def columns(self) -> dict[str, np.ndarray]:
        """Return the columns of units.csv."""
        absent = np.full((1, len(self.ceilings)), np.nan)
        return {"ceiling": self.ceilings} | {
            f"{name}{kind}": values.get(name, absent)[0]
            for name in dict.fromkeys(["cc_norm", *self._divisors])
            for kind, values in self._values.items()
        }

    def controls(self) -> Table:
        """Return the table that sets the model beside its controls."""
        rows = []
        for kind in (UNTRAINED, RECEPTORS):
            gain, low, high = self._gain(self.lead, kind)
            rows.append(
                {"Control": LABELS[kind].capitalize()}
                | {_MEASURES[name]: self._mean(name, kind)[0] for name in self._divisors}
                | {"The model's gain": gain, "From": low, "To": high}
                | {"The model is": _verdict(low, high)}
            )
        caption = "The gain is in the first measure, with its paired 95 % interval."
        return Table(pd.DataFrame(rows), "Controls, with the same read-out", caption)

    def verdict(self) -> str:
        """Return the sentence that opens the report."""
        count = np.isfinite(self._values[MODEL][self.lead][0]).sum()
        measure = "CCnorm" if self.lead == "cc_norm" else "correlation"
        words = {"better": "better than", "worse": "worse than", "undecided": "undecided against"}
        first, second = (
            f"{words[_verdict(*self._gain(self.lead, kind)[1:])]} {LABELS[kind]} "
            f"({self._mean(self.lead, kind)[0]:.3f})"
            for kind in (UNTRAINED, RECEPTORS)
        )
        return (
            f"On held-out stimuli, the model predicts {count} neurons with a mean {measure} of "
            f"{self._mean(self.lead, MODEL)[0]:.3f}: {first}, and {second}."
        )

    def key(self) -> str:
        """Say what the intervals cover."""
        groups = len(np.unique(self.group))
        if groups >= FEWEST_GROUPS:
            return f"Intervals are 95 % intervals over neurons and {groups} held-out groups."
        return (
            f"Intervals are 95 % intervals over neurons. They hold for these {groups} held-out "
            "group(s) of stimuli, which are too few to resample."
        )

    def caveats(self) -> list[str]:
        """Say which neurons have no ceiling, or too low a one."""
        count, unknown = len(self.ceilings), int(np.isnan(self.ceilings).sum())
        sentences = []
        if unknown:
            sentences.append(
                f"{unknown} of {count} neurons have no repeats of the held-out stimuli, or never "
                "vary, so they have no noise ceiling and no CCnorm."
            )
        if low := int((self.ceilings <= self.min_ceiling).sum()):
            sentences.append(
                f"{low} of {count} neurons have a ceiling of {self.min_ceiling:g} or less "
                "(--min-ceiling), and so a raw correlation but no CCnorm."
            )
        return sentences

    def figure(self, names: list[str], bin_ms: float | None) -> Figure:
        """Draw each neuron against its controls, and the prediction of a typical one."""
        ours, label = self._values[MODEL][self.lead][0], _MEASURES[self.lead].rpartition(", ")[2]
        panels = []
        for kind in (UNTRAINED, RECEPTORS):
            theirs = self._values[kind][self.lead][0]
            ends = [min(0, np.nanmin([ours, theirs])), max(1, np.nanmax([ours, theirs]))]
            series = [
                Series(label="neurons", x=theirs, y=ours, kind="points"),
                Series(label="equal", x=ends, y=ends, role="control"),
            ]
            axes = {"xlabel": f"{label} of {LABELS[kind]}", "ylabel": f"{label} of the model"}
            panels.append(Plot(series=series).model_copy(update=axes))
        typical = int(np.nanargmin(np.abs(ours - np.nanmedian(ours))))
        return Figure(
            name="predictions",
            title="Predictions of held-out responses",
            caption="Left and middle: each neuron; above the line the model beats its control. "
            f"Right: the median neuron, {names[typical]}.",
            panels=[*panels, self._example(typical, bin_ms)],
        )

    def _example(self, neuron: int, bin_ms: float | None) -> Plot:
        recorded, predicted = self.responses.mean[:, neuron], self.predictions[MODEL][:, neuron]
        rows = np.flatnonzero(np.isfinite(recorded))
        if not bin_ms:
            points = Series(label="stimuli", x=predicted[rows], y=recorded[rows], kind="points")
            return Plot(series=[points], xlabel="Predicted count", ylabel="Recorded mean count")
        rows = rows[self.responses.stimulus[rows] == self.responses.stimulus[rows[0]]]
        rows = rows[:_EXAMPLE_ROWS]
        times = bin_ms * (rows - rows[0] + 0.5)
        series = [
            Series(label="recorded", x=times, y=recorded[rows], role="control"),
            Series(label="predicted", x=times, y=predicted[rows]),
        ]
        return Plot(series=series, xlabel="Time (ms)", ylabel="Mean count in a bin")

    @cached_property
    def _divisors(self) -> dict[str, np.ndarray]:
        reliable, ones = self.ceilings > self.min_ceiling, np.ones(len(self.ceilings))
        found = {"cc_norm": np.where(reliable, self.ceilings, np.nan), "cc_raw": ones}
        if len(np.unique(self.responses.stimulus)) < len(self.responses.stimulus):
            within = self.responses.ceilings(within=True)
            found["cc_norm_within"] = np.where(within > self.min_ceiling, within, np.nan)
        return {name: x for name, x in found.items() if np.isfinite(x).any()}

    @cached_property
    def _values(self) -> dict[str, dict[str, np.ndarray]]:
        return {kind: self.values(x) for kind, x in self.predictions.items()}

    def _mean(self, name: str, kind: str) -> tuple[float, float, float]:
        return mean_with_interval(self._values[kind][name], self.seed)

    def _gain(self, name: str, kind: str) -> tuple[float, float, float]:
        return mean_with_interval(self._values[MODEL][name] - self._values[kind][name], self.seed)


def _verdict(low: float, high: float) -> str:
    return verdict_of(-high, -low)
