"""The axes of spectrotemporal receptive fields that were recorded or learned elsewhere."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from pydantic import Field

from cortexrun import InputError, Recording
from cortexrun.lazy import np
from cortexrun.toolkit import flag

_A_RUNS = {"frame_ms": 10.0, "low_hz": 300.0, "spacing": "erb"}


class RecordedStrfs(Recording):
    """Fields as (channels, frames). Only 64 x 25 is taken to have the axes of a default run."""

    name = "strfs"
    usual_shape: ClassVar[tuple[int, int] | None] = (64, 25)
    localised = True

    frame_ms: float | None = Field(
        default=None, ge=0.01, le=100, description="Time between frames."
    )
    low_hz: float | None = Field(default=None, gt=0, description="Centre of the lowest channel.")
    top_hz: float | None = Field(default=None, gt=0, description="Centre of the highest channel.")
    spacing: Literal["erb", "linear", "log", "mel", "mel-slaney"] | None = Field(
        default=None,
        description="Spacing of the channels. log is even in octaves, mel is HTK's and "
        "torchaudio's, and mel-slaney is librosa's and Whisper's.",
    )
    centres_hz: tuple[float, ...] = Field(
        default=(), description="Every channel's centre, in the file's order, instead of the above."
    )
    rows: Literal["frequency", "time"] = Field(
        default="frequency", description="What runs along each field's first axis."
    )
    frequency_order: Literal["rising", "falling"] = Field(
        default="rising", description="Whether the lowest or the highest channel comes first."
    )
    time_axis: Literal["time", "lag"] = Field(
        default="time",
        description="time: the earliest sound comes first. lag: the frame nearest the spike does.",
    )

    def describe(self, values: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        if self.rows == "time":
            values = values.swapaxes(1, 2)
        _, channels, frames = values.shape
        if channels < 3 or frames < 2:
            raise InputError(
                f"The fields have {channels} channels and {frames} frames, and the measures need "
                "3 and 2. Check --unit-axis and --rows."
            )
        axes = self._completed(channels, frames)
        centres_hz = self._centres_hz(channels, axes)
        order = np.argsort(centres_hz)
        values = values[:, order, :: -1 if self.time_axis == "lag" else 1]
        geometry = {"centres_hz": centres_hz[order].tolist(), "frame_s": axes["frame_ms"] / 1000}
        return np.ascontiguousarray(values), geometry

    def require_alike(self, shapes: Sequence[tuple[int, ...]]) -> None:
        if len(counts := sorted({shape[self.rows == "time"] for shape in shapes})) > 1:
            raise InputError(
                f"The fields have from {counts[0]} to {counts[-1]} channels, so they cannot share "
                "their frequencies. Measure each size in a file of its own, or check --rows."
            )

    def account(self, geometry: Mapping[str, Any]) -> str:
        hz, first = geometry["centres_hz"], "latest" if self.time_axis == "lag" else "earliest"
        return (
            f"They are taken to have {len(hz)} channels from {hz[0]:.0f} to {hz[-1]:.0f} Hz, and "
            f"frames of {1000 * geometry['frame_s']:g} ms with the {first} sound first."
        )

    def _completed(self, channels: int, frames: int) -> dict[str, Any]:
        """Return the settings of the two axes, or ask for those that the shape does not imply."""
        names = ("frame_ms",) if self.centres_hz else ("low_hz", "top_hz", "spacing", "frame_ms")
        given = {name: x for name in names if (x := getattr(self, name)) is not None}
        if len(given) < len(names) and (channels, frames) != self.usual_shape:
            missing = ", ".join(flag(name) for name in names if name not in given)
            raise InputError(
                f"The fields have {channels} channels and {frames} frames, not the 64 and 25 of a "
                f"default run, so their axes are unknown. Give {missing}. --centres-hz can stand "
                "for the frequencies, and --rows time says that a field's first axis is time."
            )
        return _A_RUNS | given

    def _centres_hz(self, channels: int, axes: Mapping[str, Any]) -> np.ndarray:
        """Return the channels' centres in the file's order."""
        from cortexrun_audio_a1.filterbank import centre_frequencies

        if self.centres_hz:
            if len(self.centres_hz) != channels or len(set(self.centres_hz)) != channels:
                raise InputError(
                    f"--centres-hz gives {len(set(self.centres_hz))} distinct values, but the "
                    f"fields have {channels} channels. Give one for each, or check --rows."
                )
            if min(self.centres_hz) <= 0:
                raise InputError("--centres-hz must all be above zero.")
            return np.array(self.centres_hz)
        low_hz, top_hz, spacing = axes["low_hz"], self.top_hz or 8000, axes["spacing"]
        if top_hz <= low_hz:
            raise InputError(f"--low-hz {low_hz:g} must be below --top-hz {top_hz:g}.")
        steps = channels - 1 if self.top_hz else channels  # a run's channels stop one step short
        if spacing in ("mel", "mel-slaney"):
            hz = np.geomspace(low_hz, top_hz, 10_000)
            mels = _mels(hz, slaney=spacing == "mel-slaney")
            rising = np.interp(np.linspace(mels[0], mels[-1], steps + 1), mels, hz)
        else:
            rising = np.append(centre_frequencies(steps, low_hz, top_hz, spacing), top_hz)
        return rising[:channels][:: -1 if self.frequency_order == "falling" else 1]


def _mels(hz: np.ndarray, *, slaney: bool) -> np.ndarray:
    if slaney:  # linear up to 1 kHz, and logarithmic above
        return np.where(hz < 1000, 0.015 * hz, 15 + 27 * np.log(hz / 1000) / np.log(6.4))
    return 2595 * np.log10(1 + hz / 700)
