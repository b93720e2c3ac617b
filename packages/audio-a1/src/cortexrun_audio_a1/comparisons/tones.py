"""Tuning to pure tones."""

import numpy as np

from cortexrun import Measurement
from cortexrun.figures import Figure, Plot, Series
from cortexrun.stats import evenly
from cortexrun_audio_a1 import tuning
from cortexrun_audio_a1.comparisons.population import per_unit
from cortexrun_audio_a1.electrode import Listener

TONE_S = 0.1
_AMPLITUDE = 0.3  # a tenth of the power of a usual sound, all in one channel


def probe_tones(listener: Listener) -> dict[str, np.ndarray]:
    """Return each unit's largest rise in response to a tone at each centre, (units, channels)."""
    evoked = listener.evoked(_AMPLITUDE * listener.pips(listener.centres_hz, TONE_S))
    return {layer: x.amax(dim=2).clamp(min=0).T.double().numpy() for layer, x in evoked.items()}


def measure(curves: np.ndarray, centres_hz: np.ndarray) -> Measurement:
    """Read each unit's best tone, and the width of its tuning at half height."""
    responsive = curves.max(axis=1) > 1e-5 * curves.max()
    curves = curves[responsive] / curves[responsive].max(axis=1, keepdims=True)
    octave, octaves = tuning.centre_and_width_hz(curves, np.log2(centres_hz))
    columns = {"tone_best_frequency_hz": 2**octave, "tone_bandwidth_octaves": octaves}
    series = [
        Series(
            label=f"unit {np.flatnonzero(responsive)[i]}", x=centres_hz, y=curves[i], role="other"
        )
        for i in evenly(np.argsort(octave), 4)
    ]
    ylabel = "Response / peak"
    panel = Plot(series=series, xlabel="Frequency (Hz)", ylabel=ylabel, xlog=True, control=False)
    figure = Figure(
        name="a1-tones",
        title="Responses to tones",
        caption=f"Tones of {1000 * TONE_S:g} ms in faint noise; {len(curves)} of {len(responsive)} "
        "units responded. These lie at even steps in order of best frequency.",
        panels=[panel],
        columns=2,
    )
    return Measurement(per_unit(columns, responsive), figures=[figure] if series else [])
