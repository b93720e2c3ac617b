"""Operations on sheets of pixels that several senses need."""

from __future__ import annotations

from cortexrun.lazy import np


def block_means(sheets: np.ndarray, side: int) -> np.ndarray:
    """Average blocks of `side` x `side` pixels of (..., rows, columns), in float32.

    Incomplete blocks, at the bottom and the right, are left out.
    """
    rows, columns = (length // side * side for length in sheets.shape[-2:])
    whole = sheets[..., :rows, :columns].astype(np.float32, copy=False)
    if side == 1:
        return whole
    # Adding slices is several times faster than numpy's sum over a short axis.
    bands = sum((whole[..., k::side, :] for k in range(1, side)), whole[..., ::side, :])
    return sum((bands[..., k::side] for k in range(1, side)), bands[..., ::side]) / side**2
