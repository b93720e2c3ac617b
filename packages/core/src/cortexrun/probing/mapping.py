"""The linear fields of a network's units, by gradients or else by reverse correlation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from cortexrun.errors import InputError
from cortexrun.interfaces.analysis import Measurement
from cortexrun.lazy import np, torch
from cortexrun.probing.electrode import Electrode
from cortexrun.senses.denoising import denoise
from cortexrun.support.progress import track

NOT_LINEAR = "no linear field: the gradient changes with the stimulus"
LEAST_RELIABILITY = 0.5
_PROMISING, _MORE_SETS = 0.2, 16  # a reliability above which a field is mapped again, on more
_EXACT = 0.99  # a reliability above which a field has no noise to remove
_LEAST_LINEAR_SHARE = 0.01  # of the gradients' energy that their mean must hold
_LEAST_FIRST_AXIS = 0.1  # of the gradients' energy, for a unit to be mapped along the first axis
_PIXELS_AT_ONCE = 2**18
_FRAMES, _FRAMES_AT_ONCE = 16_384, 1024  # of reverse correlation


@dataclass(frozen=True)
class Mapped:
    """Estimated `fields` (units, rows, columns), and why those in `absent` are only zeros.

    `energy` has their shape, and says where each unit is sensitive, linearly or not. `axes`
    (units,) says along which axis of the input's channels each was mapped. `columns` are for
    units.csv, and `note` is for the report.
    """

    fields: np.ndarray
    energy: np.ndarray
    axes: np.ndarray
    absent: dict[int, str]
    columns: dict[str, Any]
    note: str

    def centres(self) -> np.ndarray:
        """Return the centroid of each unit's energy, (units, 2), or the middle if it has none."""
        energy = self.energy + np.finfo(np.float32).tiny
        moments = np.einsum("urc,arc->ua", energy, np.indices(energy.shape[1:]), dtype=float)
        return np.asarray(moments / energy.sum(axis=(1, 2), dtype=float)[:, None])

    def widths(self) -> np.ndarray:
        """Return the side (units,) of a square that, evenly filled, is as spread as the energy."""
        with np.errstate(invalid="ignore"):
            shares = self.energy / self.energy.sum(axis=(1, 2), keepdims=True)
        offsets = np.indices(shares.shape[1:]) - self.centres()[..., None, None]
        return np.asarray(np.sqrt(1 + 6 * np.einsum("urc,uarc,uarc->u", shares, offsets, offsets)))

    def measurement(self) -> Measurement:
        """Return what the mapping itself found."""
        linear = len(self.fields) - len(self.absent)
        return Measurement(self.columns, metrics={"linear_units": linear}, notes=[self.note])


def correlated(maps: np.ndarray) -> Mapped:
    """Keep what stands above the noise in maps that reverse correlation gave."""
    clean = denoise(maps)
    fields, note = clean.fields.astype(np.float32), f"By reverse correlation, {clean}"
    axes = np.zeros(len(maps), int)
    return Mapped(fields, np.square(fields), axes, clean.absent, {"snr": clean.snr}, note)


def map_fields(
    electrode: Electrode, backgrounds: torch.Tensor, axes: torch.Tensor, density: float, seed: int
) -> dict[str, Mapped]:
    """Map every layer by its gradients on `backgrounds` (sets, stimuli, channels, rows, columns).

    `axes` (axes, channels) are orthonormal. Layers that pass no gradient are mapped by reverse
    correlation instead, with random pixels of which a share `density` are on.
    """
    shown = electrode.record(backgrounds.flatten(0, 1))
    found = {}
    for layer, responses in shown.items():
        strongest = responses.unflatten(0, backgrounds.shape[:2]).amax(dim=1)
        chosen = strongest.topk(2 + _MORE_SETS, dim=0).indices.T
        if mapped := _by_gradients(electrode.only(layer), backgrounds, chosen, axes):
            found[layer] = mapped
    if rest := [layer for layer in shown if layer not in found]:
        found |= _by_correlation(electrode.only(*rest), density, seed)
    return {layer: found[layer] for layer in shown}


