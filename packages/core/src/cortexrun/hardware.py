"""All that depends on the machine: the device, the precision, the kernels and graph replay."""

from __future__ import annotations

import gc
import os
import platform
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from cortexrun.errors import InputError
from cortexrun.lazy import np, torch

_WARM_UP_CALLS = 3
_LARGEST_STACK = 256


def device(name: str = "auto") -> torch.device:
    """Return the device that `--device` names. Auto takes a GPU only if it runs a kernel."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device {name!r}: choose auto, cpu or cuda.")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "--device cuda: torch finds no CUDA device. Install a CUDA build, or use --device cpu."
        )
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").add_(1).item()  # a build lacks kernels for the oldest cards
    except RuntimeError as error:
        cause = f"torch cannot compute on this GPU ({str(error).splitlines()[0]})."
        advice = (
            f"{cause} Free it or install a build of torch that supports it, or use --device cpu."
        )
        if name == "cuda":
            raise InputError(f"--device cuda: {advice}") from error
        warnings.warn(f"The CPU is used, since {advice}", stacklevel=1)
        return torch.device("cpu")
    return torch.device("cuda")


def describe(device: torch.device) -> str:
    """Name the hardware, for the record of a run."""
    if device.type == "cuda":
        return f"cuda ({torch.cuda.get_device_name(device)})"
    return f"cpu ({platform.machine()}, threads: {torch.get_num_threads()})"


def stacks_models(name: str) -> bool:
    """Say whether the device that `--device` names trains many models at once."""
    return name == "cuda" or (name == "auto" and torch.cuda.is_available())


def gpu_count() -> int:
    """Return the number of CUDA devices."""
    return int(torch.cuda.device_count())


@contextmanager
def full_precision() -> Iterator[None]:
    """Make products and convolutions true float32, whatever torch's global flags say.

    TF32, autocast and the default dtype are set aside and then restored. It also decorates a
    function, as `@full_precision()`.
    """
    with ExitStack() as undo:
        _hold_kernels_to_float32(undo)
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        for kind in ("cpu", "cuda"):
            undo.callback(torch.set_autocast_enabled, kind, torch.is_autocast_enabled(kind))
            torch.set_autocast_enabled(kind, False)
        yield


def _hold_kernels_to_float32(undo: ExitStack) -> None:
    """Clear both of torch's sets of flags: it refuses to read the older while the two disagree."""
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    kernels = backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn
    for flags in (backends, cudnn, *kernels):  # parents first, since an unset flag reads as theirs
        undo.callback(setattr, flags, "fp32_precision", flags.fp32_precision)
        flags.fp32_precision = "none"
    undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
    torch.set_float32_matmul_precision("highest")
    try:
        allowed = cudnn.allow_tf32
    except RuntimeError:  # it disagrees with the flags just cleared
        allowed = True
    undo.callback(setattr, cudnn, "allow_tf32", allowed)
    cudnn.allow_tf32 = False
    for flags in kernels:
        flags.fp32_precision = "ieee"


def low_precision(device: torch.device, precision: str = "auto") -> torch.dtype:
    """Return the type for large products: bfloat16 where the processor computes in it."""
    if precision != "auto":
        return torch.bfloat16 if precision == "bfloat16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = _has_bf16()
    return torch.bfloat16 if native else torch.float32


def free_bytes(device: torch.device) -> int:
    """Return the memory at hand for working on many models at once. A CPU gains nothing by it.

    CORTEXRUN_GPU_SHARE is the number of workers on the GPU, each of which takes only its share.
    """
    if device.type != "cuda":
        return 0
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    workers = max(1, int(os.environ.get("CORTEXRUN_GPU_SHARE") or 1))
    return int(torch.cuda.mem_get_info(device)[0] + cached) // workers


