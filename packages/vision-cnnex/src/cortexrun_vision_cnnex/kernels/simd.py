"""Explicit vectors of float32 for numba, so that a kernel can keep its sums in registers.

LLVM splits each vector into whatever registers the processor has. Nothing here checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, register_model

# numba compiles for these features if they are set, and else for the host's.
_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
AVX512 = "+avx512f" in (get_host_cpu_features() if _FEATURES is None else _FEATURES)
NARROW = 16 if AVX512 else 8  # floats in one register
WIDE = 2 * NARROW  # floats in a vector of which five fit in the registers

intrinsic: Any = extending.intrinsic  # numba supplies each one's first argument itself


class Vector(types.Type):
    """The numba type of `width` floats."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.llvm = ir.VectorType(ir.FloatType(), width)
        super().__init__(name=f"Vector{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.llvm.as_pointer())


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """Read `width` floats from a C-contiguous array, starting at a flat offset."""
    vector = Vector(width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=4)

    return vector(array, types.intp, width), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """Repeat the float at a flat offset `width` times."""
    vector = Vector(width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, signature, args, Vector(1)), align=4)
        first = ir.Constant(ir.VectorType(ir.IntType(32), vector.width), None)
        return builder.shuffle_vector(value, value, first)

    return vector(array, types.intp, width), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector into a C-contiguous array, starting at a flat offset."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(a.llvm, [a.llvm] * 3)
        name = f"llvm.fmuladd.v{a.width}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return a(a, b, c), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Return the sum of a vector's floats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = ir.Constant(ir.FloatType(), 0)
        kind = ir.FunctionType(zero.type, [zero.type, vector.llvm])
        name = f"llvm.vector.reduce.fadd.v{vector.width}f32"
        add = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(add, [zero, args[0]], fastmath=("reassoc",))

    return types.float32(vector), emit
