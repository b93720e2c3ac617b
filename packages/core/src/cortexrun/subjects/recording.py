"""Recording from a torch module's layers, and finding what the axes of their outputs mean."""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from cortexrun.errors import InputError
from cortexrun.lazy import torch

OUTPUT = "output"
_WIDTHS = ("out_channels", "out_features", "num_features", "hidden_size", "normalized_shape")


class _Recorded(BaseException):
    """Ends a pass once every layer has answered. A network's own `except Exception` lets it by."""


def find_layer(network: torch.nn.Module, name: str) -> torch.nn.Module:
    """Return a submodule by its dotted name; `output` is the whole network."""
    modules = {OUTPUT: network, **dict(network.named_modules(remove_duplicate=False))}
    if name not in modules:
        close = difflib.get_close_matches(name, modules, n=5)
        known = close or [OUTPUT, *(child for child, _ in network.named_children())]
        raise InputError(f"--layer {name}: the network has no such layer. Try {', '.join(known)}.")
    return modules[name]


def record(
    network: torch.nn.Module,
    layers: Sequence[str],
    inputs: torch.Tensor,
    keep: Callable[[str, torch.Tensor], torch.Tensor],
) -> dict[str, torch.Tensor]:
    """Run a network as far as its last recorded layer, and return what `keep` takes of each.

    A layer that is called twice is recorded the first time.
    """
    found: dict[str, torch.Tensor] = {}

    def hook_of(name: str) -> Callable[..., None]:
        def hook(module: Any, arguments: Any, output: Any) -> None:
            if name not in found:  # a copy, since a later step may work in place
                found[name] = keep(name, _first_tensor(output, name)).to(torch.float32, copy=True)
            if len(found) == len(layers):
                raise _Recorded

        return hook

    with ExitStack() as hooks, suppress(_Recorded):
        for name in set(layers) - {OUTPUT}:
            hooks.enter_context(find_layer(network, name).register_forward_hook(hook_of(name)))
        output = network(inputs.clone())
        if OUTPUT in layers:
            hook_of(OUTPUT)(network, inputs, output)
    if missing := [name for name in layers if name not in found]:
        raise InputError(f"--layer {missing[0]}: the network never calls it. Choose one that runs.")
    return {name: found[name] for name in layers}


def _first_tensor(output: Any, name: str) -> torch.Tensor:
    while isinstance(output, Mapping | tuple | list) and output:
        output = next(iter(output.values() if isinstance(output, Mapping) else output))
    if not torch.is_tensor(output) or output.is_complex():
        raise InputError(f"--layer {name} gives no tensor of real numbers. Choose another layer.")
    return output


@dataclass(frozen=True)
class Layout:
    """The `order` that puts a layer's axes as stimuli, units and places, of which it has `axes`."""

    order: tuple[int, ...]
    axes: int

    def arranged(self, output: torch.Tensor) -> torch.Tensor:
        """Return a view of (stimuli, units, rows, columns), or of (stimuli, units, ..., frames)."""
        output = output.permute(self.order)
        output = output[:, None] if output.ndim == 1 else output
        if output.ndim == 2:
            return output.view(*output.shape, *[1] * self.axes)
        if output.ndim == 3 and self.axes == 2:  # tokens, after any that stand for no place
            side = math.isqrt(output.shape[2])
            return output[..., -(side**2) :].unflatten(2, (side, side))
        return output


def find_layout(
    name: str,
    layer: torch.nn.Module,
    shapes: Sequence[Sequence[int]],
    axes: int,
    channel_axis: str,
) -> Layout:
    """Tell a layer's axes apart by its `shapes` for 2 stimuli, 3, and if it takes them 2 larger.

    The axes that grow with the stimulus are places. If none does, the units' axis is the one as
    long as the layer is wide.
    """
    two, three, *larger = shapes
    batch = [axis for axis, sizes in enumerate(zip(two, three, strict=True)) if sizes == (2, 3)]
    if len(batch) != 1 or len(two) > 4:
        raise InputError(
            f"--layer {name} gives {tuple(two)} for 2 stimuli. It needs an axis of stimuli, one "
            "of units and at most two of places. Choose another layer."
        )
    rest = [axis for axis in range(len(two)) if axis != batch[0]]
    if len(rest) < 2:
        return Layout((*batch, *rest), axes)
    grown = [axis for axis in rest if larger and larger[0][axis] != two[axis]]
    fixed = [axis for axis in rest if axis not in grown]
    ends = {"first": rest[0], "last": rest[-1]}
    wide = [axis for axis in ends.values() if two[axis] == _width(layer)]
    if channel_axis != "auto":
        units = ends[channel_axis]
    elif len(fixed) == 1:
        units = fixed[0]
    elif len(wide) == 1:
        units = wide[0]
    elif len(rest) == 3:
        last = axes == 2 and two[rest[0]] == two[rest[1]] != two[rest[2]]
        units = rest[-1] if last else (fixed or rest)[0]
    else:
        raise InputError(
            f"--layer {name} gives {tuple(two)} for 2 stimuli, so its units could lie along "
            "either end. Give --channel-axis first or --channel-axis last."
        )
    places = sorted((axis for axis in rest if axis != units), key=lambda axis: axis in grown)
    return Layout((*batch, units, *places), axes)


def _width(layer: torch.nn.Module) -> int | None:
    """Return the number of outputs of the last part of a layer that states one."""
    stated = [getattr(part, x) for part in layer.modules() for x in _WIDTHS if hasattr(part, x)]
    return next((x[-1] if isinstance(x, tuple) else x for x in reversed(stated)), None)
