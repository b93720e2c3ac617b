"""Which part of the hand each pixel of a contact map belongs to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

DIGIT_NUMBERS = (1, 2, 3, 4, 5)  # thumb to little finger
PALM = 6
TIP = 10  # added to a digit's number on its distal segment; alone, the tip of no known digit
LABELS = (0, *DIGIT_NUMBERS, PALM, TIP, *(TIP + number for number in DIGIT_NUMBERS))


@dataclass(frozen=True)
class Layout:
    """Labels (rows, columns): 0 no skin, 1 to 5 the digits, 11 to 15 their tips, 6 the palm."""

    labels: np.ndarray
    mm_per_px: float

    @property
    def mask(self) -> np.ndarray:
        return self.labels > 0

    @property
    def parts(self) -> np.ndarray:
        """The labels with each tip counted as its digit."""
        return np.where(self.labels > TIP, self.labels - TIP, self.labels)

    @property
    def width_label(self) -> str:
        """The width of a map, for a scale bar."""
        return f"{self.labels.shape[1] * self.mm_per_px:.3g} mm"

    @property
    def has_digits(self) -> bool:
        return bool(np.isin(self.parts, DIGIT_NUMBERS).any())

    def geometry(self) -> dict[str, Any]:
        """Return the layout as the JSON data that a run stores."""
        return {"labels": self.labels.tolist(), "mm_per_px": self.mm_per_px}

    @classmethod
    def from_geometry(cls, geometry: Mapping[str, Any]) -> Self:
        return cls(np.array(geometry["labels"]), geometry["mm_per_px"])


def part_name(label: int) -> str:
    """Return a label in words, such as "digit 2 tip"."""
    if label in (0, PALM, TIP):
        return {0: "", PALM: "palm", TIP: "tip"}[label]
    return f"digit {label % TIP}" + (" tip" if label > TIP else "")