def stack_size(device: torch.device, bytes_per_model: int) -> int:
    """Return how many models to train at once. A graph keeps its own copy of their workspace."""
    return max(1, min(_LARGEST_STACK, free_bytes(device) // (2 * bytes_per_model)))


def empty(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Return a large unset tensor. On the CPU numpy's huge pages are quicker to fill."""
    if device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    return torch.from_numpy(np.empty(shape, f"i{dtype.itemsize}")).view(dtype)


def chunk_rows(device: torch.device, columns: int) -> int:
    """Return how many rows to work on at once: enough to stay in cache, or to fill a GPU."""
    return max(256, (2**26 if device.type == "cuda" else 2**19) // columns)


def matmul(
    a: torch.Tensor, b: torch.Tensor, add: torch.Tensor | None = None, sigmoid: bool = False
) -> torch.Tensor:
    """Return `a @ b + add`, or its sigmoid, for matrices or stacks of them, by the fastest kernel.

    `add` is one row (..., 1, columns) for each matrix in `b`. The result has the type of `a`.
    """
    if _suits_onednn(a, b, add):
        # One pass in place of three, and on AMD processors twice as fast as the BLAS behind `@`.
        weights = (b if b.ndim == 2 else b[0]).T
        if not (weights.is_contiguous() or b.is_contiguous()):
            weights = weights.contiguous()
        bias = None if add is None else add.flatten().contiguous()
        product: torch.Tensor = torch.ops.mkldnn._linear_pointwise.default(
            a, weights, bias, "sigmoid" if sigmoid else "none", [], ""
        )
        return product
    product = a.bmm(b) if a.ndim == b.ndim == 3 and a.shape[0] == b.shape[0] else a @ b
    if add is not None:
        product += add  # not rounded first, which would shift every sample's sum alike
    return product.sigmoid_() if sigmoid else product


def gram(chunks: Iterable[torch.Tensor], size: int, device: torch.device) -> torch.Tensor:
    """Return the float64 sum (size, size) of `rows.T @ rows` over chunks of rows.

    On the CPU numpy computes only one triangle of each. Make the chunks with numpy too: its threads
    and torch's wait busily after their work, so taking turns halves the speed of both.
    """
    total = torch.zeros(size, size, dtype=torch.float64, device=device)
    for rows in chunks:
        if device.type != "cpu":
            total += rows.T @ rows
            continue
        with np.errstate(over="ignore", invalid="ignore"):
            np.add(total.numpy(), rows.numpy().T @ rows.numpy(), out=total.numpy())
    return total


def eigh(matrix: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return what `torch.linalg.eigh` does. On the CPU numpy's solver is quicker."""
    if matrix.device.type != "cpu":
        values, vectors = torch.linalg.eigh(matrix)
        return values, vectors
    values, vectors = np.linalg.eigh(matrix.numpy())
    return torch.from_numpy(values), torch.from_numpy(vectors)


def argmax(values: torch.Tensor) -> torch.Tensor:
    """Return the argmax over the last axis. On the CPU numpy's is several times faster."""
    if values.device.type != "cpu":
        return values.argmax(dim=-1)
    return torch.from_numpy(values.float().numpy().argmax(axis=-1))


def replayed(step: Callable[..., None], device: torch.device) -> Callable[..., None]:
    """Return `step`, replayed as a CUDA graph for inputs shaped like its first ones.

    The step takes tensors, updates its state in place, draws no random numbers and reads nothing
    back to the host.
    """
    if device.type != "cuda":
        return step
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
    buffers: list[torch.Tensor] = []
    calls = 0

    def replay(*inputs: torch.Tensor) -> None:
        nonlocal calls
        if not calls:
            buffers.extend(torch.empty_like(tensor) for tensor in inputs)
        elif [x.shape for x in inputs] != [x.shape for x in buffers]:
            step(*inputs)
            return
        calls += 1
        if calls <= _WARM_UP_CALLS:  # real steps, which ready the libraries on the capture's stream
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                step(*inputs)
            torch.cuda.current_stream().wait_stream(stream)
            return
        for buffer, tensor in zip(buffers, inputs, strict=True):
            buffer.copy_(tensor)
        if calls == _WARM_UP_CALLS + 1:  # capturing records the step without running it
            with _no_collection(), torch.cuda.graph(graph, stream=stream):
                step(*buffers)
        graph.replay()

    return replay


@contextmanager
def _no_collection() -> Iterator[None]:
    """Pause the garbage collector: freeing another graph during a capture would spoil it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _suits_onednn(a: torch.Tensor, b: torch.Tensor, add: torch.Tensor | None) -> bool:
    # torch's own bfloat16 products go to oneDNN already, and do not copy a transposed factor.
    fusing = a.dtype == torch.bfloat16 and add is not None and _has_bf16()
    if not (a.is_cpu and (fusing or a.dtype == torch.float32) and _has_onednn()):
        return False
    one_product = b.ndim == 2 or (a.ndim == b.ndim == 3 and b.shape[0] == 1)
    traced = a.requires_grad or b.requires_grad or (add is not None and add.requires_grad)
    return one_product and a.numel() * b.shape[-1] >= 2**21 and not traced


@cache
def _has_bf16() -> bool:
    native = _has_onednn() and torch.cpu._is_avx512_bf16_supported()
    return native and torch.ops.mkldnn._is_mkldnn_bf16_supported()  # unless oneDNN is held back


@cache
def _has_onednn() -> bool:
    wide = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return wide and torch.backends.mkldnn.is_available()
