"""Feeding a network from a tensor, an array or a DataLoader."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cortexrun import InputError
from cortexrun_vision_cnnex.cnn.network import PaperCNN
from cortexrun_vision_cnnex.kernels import blocks
from cortexrun_vision_cnnex.kernels.convolution import BLOCK
from cortexrun_vision_cnnex.laterals.module import WithLaterals, class_scores, example_weight

Images = Tensor | np.ndarray | Iterable[Any]
"""(n, channels, rows, columns), or batches of that shape, alone or first in a tuple."""

BATCH_VALUES = 2**21  # large images go in smaller batches
GPU_BLOCKS = 16  # the paper's network is so small that only this many batches at once fill a GPU


def as_input(net: nn.Module, images: Tensor) -> Tensor:
    """Convert a batch to the network's device and precision. uint8 becomes [0, 1]."""
    weight = example_weight(net)
    converted = (blocks.as_block(images) if _is_paper(net) and weight.is_cpu else images).to(weight)
    return converted.div_(255) if images.dtype == torch.uint8 else converted


def inputs(net: nn.Module, images: Images) -> Iterator[Tensor]:
    """Yield batches that are ready for the network, of a size that suits its device."""
    joined = GPU_BLOCKS if _is_paper(net) and not example_weight(net).is_cpu else 1
    return (as_input(net, batch) for batch in batches(images, joined))


def batches(images: Images, joined: int = 1) -> Iterator[Tensor]:
    """Yield checked batches as they are stored, of `joined` times the usual size."""
    for item in [images] if isinstance(images, Tensor | np.ndarray) else images:
        if isinstance(item, Mapping):
            item = item.get("pixel_values", item.get("image"))
        if isinstance(item, tuple | list):
            item = item[0]
        if not isinstance(item, Tensor | np.ndarray) or item.ndim != 4:
            raise InputError(
                "Images must come in batches of (images, channels, rows, columns), not as "
                f"{getattr(item, 'shape', type(item).__name__)}. Give a tensor or a DataLoader."
            )
        size = joined * min(BLOCK, max(1, BATCH_VALUES // max(1, int(np.prod(item.shape[1:])))))
        for start in range(0, len(item), size):
            part = item[start : start + size]
            batch = part.detach() if isinstance(part, Tensor) else torch.from_numpy(part.copy())
            if batch.dtype != torch.uint8 and not batch.is_floating_point():
                raise InputError(f"The images are {batch.dtype}. Give floats, or uint8 pixels.")
            if batch.is_floating_point() and not batch.isfinite().all():
                raise InputError("The images hold NaN or infinity. Remove those images.")
            yield batch


@torch.no_grad()
def outputs(net: nn.Module, images: Images) -> Tensor:
    """Return the network's output for each image, (images, values), on the CPU."""
    # One growing buffer: small tensors kept among a batch's large ones would pin their memory.
    kept, count = bytearray(), 0
    for batch in inputs(net, images):
        kept += class_scores(net(batch)).float().cpu().numpy().tobytes()
        count += len(batch)
    return torch.frombuffer(kept, dtype=torch.float32).view(count, -1)


def accuracy(net: nn.Module, images: Images, labels: Tensor) -> float:
    """Return the per cent of images whose highest score is their label's."""
    return 100 * int((outputs(net, images).argmax(dim=1) == labels.cpu()).sum()) / len(labels)


def _is_paper(net: nn.Module) -> bool:
    return isinstance(net.net if isinstance(net, WithLaterals) else net, PaperCNN)
