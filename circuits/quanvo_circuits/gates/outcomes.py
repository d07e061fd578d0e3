"""Measured outcomes as integers, in which wire w is bit w, and as one array of bits for each wire."""

from collections.abc import Sequence

import numpy as np

from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.result import MAX_INTEGER_BITS


def from_bits(bits: Sequence[Array] | Array) -> Array:
    """Join each wire's bits into outcomes. Those too wide for int64 are Python's integers."""
    outcomes = np.zeros(bits[0].shape, np.int64)
    for wire, own in enumerate(bits[:MAX_INTEGER_BITS]):
        outcomes |= own.astype(np.int64) << wire
    if len(bits) <= MAX_INTEGER_BITS:
        return outcomes
    return from_bits(bits[MAX_INTEGER_BITS:]).astype(object) << MAX_INTEGER_BITS | outcomes.astype(object)


def to_bits(outcomes: Array, wires: int) -> list[Array]:
    """Split outcomes into each wire's bits."""
    lowest = (outcomes & 2**MAX_INTEGER_BITS - 1).astype(np.int64, copy=False)
    bits = [(lowest >> wire).astype(np.uint8) & 1 for wire in range(min(wires, MAX_INTEGER_BITS))]
    return bits + (to_bits(outcomes >> len(bits), wires - len(bits)) if wires > len(bits) else [])


def to_samples(bits: Sequence[Array]) -> Array:
    """Join bits into a result's samples: integers, or past `MAX_INTEGER_BITS` little-endian bytes."""
    if len(bits) <= MAX_INTEGER_BITS:
        return from_bits(bits)
    return np.packbits(np.stack(bits, axis=-1), axis=-1, bitorder="little")


def sample_bits(samples: Array, count: int) -> list[Array]:
    """Split a result's samples into their `count` bits."""
    if count <= MAX_INTEGER_BITS:
        return to_bits(samples, count)
    return [samples[..., bit // 8].astype(np.uint8) >> bit % 8 & 1 for bit in range(count)]
