"""A network together with its lateral connections, and their file format."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from cortexrun import InputError
from cortexrun.toolkit import copy_network
from cortexrun_vision_cnnex.laterals.context import Context
from cortexrun_vision_cnnex.laterals.hebbian import Modulation
from cortexrun_vision_cnnex.laterals.linear_context import LinearContext

Lateral = Context | LinearContext | Modulation
KINDS: dict[str, type[Lateral]] = {
    "interneurons": Context,
    "context": LinearContext,
    "paper": Modulation,
}
"""The circuits, by the names under which they are saved."""


class WithLaterals(nn.Module):
    """`net`, in which the output of each of `layers` passes through the matching one of `laterals`.

    It is called as the network is, and has the network's other methods and attributes, which go
    through the laterals too. It owns `net`, so give it a copy.
    """

    def __init__(self, net: nn.Module, laterals: Mapping[str, Lateral]) -> None:
        super().__init__()
        self.net = net
        self.layers = list(laterals)
        self.laterals = nn.ModuleList(laterals.values())
        self.chosen: dict[str, dict[str, float]] = {}
        """For each layer, the settings that its laterals were built with."""
        self.engaged = False
        """Whether to ignore surprise and keep the laterals on, as tuning does."""
        for index, name in enumerate(self.layers):
            net.get_submodule(name).register_forward_hook(_Hook(self, index))
        self.eval()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.net(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name == "net" or name.startswith("_"):
                raise
            return getattr(self.net, name)

    def save(self, path: str | Path) -> None:
        """Write the laterals and the network's own weights as one safetensors file."""
        save_file(self.tensors(), path)

    def tensors(self) -> dict[str, Tensor]:
        """Return what `save` writes: the state, and the description as bytes of JSON."""
        state = {name: x.cpu().clone().contiguous() for name, x in self.state_dict().items()}
        text = json.dumps(self.description()).encode()
        return state | {"description": torch.tensor(list(text), dtype=torch.uint8)}

    def description(self) -> dict[str, Any]:
        """Return the JSON data that `restore` needs beside the tensors."""
        kinds = [name for x in self.laterals for name, kind in KINDS.items() if isinstance(x, kind)]
        return {"layers": self.layers, "rules": kinds, "chosen": self.chosen}


def restore(net: nn.Module, tensors: Mapping[str, Tensor], description: Any) -> WithLaterals:
    """Rebuild a model around a copy of `net` from its state and its description."""
    laterals: dict[str, Lateral] = {}
    for index, layer in enumerate(description["layers"]):
        prefix = f"laterals.{index}."
        own = {k.removeprefix(prefix): x for k, x in tensors.items() if k.startswith(prefix)}
        with full_precision(example_weight(net)) as example:
            laterals[layer] = KINDS[description["rules"][index]](**own).to(example)
    model = WithLaterals(copy_network(net), laterals)
    model.load_state_dict(tensors)
    model.chosen = description["chosen"]
    return model


def load_laterals(net: nn.Module, path: str | Path) -> WithLaterals:
    """Read a saved model. `net` gives only the architecture, and is left as it is."""
    try:
        tensors = load_file(path)
        description = json.loads(bytes(tensors.pop("description").tolist()))
        if unknown := set(description["rules"]) - set(KINDS):
            raise ValueError(f"this release has no laterals called {unknown.pop()!r}")
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise InputError(
            f"Cannot read laterals from {path}: {error}. Give a file from WithLaterals.save."
        ) from error
    try:
        return restore(net, tensors, description)
    except (AttributeError, RuntimeError) as error:
        raise InputError(f"{path} was saved from another architecture: {error}") from error


def example_weight(net: nn.Module) -> Tensor:
    """Return a tensor with the network's device and precision."""
    return next((p for p in net.parameters() if p.is_floating_point()), torch.empty(0))


def class_scores(output: Any) -> Tensor:
    """Return the tensor in a network's output: itself, its `logits` or its first item."""
    if isinstance(output, Mapping):
        output = output["logits"] if "logits" in output else next(iter(output.values()))
    if isinstance(output, tuple | list):
        output = output[0]
    if not isinstance(output, Tensor):
        raise InputError(f"The network returns a {type(output).__name__}. Make it return a tensor.")
    return output


@contextmanager
def full_precision(maps: Tensor) -> Iterator[Tensor]:
    """Give the maps in float32 or better, with autocast off: sums of squares overflow 16 bits."""
    with ExitStack() as stack:
        if torch.amp.is_autocast_available(maps.device.type):
            stack.enter_context(torch.autocast(maps.device.type, enabled=False))
        yield maps if maps.dtype == torch.float64 else maps.float()


class _Hook:
    """An object rather than a closure, so that a copy of the model uses the copy's laterals."""

    def __init__(self, model: WithLaterals, index: int) -> None:
        self.model, self.index = model, index

    def __call__(self, _layer: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
        lateral = self.model.laterals[self.index]
        with full_precision(output) as maps:
            arguments = (maps,) if isinstance(lateral, Modulation) else (maps, self.model.engaged)
            weight = lateral.get_buffer("weight")
            if (weight.dtype, weight.device) == (maps.dtype, maps.device):
                result: Tensor = lateral(*arguments)
            else:  # as after model.half()
                state = {name: x.to(maps) for name, x in lateral.named_buffers()}
                result = torch.func.functional_call(lateral, state, arguments)
        return result.to(output.dtype)
