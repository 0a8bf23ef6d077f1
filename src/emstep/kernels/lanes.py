"""Eight float64 values that kernels treat as one number.

Numba vectorises only innermost loops, which rules out keeping a tile of sums in registers. `Lanes` is LLVM's portable
vector type, so it becomes AVX-512, AVX2, SSE or NEON as the machine allows. `+ - * /` work between lanes and floats.
Nothing here checks bounds, and the last axis of every array must be contiguous.
"""

import operator
from collections.abc import Callable
from math import factorial, log
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from emstep.kernels.jit import helper

WIDTH = 8
FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
INDEX = ir.IntType(32)
IN_ORDER = ("contract",)  # Numba lets LLVM reassociate any instruction that has no flags of its own


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


Lanes = LanesType()


@register_model(LanesType)
class LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, FLOATS)


def _widen(builder: Any, value: Any) -> Any:
    if value.type == FLOATS:
        return value
    first = builder.insert_element(ir.Constant(FLOATS, None), value, INDEX(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(INDEX, WIDTH), None))


def _operands(*kinds: Any) -> list[Any]:
    return [Lanes if kind == Lanes else types.float64 for kind in kinds]


def _elementwise(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: emit(builder, *(_widen(builder, value) for value in values))


def _define_operator(instruction: str, *operations: Any) -> None:
    emit = _elementwise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=IN_ORDER))
    pairs = (Lanes, Lanes), (Lanes, types.float64), (types.float64, Lanes)
    for operation in operations:
        type_callable(operation)(lambda context: lambda a, b: Lanes if (a, b) in pairs else None)
        for pair in pairs:
            lower_builtin(operation, *pair)(emit)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    array = context.make_array(kinds[0])(context, builder, values[0])
    given = cgutils.unpack_tuple(builder, values[1])
    index = [context.cast(builder, value, kind, types.intp) for value, kind in zip(given, kinds[1], strict=True)]
    index += [context.get_constant(types.intp, 0)] * (kinds[0].ndim - len(index))
    return cgutils.get_item_pointer(context, builder, kinds[0], array, index, wraparound=False)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The eight values from `array[index]` onwards. `index` is a tuple; axes left out start at 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature.args, values)
        return builder.load(builder.bitcast(address, FLOATS.as_pointer()), align=8)

    return (Lanes(array, index), emit) if array.dtype == types.float64 else None


@intrinsic
def load_column(typing: Any, matrix: Any, index: Any) -> Any:
    """The eight values from `matrix[index]` downwards."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature.args, values)
        width = builder.extract_value(context.make_array(matrix)(context, builder, values[0]).shape, 1)
        column = ir.Constant(FLOATS, None)
        for lane in range(WIDTH):
            cell = builder.load(builder.gep(address, [builder.mul(width, width.type(lane))]))
            column = builder.insert_element(column, cell, INDEX(lane))
        return column

    return (Lanes(matrix, index), emit) if matrix.dtype == types.float64 and matrix.layout == "C" else None


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature.args, values)
        builder.store(_widen(builder, values[2]), builder.bitcast(address, FLOATS.as_pointer()), align=8)

    return (types.void(array, index, *_operands(lanes)), emit) if array.dtype == types.float64 else None


@intrinsic
def at(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` without the test for a negative index, which costs as much as the arithmetic in a tight loop."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature.args, values))

    return array.dtype(array, index), emit


@intrinsic
def put(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value`, likewise."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature.args, values))

    return types.void(array, index, array.dtype), emit


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    return Lanes(types.float64), _elementwise(lambda builder, lanes: lanes)


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        for half in (4, 2, 1):
            low, high = (ir.Constant(ir.VectorType(INDEX, half), list(range(i, i + half))) for i in (0, half))
            lanes = builder.fadd(builder.shuffle_vector(lanes, lanes, low), builder.shuffle_vector(lanes, lanes, high))
        return builder.extract_element(lanes, INDEX(0))

    return types.float64(Lanes), _elementwise(emit)


def _if_above(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@intrinsic
def if_above(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, `otherwise` in the rest (those with NaN included)."""
    return Lanes(*_operands(a, b, then, otherwise)), _elementwise(_if_above)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return Lanes(*_operands(a, b)), _elementwise(lambda builder, a, b: _if_above(builder, a, b, a, b))


