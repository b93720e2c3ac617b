"""The circuits that are probed, each with strengths set from natural images alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cortexrun.toolkit import track
from cortexrun_vision_cnnex.laterals.hebbian import modulate, rewired
from cortexrun_vision_cnnex.surround import wiring
from cortexrun_vision_cnnex.surround.coding import Gated, fit_code, fit_gate
from cortexrun_vision_cnnex.surround.scenes import Scenes, SceneSets
from cortexrun_vision_cnnex.surround.sheet import Sheet

HELD_OUT_PLACES = 6000  # the most that set the strengths; half as many test them
NOISE_PERCENTILE = 50  # the noise to be removed has the contrast of the median patch
DIVIDING = ("learned", "shuffled")


class Drives(NamedTuple):
    """What reaches each unit through each wiring, times its strengths, (units, samples)."""

    learned: Tensor
    shuffled: Tensor
    paper: Tensor


Circuit = Callable[[Tensor, Drives], Tensor]
"""From classical rates (units, samples) and their drives to the units' rates."""


@dataclass(frozen=True)
class Circuits:
    """Weights (places, onto, from) by wiring, and the strengths with which they act.

    `ring_shares` (reach,) are each ring's mean part in the learned drive, which shows how far the
    connections that matter go. `test` holds the classical rates and the drives on images that set
    nothing. `denoised` is the share of the noise's squared error that the paper's circuit removes
    from them. `silent` (units,) marks the units that never responded while the strengths were set.
    """

    weights: dict[str, Tensor]
    gates: dict[str, Gated]
    paper_strength: float
    ring_shares: list[float]
    test: tuple[Tensor, Drives]
    denoised: float
    silent: np.ndarray

    def onto(self, unit: int) -> Tensor:
        """Return the weights (routes, places, from) that give one unit its `Drives`."""
        paper = self.weights["paper"]
        ring = wiring.rings(wiring.reach_of(paper)) - 1  # the own place has no weights to scale
        dividing = (
            self.weights[x][:, unit] * self.gates[x].coupled.strengths[unit, ring, None].to(paper)
            for x in DIVIDING
        )
        return torch.stack([*dividing, self.paper_strength * paper[:, unit]])

    def gate(self, wired: str = "learned", coupling: float | None = None) -> Gated:
        """Return a dividing circuit's units, with their own couplings or moved to a median."""
        return self.gates[wired] if coupling is None else self.gates[wired].at(coupling)

    def dividing(self, wired: str = "learned", coupling: float | None = None) -> Circuit:
        """Return the circuit in which the surround divides a rate by what it predicts."""
        gate = self.gate(wired, coupling)
        return lambda rates, drives: gate.respond(rates, getattr(drives, wired))

    def bits_saved(self, wired: str = "learned", coupling: float | None = None) -> np.ndarray:
        """Return the bits a response that such a circuit saves on the test images, (units,)."""
        rates, drives = self.test
        return self.gate(wired, coupling).bits_saved(rates, getattr(drives, wired)).numpy()

    def parameters(self) -> dict[str, Tensor]:
        """Return what the learned circuit needs beside its weights, each with a row per unit."""
        alone, coupled, coupling = self.gates["learned"]
        lone = {"alone_baseline": alone.baseline, "alone_tail": alone.tail}
        return coupled._asdict() | lone | {"coupling": coupling}


def multiplying(rates: Tensor, drives: Drives) -> Tensor:
    """Return the rates of the paper's circuit, its equation 2. A rate cannot fall below zero."""
    return modulate(rates, drives.paper, 1.0).relu()


def bare(rates: Tensor, drives: Drives) -> Tensor:
    """Return the classical rates unchanged: the fields behind the sense's preprocessing."""
    return rates


def denoising_strength(clean: Tensor, noisy: Tensor, drive: Tensor) -> float:
    """Return the strength at which noisy * (1 + strength * drive) is nearest to the clean rates."""
    change = (noisy * drive).double()
    return float((change * (clean - noisy)).sum() / change.square().sum().clamp(min=1e-300))


def calibrate(
    sheet: Sheet, hebbian: Tensor, split: SceneSets, samples: int, rng: np.random.Generator
) -> Circuits:
    """Set every circuit's strengths on one set of images, and record another for testing.

    A circuit that divides takes the positive `hebbian` weights (onto, from, size, size), as they
    are or shuffled, and the paper's takes both signs.
    """
    shuffled = rewired(hebbian, "shuffled", int(rng.integers(2**32)))
    kinds = {"learned": hebbian.relu(), "shuffled": shuffled.relu_(), "paper": hebbian}
    weights = {name: wiring.by_place(x).to(sheet.fields) for name, x in kinds.items()}
    noise, places = split.strengths.contrast(NOISE_PERCENTILE), min(samples, HELD_OUT_PLACES)

    seen = _observe(sheet, weights, split.strengths, places, noise, rng)
    alone = fit_code(seen.rates, seen.learned[:, :0])
    gates = {x: fit_gate(alone, seen.rates, getattr(seen, x)) for x in DIVIDING}
    strength = denoising_strength(seen.rates, seen.noisy, seen.paper)
    silent = ~seen.rates.any(dim=1).numpy()
    by_ring = gates["learned"].coupled.strengths * seen.learned.mean(dim=2)
    shares = (by_ring / by_ring.sum(dim=1, keepdim=True)).nanmean(dim=0).tolist()

    seen = _observe(sheet, weights, split.test, places // 2, noise, rng)
    learned, shuffled = (gates[x].coupled.drive(getattr(seen, x)) for x in DIVIDING)
    drives = Drives(learned, shuffled, strength * seen.paper)
    before, after = (
        (x(seen.noisy, drives) - seen.rates).square().sum() for x in (bare, multiplying)
    )
    return Circuits(
        weights, gates, strength, shares, (seen.rates, drives), float(1 - after / before), silent
    )


class _Seen(NamedTuple):
    rates: Tensor  # (units, samples)
    noisy: Tensor  # the same places, with noise on the image
    paper: Tensor  # the signed weights' drive, with that noise
    learned: Tensor  # (units, rings, samples)
    shuffled: Tensor


def _observe(
    sheet: Sheet,
    weights: dict[str, Tensor],
    scenes: Scenes,
    places: int,
    noise: float,
    rng: np.random.Generator,
) -> _Seen:
    chosen = wiring.held_out(scenes, wiring.reach_of(weights["paper"]), places, rng)
    parts = []
    for views, where in track(chosen, "Setting the strengths", len(scenes)):
        clean = sheet.maps(views)
        noisy = sheet.maps(views + noise * rng.standard_normal(views.shape, dtype=np.float32))
        where = where.to(clean.device)
        signed = wiring.ring_drives(noisy, weights["paper"], where).sum(dim=0)
        rings = (wiring.ring_drives(clean, weights[x], where) for x in DIVIDING)
        part = clean[tuple(where)], noisy[tuple(where)], signed, *rings
        parts.append([x.movedim(-1, 0).cpu() for x in part])
    return _Seen(*(torch.cat(x, dim=-1) for x in zip(*parts, strict=True)))
