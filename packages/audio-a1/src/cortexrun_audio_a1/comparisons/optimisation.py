"""Does the adaptive stimulus procedure find the spectrum that the time average gives?"""

import numpy as np
import torch

from cortexrun import Fields, InputError, Measurement
from cortexrun.figures import Figure, Plot, Series
from cortexrun.toolkit import responses
from cortexrun_audio_a1 import adaptive, physiology, tuning
from cortexrun_audio_a1.comparisons.population import Population, per_unit

_UNITS_AT_ONCE = 32  # whose trials are played together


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
    """Return the chosen units' responses to steady spectra as strong as the sound learned from."""
    respond, mean, spread = fields.respond, fields.mean, fields.spread
    if respond is None or mean is None or spread is None:
        raise InputError("--adaptive-units needs a fitted model to play sounds to. Leave it at 0.")

    background = torch.tensor(mean, device=fields.device)

    def neurons(spectra: np.ndarray) -> np.ndarray:
        steady = background.new_tensor(spread * np.sqrt(len(mean)) * spectra[..., None])
        own = []
        for start in range(0, len(chosen), _UNITS_AT_ONCE):
            some = slice(start, start + _UNITS_AT_ONCE)
            heard = responses(respond, (background + steady[some]).flatten(0, 1))
            by_unit = heard[:, chosen[some].tolist()].unflatten(0, (-1, spectra.shape[1]))
            own.append(by_unit.diagonal(dim1=0, dim2=2).T)
        return torch.cat(own).cpu().numpy()

    return neurons


def _progress(label: str, cosines: np.ndarray) -> Series:
    low, median, high = np.percentile(cosines, [25, 50, 75], axis=1)
    return Series(label=label, x=np.arange(1, len(cosines) + 1), y=median, low=low, high=high)
