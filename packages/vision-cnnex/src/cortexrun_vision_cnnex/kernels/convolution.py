"""CPU kernels for small convolutions, over blocks of 64 images stored image-last.

With ten or twenty channels, a library that vectorises over channels wastes much of each
register. Here a register holds one unit's response to many images, so none is wasted.
Activations are C-contiguous float32 (rows, columns, channels, images); weights are
(kernel rows, kernel columns, channels in, channels out). Threads share out whole sums, so their
number changes no result.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from cortexrun_vision_cnnex.kernels.simd import AVX512, NARROW, WIDE, fma, load, splat, store, total
from cortexrun_vision_cnnex.kernels.threads import Threaded, prange, signed

BLOCK = 64
Floats = NDArray[np.float32]
Five = tuple[Any, Any, Any, Any, Any]

inlined = njit(forceinline=True)


@inlined
def _five(first: int, count: int, step: int) -> Five:
    """Return the offsets of five channels. Past the end the last repeats, which is harmless."""
    last = count - 1
    return (
        first * step,
        min(first + 1, last) * step,
        min(first + 2, last) * step,
        min(first + 3, last) * step,
        min(first + 4, last) * step,
    )


@inlined
def _splat5(array: Floats, at: int, o: Five) -> Five:
    return (
        splat(array, at + o[0], WIDE),
        splat(array, at + o[1], WIDE),
        splat(array, at + o[2], WIDE),
        splat(array, at + o[3], WIDE),
        splat(array, at + o[4], WIDE),
    )


@inlined
def _load5(array: Floats, at: int, o: Five) -> Five:
    return (
        load(array, at + o[0], NARROW),
        load(array, at + o[1], NARROW),
        load(array, at + o[2], NARROW),
        load(array, at + o[3], NARROW),
        load(array, at + o[4], NARROW),
    )


@inlined
def _store5(array: Floats, at: int, o: Five, v: Five) -> None:
    store(array, at + o[0], v[0])
    store(array, at + o[1], v[1])
    store(array, at + o[2], v[2])
    store(array, at + o[3], v[3])
    store(array, at + o[4], v[4])


@inlined
def _fma5(a: Any, b: Five, c: Five) -> Five:
    return (
        fma(a, b[0], c[0]),
        fma(a, b[1], c[1]),
        fma(a, b[2], c[2]),
        fma(a, b[3], c[3]),
        fma(a, b[4], c[4]),
    )


@Threaded
def convolve(x: Floats, weights: Floats, bias: Floats, out: Floats) -> None:
    """Cross-correlate as torch's conv2d does, as if `x` had the zeros around it that fill `out`."""
    rows, columns, n_in, lanes = x.shape
    height, width, _, n_out = weights.shape
    above, pad = (out.shape[0] + height - 1 - rows) // 2, (out.shape[1] + width - 1 - columns) // 2
    for task in prange(out.shape[0]):
        row = signed(task)
        top, bottom = max(0, above - row), min(height, rows + above - row)
        for column in range(out.shape[1]):
            left, right = max(0, pad - column), min(width, columns + pad - column)
            target = (row * out.shape[1] + column) * n_out * lanes
            for first in range(0, n_out, 5):
                channels = _five(first, n_out, 1)
                for lane in range(0, lanes, WIDE):
                    sums = _splat5(bias, 0, channels)
                    for dy in range(top, bottom):
                        place = (row + dy - above) * columns + column + left - pad
                        i = place * n_in * lanes + lane
                        j = (dy * width + left) * n_in * n_out
                        for _ in range((right - left) * n_in):
                            sums = _fma5(load(x, i, WIDE), _splat5(weights, j, channels), sums)
                            i += lanes
                            j += n_out
                    _store5(out, target + lane, _five(first, n_out, lanes), sums)


@Threaded
def correlate(x: Floats, y: Floats, partial: Floats, out: Floats) -> None:
    """Set out[dy, dx, k, j] to the sum of x[r + dy, c + dx, k] y[r, c, j] over places and images.

    That is the gradient of a convolution's weights, and also the Hebbian sum. Rows past the end of
    `x` count as zero. `partial` is scratch space of out.size * NARROW floats.
    """
    rows, columns, n_in, lanes = x.shape
    height, width, _, n_out = out.shape
    run = width * n_in
    sums = np.empty((n_out, height * run), np.float32)  # each thread has cache lines of its own
    tile = max(8, 88 // n_in)  # columns that stay in the fastest cache
    for task in prange(-(-n_out // 5) * height):
        first_out, dy = signed(task) // height * 5, signed(task) % height
        ys, slots = _five(first_out, n_out, lanes), _five(first_out, n_out, run * NARROW)
        at, last_out = dy * n_out * run * NARROW, min(first_out + 5, n_out)
        for i in range(at + first_out * run * NARROW, at + last_out * run * NARROW):
            partial[np.uint64(i)] = 0
        for row in range(min(y.shape[0], rows - dy)):
            for left in range(0, y.shape[1], tile):
                # Five by five sums fit in AVX-512's 32 registers, and two by five in 16.
                for first_in in range(0, run, 5 if AVX512 else 2):
                    xs, p = _five(first_in, run, lanes), _five(first_in, run, NARROW)
                    s0, s1 = _load5(partial, at + p[0], slots), _load5(partial, at + p[1], slots)
                    s2, s3 = _load5(partial, at + p[2], slots), _load5(partial, at + p[3], slots)
                    s4 = _load5(partial, at + p[4], slots)
                    for column in range(left, min(left + tile, y.shape[1])):
                        i = ((row + dy) * columns + column) * n_in * lanes
                        j = (row * y.shape[1] + column) * n_out * lanes
                        for lane in range(0, lanes, NARROW):
                            v = _load5(y, j + lane, ys)
                            s0 = _fma5(load(x, i + lane + xs[0], NARROW), v, s0)
                            s1 = _fma5(load(x, i + lane + xs[1], NARROW), v, s1)
                            if AVX512:
                                s2 = _fma5(load(x, i + lane + xs[2], NARROW), v, s2)
                                s3 = _fma5(load(x, i + lane + xs[3], NARROW), v, s3)
                                s4 = _fma5(load(x, i + lane + xs[4], NARROW), v, s4)
                    _store5(partial, at + p[0], slots, s0)
                    _store5(partial, at + p[1], slots, s1)
                    if AVX512:
                        _store5(partial, at + p[2], slots, s2)
                        _store5(partial, at + p[3], slots, s3)
                        _store5(partial, at + p[4], slots, s4)
        for channel in range(first_out, last_out):
            for k in range(run):
                sums[channel, dy * run + k] = total(
                    load(partial, at + (channel * run + k) * NARROW, NARROW)
                )
    flat = out.reshape(height * run, n_out)
    for k in range(height * run):
        for channel in range(n_out):
            flat[k, channel] = sums[channel, k]


@Threaded
def pool(x: Floats, out: Floats) -> None:
    """Take the largest value of each 2 x 2 window."""
    n = x.shape[2] * BLOCK
    source, target = x.reshape(x.shape[0], x.shape[1], n), out.reshape(out.shape[0], -1, n)
    for task in prange(out.shape[0]):
        row = signed(task)
        for column in range(out.shape[1]):
            a, b = source[2 * row, 2 * column], source[2 * row, 2 * column + 1]
            c, d = source[2 * row + 1, 2 * column], source[2 * row + 1, 2 * column + 1]
            best = target[row, column]
            for i in range(n):
                best[i] = max(max(a[i], b[i]), max(c[i], d[i]))
