"""Least-squares Gabor fits (Ringach, 2002) for a batch of fields at once.

    g = exp(-u^2 / 2 sx^2 - v^2 / 2 sy^2) (a cos 2 pi f u + b sin 2 pi f u) + c

with u the distance from the centre across the stripes and v the distance along them. The offset c
takes up a baseline, such as that which mean-free patches leave open in a filter. a, b and c are
solved exactly at every step (variable projection), and Levenberg-Marquardt moves the other six.
Several starts race, and the worse ones drop out.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from cortexrun_vision_rf import spectrum

# Columns of a shape: centre in pixels, stripe angle, cycles per pixel, log envelope SDs.
_ROW, _COLUMN, _ANGLE, _FREQUENCY, _LOG_SX, _LOG_SY = range(6)
_HEATS = ((4, 3), (5, 1), (40, 1))  # (steps, starts that go on)
_TOLERANCE = 2e-6  # A fit has converged when a step gains less r2 than this.
_MIN_SD_PX = 0.3
_MIN_CYCLES_PER_FIELD = 0.05


class _Fit(NamedTuple):
    shape: Tensor  # (n, 6)
    weights: Tensor  # (n, 2): a and b
    error: Tensor  # (n,): the share of variance left unexplained
    normal: Tensor  # (n, 8, 9): J'J beside J'r, for the shape and then a and b


def fit(fields: Tensor, wave: Tensor, envelopes: Tensor) -> dict[str, Tensor]:
    """Fit fields (n_units, rows, columns), given their peak wave vectors and envelopes."""
    n_units, *size = fields.shape
    centred = fields - fields.mean(dim=(1, 2), keepdim=True)
    norms = centred.flatten(1).norm(dim=1, keepdim=True).clamp(min=1e-20)
    targets = centred.flatten(1) / norms
    axes = [torch.arange(side, dtype=fields.dtype, device=fields.device) for side in size]
    pixels = torch.cartesian_prod(*axes, fields.new_ones(1)).T.contiguous()

    shapes = _starts(centred, wave, envelopes)
    units = torch.arange(n_units, device=fields.device)[:, None]
    for n_steps, n_kept in _HEATS:
        n_starts = shapes.shape[1]
        repeated = targets.repeat_interleave(n_starts, dim=0)
        fits = _descend(shapes.flatten(0, 1), repeated, pixels, size, n_steps)
        ranks = fits.error.view(n_units, n_starts).argsort(dim=1, stable=True)
        shapes = fits.shape.view(n_units, n_starts, 6)[units, ranks[:, :n_kept]]
    return _describe(fits)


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


def _starts(fields: Tensor, wave: Tensor, envelopes: Tensor) -> Tensor:
    """Return first guesses (n_units, n_starts, 6): Gabors of three sizes, and blobs."""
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
    near_wave = spectrum.peak_wave(near, spectrum.padded_spectrum(near))

    guesses = [
        (crest, angle, frequency, sd, sd),
        (crest, angle, 0.7 * frequency, 0.5 * sd, sd),
        (middle, angle, frequency, wide, wide),
        (strongest, spectrum.stripe_angle(near_wave), near_wave.norm(dim=1), 0.5 * sd, 0.7 * sd),
        (strongest, angle + math.pi / 2, 0.15 / sd, 0.6 * sd, 0.6 * sd),
    ]
    shapes = [torch.column_stack([at, a, f, sx.log(), sy.log()]) for at, a, f, sx, sy in guesses]
    return torch.stack(shapes, dim=1)


def _descend(shape: Tensor, targets: Tensor, pixels: Tensor, size: list[int], n_steps: int) -> _Fit:
    """Take up to `n_steps` Levenberg-Marquardt steps from each shape (n, 6)."""
    best = _evaluate(shape.clamp(*_bounds(shape, size)), targets, pixels)
    damping = torch.full_like(best.error, 1e-2)
    moving = torch.arange(len(shape), device=shape.device)
    for _ in range(n_steps):
        now = _Fit(*(part[moving] for part in best))
        trial = _evaluate(_step(now, damping[moving], size), targets[moving], pixels)
        gain = now.error - trial.error
        improved = (gain > 0).nonzero()[:, 0]
        for kept, new in zip(best, trial, strict=True):
            kept[moving[improved]] = new[improved]
        damping[moving] *= torch.where(gain > 0, 0.25, 8.0)
        moving = moving[~(gain.abs() < _TOLERANCE * (0.01 + 5 * now.error))]
        if len(moving) == 0:
            break
    return best


def _step(now: _Fit, damping: Tensor, size: list[int]) -> Tensor:
    """Return the shapes (n, 6) one damped Gauss-Newton step on."""
    curvature, gradient = now.normal[..., :8].clone(), now.normal[..., 8].clone()
    low, high = _bounds(now.shape, size)
    slope = gradient[:, :6]
    blocked = ((now.shape <= low) & (slope < 0)) | ((now.shape >= high) & (slope > 0))
    diagonal = curvature.diagonal(dim1=1, dim2=2)
    diagonal[:, :6] += (diagonal[:, :6] + 1e-3) * torch.where(blocked, 1e6, damping[:, None])
    diagonal[:, 6:] += 1e-6 * diagonal[:, 6:] + 1e-12
    step = torch.linalg.solve_ex(curvature, gradient).result[:, :6].nan_to_num()
    limit = step.new_tensor([max(size) / 4, max(size) / 4, 0.5, 0.1, 0.7, 0.7])
    shape = now.shape + step.clamp(-limit, limit)
    return shape.clamp(*_bounds(shape, size))


def _bounds(shape: Tensor, size: list[int]) -> tuple[Tensor, Tensor]:
    """Keep the centre within a quarter side of the field, and the carrier below Nyquist."""
    rows, columns = size
    smallest, largest = math.log(_MIN_SD_PX), math.log(2 * max(size))
    slowest = _MIN_CYCLES_PER_FIELD / max(size)
    low = shape.new_tensor([-rows / 4, -columns / 4, -math.inf, slowest, smallest, smallest])
    high = shape.new_tensor([1.25 * rows - 1, 1.25 * columns - 1, math.inf, 0, largest, largest])
    high = high.repeat(len(shape), 1)
    high[:, _FREQUENCY] = 0.5 / spectrum.across_stripes(shape[:, _ANGLE]).abs().amax(dim=1)
    return low.expand_as(high), high


def _evaluate(shape: Tensor, targets: Tensor, pixels: Tensor) -> _Fit:
    """Fit a, b and c to unit, mean-free targets (n, n_pixels), and linearise around that fit.

    `pixels` is (3, n_pixels): row, column and 1.
    """
    n, n_pixels = targets.shape
    cos, sin = shape[:, _ANGLE].cos(), shape[:, _ANGLE].sin()
    row, column = shape[:, _ROW], shape[:, _COLUMN]
    sx, sy = shape[:, _LOG_SX].exp(), shape[:, _LOG_SY].exp()
    omega = 2 * math.pi * shape[:, _FREQUENCY]
    # u and v are in units of their SDs.
    u = (torch.stack([cos, sin, -row * cos - column * sin], dim=1) / sx[:, None]) @ pixels
    v = (torch.stack([-sin, cos, row * sin - column * cos], dim=1) / sy[:, None]) @ pixels
    # The clamp keeps products out of the denormal range, which is a hundred times slower.
    gaussian = (u * u).addcmul_(v, v).mul_(-0.5).clamp_(min=-18).exp_()
    phase = u * (omega * sx)[:, None]

    terms = targets.new_empty(11, n, n_pixels)
    gu, gv, guu, gvv, guv, qu, qv, even, odd, residual, ones = terms
    torch.mul(phase.cos(), gaussian, out=even)
    torch.mul(phase.sin_(), gaussian, out=odd)
    residual.copy_(targets)
    ones.fill_(n_pixels**-0.5)
    linear = _covariance(terms[7:])
    ee, eo, oo = linear[:, 0, 0] + 1e-10, linear[:, 0, 1], linear[:, 1, 1] + 1e-10
    determinant = ee * oo * (1 + 1e-6) - eo * eo
    a = ((oo * linear[:, 0, 2] - eo * linear[:, 1, 2]) / determinant)[:, None]
    b = ((ee * linear[:, 1, 2] - eo * linear[:, 0, 2]) / determinant)[:, None]
    g = (even * a).addcmul_(odd, b)
    q = (even * b).addcmul_(odd, -a)  # the derivative of g by its phase
    residual.sub_(g)
    for product, left, right in [
        (gu, g, u), (gv, g, v), (guu, gu, u), (gvv, gv, v), (guv, gu, v), (qu, q, u), (qv, q, v),
    ]:  # fmt: skip
        torch.mul(left, right, out=product)

    # Each derivative is a sum of those products. A shift of the centre leaves out the shift of
    # the carrier, which a and b absorb.
    chain = targets.new_zeros(n, 9, 10)
    chain[:, _ROW, 0], chain[:, _ROW, 1] = cos / sx, -sin / sy
    chain[:, _COLUMN, 0], chain[:, _COLUMN, 1] = sin / sx, cos / sy
    chain[:, _ANGLE, 4], chain[:, _ANGLE, 6] = sx / sy - sy / sx, omega * sy
    chain[:, _FREQUENCY, 5] = 2 * math.pi * sx
    chain[:, [_LOG_SX, _LOG_SY, 6, 7, 8], [2, 3, 7, 8, 9]] = 1
    normal = chain @ _covariance(terms) @ chain.mT
    error = normal[:, 8, 8].nan_to_num(nan=math.inf).clamp(min=0)
    return _Fit(shape, torch.cat([a, b], dim=1), error, normal[:, :8])


def _covariance(terms: Tensor) -> Tensor:
    """Return the inner products (n, k, k) of terms (k + 1, n, n_pixels) about their means.

    The last term is a constant of unit length.
    """
    stacked = terms.transpose(0, 1)
    gram = stacked @ stacked.mT
    means = gram[:, :-1, -1:]
    return gram[:, :-1, :-1] - means * means.mT
