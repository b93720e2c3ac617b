"""An efficient code for a unit's response, given what its surround predicts.

A field's response x is taken to be Gaussian, with a variance that itself varies from scene to
scene about a predicted `scale`. That makes x a Student's t. The unit signals x^2 over that
variance, as inferred from the scale and from x itself, which is divisive normalisation (Schwartz
and Simoncelli 2001). Rates are x^2 where x is positive, and all are (units, samples).
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

TAILS = (1 / 200, 1.0)  # the bounds on 1 / degrees of freedom: all but Gaussian, and Cauchy
_STEPS = 14
_SHRINK = 0.2  # the least that a step leaves of a parameter, which so stays positive
_UNITS_AT_ONCE = 16
_COUPLING_ODDS = (-4, 10, 29)  # log odds over which the coupling's posterior is summed


class Code(NamedTuple):
    """The scale is `baseline` (units, 1) plus the rings' drives times `strengths` (units, rings).

    `tail` (units, 1) is 1 / degrees of freedom. The larger, the more a unit normalises itself.
    """

    baseline: Tensor
    strengths: Tensor
    tail: Tensor

    def drive(self, rings: Tensor) -> Tensor:
        """Weigh and sum the rings' drives (units, rings, samples)."""
        return (self.strengths[:, None] @ rings)[:, 0]

    def normalised(self, rates: Tensor, drive: Tensor | float = 0.0) -> Tensor:
        """Return each rate over the variance that it and the surround's drive imply."""
        return (1 + self.tail) * rates / (self.baseline + drive + self.tail * rates)

    def nats(self, rates: Tensor, drive: Tensor | float = 0.0) -> Tensor:
        """Return the code length of each response: minus the log of its t density."""
        scale, freedom = self.baseline + drive, 1 / self.tail.double()
        constant = (
            (freedom / 2).lgamma() - (freedom / 2 + 0.5).lgamma() + (math.pi * freedom).log() / 2
        )
        misfit = (1 + 1 / self.tail) * torch.log1p(self.tail * rates / scale)
        return (misfit + scale.log()) / 2 + constant.to(rates)


class Gated(NamedTuple):
    """A unit that shares its surround's variance with probability `coupling`, and else is `alone`.

    The surround so acts only as far as the unit's own response bears its prediction out, after
    Coen-Cagli et al. (2015). `coupling` is (units, 1). At 0 there are no laterals, at 1 no gate.
    """

    alone: Code
    coupled: Code
    coupling: Tensor

    def respond(self, rates: Tensor, drive: Tensor) -> Tensor:
        """Return the two normalised rates, mixed by their posterior probabilities."""
        evidence = self.alone.nats(rates) - self.coupled.nats(rates, drive)
        gate = torch.sigmoid(evidence + self.coupling.logit())
        return self.alone.normalised(rates).lerp(self.coupled.normalised(rates, drive), gate)

    def bits_saved(self, rates: Tensor, drive: Tensor) -> Tensor:
        """Return the bits that the surround saves on each unit's mean response; NaN if silent."""
        saved = _log_gain(_evidence(self.alone, self.coupled, rates, drive), self.coupling)
        return saved / (rates > 0).sum(dim=1) / math.log(2)

    @property
    def median_coupling(self) -> float:
        """The median coupling of the units that have laterals, or 0 if none has."""
        return float(self.coupling[self.coupling > 0].median().nan_to_num(0))

    def at(self, coupling: float) -> Gated:
        """Return the same units, their odds all scaled so that the median coupling is this."""
        wanted, now = torch.tensor([coupling, self.median_coupling]).logit()
        moved = self.coupling.logit() - now + wanted
        return self._replace(coupling=moved.sigmoid().nan_to_num(0))


