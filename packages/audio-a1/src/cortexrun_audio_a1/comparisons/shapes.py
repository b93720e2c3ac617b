"""The mosaic of fields, their localisation and their best frequencies."""

import numpy as np

from cortexrun import Fields, Measurement
from cortexrun.figures import Figure, Mosaic
from cortexrun.stats import evenly
from cortexrun_audio_a1 import tuning
from cortexrun_audio_a1.comparisons.population import (
    Population,
    bins_at,
    distribution,
    median_score,
    per_unit,
    users_column,
)

_THIRD_OCTAVES_HZ = 1000 * 2 ** (np.arange(-6, 10) / 3)


def measure(fields: Fields) -> Measurement:
    """Measure each field's localisation and best frequency."""
    units = Population.of(fields)
    dropped = ["" if usable else "the field is zero or not finite" for usable in units.usable]
    if not len(units.values):
        return Measurement(dropped=dropped)
    channel = tuning.best_channel(units.values)
    best_hz, share = units.centres_hz[channel], tuning.localisation(units.values)
    localised = median_score(
        share,
        fields.seed,
        name="localisation",
        label="Energy in the strongest tenth of bins, median unit",
        unit="share",
        goal="higher",
    )
    share_plot, share_scores = distribution(
        fields,
        "localisation",
        share,
        bins_at(np.arange(0.125, 1, 0.05)),
        "Localisation",
        "energy in the strongest tenth",
    )
    # The paper's bins hold three channels each. Bins for a user's cells cannot depend on the model.
    own = users_column(fields, "best_frequency_hz") is not None
    bins = bins_at(_THIRD_OCTAVES_HZ, log=True) if own else bins_at(units.centres_hz[::3])
    frequency_plot, frequency_scores = distribution(
        fields, "best_frequency_hz", best_hz, bins, "Best frequency", "Hz"
    )
    figures = [
        _mosaic(fields, units, best_hz),
        Figure(
            name="a1-tuning",
            title="Localisation and best frequency",
            caption="Gaussian noise holds 0.44 of its energy in its strongest tenth of bins. The "
            "best frequency is the channel with the largest sum of squares over time.",
            panels=[share_plot, frequency_plot.model_copy(update={"xlog": True})],
            columns=2,
        ),
    ]
    columns = {"best_frequency_hz": best_hz, "best_channel": channel, "localisation": share}
    return Measurement(
        units=per_unit(columns, units.usable),
        dropped=dropped,
        scores=[localised, *share_scores, *frequency_scores],
        figures=figures,
    )


def _mosaic(fields: Fields, units: Population, best_hz: np.ndarray) -> Figure:
    _, channels, frames = fields.values.shape
    ordered = np.flatnonzero(units.usable)[np.argsort(best_hz, kind="stable")]
    shown = evenly(ordered, 98)
    mosaic = Mosaic(
        tiles=shown,
        columns=min(14, len(shown)),
        origin="lower",
        aspect=frames / channels,
        tile_width=f"{1000 * frames * fields.geometry['frame_s']:g} ms",
        yticks={f"{units.centres_hz[i] / 1000:.2g}": i for i in (0, channels // 2, channels - 1)},
        ylabel="Frequency in each field (kHz)",
    )
    return Figure(
        name="a1-fields",
        title="Spectrotemporal receptive fields",
        caption=f"{len(shown)} of {len(fields.values)} units, at even steps in order of best "
        "frequency. Time runs to the right and frequency upward. Red excites and blue inhibits; "
        "each field has its own scale.",
        panels=[mosaic],
        columns=1,
    )
