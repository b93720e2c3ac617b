"""A network together with its lateral connections, and their file format."""

import copy
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from cortexrun import InputError
from cortexrun_vision_cnnex.laterals.context import Context
from cortexrun_vision_cnnex.laterals.hebbian import Modulation

Lateral = Context | Modulation


class WithLaterals(nn.Module):
    """`net`, in which the output of each of `layers` passes through the matching one of `laterals`.

    It is called as the network itself is. It owns `net`, so give it a copy.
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
        kinds = ["context" if isinstance(x, Context) else "paper" for x in self.laterals]
        return {"layers": self.layers, "rules": kinds, "chosen": self.chosen}


def restore(net: nn.Module, tensors: Mapping[str, Tensor], description: Any) -> WithLaterals:
    """Rebuild a model around a copy of `net` from its state and its description."""
    laterals: dict[str, Lateral] = {}
    for index, layer in enumerate(description["layers"]):
        prefix = f"laterals.{index}."
        own = {k.removeprefix(prefix): x for k, x in tensors.items() if k.startswith(prefix)}
        kind = Context if description["rules"][index] == "context" else Modulation
        laterals[layer] = kind(**own).to(example_weight(net))
    model = WithLaterals(copy.deepcopy(net), laterals)
    model.load_state_dict(tensors)
    model.chosen = description["chosen"]
    return model


def load_laterals(net: nn.Module, path: str | Path) -> WithLaterals:
    """Read a saved model. `net` gives only the architecture, and is left as it is."""
    try:
        tensors = load_file(path)
        description = json.loads(bytes(tensors.pop("description").tolist()))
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


class _Hook:
    """An object rather than a closure, so that a copy of the model uses the copy's laterals."""

    def __init__(self, model: WithLaterals, index: int) -> None:
        self.model, self.index = model, index

    def __call__(self, _layer: nn.Module, _inputs: Any, output: Tensor) -> Any:
        lateral = self.model.laterals[self.index]
        return (
            lateral(output, self.model.engaged) if isinstance(lateral, Context) else lateral(output)
        )
