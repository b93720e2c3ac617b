"""Torch operations that take the kernels' fast path when they are given a block.

A block is an ordinary (64, channels, rows, columns) tensor whose memory runs image-last.
Elementwise operations keep that order, so a model is written once and serves both paths.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cortexrun_vision_cnnex import lags
from cortexrun_vision_cnnex.kernels import convolution
from cortexrun_vision_cnnex.kernels.convolution import BLOCK, Floats
from cortexrun_vision_cnnex.kernels.simd import NARROW

# Until glibc has seen a large array freed, it hands each block's memory back to the system and
# takes it again, which doubles the time of a test.
torch.empty(31 * 2**20, dtype=torch.uint8)


def is_block(x: Tensor) -> bool:
    """Say whether the kernels may take `x`. They compute no gradients."""
    return (
        not torch.is_grad_enabled()
        and x.is_cpu
        and x.dtype == torch.float32
        and x.ndim == 4
        and len(x) == BLOCK
        and x.permute(2, 3, 1, 0).is_contiguous()
    )


def as_block(x: Tensor) -> Tensor:
    """Store (images, channels, rows, columns) image-last."""
    return x.permute(2, 3, 1, 0).contiguous().permute(3, 2, 0, 1)


def aligned(*shape: int) -> Floats:
    """Return an uninitialised array that starts on a cache line, which numpy does not promise."""
    return torch.empty(shape, dtype=torch.float32).numpy()


def raw(x: Tensor) -> Floats:
    """Return a block, or a convolution's weight, in the kernels' order of axes."""
    return np.ascontiguousarray(x.numpy(force=True).transpose(2, 3, 1, 0))


def _tensor(array: Floats) -> Tensor:
    return torch.from_numpy(array.transpose(3, 2, 0, 1))


def conv2d(x: Tensor, weight: Tensor, bias: Tensor | None = None, pad: int = 0) -> Tensor:
    """Convolve with stride 1 and `pad` zeros on every side."""
    if not is_block(x) or x.shape[1] != weight.shape[1]:
        return functional.conv2d(x, weight, bias, padding=pad)
    rows, columns = (x.shape[axis] + 2 * pad - weight.shape[axis] + 1 for axis in (2, 3))
    out = aligned(rows, columns, len(weight), BLOCK)
    offset = (
        np.zeros(len(weight), np.float32) if bias is None else bias.contiguous().numpy(force=True)
    )
    convolution.convolve(raw(x), raw(weight), offset, out)
    return _tensor(out)


def max_pool(x: Tensor) -> Tensor:
    """Pool over 2 x 2 windows."""
    if not is_block(x):
        return functional.max_pool2d(x, 2)
    out = aligned(x.shape[2] // 2, x.shape[3] // 2, x.shape[1], BLOCK)
    convolution.pool(raw(x), out)
    return _tensor(out)


def map_mean(x: Tensor) -> Tensor:
    """Average each map, (images, channels, 1, 1)."""
    if not is_block(x):
        return x.mean(dim=(2, 3), keepdim=True)
    return x.permute(2, 3, 1, 0).mean(dim=(0, 1), keepdim=True).permute(3, 2, 0, 1)


def lagged_products(x: Tensor, reach: int) -> Tensor:
    """Return what `lags.lagged_products` does."""
    if not is_block(x):
        return lags.lagged_products(x, reach)
    padded = functional.pad(x.permute(2, 3, 1, 0), (0, 0, 0, 0, reach, reach))
    out = aligned(reach + 1, 2 * reach + 1, x.shape[1], x.shape[1])
    convolution.correlate(padded.numpy(), raw(x), aligned(out.size * NARROW), out)
    return lags.mirrored(_tensor(out))
