"""Amplitude encoding as one parameterised circuit: a tree of uniformly controlled RY rotations."""

from functools import cache

import numpy as np

from quanvo_circuits.arrays import Array
from quanvo_circuits.circuit import Gate
from quanvo_circuits.options import BackendOptions
from quanvo_circuits.programs.tree import tree_angles, tree_pullback


class Encoding:
    """Prepares sqrt(softmax(patch / temperature)), with wire 0 as the most significant bit.

    Between a wire's RY gates, CX gates walk through every parity of the wires before it in Gray-code
    order, so the gates' angles are a Walsh transform of the tree's. The walk does not return: where it
    ends on an odd parity the wire is left flipped, and the angle π − α makes up for that.
    The shift rule holds for the gates' angles, not for the tree's.
    """

    def __init__(self, wires: int) -> None:
        self.wires = wires
        self.slots = 2**wires - 1
        self._parities = [steps ^ steps >> 1 for steps in map(np.arange, 2 ** np.arange(wires))]
        self._flipped = [
            np.bitwise_count(np.arange(len(walk)) & walk[-1]) % 2 == 1 for walk in self._parities
        ]
        gates = []
        for wire in range(wires):
            for step in range(2**wire):
                if step:
                    gates.append(Gate("cx", (wire - (step & -step).bit_length(), wire)))
                gates.append(Gate("ry", (wire,), (2**wire - 1 + step,)))
        self.gates = tuple(gates)

    def angles(self, patches: Array, temperature: float) -> Array:
        """Shape (patches, slots)."""
        levels = zip(
            tree_angles(patches, temperature, self.wires), self._flipped, self._parities, strict=True
        )
        return np.hstack(
            [_walsh(np.where(flipped, np.pi - angles, angles))[:, walk] for angles, flipped, walk in levels]
        )

    def pullback(self, patches: Array, temperature: float, d_angles: Array) -> Array:
        """Pull (patches, cotangents, slots) back to (patches, cotangents, patch length)."""
        d_levels = []
        for walk, flipped in zip(self._parities, self._flipped, strict=True):
            d_gates = d_angles[..., len(walk) - 1 : 2 * len(walk) - 1]
            d_levels.append(_walsh(d_gates[..., np.argsort(walk)]) * np.where(flipped, -1, 1))
        levels = tree_angles(patches, temperature, self.wires)
        return tree_pullback(levels, d_levels, temperature, patches.shape[1])


def encoding_for(wires: int, options: BackendOptions) -> Encoding:
    return _encoding(wires)


_encoding = cache(Encoding)


@cache
def _hadamard(size: int) -> Array:
    index = np.arange(size)
    return np.where(np.bitwise_count(index[:, None] & index) & 1, -1.0, 1.0) / size


def _walsh(values: Array) -> Array:
    """The averaging Walsh transform of the last axis, in two factors so that no matrix grows large."""
    size = values.shape[-1]
    inner = min(size, 256)
    transformed = values.reshape(-1, inner) @ _hadamard(inner)
    if size > inner:
        transformed = _hadamard(size // inner) @ transformed.reshape(-1, size // inner, inner)
    return transformed.reshape(values.shape)
