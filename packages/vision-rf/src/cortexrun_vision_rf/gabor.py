"""Least-squares Gabor fits (Ringach, 2002) for a batch of fields at once.

    g = exp(-u^2 / 2 sx^2 - v^2 / 2 sy^2) (a cos 2 pi f u + b sin 2 pi f u) + c

with u the distance from the centre across the stripes and v the distance along them. The offset c
takes up a baseline, such as that which mean-free patches leave open in a filter. a, b and c are
solved exactly at every step (variable projection), and Levenberg-Marquardt moves the other six.
Several starts race, and the worse ones drop out. At f = 0 the error is flat in f, which traps a fit
whether or not that is its minimum, so a fit that ends near there is tried again from further out.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from cortexrun import hardware
from cortexrun_vision_rf import spectrum

# Columns of a shape: centre in pixels, stripe angle, cycles per pixel, log envelope SDs.
_ROW, _COLUMN, _ANGLE, _FREQUENCY, _LOG_SX, _LOG_SY = range(6)
_HEATS = ((3, 3), (3, 2), (3, 1))  # (steps, starts that go on)
_FINAL_STEPS = 40
_FIRST_DAMPING = 0.1
_TRAPPED_NX, _RETRIED_NX = 0.06, 0.15
_TOLERANCE = 2e-6  # A fit has converged when a step gains less r2 than this.
_MIN_SD_PX = 0.3
_MIN_CYCLES_PER_FIELD = 0.05


class _Fit(NamedTuple):
    shape: Tensor  # (n, 6)
    weights: Tensor  # (n, 2): a and b
    error: Tensor  # (n,): the share of variance left unexplained
    normal: Tensor  # (n, 6, 7): J'J beside J'r, once a and b have taken up what they can
    damping: Tensor  # (n,)

    def select(self, index: Tensor) -> _Fit:
        return _Fit(*(part[index] for part in self))

    def improve(self, index: Tensor, other: _Fit) -> None:
        """Replace the fits at `index` with the other's wherever those are better."""
        better = (other.error < self.error[index]).nonzero()[:, 0]
        for kept, new in zip(self, other, strict=True):
            kept[index[better]] = new[better]


def fit(fields: Tensor, starts: Tensor) -> dict[str, Tensor]:
    """Fit fields (n_units, rows, columns) from their `first_guesses`."""
    centred = (fields - fields.mean(dim=(1, 2), keepdim=True)).flatten(1)
    targets = centred / centred.norm(dim=1, keepdim=True).clamp(min=1e-20)
    search = _Search(targets.view_as(fields))
    units = torch.arange(len(fields), device=fields.device)
    fits = search.race(starts, units, _HEATS)
    trapped = units[fits.shape[:, _FREQUENCY] * fits.shape[:, _LOG_SX].exp() < _TRAPPED_NX]
    if len(trapped):
        retried = search.race(_further_out(fits.shape[trapped]), trapped, _HEATS[-1:])
        fits.improve(trapped, retried)
    return _describe(fits)


def _further_out(shapes: Tensor) -> Tensor:
    """Return starts (n, 2, 6) with the blobs' outlines, and faint stripes along either axis."""
    turned = shapes[:, [_ROW, _COLUMN, _ANGLE, _FREQUENCY, _LOG_SY, _LOG_SX]]
    turned[:, _ANGLE] += math.pi / 2
    starts = torch.stack([shapes, turned], dim=1)
    starts[..., _LOG_SX] += math.log(1.25)  # stripes narrow the middle lobe
    starts[..., _FREQUENCY] = _RETRIED_NX / starts[..., _LOG_SX].exp()
    return starts


def _describe(fits: _Fit) -> dict[str, Tensor]:
    row, column, angle, frequency, log_sx, log_sy = fits.shape.unbind(dim=1)
    half_turns = (angle / math.pi + 1e-5).floor()  # so that rounding reports 0 and not 179.999
    a, b = fits.weights.unbind(dim=1)
    b = b * (1 - 2 * half_turns.remainder(2))  # half a turn reverses u
    return {
        "orientation_deg": (angle - math.pi * half_turns).rad2deg().clamp(min=0),
        "gabor_sf_cycles_per_px": frequency,
        "nx": frequency * log_sx.exp(),
        "ny": frequency * log_sy.exp(),
        "gabor_r2": 1 - fits.error,
        "centre_row_px": row,
        "centre_column_px": column,
        "sigma_across_px": log_sx.exp(),
        "sigma_along_px": log_sy.exp(),
        "phase_deg": torch.atan2(-b, a).rad2deg(),
    }