def fit_gate(alone: Code, rates: Tensor, rings: Tensor) -> Gated:
    """Fit the code given the rings' drives (units, rings, samples), and then each coupling.

    The coupling is its posterior mean under a uniform prior: the value that codes new data best.
    A unit stays alone unless its strengths save more than it costs to state them (Schwarz's
    criterion): a drive that never varies could stand in for the baseline, and feign a surround.
    """
    coupled = fit_code(rates, rings)
    evidence = _evidence(alone, coupled, rates, coupled.drive(rings))
    grid = torch.linspace(*_COUPLING_ODDS).sigmoid()
    likelihood = torch.stack([_log_gain(evidence, x) for x in grid], dim=1)
    posterior = (likelihood + (grid * (1 - grid)).log()).softmax(dim=1)
    cost = rings.shape[1] / 2 * (rates > 0).sum(dim=1, keepdim=True).clamp(min=2).log()
    pays = evidence.sum(dim=1, keepdim=True) > cost
    unwired = alone._replace(strengths=torch.zeros_like(coupled.strengths))
    coupled = Code(*(torch.where(pays, x, y) for x, y in zip(coupled, unwired, strict=True)))
    return Gated(alone, coupled, pays * (posterior @ grid[:, None]))


def _evidence(alone: Code, coupled: Code, rates: Tensor, drive: Tensor) -> Tensor:
    return torch.where(rates > 0, alone.nats(rates) - coupled.nats(rates, drive), 0)


def _log_gain(evidence: Tensor, coupling: Tensor) -> Tensor:
    return torch.logaddexp(evidence + coupling.log(), (-coupling).log1p()).sum(dim=1)


def fit_code(rates: Tensor, rings: Tensor) -> Code:
    """Return the shortest code for the rates above zero, by maximum likelihood.

    `rings` (units, rings, samples) are drives, none negative. With no rings, a unit stands alone.
    """
    batches = zip(rates.split(_UNITS_AT_ONCE), rings.split(_UNITS_AT_ONCE), strict=True)
    return Code(*map(torch.cat, zip(*(_fit(*batch) for batch in batches), strict=True)))


def _fit(rates: Tensor, rings: Tensor) -> Code:
    """Take Newton steps, with the scores' outer product for the curvature."""
    active = (rates > 0).float()
    count = active.sum(dim=1, keepdim=True).clamp(min=1)
    inputs = torch.cat([active[:, None], rings * active[:, None]], dim=1)
    usual_input, usual_rate = inputs.sum(dim=2) / count, rates.sum(dim=1, keepdim=True) / count
    inputs = (inputs / usual_input[..., None]).nan_to_num()
    rates = (rates / usual_rate).nan_to_num()
    shares = torch.full_like(usual_input, 0.7 / inputs.shape[1])
    tail = torch.full_like(count, 0.15)
    for _ in range(_STEPS):
        scale = (shares[:, None] @ inputs)[:, 0].clamp(min=1e-12)
        excess, half = tail * rates / scale, 0.5 / tail.double()
        normalised = (1 + 1 / tail) * excess / (1 + excess)
        constant = (2 * half**2 * ((half + 0.5).digamma() - half.digamma()) - half).float()
        by_tail = ((normalised - excess.log1p() / tail) / (2 * tail) + constant) * active
        by_share = inputs * ((1 - normalised) / (2 * scale))[:, None]
        scores = torch.cat([by_share, by_tail[:, None]], dim=1)
        start = torch.cat([shares, tail - TAILS[0]], dim=1)
        moved = _bounded_step(start, scores.sum(dim=2), scores @ scores.mT)
        shares, tail = moved[:, :-1], (moved[:, -1:] + TAILS[0]).clamp(max=TAILS[1])
    found = torch.where(usual_input > 0, shares * usual_rate / usual_input, 0)
    return Code(torch.where(usual_rate > 0, found[:, :1], 1), found[:, 1:], tail)


def _bounded_step(start: Tensor, gradient: Tensor, curvature: Tensor) -> Tensor:
    """Minimise each unit's quadratic, with no parameter falling below _SHRINK of its start."""
    now, slope, bend = (x.double().numpy() for x in (start, gradient, curvature))
    ridge = 1e-5 * bend.diagonal(axis1=1, axis2=2) + 1e-9
    root = np.linalg.cholesky(bend + ridge[..., None] * np.eye(now.shape[1]))
    target = root.mT @ ((1 - _SHRINK) * now[..., None]) - np.linalg.solve(root, slope[..., None])
    above = [nnls(x.T, y[:, 0])[0] for x, y in zip(root, target, strict=True)]
    return torch.from_numpy(_SHRINK * now + np.array(above)).float()
