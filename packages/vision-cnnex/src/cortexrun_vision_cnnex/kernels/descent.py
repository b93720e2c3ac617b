"""CPU kernels for a step of training: a convolution with its pooling, forward and backward.

A minibatch is stored as two half blocks, (2, rows, columns, channels, HALF). Each half stays on
one core from start to end, so only weights and their gradients pass between two threads, and one
thread gives the very same result.

Down the rows, the 5 x 5 convolutions use Winograd's minimal filtering: a tile of four output rows
takes eight one-row convolutions in place of twenty. Rows, taken as a polynomial's coefficients,
are evaluated at eight points, multiplied there, and interpolated.

numba's cache watches only this file, so touch it after editing a kernel that it calls.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cortexrun_vision_cnnex.kernels.convolution import BLOCK, Floats, convolve, correlate
from cortexrun_vision_cnnex.kernels.simd import NARROW, fma, load, splat, store
from cortexrun_vision_cnnex.kernels.threads import Threaded, kernel, prange, signed

HALF = BLOCK // 2
SILENT = 4  # marks a pooling window in which no unit responds; 0 to 3 name the winning corner
Bytes = NDArray[np.uint8]
Words = NDArray[np.uint32]

SIZE, TILE, POINTS = 5, 4, 8  # rows of a filter, of a tile's output and of its input

_convolve, _correlate = convolve.alone, correlate.alone
_NOTHING = np.zeros(1, np.float32)


def _evaluation(terms: int) -> NDArray[np.float64]:
    """Return the matrix (POINTS, terms) that evaluates a polynomial. The last point is infinity."""
    finite = np.vander([1, -1, 2, -2, 0.5, -0.5, 0], terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


FILTER_TO_POINTS = _evaluation(SIZE).astype(np.float32)
_FROM_OUTPUT = _evaluation(TILE).astype(np.float32)
_TO_INPUT = np.linalg.inv(_evaluation(POINTS)).round(12).astype(np.float32)
_TO_OUTPUT, _FROM_INPUT = _FROM_OUTPUT.T.copy(), _TO_INPUT.T.copy()


@Threaded
def forward(
    x: Floats,
    weights: Floats,
    bias: Floats,
    gain: Floats,
    scratch: tuple[Floats, Floats],
    tiles: Floats,
    out: Floats,
    winner: Bytes,
) -> None:
    """Convolve, pool, rectify and scale by `gain` (2, channels, HALF).

    `weights` are at the points, (POINTS, SIZE, in, out). `tiles` (2, tiles, POINTS, ...) receives
    the input at the points, and `scratch` holds a tile's drive at the points and in rows.
    """
    at_points, drive = scratch
    no_bias = np.zeros(bias.size, np.float32)
    for half in prange(2):
        for tile in range(tiles.shape[1]):
            own = tiles[half, tile]
            _mix(_FROM_INPUT, x[half, TILE * tile :][:POINTS], own, False)
            for k in range(POINTS):
                offset = no_bias if k else bias  # every row takes all of the first point
                _convolve(own[k : k + 1], weights[k : k + 1], offset, at_points[half, k : k + 1])
            _mix(_TO_OUTPUT, at_points[half], drive[half], False)
            for row in range(2 * tile, min(2 * tile + 2, out.shape[1])):
                _pool(drive[half, 2 * (row % 2) :], gain[half], out[half, row], winner[half, row])


@Threaded
def backward(
    d_out: Floats,
    turned: Floats,
    gain: Floats,
    winner: Bytes,
    scratch: tuple[Floats, Floats],
    tiles: Floats,
    d_weights: Floats,
    d_bias: Floats,
    d_x: Floats,
) -> None:
    """Fill in each half's gradients of the weights at the points, of the bias and of the input.

    `turned` is `forward`'s weights with their columns reversed, and in and out swapped. An empty
    `d_x` skips the input's gradient.
    """
    for half in prange(2):
        at_points, drive = scratch[0][half], scratch[1][half]
        no_bias = np.zeros(turned.shape[3], np.float32)
        partial = np.empty(turned[0].size * NARROW, np.float32)
        found = np.empty_like(d_weights[half, :1])
        _clear(d_weights[half])
        _clear(d_bias[half])
        _clear(d_x[half])
        for tile in range(tiles.shape[1]):
            own, rows = tiles[half, tile], slice(2 * tile, 2 * tile + 2)
            _unpool(d_out[half, rows], gain[half], winner[half, rows], drive, d_bias[half])
            _mix(_FROM_OUTPUT, drive, at_points, False)
            for k in range(POINTS):
                _correlate(own[k : k + 1], at_points[k : k + 1], partial, found)
                _add(found, d_weights[half, k])
                if d_x.size:  # the input at this point is no longer needed
                    _convolve(at_points[k : k + 1], turned[k : k + 1], no_bias, own[k : k + 1])
            if d_x.size:
                _mix(_TO_INPUT, own, d_x[half, TILE * tile :][:POINTS], True)


@kernel
def _clear(x: Floats) -> None:
    x.ravel()[:] = 0


@kernel
def _add(x: Floats, out: Floats) -> None:
    source, target = x.ravel(), out.ravel()
    for i in range(source.size):
        target[i] += source[i]


@kernel
def _mix(matrix: Floats, x: Floats, out: Floats, add: bool) -> None:
    """Multiply rows by a matrix, and set or `add` to `out`. Rows past either's end are left out."""
    n = x[0].size
    for i in range(0, n, HALF):
        for row in range(len(out)):
            total = load(out, row * n + i, HALF) if add else splat(_NOTHING, 0, HALF)
            for k in range(len(x)):
                if matrix[row, k] != 0:
                    share = splat(matrix, row * matrix.shape[1] + k, HALF)
                    total = fma(load(x, k * n + i, HALF), share, total)
            store(out, row * n + i, total)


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
    """Send the gradient of the pooled responses back to the winners, and add it to `d_bias`."""
    n = gain.size
    source, target = gradient.reshape(len(gradient), -1, n), out.reshape(len(out), -1, n)
    winners, scale, sums = winner.reshape(source.shape), gain.reshape(n), np.zeros(n, np.float32)
    if len(out) > 2 * len(gradient) or out.shape[1] % 2:
        _clear(out)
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
        d_bias[channel] += sums[channel * HALF : (channel + 1) * HALF].sum()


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


@Threaded
def gather(
    words: Words, chosen: NDArray[np.int64], scale: Floats, shift: Floats, out: Floats
) -> None:
    """Fill half blocks (2, pixels, HALF) with up to BLOCK chosen images, scaled and shifted.

    `words` is (images, pixels / 4): moving four uint8 pixels at a time is what makes it fast.
    """
    for half in prange(2):
        _gather(words, chosen[HALF * signed(half) :][:HALF], scale, shift, out[half])


@kernel
def _gather(
    words: Words, chosen: NDArray[np.int64], scale: Floats, shift: Floats, out: Floats
) -> None:
    tile = np.zeros((16, HALF), np.uint32)
    for start in range(0, words.shape[1], 16):
        for lane in range(len(chosen)):
            source = words[chosen[lane], start : start + 16]
            for i in range(len(source)):
                tile[i, lane] = source[i]
        for pixel in range(4 * start, min(4 * start + 64, len(out))):
            packed, bits, target = tile[pixel // 4 - start], np.uint32(pixel % 4 * 8), out[pixel]
            a, b = scale[pixel], shift[pixel]
            for lane in range(len(target)):
                target[lane] = np.float32(np.uint8(packed[lane] >> bits)) * a + b