def first_guesses(fields: Tensor, wave: Tensor, envelopes: Tensor) -> Tensor:
    """Return first guesses (n_units, n_starts, 6): a small Gabor, a large one, and two blobs."""
    fields = fields - fields.mean(dim=(1, 2), keepdim=True)
    side = math.sqrt(fields.shape[1] * fields.shape[2])
    angle, frequency = spectrum.stripe_angle(wave), wave.norm(dim=1)
    crest = spectrum.envelope_peak(envelopes)
    strongest = spectrum.peak_pixel(fields.abs())
    # A Gaussian of SD s has energy pi s^2 times its squared height.
    energy = envelopes.square()
    sd = (energy.sum(dim=(1, 2)) / energy.amax(dim=(1, 2)).clamp(min=1e-20) / math.pi).sqrt()
    sd = sd.clamp(0.7, side / 3)
    middle = (fields.new_tensor(fields.shape[1:]) - 1).expand_as(crest) / 2
    wide = torch.full_like(sd, side / 3)

    # The strongest grating near the crest can differ from the strongest one overall.
    rows, columns = (torch.arange(n, device=fields.device) for n in fields.shape[1:])
    distance2 = (rows[:, None] - strongest[:, :1, None]) ** 2 + (
        columns - strongest[:, 1:, None]
    ) ** 2
    near = fields * (-distance2 / (2 * (0.6 * sd[:, None, None]) ** 2)).clamp(min=-20).exp()
    near_wave = spectrum.rough_peak_wave(torch.fft.fft2(near))

    guesses = [
        (crest, angle, 0.7 * frequency, 0.5 * sd, sd),
        (middle, angle, frequency, wide, wide),
        (strongest, spectrum.stripe_angle(near_wave), near_wave.norm(dim=1), 0.5 * sd, 0.7 * sd),
        (strongest, angle + math.pi / 2, 0.15 / sd, 0.6 * sd, 0.6 * sd),
    ]
    shapes = [torch.column_stack([at, a, f, sx.log(), sy.log()]) for at, a, f, sx, sy in guesses]
    return torch.stack(shapes, dim=1)


