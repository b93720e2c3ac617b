"""Ripple tuning of the whole model, from sound to response, against the cat's."""

import dataclasses

from cortexrun import Fields, Measurement
from cortexrun_audio_a1.comparisons.population import per_unit
from cortexrun_audio_a1.comparisons.transfer import compare
from cortexrun_audio_a1.electrode import listener
from cortexrun_audio_a1.modulation import Transfer
from cortexrun_audio_a1.ripples import DEPTH_DB, probe_ripples


def measure(fields: Fields, response: str) -> Measurement:
    """Probe a fitted model. Fields from elsewhere have no response, and give nothing."""
    if fields.subject is None:
        return Measurement()
    run = dataclasses.replace(fields.subject, layers=(response,), device=fields.device)
    return score(probe_ripples(listener(run))[response], fields)


def score(transfer: Transfer, fields: Fields) -> Measurement:
    """Score the ripple tuning of the units that responded."""
    responsive = transfer.gain.max(axis=(1, 2)) > 0
    metrics = {"ripple_responsive_share": float(responsive.mean())}
    if not responsive.any():
        return Measurement(metrics=metrics, warnings=["No unit responded to any ripple."])

    transfer = dataclasses.replace(transfer, gain=transfer.gain[responsive])
    found = compare(transfer, fields, with_paper=False)
    density, rate = transfer.best_ripple()
    columns = {"best_rate_hz": rate, "best_density_cycles_per_octave": density, **found.units}
    caption = (
        f"Moving ripples in pink noise, {DEPTH_DB:g} dB deep, are played to the whole "
        "model. A unit's tuning is the power of its response at the ripple's own "
        "rate; a threshold makes it sharper than the linear field's. The cat's curves (Miller et "
        f"al. 2002) are of linear fields. {responsive.sum()} of {len(responsive)} units responded."
    )
    description = {"name": "a1-ripples", "title": "Responses to ripples", "caption": caption}
    return Measurement(
        units=per_unit({f"ripple_{name}": x for name, x in columns.items()}, responsive),
        scores=[
            x.model_copy(update={"name": f"ripple_{x.name}", "label": f"Ripples: {x.label}"})
            for x in found.scores
        ],
        metrics=metrics,
        figures=[found.figures[0].model_copy(update=description | {"columns": 2})],
        citations=found.citations,
    )
