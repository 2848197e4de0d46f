"""A Numba type for the 32 floats of one tile, so that kernels read like shaders and always compile to SIMD.

LLVM splits the vector into whatever registers the machine has. Its loop vectoriser, left to itself, gives up on
loops this short.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 32
GROUP = 8
"""How many sums `add_totals` takes at once."""
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
Lanes = Any


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _operation(emit: Callable[..., Any], result: types.Type, *kinds: types.Type) -> tuple[Any, Callable[..., Any]]:
    """An intrinsic's signature and code, with scalar arguments spread over all lanes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        def spread(value: Any, kind: types.Type) -> Any:
            if kind == _lanes:
                return value
            first = builder.insert_element(_FLOATS(None), context.cast(builder, value, kind, types.float32), _int(0))
            return builder.shuffle_vector(first, first, _INTS(None))

        return emit(builder, *map(spread, values, kinds))

    return result(*kinds), generate


def _int(value: int) -> ir.Constant:
    return ir.IntType(32)(value)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    rows = context.make_array(signature.args[0])(context, builder, values[0])
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(rows.data, _FLOATS.as_pointer()), [row])


@intrinsic
def load(typing: Any, rows: Any, row: Any) -> Lanes:
    """Row `row` of a contiguous float32 array whose last axis has LANES entries, counting all other axes as one."""
    return _lanes(rows, row), lambda c, builder, s, values: builder.load(_address(c, builder, s, values), align=4)


@intrinsic
def store(typing: Any, rows: Any, row: Any, value: Lanes) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(rows, row, value), generate


@intrinsic
def fill(typing: Any, value: Any) -> Lanes:
    return _operation(lambda builder, spread: spread, _lanes, value)


@intrinsic
def if_less(typing: Any, a: Lanes, b: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _operation(emit, _lanes, a, b, then, otherwise)


@intrinsic
def total(typing: Any, value: Lanes) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _FLOATS])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(reduce, [ir.FloatType()(-0.0), value], fastmath=("fast",))

    return _operation(emit, types.float32, value)


@intrinsic
def add_totals(typing: Any, table: Any, row: Any, column: Any, values: Any) -> Any:
    """Adds the totals of GROUP values to as many entries of a contiguous float32 table, from `column` on.

    Summed together, they take a third of the shuffles that they would apart.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def fold(first: Any, second: Any, run: int) -> Any:
            """Both vectors end to end, with each run of `run` lanes added up to one of half the length."""
            lanes = range(first.type.count * (1 if second is None else 2))
            low = [lane for lane in lanes if lane % run < run // 2]
            picks = (ir.VectorType(ir.IntType(32), len(low))([lane + k for lane in low]) for k in (0, run // 2))
            halves = (builder.shuffle_vector(first, first if second is None else second, pick) for pick in picks)
            return builder.fadd(*halves, flags=("fast",))

        vectors, run = cgutils.unpack_tuple(builder, arguments[3]), LANES
        while run > 1:
            # Pairs are joined only once each fits a register.
            joins = len(vectors) > 1 and vectors[0].type.count <= 16
            firsts, seconds = (vectors[::2], vectors[1::2]) if joins else (vectors, [None] * len(vectors))
            vectors = [fold(first, second, run) for first, second in zip(firsts, seconds, strict=True)]
            run //= 2
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        indices = [context.cast(builder, arguments[k], signature.args[k], types.intp) for k in (1, 2)]
        entry = cgutils.get_item_pointer(context, builder, signature.args[0], array, indices)
        address = builder.bitcast(entry, vectors[0].type.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=4), vectors[0]), address, align=4)

    return types.void(table, row, column, values), generate


@intrinsic
def _truncate(typing: Any, x: Lanes) -> Lanes:
    return _operation(lambda builder, x: builder.sitofp(builder.fptosi(x, _INTS), _FLOATS), _lanes, x)


@intrinsic
def _two_to_the(typing: Any, whole: Lanes) -> Lanes:
    """Written straight into a float's exponent bits."""

    def emit(builder: Any, whole: Any) -> Any:
        biased = builder.add(builder.fptosi(whole, _INTS), _INTS([127] * LANES))
        return builder.bitcast(builder.shl(biased, _INTS([23] * LANES)), _FLOATS)

    return _operation(emit, _lanes, whole)


def _define(function: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Lanes:
        return _operation(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("fast",)), _lanes, a, b)

    overload(function)(lambda a, b: (lambda a, b: apply(a, b)) if _lanes in (a, b) else None)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)

_POWER = np.polynomial.Chebyshev.interpolate(np.exp2, 5, [-1, 0]).convert(kind=np.polynomial.Polynomial).coef


@numba.njit(forceinline=True)
def decay(x: Lanes) -> Lanes:
    """exp(−x) for x ≥ 0, to float32's precision."""
    exponent = if_less(x, 60, x, 60) * -np.log2(np.e)
    whole = _truncate(exponent)
    f = exponent - whole
    series = _POWER[0] + f * (_POWER[1] + f * (_POWER[2] + f * (_POWER[3] + f * (_POWER[4] + f * _POWER[5]))))
    return series * _two_to_the(whole)
