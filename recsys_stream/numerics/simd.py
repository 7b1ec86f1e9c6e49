"""SIMD: vectors of float32, or of whole numbers, that live in the processor's registers, for use inside kernels.

    width = width_of(matrix)                          # in Python, and passed to the kernel
    total = zeros(width)                              # in the kernel
    total = add_scaled(total, 2, load(matrix, 0, width))
    store(result, 0, total)                           # result[0] = 2 * matrix[0]

A vector's length is part of its type. The operations are Numba *intrinsics*: each runs at compile time and emits LLVM's
generic vector instructions, which LLVM maps to whatever the processor has (AVX-512, AVX2 or NEON). A kernel calls one
without its first parameter, which is Numba's typing context. Nothing here checks bounds.

With plain loops and BLAS the taste head trains half as fast on AVX-512, and a full batch takes about 11% more CPU time
(`benchmarks.devices`).
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from recsys_stream.schema.arrays import Floats

# Every vector's length is a multiple of this: one AVX-512 register of float32, and one cache line.
LANES = 16
LINE_BYTES = 64
# LLVM may reorder sums, fuse a multiplication with an addition, and ignore the sign of zero.
_FAST = ("reassoc", "contract", "nsz")

Width = tuple[int, ...]
"""A vector's length, as a tuple with one entry for every 16 numbers. The entries mean nothing.

A tuple's length is part of its type, so the compiler knows it, and each width gets its own cached kernel.
"""


def width_of(matrix: Floats) -> Width:
    """The `Width` of a vector that holds one row of an aligned matrix."""
    return (0,) * int(matrix.shape[1] // LANES)


def fast_width(columns: int) -> int:
    """The first power of two from `columns` on: LLVM's code for vectors of other lengths is many times slower."""
    return 1 << (columns - 1).bit_length()


def aligned_zeros(rows: int, columns: int) -> Floats:
    """Zeros with the columns rounded up to whole vectors, and each row at the start of a cache line."""
    columns += -columns % LANES
    memory = np.zeros(rows * columns + LANES, np.float32)
    skip = -memory.ctypes.data % LINE_BYTES // memory.itemsize
    return memory[skip : skip + rows * columns].reshape(rows, columns)


def aligned(matrix: Floats) -> Floats:
    """`matrix` laid out as by `aligned_zeros`. It is copied only if need be."""
    whole_vectors = matrix.dtype == np.float32 and matrix.flags.c_contiguous and matrix.shape[1] % LANES == 0
    if whole_vectors and matrix.ctypes.data % LINE_BYTES == 0:
        return matrix
    copy = aligned_zeros(*matrix.shape)
    copy[:, : matrix.shape[1]] = matrix
    return copy


class Vector(types.Type):  # type: ignore[misc]
    """Numba's type for a vector of `length` float32, or of as many signed integers of `integer_bits`."""

    def __init__(self, length: int, integer_bits: int = 0) -> None:
        self.length = length
        self.integer_bits = integer_bits
        self.llvm = ir.VectorType(ir.IntType(integer_bits) if integer_bits else ir.FloatType(), length)
        super().__init__(f"Vector{length}x{integer_bits}")

    def __reduce__(self) -> tuple[type, tuple[int, int]]:
        return Vector, (self.length, self.integer_bits)


# Numba holds a `Vector` as one LLVM value.
extending.register_model(Vector)(lambda models, kind: extending.models.PrimitiveModel(models, kind, kind.llvm))


def _intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    """Declare an intrinsic.

    `define` takes the arguments' types. It returns a signature and a function that emits the instructions, or None to
    refuse those types.
    """
    return cast(Callable[..., Any], extending.intrinsic(define))


