"""The analyses of S1. The work is in `comparisons`, loaded on first use."""

from collections.abc import Sequence

from pydantic import Field

from cortexrun import Analysis, Fields, Measurement
from cortexrun.toolkit import Cells, Probed, Protocol, Subject
from cortexrun_touch_s1.settings import BalanceSettings


class FingertipBalance(BalanceSettings, Analysis):
    """Excitatory over inhibitory area and mass on the fingertips, against macaque area 3b."""

    name = "s1-balance"
    sense = "touch-s1"
    cell_columns = ("area_ratio", "mass_ratio")

    def measure(self, fields: Fields) -> Measurement:
        from cortexrun_touch_s1.comparisons import balance

        return balance.measure(fields, self)


class Somatotopy(Analysis):
    """How many digits each field spans, and its size on the digits against the palm."""

    name = "s1-somatotopy"
    sense = "touch-s1"

    extent_level: float = Field(
        0.5, gt=0, le=1, description="A field reaches as far as this share of its peak magnitude."
    )

    def measure(self, fields: Fields) -> Measurement:
        from cortexrun_touch_s1.comparisons import somatotopy

        return somatotopy.measure(fields, self.extent_level)


class S1Protocol(Protocol):
    """Fields on the skin."""

    name = "s1-protocol"
    headline = {"area_ratio": "Area ratio", "mass_ratio": "Mass ratio", "size_mm2": "Size (mm2)"}

    def probe(
        self, subject: Subject, analyses: Sequence[Analysis], seed: int, cells: Cells | None
    ) -> dict[str, Probed]:
        from cortexrun_touch_s1 import protocol

        return protocol.probe(subject, analyses, seed, cells)
