"""A pretend GPU, so that code for a device can be tested on a machine that has none.

Tensors hold real values on the CPU, but their storage is marked as being on the device, and the
device's rules are enforced: no mixing with host tensors, no numpy, generators on the right device,
no float64 on MPS, and only what a CUDA graph can hold while one is captured. It knows nothing of
real kernels, streams, speed or memory, and it covers the calling thread alone.
"""

import gc
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, Literal
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from cortexrun import lazy

aten: Any = torch.ops.aten
_REAL_GENERATOR = torch.Generator
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_UNCAPTURABLE = {
    torch.Tag.data_dependent_output,
    torch.Tag.dynamic_output_shape,
    torch.Tag.nondeterministic_seeded,  # CUDA allows its global generator, which we never use
}
_CHECKED_ON_HOST = {aten._linalg_check_errors, aten._linalg_eigh, aten._linalg_svd}


class DeviceFault(BaseException):
    """A real device would fail here. It is no Exception, so that no fallback can swallow it."""


def on_device(tensor: Tensor) -> bool:
    """Say whether a tensor's storage is marked as being on the pretend device."""
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_device", False)


def _place(tensor: Tensor, there: bool) -> Tensor:
    tensor.untyped_storage().on_device = there  # type: ignore[attr-defined]
    return tensor


def _tensors(value: Any) -> list[Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for x in value for tensor in _tensors(x)]
    return [value] if isinstance(value, Tensor) else []


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise DeviceFault(fault)


class _Transfer(torch.autograd.Function):
    """A copy to the device or back, whose gradient goes the other way."""

    @staticmethod
    def forward(context: Any, tensor: Tensor, there: bool) -> Tensor:
        context.there = there
        return _place(tensor.clone(), there)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _place(gradient.clone(), not context.there), None


class _Generator(torch.Generator):
    """A generator on the CPU that names the device it was asked for."""

    def __new__(cls, device: Any = "cpu") -> _Generator:
        generator = super().__new__(cls)
        generator.named = torch.device(device)
        return generator

    named: torch.device
    device = property(lambda self: self.named)


class _Graph:
    """The kernels of one capture, to be run again on the same memory."""

    def __init__(self, gpu: PretendGpu) -> None:
        self.gpu = gpu
        self.kernels: list[tuple[Any, Any, Any, list[Tensor]]] = []
        self.overwritten: list[tuple[Tensor, Tensor]] = []
        self.spoiled = False
        gpu.graphs.add(self)

    def __del__(self) -> None:
        if self.gpu.capturing and self.kernels:
            self.gpu.capturing.spoiled = True

    def run(self, kernel: Any, args: Any, kwargs: Any) -> Any:
        """Run a kernel so that Python can go on, and note how to repeat it and to undo it."""
        given = dict(zip((x.name for x in kernel._schema.arguments), args, strict=False)) | kwargs
        if kernel.is_view or torch.Tag.inplace_view in kernel.tags:
            return kernel(*args, **kwargs)
        for argument in kernel._schema.arguments:
            if argument.alias_info and argument.alias_info.is_write:
                self.overwritten += [(x, x.clone()) for x in _tensors(given.get(argument.name))]
        result = kernel(*args, **kwargs)
        self.kernels.append((kernel, args, kwargs, _tensors(result)))
        return result

    def replay(self) -> None:
        self.gpu.replays += 1
        with _unwatched():
            for kernel, args, kwargs, outputs in self.kernels:
                for old, new in zip(outputs, _tensors(kernel(*args, **kwargs)), strict=True):
                    old.copy_(new)


@contextmanager
def _unwatched() -> Iterator[None]:
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad():
        yield


class PretendGpu:
    """The state of a pretend device. `graphs` are those still alive; `kernels` and `replays` count.

    `placing` says whether a tensor that is made from nothing belongs on the device.
    """

    def __init__(self, kind: str) -> None:
        self.device = torch.device(kind, 0)
        self.graphs: weakref.WeakSet[_Graph] = weakref.WeakSet()
        self.capturing: _Graph | None = None
        self.kernels = self.replays = 0
        self.placing = False

    @contextmanager
    def capture(self, graph: _Graph, **_: Any) -> Iterator[None]:
        """Stand in for `torch.cuda.graph`, which records kernels without running them."""
        self.capturing = graph
        try:
            yield
            if gc.isenabled() and len(self.graphs) > 1:
                gc.collect()  # as Python may at any moment
        finally:
            self.capturing = None
        _require(not graph.spoiled, "A graph was destroyed while another was being captured.")
        with _unwatched():
            while graph.overwritten:
                Tensor.copy_(*graph.overwritten.pop())