@_intrinsic
def zeros(_: Any, width: Any) -> Any:
    """A vector of zeros."""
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
    """The dot product of two vectors. `vectors.dot` is the same for arrays."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), left.llvm])
        add_lanes = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{left.length}f32")
        products = builder.fmul(*values, flags=_FAST)
        return builder.call(add_lanes, [ir.FloatType()(-0.0), products], fastmath=_FAST)

    return types.float32(left, right), emit


@_intrinsic
def scaled_dots(_: Any, scales: Any, start: Any, four: Any, right: Any) -> Any:
    """scales[start + n] · dot(four[n], right) for four vectors. Summing their lanes together saves most shuffles."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c, d = (_lane_products(builder, left, values[3]) for left in cgutils.unpack_tuple(builder, values[2]))
        # After the folds, each of the four products owns four adjacent lanes, which the loop then adds up.
        sums = _fold(builder, _fold(builder, a, b, 8), _fold(builder, c, d, 8), 4)
        for distance in (2, 1):
            swapped = _pick(builder, sums, sums, [lane ^ distance for lane in range(LANES)])
            sums = builder.fadd(sums, swapped)
        scale = builder.load(_address(context, builder, scales, values, Vector(4)), align=4)
        sums = builder.fmul(sums, _pick(builder, scale, scale, [lane // 4 for lane in range(LANES)]))
        totals = [builder.extract_element(sums, ir.IntType(32)(lane)) for lane in range(0, LANES, 4)]
        return context.make_tuple(builder, signature.return_type, totals)

    return (types.UniTuple(types.float32, 4)(scales, types.intp, four, right), emit) if _is_floats(scales) else None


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
def integer_zeros(_: Any, width: Any) -> Any:
    """A vector of int32 zeros."""
    vector = Vector(LANES * len(width), 32)
    return vector(width), lambda *_: ir.Constant(vector.llvm, None)


@_intrinsic
def load_pairs(_: Any, array: Any, start: Any, width: Any) -> Any:
    """Two int8 for each lane of `width`, from `array.flat[start]` on."""
    vector = Vector(2 * LANES * len(width), 8)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, vector), align=1)

    return (vector(array, types.intp, width), emit) if array.dtype == types.int8 and array.layout == "C" else None


@_intrinsic
def add_pair_products(_: Any, base: Any, two: Any, pairs: Any) -> Any:
    """base[n] + two[0] · pairs[2n] + two[1] · pairs[2n + 1], where the int32 `two` holds two int16.

    On x86 that is one multiplication (`pmaddwd`) for twice as many products as float32 gives.
    """

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        repeated = builder.bitcast(_broadcast(builder, values[1], base), Vector(pairs.length, 16).llvm)
        return builder.add(values[0], _pair_sums(builder, repeated, values[2]))

    return base(base, types.int32, pairs), emit


@_intrinsic
def integer_dot(_: Any, left: Any, right: Any) -> Any:
    """The dot product of two results of `load_pairs`, as an int32."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        sums = _pair_sums(builder, *values)
        kind = ir.FunctionType(ir.IntType(32), [sums.type])
        add_lanes = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.vector.reduce.add.v{sums.type.count}i32"
        )
        return builder.call(add_lanes, [sums])

    return types.int32(left, right), emit


@_intrinsic
def scale_integers(_: Any, integers: Any, scales: Any) -> Any:
    """integers[n] · scales[n], as float32."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.fmul(builder.sitofp(values[0], scales.llvm), values[1])

    return scales(integers, scales), emit


@_intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """How many bits of a 64-bit integer are set."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@_intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start fetching the cache line of `array.flat[place]`. A place outside the array does no harm."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, values, Vector(1))
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # For reading, into every level of the cache, as data.
        builder.call(fetch, [address, number(0), number(3), number(1)])

    return types.void(array, types.intp), emit


@_intrinsic
def item_size(_: Any, array: Any) -> Any:
    """`array.itemsize` as a constant. Numba reads that attribute at run time."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, array.dtype.bitwidth // 8)


def _is_floats(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


def _address(context: Any, builder: Any, kind: Any, values: Any, vector: Vector) -> Any:
    """A pointer to the vector at `array.flat[start]`, where those two are the first of `values`."""
    array, start = values[:2]
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    return builder.bitcast(first, vector.llvm.as_pointer())


def _broadcast(builder: Any, number: Any, vector: Vector) -> Any:
    """A vector with `number` in every lane."""
    first = builder.insert_element(ir.Constant(vector.llvm, None), number, ir.IntType(32)(0))
    return _pick(builder, first, first, [0] * vector.length)


def _pick(builder: Any, left: Any, right: Any, lanes: Sequence[int]) -> Any:
    """These lanes of the two vectors laid end to end."""
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes)))


def _pair_sums(builder: Any, left: Any, right: Any) -> Any:
    """left[2n] · right[2n] + left[2n + 1] · right[2n + 1] as int32, for two vectors of shorter integers."""
    length = left.type.count
    wide = Vector(length, 32).llvm
    products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    return builder.add(*(_pick(builder, products, products, range(side, length, 2)) for side in (0, 1)))


def _lane_products(builder: Any, left: Any, right: Any) -> Any:
    """16 numbers whose sum is left · right."""
    products = builder.fmul(left, right, flags=_FAST)
    parts = [_pick(builder, products, products, range(n, n + LANES)) for n in range(0, left.type.count, LANES)]
    return reduce(partial(builder.fadd, flags=_FAST), parts)


def _fold(builder: Any, left: Any, right: Any, run: int) -> Any:
    """Lay two vectors of 16 end to end, and add every second run of lanes to the run before it."""
    halves = ([lane for lane in range(2 * LANES) if lane // run % 2 == side] for side in (0, 1))
    return builder.fadd(*(_pick(builder, left, right, lanes) for lanes in halves))
