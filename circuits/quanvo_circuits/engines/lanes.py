"""Eight bindings side by side in one SIMD value, for numba kernels.

An array of lanes has `LANES` floats on its last axis, and `load` and `store` count in whole lanes over the
flattened array. LLVM splits a value that is wider than the processor's registers.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from quanvo_circuits.arrays import Array
from quanvo_circuits.engines.jit import kernel

LANES = 8
Lanes: TypeAlias = Any

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_TURN, _TURN_REST = 2 * math.pi, 2.4492935982947064e-16  # their sum is 2π to twice the precision
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(10, -1, -1))


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [values[1]])


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    return _lanes(array, types.intp), lambda context, builder, *rest: builder.load(
        _address(context, builder, *rest), align=8
    )


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`value` is lanes, or one float for all of them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(_spread(builder, values[2]), _address(context, builder, signature, values), align=8)

    return types.void(array, types.intp, value), generate


@intrinsic
def spread(_: Any, value: Any) -> Any:
    return _lanes(types.float64), lambda context, builder, signature, values: _spread(builder, values[0])


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _lanes(left, right), lambda context, builder, signature, values: getattr(builder, instruction)(
            *(_spread(builder, value) for value in values), flags=["contract"]
        )

    def select(left: Any, right: Any) -> Any:
        if _lanes in (left, right) and {left, right} <= {_lanes, types.float64}:
            return lambda left, right: apply(left, right)
        return None

    for function in operators:
        overload(function, strict=False)(select)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)


@kernel
def zeros(count: int) -> Array:
    """Shape (count, LANES), aligned so that no value straddles two cache lines."""
    memory = np.zeros((count + 1) * LANES)
    skip = np.intp(-np.intp(memory.ctypes.data) // 8 % LANES)
    return memory[skip : skip + count * LANES].reshape(count, LANES)


@kernel
def half_angle(angle: Lanes) -> tuple[Lanes, Lanes]:
    """cos and sin of half the angle, up to a common sign. Exact to rounding for angles of some turns."""
    whole = angle * (1 / _TURN) + 1.5 * 2.0**52 - 1.5 * 2.0**52  # rounds to the nearest integer
    half = (angle - whole * _TURN - whole * _TURN_REST) * 0.5
    square, cosine, sine = half * half, spread(0.0), spread(0.0)
    for term in range(len(_SINE)):
        cosine, sine = cosine * square + _COSINE[term], sine * square + _SINE[term]
    return cosine, sine * half