class _Search:
    """Levenberg-Marquardt steps towards targets (n_units, rows, columns) of mean 0 and length 1."""

    def __init__(self, targets: Tensor) -> None:
        rows, columns = size = targets.shape[1:]
        self.targets = targets.flatten(1)
        axes = [torch.arange(side).to(targets) for side in size]
        self.pixels = torch.cartesian_prod(*axes, targets.new_ones(1)).T.contiguous()
        self.at_once = max(1, hardware.chunk_rows(targets.device, 1) // (10 * rows * columns))
        # The centre stays within a quarter of a side of the field.
        smallest, largest = math.log(_MIN_SD_PX), math.log(2 * max(size))
        slowest = _MIN_CYCLES_PER_FIELD / max(size)
        self.low, self.high, self.longest_step = targets.new_tensor(
            [
                [-rows / 4, -columns / 4, -math.inf, slowest, smallest, smallest],
                [1.25 * rows - 1, 1.25 * columns - 1, math.inf, 0, largest, largest],
                [max(size) / 4, max(size) / 4, 0.5, 0.1, 0.7, 0.7],
            ]
        )

    def race(self, starts: Tensor, units: Tensor, heats: Sequence[tuple[int, int]]) -> _Fit:
        """Return the best fit to each of these units, from starts (units, starts, 6)."""
        racing = units.repeat_interleave(starts.shape[1])
        fits = self._evaluate(starts.flatten(0, 1), racing)
        for n_steps, n_kept in heats:
            errors = self._descend(fits, racing, n_steps).error.view(len(units), -1)
            firsts = torch.arange(0, len(racing), errors.shape[1], device=units.device)
            kept = (firsts[:, None] + errors.argsort(dim=1, stable=True)[:, :n_kept]).flatten()
            fits, racing = fits.select(kept), racing[kept]
        return self._descend(fits, units, _FINAL_STEPS)

    def _descend(self, fits: _Fit, units: Tensor, n_steps: int) -> _Fit:
        """Improve fits to these units in place, by up to `n_steps` steps, and return them."""
        moving = torch.arange(len(units), device=units.device)
        for _ in range(n_steps):
            now = fits.select(moving)
            trial = self._evaluate(self._step(now), units[moving])
            gain = now.error - trial.error
            fits.improve(moving, trial)
            fits.damping[moving] = now.damping * torch.where(gain > 0, 0.25, 8.0)
            moving = moving[~(gain.abs() < _TOLERANCE * (1e-3 + 5 * now.error))]
            if len(moving) == 0:
                break
        return fits

    def _step(self, now: _Fit) -> Tensor:
        """Return the shapes (n, 6) one damped Gauss-Newton step on."""
        curvature, slope = now.normal[..., :6].clone(), now.normal[..., 6]
        blocked = torch.where(slope < 0, now.shape <= self.low, now.shape >= self._high(now.shape))
        diagonal = curvature.diagonal(dim1=1, dim2=2)
        diagonal += (diagonal.abs() + 1e-3) * torch.where(blocked, 1e6, now.damping[:, None])
        step = torch.linalg.solve_ex(curvature, slope).result.nan_to_num()
        step[:, _FREQUENCY].clamp_(min=-0.6 * now.shape[:, _FREQUENCY])
        return now.shape + step.clamp(-self.longest_step, self.longest_step)

    def _high(self, shape: Tensor) -> Tensor:
        """Return the upper bounds (n, 6), which keep the carrier below the Nyquist frequency."""
        high = self.high.repeat(len(shape), 1)
        high[:, _FREQUENCY] = 0.5 / spectrum.across_stripes(shape[:, _ANGLE]).abs().amax(dim=1)
        return high

    def _evaluate(self, shape: Tensor, units: Tensor) -> _Fit:
        """Fit a, b and c of shapes (n, 6) to these units, and linearise around that fit."""
        shape = shape.clamp(self.low, self._high(shape))
        row, column, angle, frequency, log_sx, log_sy = shape.unbind(dim=1)
        cos, sin, sx, sy = angle.cos(), angle.sin(), log_sx.exp(), log_sy.exp()
        omega = 2 * math.pi * frequency
        # From (row, column, 1) to u and v in units of their SDs, and to the carrier's phase.
        across = torch.stack([cos, sin, -row * cos - column * sin], dim=1)
        along = torch.stack([-sin, cos, row * sin - column * cos], dim=1)
        axes = torch.stack([across / sx[:, None], along / sy[:, None], across * omega[:, None]])
        parts = zip(axes.split(self.at_once, dim=1), units.split(self.at_once), strict=True)
        found = [_products(some @ self.pixels, self.targets[those]) for some, those in parts]
        weights, products = (torch.cat(x) for x in zip(*found, strict=True))

        # Each derivative is a sum of those terms. A shift of the centre leaves out the shift of
        # the carrier, which a and b absorb.
        chain = shape.new_zeros(len(shape), 9, 10)
        chain[:, _ROW, 0], chain[:, _ROW, 1] = cos / sx, -sin / sy
        chain[:, _COLUMN, 0], chain[:, _COLUMN, 1] = sin / sx, cos / sy
        chain[:, _ANGLE, 4], chain[:, _ANGLE, 6] = sx / sy - sy / sx, omega * sy
        chain[:, _FREQUENCY, 5] = 2 * math.pi * sx
        chain[:, [_LOG_SX, _LOG_SY, 6, 7, 8], [2, 3, 7, 8, 9]] = 1
        normal = chain @ products @ chain.mT
        error = normal[:, 6, 6].nan_to_num(nan=math.inf).clamp(min=0)
        for last in (8, 7):  # eliminate b, then a
            pivot = normal[:, last:, last:] * (1 + 1e-6) + 1e-12
            shared = normal[:, :last, last:]
            normal = normal[:, :last, :last] - shared * (shared / pivot).mT
        return _Fit(shape, weights, error, normal[:, :6], torch.full_like(error, _FIRST_DAMPING))


def _products(axes: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return the best a and b (n, 2), and the inner products (n, 10, 10) of the terms below.

    `axes` is (3, n, n_pixels): u and v in units of their SDs, and the carrier's phase.
    """
    u, v, phase = axes
    # The clamp keeps products out of the denormal range, which is a hundred times slower.
    gaussian = (u * u).addcmul_(v, v).mul_(-0.5).clamp_(min=-18).exp_()
    terms = targets.new_empty(10, *targets.shape)
    gu, gv, guu, gvv, guv, qu, qv, residual, even, odd = terms
    torch.cos(phase, out=even).mul_(gaussian)
    torch.sin(phase, out=odd).mul_(gaussian)
    residual.copy_(targets)
    linear = _covariance(terms[7:])
    ee, eo, oo = linear[:, 1, 1:2] + 1e-10, linear[:, 1, 2:], linear[:, 2, 2:] + 1e-10
    te, to = linear[:, 0, 1:2], linear[:, 0, 2:]
    determinant = ee * oo * (1 + 1e-6) - eo * eo
    a, b = (oo * te - eo * to) / determinant, (ee * to - eo * te) / determinant
    g = (even * a).addcmul_(odd, b)
    q = (even * b).addcmul_(odd, -a)  # the derivative of g by its phase
    residual.sub_(g)
    for product, left, right in [
        (gu, g, u), (gv, g, v), (guu, gu, u), (gvv, gv, v), (guv, gu, v), (qu, q, u), (qv, q, v),
    ]:  # fmt: skip
        torch.mul(left, right, out=product)
    return torch.cat([a, b], dim=1), _covariance(terms)


def _covariance(terms: Tensor) -> Tensor:
    """Return the inner products (n, k, k) of terms (k, n, n_pixels) about their means."""
    stacked = terms.transpose(0, 1)
    sums = terms.sum(dim=2).T[..., None]
    return stacked @ stacked.mT - sums * (sums.mT / terms.shape[2])
