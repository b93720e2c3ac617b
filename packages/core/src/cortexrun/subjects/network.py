"""Any torch module that takes raw stimuli as a subject, and its untrained twin."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from cortexrun import hardware
from cortexrun.errors import InputError
from cortexrun.interfaces.presentation import Presentation
from cortexrun.interfaces.subject import Subject
from cortexrun.lazy import torch
from cortexrun.subjects.recording import Layout, find_layer, find_layout, record

_VALUES_AT_ONCE = 2**17  # of one channel of the stimuli: more would leave the processor's cache
_EXAMPLES = 32  # on which an untrained twin's normalisation is set


@dataclass(frozen=True)
class NetworkSubject(Subject):
    """A private copy of a `network`, in evaluation mode, which takes inputs of `channels`."""

    network: torch.nn.Module
    presentation: Presentation
    channels: int | None
    layouts: Mapping[str, Layout]

    def respond(
        self, stimuli: Any, *, rate: float | None = None, level: float | None = None
    ) -> dict[str, torch.Tensor]:
        return self.record(self.presentation.for_network(stimuli, rate, self.channels))

    @hardware.full_precision()
    def record(
        self, inputs: torch.Tensor, keep: Callable[[str, torch.Tensor], torch.Tensor] | None = None
    ) -> dict[str, torch.Tensor]:
        """Return what `keep` takes of each layer's responses to inputs as the network takes them.

        One channel stands for all. Gradients are traced only for inputs that ask for them.
        """

        def taken(name: str, output: torch.Tensor) -> torch.Tensor:
            responses = self.layouts[name].arranged(output)
            return keep(name, responses) if keep else responses

        parts = []
        with torch.set_grad_enabled(inputs.requires_grad), _explained(self.label, inputs):
            for some in self._batches(inputs):
                found = record(self.network, self.layers, some, taken)
                parts.append({name: x.cpu() for name, x in found.items()})
        joined = {name: torch.cat([part[name] for part in parts]) for name in self.layers}
        for name, responses in joined.items():
            if not responses.isfinite().all():
                raise InputError(
                    f"--layer {name} of {self.label} gave NaN or infinite responses. Check that "
                    "it takes a blank or silent stimulus: a logarithm needs a floor."
                )
        return joined

    def untrained(self, seed: int) -> Self:
        """Return the twin: parameters drawn afresh, and batch norm set on natural stimuli.

        A parameter whose module has no rule for drawing it is shuffled. Buffers stay as they are,
        so that a fixed front end is the same in both.
        """
        network = copy_network(self.network).cpu()
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(seed)
            for values in network.parameters():
                values.copy_(values.flatten()[torch.randperm(values.numel())].view(values.shape))
            for module in network.modules():
                for rule in ("reset_parameters", "_reset_parameters"):
                    if hasattr(module, rule):
                        getattr(module, rule)()
        twin = replace(self, network=network.to(self.device))
        if norms := [x for x in network.modules() if getattr(x, "track_running_stats", False)]:
            examples = self.presentation.examples(_EXAMPLES, seed)
            inputs = self.presentation.for_network(examples, None, self.channels)
            for norm in norms:
                vars(norm).update(training=True, momentum=1.0)
            with torch.no_grad():
                record(network, self.layers, inputs.to(self.device), lambda _, x: x.new_empty(0))
            network.eval()
        return twin

    def _batches(self, inputs: torch.Tensor) -> Iterator[torch.Tensor]:
        size = inputs.shape[-self.presentation.axes :].numel()
        most = _VALUES_AT_ONCE * (1 if self.device == "cpu" else 64)
        for some in inputs.split(max(4, most // size)):
            some = some.to(self.device)
            yield some.expand(-1, self.channels, -1, -1) if self.channels else some


def prepared(network: torch.nn.Module, device: str) -> torch.nn.Module:
    """Return a frozen copy of a user's network, in evaluation mode and single precision."""
    return copy_network(network).to(device).float().requires_grad_(False)


def with_channels_last(network: torch.nn.Module) -> torch.nn.Module:
    """Return a copy whose kernels lie in the order in which convolutions are quickest."""
    return copy_network(network).to(memory_format=torch.channels_last)


@hardware.full_precision()
def inspect(
    network: torch.nn.Module,
    label: str,
    layers: Sequence[str],
    presentation: Presentation,
    channel_axis: str,
    device: str,
) -> tuple[int | None, dict[str, Layout]]:
    """Try a network on noise. Return the channels that it takes, and the layout of each layer."""
    modules = {name: find_layer(network, name) for name in layers}
    generator, extent = torch.Generator().manual_seed(0), presentation.extent()

    def shapes(count: int, channels: int | None, scale: int = 1) -> dict[str, torch.Size]:
        size = (count, *([channels] if channels else []), *(scale * side for side in extent))
        inputs = torch.rand(size, generator=generator).to(device)
        with torch.no_grad(), _explained(label, inputs):
            return {k: x.shape for k, x in record(network, layers, inputs, lambda _, x: x).items()}

    failures = []
    for channels in presentation.channels or [None]:
        try:
            tried = [shapes(2, channels), shapes(3, channels)]
            with suppress(InputError):  # some networks take only one size
                tried.append(shapes(2, channels, 2))
            return channels, {
                name: find_layout(
                    name, x, [y[name] for y in tried], presentation.axes, channel_axis
                )
                for name, x in modules.items()
            }
        except InputError as error:
            failures.append(error)
    raise InputError("\n".join(dict.fromkeys(map(str, failures)))) from failures[0]


def copy_network[Network: torch.nn.Module](network: Network) -> Network:
    """Return a copy in evaluation mode that shares no weight with the network."""

    class Detaching(torch.overrides.TorchFunctionMode):
        """Lets `deepcopy` take the computed tensors that pruning, weight_norm and hooks leave."""

        def __torch_function__(
            self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if func is torch.Tensor.__deepcopy__ and not args[0].is_leaf:
                return args[0].detach().clone()
            return func(*args, **kwargs or {})

    try:
        with Detaching():
            return copy.deepcopy(network).eval()
    except Exception as error:
        raise InputError(
            f"The network cannot be copied: {error}\nTake from it whatever copy.deepcopy refuses, "
            "such as an open file or a lock."
        ) from error


@contextmanager
def _explained(label: str, inputs: torch.Tensor) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{label} failed on raw stimuli of shape {tuple(inputs.shape)}: {error!r}. Give "
            "the size or rate that it takes (see --help), and put any preprocessing inside it."
        ) from error
