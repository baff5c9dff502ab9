"""Eight float64 values in one numba value, for loops that the compiler would not vectorise itself.

Lanes add, subtract, multiply and divide with each other and with numbers. LLVM splits them to fit
whatever registers the processor has. `exp` and `log` are polynomials, because a call to the C
library would take the lanes one at a time; both are accurate to about one unit in the last place.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

from wadmm.checks import Array

WIDTH = 8
Lanes = Any

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


_LANES = _LanesType()


def _instruction(result: Any, emit: Callable[..., Any]) -> Any:
    """An intrinsic of two operands, from a function that emits its code. Numbers fill all lanes."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        def as_lanes(value: Any, kind: Any) -> Any:
            if kind == _LANES:
                return value
            number = context.cast(builder, value, kind, types.float64)
            first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

        return emit(builder, *map(as_lanes, operands, signature.args))

    return intrinsic(lambda typing, a, b: (result(a, b), generate))


def _overload(operations: tuple[Any, Any], opcode: str) -> None:
    apply = _instruction(_LANES, lambda builder, a, b: getattr(builder, opcode)(a, b, flags=["contract"]))
    for operation in operations:
        overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None)


_overload((operator.add, operator.iadd), "fadd")
_overload((operator.sub, operator.isub), "fsub")
_overload((operator.mul, operator.imul), "fmul")
_overload((operator.truediv, operator.itruediv), "fdiv")


def _any_above(builder: Any, a: Any, b: Any) -> Any:
    mask = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", mask, ir.IntType(WIDTH)(0))


def _add_to_exponent(builder: Any, a: Any, b: Any) -> Any:
    shifted = builder.shl(builder.bitcast(b, _BITS), _BITS([52] * WIDTH))
    return builder.bitcast(builder.add(builder.bitcast(a, _BITS), shifted), _FLOATS)


def _exponent_onto(builder: Any, a: Any, b: Any) -> Any:
    shifted = builder.lshr(builder.bitcast(a, _BITS), _BITS([52] * WIDTH))
    return builder.bitcast(builder.add(builder.bitcast(b, _BITS), shifted), _FLOATS)


maximum = _instruction(_LANES, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _instruction(_LANES, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
is_below = _instruction(
    _LANES, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), _FLOATS)
)
any_above = _instruction(types.boolean, _any_above)
_times_two_to = _instruction(_LANES, _add_to_exponent)
_plus_exponent = _instruction(_LANES, _exponent_onto)


def _address(context: Any, builder: Any, signature: Any, operands: Any, kind: Any = _FLOATS) -> Any:
    array = context.make_array(signature.args[0])(context, builder, operands[0])
    return builder.bitcast(builder.gep(array.data, [operands[1]]), kind.as_pointer())


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """``array.flat[start : start + WIDTH]`` of a contiguous array, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.load(_address(context, builder, signature, operands), align=8)

    return _LANES(array, types.intp), generate


@intrinsic
def store(typing: Any, array: Any, start: Any, value: Any) -> Any:
    """Set ``array.flat[start : start + WIDTH]`` of a contiguous array, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        builder.store(operands[2], _address(context, builder, signature, operands), align=8)

    return types.void(array, types.intp, _LANES), generate


def _masked(builder: Any, name: str, result: Any, before: list[Any], count: Any, after: list[Any]) -> Any:
    first = builder.insert_element(_BITS(ir.Undefined), count, ir.IntType(32)(0))
    counts = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))
    operands = [
        *before,
        ir.IntType(32)(4),
        builder.icmp_signed("<", _BITS(list(range(WIDTH))), counts),
        *after,
    ]
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(get_or_insert_function(builder.module, kind, f"llvm.masked.{name}.p0"), operands)


@intrinsic
def load_some(typing: Any, array: Any, start: Any, count: Any) -> Any:
    """Like `load`, also from float32, but lanes past the first ``count`` are zero and touch no memory."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        kind = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
        address = _address(context, builder, signature, operands, kind)
        values = _masked(
            builder, f"load.v8f{array.dtype.bitwidth}", kind, [address], operands[2], [kind(None)]
        )
        return values if kind == _FLOATS else builder.fpext(values, _FLOATS)

    return _LANES(array, types.intp, types.intp), generate


@intrinsic
def store_some(typing: Any, array: Any, start: Any, count: Any, value: Any) -> Any:
    """Like `store`, for the first ``count`` lanes."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        address = _address(context, builder, signature, operands)
        _masked(builder, "store.v8f64", ir.VoidType(), [operands[3], address], operands[2], [])

    return types.void(array, types.intp, types.intp, _LANES), generate


inlined = njit(forceinline=True, error_model="numpy")

_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, and leaves that in the lowest bits
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))


@inlined
def scratch(rows: int) -> Array:
    """An uninitialised (rows, WIDTH) array, each of whose rows is one cache line."""
    room = np.empty(WIDTH * (rows + 1))
    skip = -np.intp(room.ctypes.data) % (8 * WIDTH) // 8
    return room[skip : skip + WIDTH * rows].reshape(rows, WIDTH)


@inlined
def filled(number: float) -> Lanes:
    """The same number in every lane."""
    return maximum(number, number)


@inlined
def _polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    """Highest power first, in an even number of terms. Odd and even powers run as two shorter chains."""
    square, odd, even = x * x, filled(coefficients[0]), filled(coefficients[1])
    for index in range(2, len(coefficients), 2):
        odd, even = odd * square + coefficients[index], even * square + coefficients[index + 1]
    return odd * x + even


@inlined
def exp(x: Lanes) -> Lanes:
    """eˣ, for x from −700 to 700."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    twos = rounded - _ROUNDER
    return _times_two_to(_polynomial(_EXP_SERIES, x - twos * _LN2_HIGH - twos * _LN2_LOW), rounded)


@inlined
def log(x: Lanes) -> Lanes:
    """ln x, for x from 1e-304 to 1e304."""
    twos = _plus_exponent(x * math.sqrt(2), _ROUNDER) - (_ROUNDER + 1023)
    mantissa = _times_two_to(x, _ROUNDER - twos)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return twos * math.log(2) + ratio * _polynomial(_ATANH_SERIES, ratio * ratio)