@intrinsic
def root(typing: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        square_root = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(FLOATS, [FLOATS]), "llvm.sqrt.v8f64"
        )
        return builder.call(square_root, [x])

    return Lanes(Lanes), _elementwise(emit)


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def bits_above(typing: Any, a: Any, b: Any) -> Any:
    """An integer whose bit i says whether a > b in lane i."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(*_operands(a, b)), _elementwise(emit)


def _floats(value: float) -> Any:
    return ir.Constant(FLOATS, [value] * WIDTH)


def _integers(value: int) -> Any:
    return ir.Constant(INTEGERS, [value] * WIDTH)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=IN_ORDER), c, flags=IN_ORDER)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Estrin's scheme, lowest power first: a shorter chain of dependent operations than Horner's."""
    terms = [_floats(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = [terms[i : i + 2] for i in range(0, len(terms), 2)]
        terms = [_multiply_add(builder, pair[1], x, pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
        x = builder.fmul(x, x)
    return terms[0]


def _exp_coefficients() -> list[float]:
    """Degree 10 on |x| < ln(2) / 2: Taylor's series with its higher terms folded in by Chebyshev economisation."""
    tail = Polynomial([0] * 11 + [1 / factorial(n) for n in range(11, 16)])
    folded = tail.convert(kind=Chebyshev, domain=[-0.347, 0.347]).cutdeg(10).convert(kind=Polynomial)
    return [1 / factorial(n) + (float(extra) if n else 0) for n, extra in enumerate(folded.coef)]


def _exp_above(builder: Any, x: Any, cutoff: Any) -> Any:
    rounder = _floats(1.5 * 2**52 + 1023)  # adding it leaves the biased exponent of 2^n in the low bits
    shifted = _multiply_add(builder, x, _floats(1 / log(2)), rounder)
    rest = _multiply_add(builder, builder.fsub(shifted, rounder, flags=IN_ORDER), _floats(-log(2)), x)
    power = builder.bitcast(builder.shl(builder.bitcast(shifted, INTEGERS), _integers(52)), FLOATS)
    series = _polynomial(builder, rest, _exp_coefficients())
    return _if_above(builder, x, cutoff, builder.fmul(series, power), _floats(0.0))


@intrinsic
def exp(typing: Any, x: Any) -> Any:
    """e^x for x below 709, to a relative (4 + |x|) x 2e-16. Exactly 0 for x below -708, -inf and NaN."""
    return Lanes(Lanes), _elementwise(lambda builder, x: _exp_above(builder, x, _floats(-708.0)))


@intrinsic
def exp_above(typing: Any, x: Any, cutoff: Any) -> Any:
    """The same with a cutoff of -708 or higher."""
    return Lanes(Lanes, types.float64), _elementwise(_exp_above)


@intrinsic
def ln(typing: Any, x: Any) -> Any:
    """The natural log of positive, finite, normal x: x = 2^n m with m near 1, and ln m = 2 atanh((m - 1) / (m + 1))."""

    def emit(builder: Any, x: Any) -> Any:
        one, root_half, two_to_52 = 0x3FF0000000000000, 0x3FE6A09E667F3BCD, 0x4330000000000000
        bits = builder.add(builder.bitcast(x, INTEGERS), _integers(one - root_half))
        exponent = builder.bitcast(builder.or_(builder.lshr(bits, _integers(52)), _integers(two_to_52)), FLOATS)
        n = builder.fsub(exponent, _floats(2.0**52 + 1023), flags=IN_ORDER)
        m = builder.bitcast(builder.add(builder.and_(bits, _integers(2**52 - 1)), _integers(root_half)), FLOATS)
        ratio = builder.fdiv(builder.fsub(m, _floats(1.0)), builder.fadd(m, _floats(1.0)))
        series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / (2 * i + 1) for i in range(10)])
        return _multiply_add(builder, n, _floats(log(2)), builder.fmul(ratio, series))

    return Lanes(Lanes), _elementwise(emit)


@helper
def add_square(matrix: Any, corners: Any, sums: Any) -> None:
    """Add the totals of four lanes to rows i0, i1 and columns j0, j1. At an edge an index repeats, and counts once."""
    i0, i1, j0, j1 = corners
    new00, new01 = at(matrix, (i0, j0)) + total(sums[0]), at(matrix, (i0, j1)) + total(sums[1])
    new10, new11 = at(matrix, (i1, j0)) + total(sums[2]), at(matrix, (i1, j1)) + total(sums[3])
    put(matrix, (i0, j0), new00)
    put(matrix, (i0, j1), new01)
    put(matrix, (i1, j0), new10)
    put(matrix, (i1, j1), new11)