class _Calls(TorchFunctionMode):
    """Watches torch's Python interface: who asks where a tensor is, and who moves or makes one."""

    def __init__(self, gpu: PretendGpu) -> None:
        super().__init__()
        self.gpu = gpu

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        gpu, kwargs, name = self.gpu, dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__":
            name, kind = function.__self__.__name__, gpu.device.type  # type: ignore[attr-defined]
            claims = {"device": gpu.device, "is_cpu": False, f"is_{kind}": True}
            return claims[name] if name in claims and on_device(args[0]) else function(*args)
        remote = any(map(on_device, _tensors([args, list(kwargs.values())])))
        if name == "_parse_to":  # a module asks where `to` should take it
            device, *rest = function(*args, **kwargs)
            return gpu.device if remote else device, *rest
        if remote and name in ("numpy", "__array__"):
            _require(kwargs.get("force"), "A tensor on the device cannot become a numpy array.")
        if remote and name in ("numpy", "tolist"):
            _require(not gpu.capturing, f"{name} waits for the host, so it cannot be captured.")

        function, args, wanted = self._on_cpu(name, function, args, kwargs)
        there = remote if wanted is None else wanted
        if generator := kwargs.get("generator"):
            agrees = there == (generator.device.type != "cpu")
            _require(agrees, f"{name} was given a generator of another device.")
        gpu.placing = there
        result = function(*args, **kwargs)
        if name == "__deepcopy__":
            return _place(result, remote)
        if wanted is None or not isinstance(result, Tensor) or on_device(result) == wanted:
            return result
        _require(not gpu.capturing, "A copy between host and device cannot be captured.")
        _require(not (wanted and _lacks(gpu, result)), "MPS has no float64.")
        return _Transfer.apply(result, wanted)

    def _on_cpu(
        self, name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
    ) -> tuple[Callable[..., Any], Any, bool | None]:
        """Point a call at the CPU, and say whether it asked for the device (None: neither)."""
        if name in ("cpu", "cuda"):
            return Tensor.cpu, args[:1], name == "cuda"
        if kwargs.get("device") is not None:
            wanted, kwargs["device"] = torch.device(kwargs["device"]).type != "cpu", "cpu"
            return function, args, wanted
        other = args[1] if name in ("to", "type_as") and len(args) > 1 else None
        if isinstance(other, str | torch.device):
            return function, (args[0], "cpu", *args[2:]), torch.device(other).type != "cpu"
        model = args[0] if name == "new_tensor" else other
        return function, args, on_device(model) if isinstance(model, Tensor) else None


class _Kernels(TorchDispatchMode):
    """Watches every kernel, those of backward passes too, and marks what the device computes."""

    def __init__(self, gpu: PretendGpu) -> None:
        super().__init__()
        self.gpu = gpu

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the guard against the compiler takes seconds to import

    def __torch_dispatch__(
        self, kernel: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        gpu, kwargs = self.gpu, kwargs or {}
        inputs = _tensors([args, list(kwargs.values())])
        if not (any(map(on_device, inputs)) if inputs else gpu.placing):
            return kernel(*args, **kwargs)
        gpu.kernels += 1
        # A host tensor without axes is passed to a kernel as a plain number.
        hosted = [x for x in inputs if x.ndim and not on_device(x)]
        if kernel.overloadpacket in _INDEXING:
            _require(on_device(args[0]), "A host tensor has an index on the device.")
            mixed = any(x.is_floating_point() for x in hosted)
        else:
            mixed = bool(hosted) or (
                kernel._schema.is_mutable and not kwargs and not on_device(inputs[0])
            )
        _require(not mixed or kernel.overloadpacket is aten.copy_, f"{kernel} mixes devices.")
        if gpu.capturing:
            _require(not hosted, f"{kernel} reads the host's memory, so it cannot be captured.")
            _require(_capturable(kernel, inputs), f"{kernel} cannot be captured.")
        result = (
            gpu.capturing.run(kernel, args, kwargs) if gpu.capturing else kernel(*args, **kwargs)
        )
        for output in _tensors(result):
            if not any(output is x for x in inputs):
                _require(not _lacks(gpu, output), f"MPS has no float64, which {kernel} gives.")
                _place(output, there=True)
        return result


def _lacks(gpu: PretendGpu, tensor: Tensor) -> bool:
    return gpu.device.type == "mps" and tensor.dtype in (torch.float64, torch.complex128)


def _capturable(kernel: Any, inputs: list[Tensor]) -> bool:
    if kernel.overloadpacket in _INDEXING:  # only a mask makes the shape depend on the values
        return all(x.dtype != torch.bool for x in inputs[1:])
    return not _UNCAPTURABLE & set(kernel.tags) and kernel.overloadpacket not in _CHECKED_ON_HOST


@contextmanager
def pretend_gpu(kind: Literal["cuda", "mps"] = "cuda") -> Iterator[PretendGpu]:
    """Run a block as if the machine had this device. A broken rule raises `DeviceFault`."""
    gpu = PretendGpu(kind)
    cuda: dict[str, Any] = {
        "is_available": lambda: kind == "cuda",
        "device_count": lambda: int(kind == "cuda"),
        "get_device_name": lambda device=None: "pretend",
        "is_bf16_supported": lambda including_emulation=True: True,
        "is_current_stream_capturing": lambda: gpu.capturing is not None,
        "mem_get_info": lambda device=None: (2**33, 2**33),
        "memory_allocated": lambda device=None: 0,
        "memory_reserved": lambda device=None: 0,
        "CUDAGraph": lambda: _Graph(gpu),
        "graph": gpu.capture,
        "Stream": mock.Mock(),
        "current_stream": mock.Mock(),
        "stream": nullcontext,
    }
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.cuda, **cuda))
        for module in (lazy.torch, torch, *_importers_of_generator()):
            stack.enter_context(mock.patch.object(module, "Generator", _Generator))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        stack.enter_context(_Calls(gpu))
        stack.enter_context(_Kernels(gpu))
        yield gpu


def _importers_of_generator() -> list[Any]:
    ours = [x for name, x in list(sys.modules.items()) if name.startswith("cortexrun")]
    return [x for x in ours if vars(x).get("Generator") is _REAL_GENERATOR]
