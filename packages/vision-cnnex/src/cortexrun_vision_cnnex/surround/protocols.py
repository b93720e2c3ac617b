"""Three experiments on each unit: size tuning, oriented surrounds, and flankers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cortexrun.toolkit import size_measures, track
from cortexrun_vision_cnnex.surround import probing
from cortexrun_vision_cnnex.surround.circuits import Circuit, Circuits, Drives
from cortexrun_vision_cnnex.surround.probing import Grating
from cortexrun_vision_cnnex.surround.sheet import Sheet

SURROUND_TURNS_DEG = (0, 30, 60, 90)
TARGET_CONTRAST = 0.25  # of the flankers'
SILENT_SHARE = 0.01  # of the bare field's peak response, which a surround alone stays under


@dataclass(frozen=True)
class RecordedRates:
    """Classical rates and their drives, each (units, stimuli * phases)."""

    classical: Tensor
    drives: Drives

    def amplitudes(self, circuit: Circuit) -> np.ndarray:
        """Return the F1 responses (units, stimuli) in a circuit."""
        rates = circuit(self.classical, self.drives).unflatten(1, (-1, probing.PHASES))
        return probing.first_harmonic(rates).double().numpy()


@dataclass(frozen=True)
class Probed:
    """What was recorded from every unit, with its preferred grating.

    `size` has a disc of each diameter. `surround` has a disc that fills the classical summation
    field, alone and then within a surround at each turn, which starts where it no longer drives
    the unit. `flankers` has a faint target alone, between collinear flankers, and between
    parallel ones at its sides.
    """

    gratings: list[Grating]
    diameters_px: np.ndarray
    size: RecordedRates
    surround: RecordedRates
    flankers: RecordedRates


def probe(sheet: Sheet, circuits: Circuits, reach: int, contrast: float) -> Probed:
    """Record from every unit. All circuits see the same stimuli, of this root mean square."""
    gratings, centres = probing.preferred_gratings(sheet, contrast), sheet.centres()
    # In quarter octaves, up to a disc that covers every place from any centre.
    octaves = np.log2(8 * 2 * 2**0.5 * (reach + 1))
    diameters = sheet.side / 8 * 2 ** (np.arange(np.ceil(4 * octaves) + 1) / 4)
    recorded: list[list[tuple[Tensor, Tensor]]] = [[], [], []]
    for unit, grating in enumerate(track(gratings, "Probing")):
        screen, weights = probing.screen(sheet, reach, centres[unit]), circuits.onto(unit)
        turned = [
            contrast * probing.drift(Grating(grating[0] + turn, grating[1]), screen)
            for turn in SURROUND_TURNS_DEG
        ]
        radius = np.hypot(*screen)
        discs = _discs(radius, diameters)
        size = probing.record(sheet, unit, weights, [(discs, turned[0])])
        centre, annulus = centre_and_annulus(sheet, unit, discs, turned[0])
        shown = [[(centre, turned[0])], *([(centre, turned[0]), (annulus, x)] for x in turned)]
        each = [probing.record(sheet, unit, weights, layers) for layers in shown]
        surround = torch.cat([x for x, _ in each]), torch.cat([x for _, x in each], dim=1)
        flanked = _flanked(screen, grating, sheet.side)
        flankers = probing.record(sheet, unit, weights, [(flanked, turned[0])])
        for kept, (classical, drives) in zip(recorded, (size, surround, flankers), strict=True):
            kept.append((classical.cpu(), drives.cpu()))
    return Probed(gratings, diameters, *map(_joined, recorded))


def centre_and_annulus(
    sheet: Sheet, unit: int, discs: np.ndarray, wave: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks (1, places, side, side) of a bare field's summation field, and of its surround.

    Both are cut from growing `discs`. An annulus that drove the field would add to the centre's
    response when iso-oriented, and so pass for weaker suppression.
    """
    own = discs.shape[1] // 2
    masks = np.stack([discs[:, own], 1 - discs[:, own]])[:, :, None]
    rates = sheet.rates(masks * wave[:, own])[..., unit]
    inside, outside = probing.first_harmonic(rates).cpu().numpy()
    summed = np.argmax(inside >= 0.95 * inside.max())
    driving = np.flatnonzero(outside > SILENT_SHARE * inside.max())
    return discs[[summed]], 1 - discs[[max([summed, *(driving + 1)])]]


def _discs(radius: np.ndarray, diameters: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return masks (diameters, ...) whose edges are one pixel wide."""
    return np.asarray(
        np.subtract.outer(np.array(diameters, np.float32) / 2 + 0.5, radius).clip(0, 1)
    )


def _flanked(screen: np.ndarray, grating: Grating, side: int) -> np.ndarray:
    """Return the three masks of `flankers`: discs half a patch wide, a patch apart."""
    along, across = np.abs(probing.axes(screen, grating.orientation_deg), dtype=np.float32)
    radii = np.hypot([along, along - side, along], [across, across, across - side])
    target, collinear, parallel = _discs(radii, [side / 2])[0]
    return np.asarray(TARGET_CONTRAST * target + np.stack([0 * target, collinear, parallel]))


def _joined(units: list[tuple[Tensor, Tensor]]) -> RecordedRates:
    classical, drives = zip(*units, strict=True)
    return RecordedRates(
        torch.stack(classical).flatten(1), Drives(*torch.stack(drives, 1).flatten(2))
    )


def relative(amplitudes: np.ndarray) -> np.ndarray:
    """Return the later stimuli's responses over the first one's, (units, stimuli - 1)."""
    return _ratio(amplitudes[:, 1:], amplitudes[:, :1])


def measures(probed: Probed, circuit: Circuit) -> dict[str, np.ndarray]:
    """Return every measure of one circuit, each (units,)."""
    surrounded = relative(probed.surround.amplitudes(circuit))
    flanked = relative(probed.flankers.amplitudes(circuit))
    return size_measures(probed.size.amplitudes(circuit), probed.diameters_px) | {
        "iso_suppression": 1 - surrounded[:, 0],
        "cross_suppression": 1 - surrounded[:, -1],
        "collinear_ratio": flanked[:, 0],
        "parallel_ratio": flanked[:, 1],
    }


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.asarray(above / np.where(below > 0, below, np.nan))
