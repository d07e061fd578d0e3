"""Arithmetic on the bits of an index, for kernels."""

from typing import Any

from numba.extending import intrinsic

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.jit import inner
from quanvo_circuits.simulators.fast.simd.lanes import load, store


@intrinsic
def parity(_: Any, number: Any) -> Any:
    """Give 1 if an odd number of bits is set, else 0."""
    return number(number), lambda context, builder, signature, values: builder.and_(
        builder.ctpop(values[0]), values[0].type(1)
    )


@inner
def lower_of_pair(pair: int, bit: int) -> int:
    """Count the pairs of indices that differ only in `bit`: this pair's index without it."""
    return pair + (pair & -bit)


@inner
def walsh(values: Array, size: int) -> None:
    """Apply the Walsh transform, without its scaling, to the first `size` lanes of `values`."""
    bit = 1
    while bit < size:
        for pair in range(size >> 1):
            low = lower_of_pair(pair, bit)
            left, right = load(values, low), load(values, low + bit)
            store(values, low, left + right)
            store(values, low + bit, left - right)
        bit <<= 1
