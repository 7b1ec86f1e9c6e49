"""Vectors of float32 that live in registers, for use inside kernels.

A vector's length is part of its type. The operations are LLVM's generic ones, which it maps to whatever the processor
has: AVX-512, AVX2 or NEON. Nothing here checks bounds.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from recsys_stream.schema.arrays import Floats

LANES = 16
_LINE_BYTES = 64
_FAST = ("reassoc", "contract", "nsz")

Width = tuple[int, ...]
"""One entry for every 16 numbers. A tuple's length is part of its type, so each width gets its own cached kernel."""


def width_of(matrix: Floats) -> Width:
    return (0,) * int(matrix.shape[1] // LANES)


def aligned_zeros(rows: int, columns: int) -> Floats:
    """Zeros with the columns rounded up to whole vectors, and each row at the start of a cache line."""
    columns += -columns % LANES
    memory = np.zeros(rows * columns + LANES, np.float32)
    skip = -memory.ctypes.data % _LINE_BYTES // memory.itemsize
    return memory[skip : skip + rows * columns].reshape(rows, columns)


def aligned(matrix: Floats) -> Floats:
    """`matrix` laid out as by `aligned_zeros`. It is copied only if need be."""
    whole = matrix.dtype == np.float32 and matrix.flags.c_contiguous and matrix.shape[1] % LANES == 0
    if whole and matrix.ctypes.data % _LINE_BYTES == 0:
        return matrix
    copy = aligned_zeros(*matrix.shape)
    copy[:, : matrix.shape[1]] = matrix
    return copy


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, length: int) -> None:
        self.length = length
        self.llvm = ir.VectorType(ir.FloatType(), length)
        super().__init__(f"Vector{length}")

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Vector, (self.length,)


extending.register_model(Vector)(lambda models, kind: extending.models.PrimitiveModel(models, kind, kind.llvm))


def _intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    """`define` takes the arguments' types, and returns a signature and a function that emits the instructions."""
    return cast(Callable[..., Any], extending.intrinsic(define))


@_intrinsic
def zeros(_: Any, width: Any) -> Any:
    vector = Vector(LANES * len(width))
    return vector(width), lambda *_: ir.Constant(vector.llvm, None)


@_intrinsic
def load(_: Any, array: Any, start: Any, width: Any) -> Any:
    """The vector that begins at `array.flat[start]`."""
    vector = Vector(LANES * len(width))

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, vector), align=4)

    return (vector(array, types.intp, width), emit) if _is_floats(array) else None


@_intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """Write a vector to `array.flat[start:]`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values, vector), align=4)

    return (types.void(array, types.intp, vector), emit) if _is_floats(array) else None


@_intrinsic
def add_scaled(_: Any, base: Any, scale: Any, vector: Any) -> Any:
    """base + scale · vector."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        scaled = builder.fmul(_broadcast(builder, values[1], vector), values[2], flags=_FAST)
        return builder.fadd(values[0], scaled, flags=_FAST)

    return vector(vector, types.float32, vector), emit


@_intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), left.llvm])
        total = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{left.length}f32")
        return builder.call(total, [ir.FloatType()(-0.0), builder.fmul(*values, flags=_FAST)], fastmath=_FAST)

    return types.float32(left, right), emit


@_intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    """The larger of each pair; where one is NaN, the right one."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values), *values)

    return left(left, right), emit


@_intrinsic
def at_least(_: Any, vector: Any, bound: Any) -> Any:
    """For a vector of 64, the integer whose bit n says whether vector[n] ≥ bound."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered(">=", values[0], _broadcast(builder, values[1], vector))
        return builder.bitcast(flags, ir.IntType(64))

    return types.int64(vector, types.float32), emit


@_intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


def _is_floats(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


def _address(context: Any, builder: Any, kind: Any, values: Any, vector: Vector) -> Any:
    array, start = values[:2]
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    return builder.bitcast(first, vector.llvm.as_pointer())


def _broadcast(builder: Any, number: Any, vector: Vector) -> Any:
    first = builder.insert_element(ir.Constant(vector.llvm, None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), vector.length), None))
