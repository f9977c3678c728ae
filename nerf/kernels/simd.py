"""Short float32 vectors and raw pointers for Numba kernels.

Numba vectorises loops, but the kernels here work across the eight corners of a cell or the
sixteen floats of a vertex. These types lower to LLVM's portable vectors, which become AVX,
SSE or NEON. Vectors support `+ - * /`, `min` and `max`; scalars broadcast. Pointers
are neither bounds-checked nor reference-counted.

Most functions here are Numba intrinsics, which only compiled code can call. Each is given the
types of its arguments, and returns a signature with a function that emits the instructions.
Callers leave out the first parameter, `typing`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from nerf.kernels.compiling import FAST_MATH, step

_F32 = ir.FloatType()
_I32 = ir.IntType(32)

# The float32 format. Adding _ROUNDER to a small number rounds it to a whole one, and leaves that,
# plus the exponent's bias of 127, in the low bits of the mantissa.
_MANTISSA_BITS = 23
_ROUNDER = 1.5 * 2**_MANTISSA_BITS + 127
_LOG2_E = 1.4426950408889634
_LN_2 = 0.6931471805599453
_LARGEST_EXPONENT = 40.0  # e**40 can still be squared in float32


class Vector(types.Type):
    """The Numba type of a vector of `lanes` float32 values."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(_F32, lanes)
        super().__init__(f"Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _shuffle(builder: Any, a: Any, lanes: Any) -> Any:
    """Emit a vector made of these `lanes` of `a`."""
    picks = [_I32(lane) for lane in lanes]
    mask = ir.Constant(ir.VectorType(_I32, len(picks)), picks)
    return builder.shuffle_vector(a, a, mask)


def _widen(context: Any, builder: Any, value: Any, value_type: Any, vector: Vector) -> Any:
    """Emit `value` as a `vector`, by repeating it if it is a scalar."""
    if isinstance(value_type, Vector):
        return value
    scalar = context.cast(builder, value, value_type, types.float32)
    first = builder.insert_element(ir.Constant(vector.llvm, ir.Undefined), scalar, _I32(0))
    return _shuffle(builder, first, [0] * vector.lanes)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name`, which returns the type `result`."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _binary(function: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    """Give `function` a lane-wise meaning for two vectors, or a vector and a number."""

    def result(a: Any, b: Any) -> Vector | None:
        vectors = {t for t in (a, b) if not isinstance(t, types.Number)}
        only = vectors.pop() if len(vectors) == 1 else None
        return only if isinstance(only, Vector) else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        a, b = (_widen(context, builder, arg, kind, signature.return_type) for arg, kind in pairs)
        return emit(builder, a, b)

    type_callable(function)(lambda context: result)
    for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *pair)(lower)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _plus(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=FAST_MATH)


_binary(operator.add, _plus)
_binary(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=FAST_MATH))
_binary(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=FAST_MATH))
_binary(operator.truediv, lambda builder, a, b: builder.fdiv(a, b, flags=FAST_MATH))
_binary(min, _smaller)
_binary(max, _larger)


def _unary(name: str) -> Any:
    """Return an intrinsic that applies LLVM's function `name` to each lane."""

    def typer(typing: Any, v: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _call(builder, f"llvm.{name}.v{v.lanes}f32", v.llvm, args[0])

        return v(v), emit

    return intrinsic(typer)


absolute = _unary("fabs")
sqrt = _unary("sqrt")


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """Return an intrinsic that combines lanes 0 to 2 (x, y, z or r, g, b) into a scalar."""

    def typer(typing: Any, v: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            x, y, z = (builder.extract_element(args[0], _I32(i)) for i in range(3))
            return combine(builder, combine(builder, x, y), z)

        return types.float32(v), emit

    return intrinsic(typer)


min3 = _reduction(_smaller)
max3 = _reduction(_larger)
sum3 = _reduction(_plus)


@intrinsic
def address(typing: Any, array: Any) -> Any:
    """Return a pointer to the first element of a C-contiguous `array`."""
    if array.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def as_ints(typing: Any, pointer: Any) -> Any:
    """Return a pointer that reads the same memory as int32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], _I32.as_pointer())

    return types.CPointer(types.int32)(pointer), emit


@intrinsic
def offset(typing: Any, pointer: Any, index: Any) -> Any:
    """Return a pointer `index` elements further on than `pointer`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return pointer(pointer, types.intp), emit


def _loader(lanes: int) -> Any:
    """Return an intrinsic that reads a vector of `lanes` floats from `pointer[index]` on."""

    def typer(typing: Any, pointer: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            llvm = Vector(lanes).llvm
            at = builder.bitcast(builder.gep(args[0], [args[1]]), llvm.as_pointer())
            return builder.load(at, align=4, typ=llvm)

        return Vector(lanes)(pointer, types.intp), emit

    return intrinsic(typer)


load4 = _loader(4)
load8 = _loader(8)
load16 = _loader(16)


@intrinsic
def store(typing: Any, pointer: Any, index: Any, v: Any) -> Any:
    """Write the lanes of the vector `v` from `pointer[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        at = builder.bitcast(builder.gep(args[0], [args[1]]), v.llvm.as_pointer())
        builder.store(args[2], at, align=4)

    return types.void(pointer, types.intp, v), emit


@intrinsic
def prefetch(typing: Any, pointer: Any, index: Any) -> Any:
    """Start loading the cache line that holds `pointer[index]`. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        at = builder.bitcast(builder.gep(args[0], [args[1]]), ir.IntType(8).as_pointer())
        # The three options mean: for reading, into every level of cache, as data.
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), at, _I32(0), _I32(3), _I32(1))

    return types.void(pointer, types.intp), emit


@intrinsic
def vector(typing: Any, lanes: Any) -> Any:
    """Return a vector whose `lanes` are a tuple of numbers."""
    result = Vector(len(lanes))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        out = ir.Constant(result.llvm, ir.Undefined)
        for i, value in enumerate(cgutils.unpack_tuple(builder, args[0])):
            scalar = context.cast(builder, value, lanes[i], types.float32)
            out = builder.insert_element(out, scalar, _I32(i))
        return out

    return result(lanes), emit


@intrinsic
def lane(typing: Any, v: Any, index: Any) -> Any:
    """Return lane `index` of the vector `v`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float32(v, types.intp), emit


@intrinsic
def fold(typing: Any, v: Any) -> Any:
    """Return the sum of a 16-lane vector's four quarters."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        out = args[0]
        for half in (8, 4):
            low = _shuffle(builder, out, range(half))
            high = _shuffle(builder, out, range(half, 2 * half))
            out = _plus(builder, low, high)
        return out

    return Vector(4)(v), emit


@intrinsic
def repeat4(typing: Any, v: Any) -> Any:
    """Return a 4-lane vector four times over."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], [0, 1, 2, 3] * 4)

    return Vector(16)(v), emit


@intrinsic
def less(typing: Any, a: Any, b: Any) -> Any:
    """Return an integer whose bit i says whether a[i] < b[i]."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(a.lanes))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, b), emit


@intrinsic
def signs(typing: Any, v: Any) -> Any:
    """Return an integer whose bit i is the sign bit of v[i]."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(_I32, v.lanes)
        negative = builder.icmp_signed("<", builder.bitcast(args[0], integers), integers(None))
        return builder.zext(builder.bitcast(negative, ir.IntType(v.lanes)), ir.IntType(64))

    return types.int64(v), emit


@intrinsic
def _power_of_two(typing: Any, biased: Any) -> Any:
    """Return 2**k, for vectors that hold k + 127 in the low bits of their mantissas."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(_I32, biased.lanes)
        shift = ir.Constant(integers, [_MANTISSA_BITS] * biased.lanes)
        return builder.bitcast(builder.shl(builder.bitcast(args[0], integers), shift), biased.llvm)

    return biased(biased), emit


@step
def exp(v: Any) -> Any:
    """Return e**v in each lane to a relative 1e-5, with v clamped to -40..40. NaN counts as -40.

    It writes e**v as 2**k * e**x, with k whole and x within ±ln(2)/2. The power of two is built
    from its bits, and six terms of the Taylor series give the rest.
    """
    power = min(max(v, -_LARGEST_EXPONENT), _LARGEST_EXPONENT) * _LOG2_E
    rounded = power + _ROUNDER
    x = (power - (rounded - _ROUNDER)) * _LN_2
    series = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    return series * _power_of_two(rounded)
