"""Sixteen people's values that a kernel treats as one number, in float32 or float64.

Sixteen 2-bit genotypes fill a 32-bit word. As with `lanes`, which is eight float64 values, LLVM turns these
into whatever vector instructions the machine has, and nothing checks bounds.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from emstep.kernels.lanes import IN_ORDER, INDEX, _address

WIDTH = 16


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), WIDTH))


def _indices(numbers: Any) -> Any:
    return ir.Constant(ir.VectorType(INDEX, len(numbers)), list(numbers))


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, WIDTH), None), value, INDEX(0))
    return builder.shuffle_vector(first, first, _indices([0] * WIDTH))


def _define_operator(instruction: str, *operations: Any) -> None:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values, flags=IN_ORDER)

    for operation in operations:
        type_callable(operation)(lambda context: lambda a, b: a if isinstance(a, Vector) and a == b else None)
        lower_builtin(operation, Vector, Vector)(emit)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fmul", operator.mul)
_define_operator("fdiv", operator.truediv)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The sixteen values from `array[index]` onwards. `index` is a tuple; axes left out start at 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.bitcast(_address(context, builder, signature.args, values), pointer), align=4)

    return Vector(array.dtype)(array, index), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature.args, values)
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=4)

    return types.void(array, index, Vector(array.dtype)), emit


@intrinsic
def spread(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(builder, builder.load(_address(context, builder, signature.args, values)))

    return Vector(array.dtype)(array, index), emit


@intrinsic
def constant(typing: Any, array: Any, value: Any) -> Any:
    """`value` in every lane, with the precision of `array`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _spread(builder, context.cast(builder, values[1], types.float64, array.dtype))

    return Vector(array.dtype)(array, types.float64), emit


@intrinsic
def if_bit(typing: Any, word: Any, then: Any, otherwise: Any) -> Any:
    """`then` in each lane i for which bit 2i of `word` is set, and `otherwise` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.and_(_spread(builder, values[0]), _indices([1 << 2 * lane for lane in range(WIDTH)]))
        return builder.select(builder.icmp_unsigned("!=", bits, _indices([0] * WIDTH)), *values[1:])

    return then(types.uint32, then, then), emit


@intrinsic
def split_power(typing: Any, vector: Any) -> Any:
    """m and n such that a positive, normal value is m x 2^n, with m in [1, 2)."""
    size = vector.dtype.bitwidth
    digits, bias = (23, 127) if size == 32 else (52, 1023)
    integers = ir.VectorType(ir.IntType(size), WIDTH)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def each(value: int) -> Any:
            return ir.Constant(integers, [value] * WIDTH)

        bits, floats = builder.bitcast(values[0], integers), values[0].type
        fraction = builder.or_(builder.and_(bits, each(2**digits - 1)), each(bias << digits))
        power = builder.trunc(builder.sub(builder.lshr(bits, each(digits)), each(bias)), ir.VectorType(INDEX, WIDTH))
        parts = builder.bitcast(fraction, floats), builder.sitofp(power, floats)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), emit


@intrinsic
def add_totals(typing: Any, array: Any, index: Any, vectors: Any) -> Any:
    """Add the totals of four vectors to the four float64 values from `array[index]` onwards.

    Halving them side by side takes a third of the instructions of four separate sums.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def halved(a: Any, b: Any, run: int) -> Any:
            """Of the lanes of a and then b, each run is added to the next."""
            lows = [i for i in range(2 * a.type.count) if i // run % 2 == 0]
            halves = (builder.shuffle_vector(a, b, _indices([i + shift for i in lows])) for shift in (0, run))
            return builder.fadd(*halves, flags=IN_ORDER)

        a, b, c, d = cgutils.unpack_tuple(builder, values[2])
        sums = halved(halved(a, b, 8), halved(c, d, 8), 4)
        for run in (2, 1):
            half = sums.type.count // 2
            low, high = (builder.shuffle_vector(sums, sums, _indices(range(i, i + half))) for i in (0, half))
            sums = halved(low, high, run)
        doubles = ir.VectorType(ir.DoubleType(), 4)
        address = builder.bitcast(_address(context, builder, signature.args, values), doubles.as_pointer())
        sums = sums if sums.type == doubles else builder.fpext(sums, doubles)
        builder.store(builder.fadd(builder.load(address, align=8), sums), address, align=8)

    return (types.void(array, index, vectors), emit) if array.dtype == types.float64 else None
