"""CPU kernels for a step of training: a convolution with its pooling, forward and backward.

A minibatch is stored as two half blocks, (2, rows, columns, channels, HALF). Each half stays on
one core from start to end, so only weights and their gradients pass between two threads, and one
thread gives the very same result.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cortexrun_vision_cnnex.kernels.convolution import (
    BLOCK,
    Floats,
    Threaded,
    convolve,
    correlate,
    kernel,
    prange,
)

HALF = BLOCK // 2
SILENT = 4  # marks a pooling window in which no unit responds; 0 to 3 name the winning corner
Bytes = NDArray[np.uint8]

_convolve, _correlate = convolve.alone, correlate.alone


@Threaded
def forward(
    x: Floats,
    weights: Floats,
    bias: Floats,
    gain: Floats,
    drive: Floats,
    out: Floats,
    winner: Bytes,
) -> None:
    """Convolve, pool, rectify and scale by `gain` (2, channels, HALF). `drive` is scratch space."""
    for half in prange(2):
        for row in range(out.shape[1]):  # two rows of drive at a time stay in a fast cache
            _convolve(x[half, 2 * row :], weights, bias, 0, drive[half, :2])
            _pool(drive[half], gain[half], out[half, row], winner[half, row])


@Threaded
def backward(
    x: Floats,
    d_out: Floats,
    gain: Floats,
    winner: Bytes,
    d_drive: Floats,
    partial: Floats,
    d_weights: Floats,
    d_bias: Floats,
) -> None:
    """Fill in each half's gradients of the drive, the weights and the bias, given `d_out`."""
    for half in prange(2):
        _unpool(d_out[half], gain[half], winner[half], d_drive[half], d_bias[half])
        _correlate(x[half], d_drive[half], partial[half], d_weights[half])


@Threaded
def convolve_halves(x: Floats, weights: Floats, bias: Floats, pad: int, out: Floats) -> None:
    """Apply `convolve` to each half."""
    for half in prange(2):
        _convolve(x[half], weights, bias, pad, out[half])


@kernel
def _pool(drive: Floats, gain: Floats, out: Floats, winner: Bytes) -> None:
    """Pool the first two rows of `drive` into one, (columns, channels, HALF)."""
    n = gain.size
    source, target = drive.reshape(len(drive), -1, n), out.reshape(-1, n)
    winners, scale = winner.reshape(-1, n), gain.reshape(n)
    for column in range(len(target)):
        a, b = source[0, 2 * column], source[0, 2 * column + 1]
        c, d = source[1, 2 * column], source[1, 2 * column + 1]
        result, which = target[column], winners[column]
        for i in range(n):
            ai, bi, ci, di = a[i], b[i], c[i], d[i]
            best = max(max(max(ai, bi), max(ci, di)), np.float32(0))
            result[i] = best * scale[i]
            corner = 0 if ai == best else 1 if bi == best else 2 if ci == best else 3
            which[i] = SILENT if best == 0 else corner


@kernel
def _unpool(gradient: Floats, gain: Floats, winner: Bytes, out: Floats, d_bias: Floats) -> None:
    """Send the gradient of the pooled responses back to the winners, and sum it by channel."""
    n = gain.size
    source, target = gradient.reshape(len(gradient), -1, n), out.reshape(len(out), -1, n)
    winners, scale, sums = winner.reshape(source.shape), gain.reshape(n), np.zeros(n, np.float32)
    if out.shape[0] % 2 or out.shape[1] % 2:
        out[:] = 0
    for row in range(source.shape[0]):
        for column in range(source.shape[1]):
            g, which = source[row, column], winners[row, column]
            for corner in range(4):
                result = target[2 * row + corner // 2, 2 * column + corner % 2]
                for i in range(n):
                    value = g[i] * scale[i]
                    result[i] = value if which[i] == np.uint8(corner) else np.float32(0)
            for i in range(n):
                value = g[i] * scale[i]
                sums[i] += value if which[i] < np.uint8(SILENT) else np.float32(0)
    for channel in range(d_bias.size):
        d_bias[channel] = sums[channel * HALF : (channel + 1) * HALF].sum()


@njit(cache=True)  # too brief to be worth giving up the GIL
def descend(
    weights: Floats,
    velocity: Floats,
    gradient: Floats,
    rate: np.float32,
    momentum: np.float32,
    decay: np.float32,
) -> None:
    """Take a step of SGD with momentum and weight decay, as torch.optim.SGD does."""
    for i in range(weights.size):
        moved = momentum * velocity[i] + gradient[i] + decay * weights[i]
        velocity[i] = moved if abs(moved) > 1e-30 or moved != moved else 0  # no subnormals
        weights[i] -= rate * velocity[i]


@kernel
def gather(words: NDArray[np.uint32], scale: Floats, shift: Floats, out: Floats) -> None:
    """Fill a block (pixels, BLOCK) with up to BLOCK images, scaled and shifted.

    `words` is (images, pixels / 4): moving four uint8 pixels at a time is what makes it fast.
    """
    tile = np.zeros((16, BLOCK), np.uint32)
    for start in range(0, words.shape[1], 16):
        for lane in range(len(words)):
            source = words[lane, start : start + 16]
            for i in range(len(source)):
                tile[i, lane] = source[i]
        for pixel in range(4 * start, min(4 * start + 64, len(out))):
            packed, bits, target = tile[pixel // 4 - start], np.uint32(pixel % 4 * 8), out[pixel]
            a, b = scale[pixel], shift[pixel]
            for lane in range(BLOCK):
                target[lane] = np.float32(np.uint8(packed[lane] >> bits)) * a + b
