"""Effect sizes, paired by seed, and what may be said of them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from cortexrun.lazy import np, pd
from cortexrun.stats import mean_interval
from cortexrun_plasticity.readouts import Readout

Verdict = Literal["rises", "rises with whitening", "falls", "undecided", "untested"]
MEANINGS: dict[Verdict, str] = {
    "rises": "The share rises, by more than whitening alone explains.",
    "rises with whitening": "The share rises, but not reliably more than by whitening alone: this "
    "is no evidence for the learning rule.",
    "falls": "The share falls.",
    "undecided": "The interval includes zero, so these seeds show neither a rise nor a fall. More "
    "--seeds would narrow it.",
    "untested": "One seed gives no interval, so the effect is untested. Raise --seeds.",
}
KEY = (
    "Shares are of all units. Intervals are 95 % t intervals over seeds, at least one unit "
    "each way. Each seed draws new samples and starting weights, and its rearings are paired."
)


class Estimate(NamedTuple):
    """A mean over seeds, and the ends of its 95 % interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray, units: int) -> Self:
        """Estimate a difference of shares of so many units from its value for each seed.

        Counts of units often tie, so the interval reaches at least one unit each way.
        """
        mean, _, high = mean_interval(values)
        reach = np.maximum(high - mean, 1 / units)
        return cls(*np.round([mean, mean - reach, mean + reach], 12).tolist())

    @classmethod
    def of_share(cls, values: np.ndarray, units: int) -> Self:
        """Estimate a share, whose interval ends at 0 and 1."""
        return cls(*np.clip(cls.of(values, units), 0, 1).tolist())

    def __str__(self) -> str:
        interval = "" if math.isnan(self.low) else f" ({self.low:+.3f} to {self.high:+.3f})"
        return f"{self.value:+.3f}{interval}"


def verdict(change: np.ndarray, by_whitening: np.ndarray, units: int) -> Verdict:
    """Judge each seed's change in a share, given the change that whitening alone makes."""
    if len(change) < 2:
        return "untested"
    whole = Estimate.of(change, units)
    if whole.low > 0:
        beyond = Estimate.of(change - by_whitening, units)
        return "rises" if beyond.low > 0 else "rises with whitening"
    return "falls" if whole.high < 0 else "undecided"


@dataclass(frozen=True)
class Effect:
    """Histograms (seeds, bins) of the two rearings, for learned and for random weights."""

    readout: Readout
    units: int
    normal: np.ndarray
    altered: np.ndarray
    random_normal: np.ndarray
    random_altered: np.ndarray

    @classmethod
    def of(cls, units: pd.DataFrame, readout: Readout) -> Self:
        """Bin a table of units that has the columns `seed`, `rearing`, `weights` and `unit`."""
        groups = units.groupby(["weights", "rearing"])
        histograms = [
            np.stack([readout.shares(x) for _, x in groups.get_group(key).groupby("seed")])
            for weights in ("learned", "random")
            for key in ((weights, "normal"), (weights, "altered"))
        ]
        size = groups.get_group(("learned", "normal"))["unit"].nunique()
        return cls(readout, size, *histograms)

    def share(self, histograms: np.ndarray) -> Estimate:
        """Return the share in the target bin."""
        return Estimate.of_share(histograms[:, self.readout.target], self.units)

    @property
    def changes(self) -> np.ndarray:
        """Each seed's altered share less its normal share, (seeds,)."""
        return (self.altered - self.normal)[:, self.readout.target]

    @property
    def random_changes(self) -> np.ndarray:
        """The same for random weights: what the whitening does alone."""
        return (self.random_altered - self.random_normal)[:, self.readout.target]

    @property
    def change(self) -> Estimate:
        """The effect size."""
        return Estimate.of(self.changes, self.units)

    @property
    def random_change(self) -> Estimate:
        """The effect size for random weights."""
        return Estimate.of(self.random_changes, self.units)

    @property
    def verdict(self) -> Verdict:
        """What may be said of the effect."""
        return verdict(self.changes, self.random_changes, self.units)

    def row(self) -> dict[str, float | str]:
        """Return the effect as a row of a table."""
        return {
            "normal": self.share(self.normal).value,
            "altered": self.share(self.altered).value,
            **dict(zip(("change", "low", "high"), self.change, strict=True)),
            "random_change": self.random_change.value,
            "verdict": self.verdict,
        }
