"""The analyses of A1 and their settings. The work is in `comparisons`, loaded on first use."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from cortexrun import Analysis, Component, Fields, Measurement
from cortexrun.lazy import np
from cortexrun.toolkit import Cells, Probed, Protocol, ResponseChoice, Subject


class FieldShapes(Analysis):
    """The fields themselves, how localised each is, and its best frequency."""

    name = "a1-fields"
    sense = "audio-a1"
    cell_columns = ("best_frequency_hz", "localisation")
    cell_ranges = {"best_frequency_hz": (1, math.inf), "localisation": (0, 1)}

    def measure(self, fields: Fields) -> Measurement:
        from cortexrun_audio_a1.comparisons import shapes

        return shapes.measure(fields)

    def compared(self, found: Measurement) -> dict[str, Any]:
        """Leave out localisation, which the least noise left in a recorded field lowers."""
        return {k: x for k, x in super().compared(found).items() if k != "localisation"}


class Conventions(Component):
    """Where the channels are taken to lie."""

    conventions: Literal["ours", "paper"] = Field(
        default="ours",
        description="Measure with each channel at its own frequency, or with the channels at even "
        "steps in octaves, as the axes of Saxe et al. have them.",
    )

    def placed(self, fields: Fields) -> Fields:
        """Return the fields with their channels where these conventions put them."""
        if self.conventions == "ours":
            return fields
        centres = fields.geometry["centres_hz"]
        even = np.geomspace(centres[0], centres[-1], len(centres)).tolist()
        return replace(fields, geometry={**fields.geometry, "centres_hz": even})


class ModulationTuning(Conventions, Analysis):
    """Modulation transfer functions and sweep preference, against cat A1."""

    name = "a1-modulation"
    sense = "audio-a1"
    cell_columns = ("sweep_asymmetry", "best_rate_hz", "best_density_cycles_per_octave")
    cell_ranges = dict.fromkeys(cell_columns, (0, math.inf)) | {"sweep_asymmetry": (-1, 1)}

    mtf: Literal["power", "amplitude"] = Field(
        default="power", description="What is summed into the composite; curves are 10 log10 of it."
    )

    def measure(self, fields: Fields) -> Measurement:
        from cortexrun_audio_a1.comparisons import transfer

        return transfer.measure(self.placed(fields), exponent=2 if self.mtf == "power" else 1)


class SpectrumWidth(Conventions, Analysis):
    """The width of the preferred spectrum against its centre frequency, against macaque A1."""

    name = "a1-spectra"
    sense = "audio-a1"
    cell_columns = ("centre_frequency_hz", "spectrum_width_hz")
    cell_ranges = dict.fromkeys(cell_columns, (0, math.inf))

    def measure(self, fields: Fields) -> Measurement:
        from cortexrun_audio_a1.comparisons import widths

        return widths.measure(self.placed(fields))


class AdaptiveStimuli(Analysis):
    """O'Connor's adaptive stimulus procedure, as a check on the time-averaged spectrum."""

    name = "a1-adaptive"
    sense = "audio-a1"

    adaptive_rounds: int = Field(
        default=40, ge=0, le=1000, description="Rounds of the adaptive procedure; 0 skips it."
    )
    adaptive_units: int = Field(
        default=0,
        ge=0,
        description="Units on whose real, nonlinear response the procedure is run as well (slow).",
    )

    def measure(self, fields: Fields) -> Measurement:
        from cortexrun_audio_a1.comparisons import optimisation

        if not self.adaptive_rounds:
            return Measurement()
        return optimisation.measure(fields, self.adaptive_rounds, self.adaptive_units)


class RippleTuning(ResponseChoice, Analysis):
    """The units' real responses to moving ripples, played as sound through the cochlea."""

    name = "a1-ripples"
    sense = "audio-a1"
    probes = True

    probe: bool = Field(default=True, description="Probe the fitted model with moving ripples.")

    def measure(self, fields: Fields) -> Measurement:
        from cortexrun_audio_a1.comparisons import probing

        return probing.measure(fields, self.response) if self.probe else Measurement()


class A1Protocol(Protocol):
    """Fields, tones and ripples."""

    name = "a1-protocol"
    headline = {
        "tone_best_frequency_hz": "Best tone (Hz)",
        "tone_bandwidth_octaves": "Bandwidth (octaves)",
        "ripple_best_rate_hz": "Best rate (Hz)",
        "ripple_best_density_cycles_per_octave": "Best density (cycles/octave)",
        "snr": "Field's peak / noise",
    }

    def probe(
        self, subject: Subject, analyses: Sequence[Analysis], seed: int, cells: Cells | None
    ) -> dict[str, Probed]:
        from cortexrun_audio_a1 import protocol

        return protocol.probe(subject, analyses, seed, cells)
