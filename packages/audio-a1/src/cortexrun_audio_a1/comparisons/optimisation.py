"""Does the adaptive stimulus procedure find the spectrum that the time average gives?"""

import numpy as np

from cortexrun import Fields, InputError, Measurement
from cortexrun.figures import Figure, Plot, Series
from cortexrun_audio_a1 import adaptive, physiology, tuning
from cortexrun_audio_a1.comparisons.population import Population, per_unit
from cortexrun_audio_a1.electrode import listener

_CHORD_S = 0.15
_SPREAD_DB = 4.0  # of the tones' levels, in a spectrum of length 1


def measure(fields: Fields, rounds: int, real_units: int) -> Measurement:
    """Run the procedure on every field as a spiking neuron, and on some units' real responses."""
    units = Population.of(fields)
    if not len(units.values):
        return Measurement()
    rng = np.random.default_rng(fields.seed)
    spectra = tuning.preferred_spectra(units.values)
    neurons = adaptive.spiking_neurons(units.values, rng)
    history = adaptive.adapt_spectra(neurons, len(spectra), spectra.shape[1], rng, rounds=rounds)
    cosines = adaptive.agreement(history, spectra)
    metrics = {"adaptive_agreement": float(np.median(cosines[-1]))}
    progress = [_progress("rectified field, Poisson spikes", cosines)]

    if real_units:
        chosen = np.flatnonzero(units.usable)[:real_units]
        shape = (len(chosen), spectra.shape[1])
        real = adaptive.adapt_spectra(_real_neurons(fields, chosen), *shape, rng, rounds=rounds)
        real_cosines = adaptive.agreement(real, spectra[:real_units])
        metrics["adaptive_agreement_real"] = float(np.median(real_cosines[-1]))
        series = _progress(f"real response, first {len(chosen)} units", real_cosines)
        progress.append(series.model_copy(update={"role": "other", "kind": "points"}))

    typical = np.argsort(cosines[-1])[len(spectra) // 2]
    average = spectra[typical] / (np.linalg.norm(spectra[typical]) or 1)
    example = [
        Series(label="time average", x=units.centres_hz, y=average, role="control"),
        Series(
            label="adaptive procedure", x=units.centres_hz, y=history[-1, typical], kind="points"
        ),
    ]
    figure = Figure(
        name="a1-adaptive",
        title="The adaptive stimulus procedure",
        caption="Each round plays 64 perturbations of a steady spectrum, and moves it toward those "
        "that drew the larger responses. Left: the median unit and the quartiles. Right: the unit "
        "whose agreement is the median.",
        panels=[
            Plot(
                series=progress,
                xlabel="Round",
                ylabel="Cosine with the time average",
                control=False,
            ),
            Plot(
                series=example,
                xlabel="Frequency (Hz)",
                ylabel="Preferred spectrum (length 1)",
                xlog=True,
                control=False,
            ),
        ],
        columns=2,
    )
    return Measurement(
        units=per_unit({"adaptive_agreement": cosines[-1]}, units.usable),
        metrics=metrics,
        figures=[figure],
        citations=[physiology.OCONNOR],
    )


def _real_neurons(fields: Fields, chosen: np.ndarray) -> adaptive.Neurons:
    """Return the chosen units' mean responses to chords with a tone at each channel's centre."""
    if fields.subject is None:
        raise InputError("--adaptive-units needs a fitted model to play sounds to. Leave it at 0.")
    electrode = listener(fields.subject)
    tones = electrode.pips(electrode.centres_hz, _CHORD_S) / len(electrode.centres_hz) ** 0.5

    def neurons(spectra: np.ndarray) -> np.ndarray:
        amplitudes = 10 ** (_SPREAD_DB * spectra.shape[2] ** 0.5 * spectra / 20)
        own = []
        for unit, levels in zip(chosen, amplitudes.astype(np.float32), strict=True):
            (evoked,) = electrode.evoked(levels @ tones).values()
            own.append(evoked[:, unit].mean(dim=1).numpy())
        return np.stack(own)

    return neurons


def _progress(label: str, cosines: np.ndarray) -> Series:
    low, median, high = np.percentile(cosines, [25, 50, 75], axis=1)
    return Series(label=label, x=np.arange(1, len(cosines) + 1), y=median, low=low, high=high)