def _by_gradients(
    electrode: Electrode, backgrounds: torch.Tensor, chosen: torch.Tensor, axes: torch.Tensor
) -> Mapped | None:
    """Average each unit's gradient over its `chosen` sets, (units, sets), if there are gradients.

    Two sets are enough for a unit that is linear, and for one that is far from it.
    """
    try:
        halves, energy, best = _gradients(
            electrode, backgrounds, dict(enumerate(chosen[:, :2])), axes
        )
    except InputError, RuntimeError:  # as from a front end in numpy
        return None
    if not energy.any():
        return None
    reliability = _reliability(halves, energy)
    if again := np.flatnonzero((reliability > _PROMISING) & (reliability < _EXACT)).tolist():
        sets = {unit: chosen[unit, 2:] for unit in again}
        halves[again], energy[again], best[again] = _gradients(electrode, backgrounds, sets, axes)
        reliability = _reliability(halves, energy)
    kept = reliability > LEAST_RELIABILITY
    note = (
        f"By gradients, {kept.sum()} of {len(kept)} units have a linear field: two independent "
        f"estimates of it correlate above {LEAST_RELIABILITY}."
    )
    absent = dict.fromkeys(np.flatnonzero(~kept).tolist(), NOT_LINEAR)
    fields = halves.mean(axis=1) * kept[:, None, None]
    return Mapped(fields, energy, best, absent, {"field_reliability": reliability}, note)


def _gradients(
    electrode: Electrode,
    backgrounds: torch.Tensor,
    sets: dict[int, torch.Tensor],
    axes: torch.Tensor,
) -> list[np.ndarray]:
    """Take some units' gradients on their own `sets`, along the axis that suits each unit.

    Return the means of two halves of the sets, (units, 2, rows, columns), the mean square, and the
    axes.
    """
    pixels = len(next(iter(sets.values()))) * backgrounds[0, :, 0].numel()
    parts = []
    for units in track(torch.tensor([*sets]).split(max(1, _PIXELS_AT_ONCE // pixels)), "Mapping"):
        stimuli = torch.stack([backgrounds[sets[unit]] for unit in units.tolist()]).requires_grad_()
        (responses,) = electrode.record(stimuli.flatten(0, 2)).values()
        each = torch.arange(len(units))
        own = responses.unflatten(0, (len(units), -1))[each, :, units]
        (gradients,) = torch.autograd.grad(own.sum(), stimuli)
        along = torch.einsum("ushcij,ac->uashij", gradients.nan_to_num(0, 0, 0), axes)
        energy = along.square().mean(dim=(2, 3))
        totals = energy.sum(dim=(2, 3))
        best = totals.argmax(dim=1) * (totals[:, 0] < _LEAST_FIRST_AXIS * totals.sum(dim=1))
        halves = along[each, best].unflatten(1, (-1, 2)).mean(dim=(1, 3))
        parts.append((halves, energy[each, best], best))
    return [torch.cat(x).numpy() for x in zip(*parts, strict=True)]


def _reliability(halves: np.ndarray, energy: np.ndarray) -> np.ndarray:
    """Return the cosine between two estimates of each field, or NaN if they are only rounding."""
    flat = halves.reshape(len(halves), 2, -1).astype(float)
    products = flat @ flat.swapaxes(1, 2)
    linear = products.mean(axis=(1, 2)) > _LEAST_LINEAR_SHARE * energy.sum(axis=(1, 2))
    with np.errstate(invalid="ignore", divide="ignore"):
        cosines = products[:, 0, 1] / np.sqrt(products[:, 0, 0] * products[:, 1, 1])
    return np.where(linear, cosines, np.nan)


def gated(mapped: Mapped, window: tuple[slice, slice]) -> Mapped:
    """Cut the maps to a window, and take the noise from the gradients that are not exact."""
    fields, absent = mapped.fields[(..., *window)].copy(), dict(mapped.absent)
    columns = dict(mapped.columns)
    if (reliability := columns.get("field_reliability")) is not None:
        columns["snr"] = np.where(reliability >= _EXACT, np.inf, np.nan)
        noisy = np.flatnonzero((reliability > LEAST_RELIABILITY) & (reliability < _EXACT))
        if len(noisy):
            clean = denoise(fields[noisy])
            fields[noisy], columns["snr"][noisy] = clean.fields, clean.snr
            absent |= {int(noisy[unit]): reason for unit, reason in clean.absent.items()}
    energy = mapped.energy[(..., *window)]
    return replace(mapped, fields=fields, energy=energy, absent=absent, columns=columns)


def _by_correlation(electrode: Electrode, density: float, seed: int) -> dict[str, Mapped]:
    generator = torch.Generator().manual_seed(seed)
    sums = dict.fromkeys(electrode.subject.layers, torch.zeros(()))
    for _ in track(range(_FRAMES // _FRAMES_AT_ONCE), "Correlating"):
        noise = torch.rand(_FRAMES_AT_ONCE, 1, *electrode.shape, generator=generator).lt_(density)
        for layer, x in electrode.record(noise).items():
            x = x - x[0]  # so that a unit that never changes gives exactly zero
            sums[layer] = sums[layer] + (x - x.mean(dim=0)).T @ noise.flatten(1) / _FRAMES
    return {name: correlated(x.view(-1, *electrode.shape).numpy()) for name, x in sums.items()}
