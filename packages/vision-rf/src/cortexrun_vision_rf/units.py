"""What is measured on linear fields, as a table with a row per unit."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cortexrun import InputError, hardware
from cortexrun.arrays import require_finite
from cortexrun.lazy import np, pd, torch

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MIN_SIDE_PX = 4
MAX_SIDE_PX = 256
# Pixels measured at once: few enough to stay in a processor's cache, enough to fill a GPU.
_CPU_BATCH_PX = 2**16
_GPU_BATCH_PX = 2**23
_PLAIN_LEVEL = 10  # times the spread of a field's rim about its own median


def fit_gabors(fields: ArrayLike | torch.Tensor) -> pd.DataFrame:
    """Fit a Gabor to each field and take the five measures. The columns are as in units.csv.

    `fields` is (units, rows, columns) or one (rows, columns), row 0 on top, at any scale. A tensor
    is measured on its own device. A level on which a field plainly rests is taken off. A constant
    field gives a row of NaN.
    """
    return _table(fields, with_gabors=True)


def measure_widths(fields: ArrayLike | torch.Tensor) -> pd.DataFrame:
    """Take the five measures alone, at a fifth of the cost of `fit_gabors`."""
    return _table(fields, with_gabors=False)


def require_measurable(shape: tuple[int, ...]) -> None:
    """Refuse anything but a stack (units, rows, columns) of fields within the size limits."""
    if len(shape) != 3 or shape[0] == 0:
        raise InputError(f"The fields have shape {shape}. Give (units, rows, columns).")
    if min(shape[1:]) < MIN_SIDE_PX or max(shape[1:]) > MAX_SIDE_PX:
        raise InputError(
            f"The fields are {shape[1]} x {shape[2]} pixels, and each side must be {MIN_SIDE_PX} "
            f"to {MAX_SIDE_PX}. Check which axis holds the units, or crop or resample the fields."
        )


@hardware.full_precision()
def _table(fields: ArrayLike | torch.Tensor, *, with_gabors: bool) -> pd.DataFrame:
    from cortexrun_vision_rf import gabor

    stack = _scaled(fields)
    batch_px = _GPU_BATCH_PX if stack.is_cuda else _CPU_BATCH_PX
    batches = stack.tensor_split(min(len(stack), max(1, round(stack.numel() / batch_px))))
    with torch.inference_mode():
        found = [_widths_and_guesses(batch, with_gabors) for batch in batches]
        columns = {name: torch.cat([part[name] for part in found]) for name in found[0]}
        if with_gabors:
            columns = gabor.fit(stack, columns.pop("guesses")) | columns
        values = torch.stack(list(columns.values()), dim=1)
        values[stack.amax(dim=(1, 2)) == stack.amin(dim=(1, 2))] = torch.nan
    return pd.DataFrame(values.cpu().numpy().astype(float), columns=list(columns))


def _scaled(fields: ArrayLike | torch.Tensor) -> torch.Tensor:
    """Return checked float32 fields with a peak of 1, less a level on which one plainly rests."""
    stack = fields.detach() if torch.is_tensor(fields) else torch.tensor(np.array(fields, float))
    stack = stack[None] if stack.ndim == 2 else stack
    require_measurable(tuple(stack.shape))
    stack = stack.to(torch.promote_types(stack.dtype, torch.float32))
    if not stack.isfinite().all():
        require_finite(stack.cpu().numpy(), "The stack of fields")
    rim = torch.cat([stack[:, 0], stack[:, -1], stack[:, :, 0], stack[:, :, -1]], dim=1)
    level = rim.median(dim=1, keepdim=True).values
    plain = level.abs() > _PLAIN_LEVEL * (rim - level).abs().median(dim=1, keepdim=True).values
    stack = stack - (level * plain)[..., None]
    return (stack / stack.abs().amax(dim=(1, 2), keepdim=True)).nan_to_num(nan=1).float()


def _widths_and_guesses(fields: torch.Tensor, with_gabors: bool) -> dict[str, torch.Tensor]:
    from cortexrun_vision_rf import gabor, measures, spectrum

    transform = spectrum.padded_spectrum(fields)
    wave = spectrum.peak_wave(fields, transform)
    envelopes = spectrum.envelope(transform, wave)
    guesses = {"guesses": gabor.first_guesses(fields, wave, envelopes)} if with_gabors else {}
    return measures.five_measures(fields, wave, envelopes) | guesses
