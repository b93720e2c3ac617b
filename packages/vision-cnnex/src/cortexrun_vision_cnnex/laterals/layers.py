"""Finding the layers that take laterals, and reading their maps."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from cortexrun import InputError
from cortexrun_vision_cnnex.laterals.batches import as_input
from cortexrun_vision_cnnex.laterals.copying import explaining_failure
from cortexrun_vision_cnnex.laterals.module import full_precision


class _SeenAllError(Exception):
    """Ends a forward pass once every named layer has run."""


def layer_names(
    net: nn.Module, layers: Sequence[str] | str | None, kind: type[nn.Module], batch: Tensor
) -> list[str]:
    """Return the named layers, or else the first of a `kind`, in the order in which they run.

    Each must give one stack of maps (images, channels, rows, columns) for the batch.
    """
    modules = {name: module for name, module in net.named_modules() if name}
    named = [layers] if isinstance(layers, str) else layers
    if named is None:
        of_kind = [name for name, module in modules.items() if isinstance(module, kind)]
        named = [name for name, _ in _calls(net, of_kind, batch)][:1]
    unknown = [name for name in named if name not in modules]
    if unknown or not named:
        cause = f"The network has no layer {unknown[0]!r}" if unknown else "No layer was named"
        raise InputError(f"{cause}. Its first layers are: {', '.join(list(modules)[:20])}.")
    calls = _calls(net, list(dict.fromkeys(named)), batch)
    counts = Counter(name for name, _ in calls)
    for name in named:
        if not counts[name]:
            raise InputError(f"Layer {name!r} is never run. Name a layer that is.")
        if counts[name] > 1:
            raise InputError(
                f"Layer {name!r} runs more than once for each image, so its outputs are different "
                "features. Name the layer before it, or the block that holds it."
            )
    for name, output in calls:
        if not isinstance(output, Tensor) or output.ndim != 4 or not output.is_floating_point():
            raise InputError(
                f"Layer {name!r} gives {getattr(output, 'shape', type(output).__name__)}, not maps "
                "of floats (images, channels, rows, columns). Name a convolutional layer."
            )
        if _has_channels_last(net, name, batch, output.shape):
            raise InputError(
                f"Layer {name!r} gives {tuple(output.shape)}, with its channels on the last axis. "
                "Name a layer that gives (images, channels, rows, columns), such as a convolution."
            )
    return [name for name, _ in calls]


def observe(
    net: nn.Module,
    names: Sequence[str],
    images: Iterable[Tensor],
    take: Callable[[str, Tensor], None],
) -> None:
    """Hand `take` the named layers' outputs, in float32 or better. Later layers are not run."""

    def hook(name: str, _layer: nn.Module, _inputs: Any, output: Tensor) -> None:
        with full_precision(output) as maps:
            seen[name] = maps.clone()  # the next layer may work in place
        if len(seen) == len(names):
            raise _SeenAllError

    with ExitStack() as hooks:
        for name in names:
            hooks.enter_context(net.get_submodule(name).register_forward_hook(partial(hook, name)))
        for batch in images:
            seen: dict[str, Tensor] = {}
            with explaining_failure(batch), suppress(_SeenAllError):
                net(as_input(net, batch))
            for name, maps in seen.items():
                if not maps.sum().isfinite():
                    raise InputError(
                        f"Layer {name!r} gives NaN or infinity. Check the network's weights."
                    )
                with full_precision(maps):
                    take(name, maps)


def _calls(net: nn.Module, names: Sequence[str], batch: Tensor) -> list[tuple[str, Any]]:
    """Return each output of the named layers for one batch, in order."""
    calls: list[tuple[str, Any]] = []
    with ExitStack() as hooks, explaining_failure(batch):
        for name in names:
            hooks.enter_context(
                net.get_submodule(name).register_forward_hook(
                    lambda _layer, _inputs, output, name=name: calls.append((name, output))
                )
            )
        net(batch.clone())
    return calls


def _has_channels_last(net: nn.Module, name: str, batch: Tensor, shape: torch.Size) -> bool:
    """Say whether wider images would lengthen the layer's third axis, and not its fourth."""
    if isinstance(net.get_submodule(name), nn.Conv2d | nn.BatchNorm2d):
        return False
    wider: list[torch.Size] = []
    with suppress(InputError):
        observe(net, [name], [batch.repeat(1, 1, 1, 2)], lambda _, maps: wider.append(maps.shape))
    if wider and wider[0] != shape:
        return wider[0][3] == shape[3]
    # The network takes one size only, so the maps should have the proportions of the image.
    rows, columns = batch.shape[2:]
    return shape[1] * columns == shape[2] * rows and shape[2] * columns != shape[3] * rows
