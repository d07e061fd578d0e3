"""Elementary functions of lanes, good to a few units in the last place. LLVM's own work lane by lane."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from quanvo_circuits.jit import cgutils
from quanvo_circuits.simulators.fast.simd.lanes import LanesType, call_llvm

# The first parts of π have so few bits that their multiples are exact, for angles up to the limit.
_PI_PARTS = 3.140625, 0.0009675025939941406, 1.5099579909783765e-07
_ANGLE_LIMIT = 8192


class _Arithmetic:
    def __init__(self, builder: Any, lanes: LanesType) -> None:
        self.builder, self.vector = builder, lanes.vector
        self.single = lanes.dtype.bitwidth == 32
        self.mantissa = 23 if self.single else 52
        self.integers = ir.VectorType(ir.IntType(lanes.dtype.bitwidth), lanes.count)

    def constant(self, value: float) -> Any:
        return self.vector([float(value)] * self.vector.count)

    def fma(self, first: Any, second: Any, third: Any) -> Any:
        return call_llvm(self.builder, "fmuladd", self.vector, first, second, third)

    def polynomial(self, x: Any, coefficients: Sequence[float]) -> Any:
        value = self.constant(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            value = self.fma(value, x, self.constant(coefficient))
        return value

    def rounded(self, x: Any, shift: int) -> tuple[Any, Any]:
        """The nearest whole number, and its bits moved left by `shift`."""
        large = self.constant(1.5 * 2**self.mantissa)
        moved = self.builder.fadd(x, large)
        bits = self.builder.bitcast(moved, self.integers)
        return self.builder.fsub(moved, large), self.builder.shl(
            bits, self.integers([shift] * self.vector.count)
        )

    def add_bits(self, x: Any, bits: Any) -> Any:
        return self.builder.bitcast(
            self.builder.add(self.builder.bitcast(x, self.integers), bits), self.vector
        )


def _power_series(degree: int) -> list[float]:
    """2**x on [−½, ½]."""
    fitted = np.polynomial.Chebyshev.interpolate(np.exp2, degree, domain=(-0.5, 0.5))
    return list(fitted.convert(kind=np.polynomial.Polynomial).coef)


@intrinsic
def exp2(_: Any, lanes: Any) -> Any:
    """Compute 2**x for x ≤ 0. It is 0 where its square would be subnormal, since those numbers are slow."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, on = values[0], _Arithmetic(builder, lanes)
        whole, exponent = on.rounded(x, on.mantissa)
        series = _power_series(5) if on.single else [math.log(2) ** k / math.factorial(k) for k in range(13)]
        power = builder.fmul(
            on.polynomial(builder.fsub(x, whole), series), on.add_bits(on.constant(1), exponent)
        )
        tiny = builder.fcmp_ordered("<", x, on.constant(-60 if on.single else -500))
        return builder.select(tiny, on.constant(0), power)

    return lanes(lanes), generate


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    return lanes(lanes), lambda context, builder, _, values: call_llvm(builder, "sqrt", lanes.vector, *values)


def _wave(name: str, parity: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, lanes = values[0], signature.return_type
        on = _Arithmetic(builder, lanes)
        multiple, sign = on.rounded(builder.fmul(x, on.constant(1 / math.pi)), lanes.dtype.bitwidth - 1)
        rest = x
        for part in _PI_PARTS:
            rest = on.fma(multiple, on.constant(-part), rest)
        series = [(-1) ** k / math.factorial(2 * k + parity) for k in range(7 if on.single else 11)]
        value = on.polynomial(builder.fmul(rest, rest), series)
        value = on.add_bits(builder.fmul(value, rest) if parity else value, sign)
        result = cgutils.alloca_once_value(builder, value)
        far = builder.fcmp_ordered(">", call_llvm(builder, "fabs", on.vector, x), on.constant(_ANGLE_LIMIT))
        with builder.if_then(call_llvm(builder, "vector.reduce.or", ir.IntType(1), far), likely=False):
            builder.store(x, result)
            numbers = builder.bitcast(result, on.vector.element.as_pointer())
            with cgutils.for_range(builder, context.get_constant(types.intp, lanes.count)) as loop:
                place = builder.gep(numbers, [loop.index])
                builder.store(call_llvm(builder, name, on.vector.element, builder.load(place)), place)
        return builder.load(result)

    @intrinsic
    def wave(_: Any, lanes: Any) -> Any:
        return lanes(lanes), generate

    return wave


cos: Callable[..., Any] = _wave("cos", 0)
sin: Callable[..., Any] = _wave("sin", 1)
