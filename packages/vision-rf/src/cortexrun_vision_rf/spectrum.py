"""A field's amplitude spectrum and envelope, sampled between the points of the pixel grid.

Fields are (n_units, rows, columns) with row 0 on top. Positions are (row, column) in pixels, and
wave vectors are (down, right) in cycles per pixel.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

PADDING = 3  # Fourier transforms are taken on an array this many times the field's side.
_ZOOMS = 4  # Rounds of the search for a peak; each is four times finer than the last.


def stripe_angle(wave: Tensor) -> Tensor:
    """Return the stripes' angle in [0, pi): 0 horizontal, anticlockwise on screen."""
    return torch.atan2(wave[..., 1], wave[..., 0]).remainder(math.pi)


def across_stripes(angle: Tensor) -> Tensor:
    """Return the unit vector (..., 2) at right angles to stripes of this angle."""
    return torch.stack([angle.cos(), angle.sin()], dim=-1)


def along_stripes(angle: Tensor) -> Tensor:
    """Return the unit vector (..., 2) that runs along stripes of this angle."""
    return torch.stack([-angle.sin(), angle.cos()], dim=-1)


def padded_spectrum(fields: Tensor) -> Tensor:
    """Return the complex spectrum of the zero-padded fields, in `fftfreq` order."""
    return torch.fft.fft2(fields, s=[PADDING * side for side in fields.shape[1:]])


def amplitude_at(fields: Tensor, waves: Tensor) -> Tensor:
    """Return the exact Fourier amplitude (n_units, n) at wave vectors (n_units, n, 2)."""
    row_cos, row_sin = _sinusoids(waves[..., 0], fields.shape[1])
    col_cos, col_sin = _sinusoids(waves[..., 1], fields.shape[2])
    even, odd = row_cos @ fields, row_sin @ fields
    real = (even * col_cos - odd * col_sin).sum(dim=-1)
    imaginary = (even * col_sin + odd * col_cos).sum(dim=-1)
    return torch.hypot(real, imaginary)


def rough_peak_wave(spectrum: Tensor) -> Tensor:
    """Return the wave vector (n_units, 2) of each spectrum's strongest bin."""
    half = spectrum[:, : spectrum.shape[1] // 2 + 1]  # the rest is its mirror image
    row, column = _argmax_2d(half.real.square().addcmul_(half.imag, half.imag))
    down, right = _frequencies(spectrum)
    return torch.stack([down[row], right[column]], dim=1)


def peak_wave(fields: Tensor, spectrum: Tensor) -> Tensor:
    """Return the wave vector (n_units, 2) of the grating that drives each field most."""
    wave = rough_peak_wave(spectrum)
    offsets = torch.linspace(-1, 1, 9, device=fields.device) / min(spectrum.shape[1:])
    units = torch.arange(len(fields), device=fields.device)
    for _ in range(_ZOOMS):
        down, right = wave[:, :1] + offsets, wave[:, 1:] + offsets
        rows = torch.cat(_sinusoids(down, fields.shape[1]), dim=1)
        columns = torch.cat(_sinusoids(right, fields.shape[2]), dim=1)
        parts = (rows @ fields @ columns.mT).view(-1, 2, 9, 2, 9)
        real = parts[:, 0, :, 0] - parts[:, 1, :, 1]
        imaginary = parts[:, 0, :, 1] + parts[:, 1, :, 0]
        row, column = _argmax_2d(real.square() + imaginary.square())
        wave = torch.stack([down[units, row], right[units, column]], dim=1)
        offsets = offsets / 4
    # A peak at zero frequency is flat, and rounding leaves the search a few steps from it.
    is_zero = wave.norm(dim=1, keepdim=True) < 0.02 / max(fields.shape[1:])
    return torch.where(is_zero, 0, wave - wave.round())


def envelope(spectrum: Tensor, wave: Tensor) -> Tensor:
    """Return the magnitude of the analytic signal taken across each field's own stripes.

    The result keeps the padding, with the field in its middle.
    """
    down, right = _frequencies(spectrum)
    across = across_stripes(stripe_angle(wave))[:, :, None, None]
    # A step one bin wide, so that the envelope turns smoothly with the field.
    across = across * (2 * min(spectrum.shape[1:]))
    gain = ((1 + across[:, 0] * down[:, None]) + across[:, 1] * right).clamp_(0, 2)
    analytic = torch.fft.ifft2(spectrum * gain)
    magnitude = analytic.real.square().addcmul_(analytic.imag, analytic.imag).sqrt_()
    return magnitude.roll(_margin(spectrum), dims=(1, 2))


def envelope_at(envelopes: Tensor, points: Tensor) -> Tensor:
    """Interpolate envelopes at points (n_units, n, 2), given in the unpadded field's pixels."""
    last = points.new_tensor(envelopes.shape[1:]) - 1
    grid = (2 * (points + points.new_tensor(_margin(envelopes))) / last - 1).flip(-1)
    values = functional.grid_sample(
        envelopes[:, None], grid[:, None], mode="bicubic", align_corners=True
    )
    return values[:, 0, 0]


def envelope_peak(envelopes: Tensor) -> Tensor:
    """Return the position (n_units, 2) of each envelope's maximum, to an eighth of a pixel."""
    peak = peak_pixel(envelopes) - envelopes.new_tensor(_margin(envelopes))
    steps = torch.linspace(-0.5, 0.5, 5, device=envelopes.device)
    offsets = torch.cartesian_prod(steps, steps)
    return peak + offsets[envelope_at(envelopes, peak[:, None] + offsets).argmax(dim=1)]


def peak_pixel(images: Tensor) -> Tensor:
    """Return the position (n_units, 2) of each image's largest value."""
    return torch.stack(_argmax_2d(images), dim=1).to(images)


def _margin(padded: Tensor) -> list[int]:
    return [(side - side // PADDING) // 2 for side in padded.shape[1:]]


def _frequencies(spectrum: Tensor) -> list[Tensor]:
    return [torch.fft.fftfreq(side, device=spectrum.device) for side in spectrum.shape[1:]]


def _sinusoids(frequencies: Tensor, n_pixels: int) -> tuple[Tensor, Tensor]:
    pixels = torch.arange(n_pixels, device=frequencies.device)
    phase = frequencies[..., None] * (2 * math.pi * pixels)
    return phase.cos(), phase.sin()


def _argmax_2d(images: Tensor) -> tuple[Tensor, Tensor]:
    row = images.amax(dim=2).argmax(dim=1)
    return row, images[torch.arange(len(images), device=images.device), row].argmax(dim=1)
