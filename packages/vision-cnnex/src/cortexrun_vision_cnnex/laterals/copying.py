"""Making sure that a copy of a user's network computes what the network does."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from cortexrun import InputError


@contextmanager
def explaining_failure(batch: Tensor) -> Iterator[None]:
    """Turn whatever a network raises on a batch into a message about the images."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The network fails on images each of shape {tuple(batch.shape[1:])}: {error}\nGive "
            "(images, channels, rows, columns), prepared as the network expects."
        ) from error


@torch.no_grad()
def responses(net: nn.Module, batches: Sequence[Tensor]) -> list[Tensor]:
    """Return every tensor that the network gives in evaluation mode, and leave it in its mode."""
    modes = {module: module.training for module in net.modules()}
    found: list[Tensor] = []
    try:
        net.eval()
        for batch in batches:
            with torch.random.fork_rng([], device_type="cpu"), explaining_failure(batch):
                torch.default_generator.manual_seed(0)
                found += [x.clone() for x in _tensors(net(batch.clone()))]
    finally:
        for module, mode in modes.items():
            module.training = mode
    return found


def require_same(twin: nn.Module, batches: Sequence[Tensor], wanted: list[Tensor]) -> None:
    """Refuse a copy whose outputs are not the `responses` of the network itself."""
    refusal = InputError(
        "A copy of the network does not give the network's outputs. Usually a hook or a forward "
        "that is a closure still writes to the original: make it a method of the network. If the "
        "network's outputs are random, or depend on earlier images, turn that off."
    )
    try:
        found = responses(twin, batches)
    except InputError as error:
        raise refusal from error
    same = [x.shape for x in found] == [x.shape for x in wanted] and all(
        # A GPU need not sum in the same order twice.
        torch.allclose(x, y, rtol=1e-4, atol=1e-6, equal_nan=True)
        for x, y in zip(found, wanted, strict=True)
    )
    if not same:
        raise refusal


def _tensors(output: Any) -> Iterator[Tensor]:
    if isinstance(output, Tensor):
        yield output
    elif isinstance(output, Mapping | tuple | list):
        for part in output.values() if isinstance(output, Mapping) else output:
            yield from _tensors(part)
