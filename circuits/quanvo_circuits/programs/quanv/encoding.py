"""Amplitude encoding as one parameterised circuit: a tree of uniformly controlled RY rotations."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.devices import Device
from quanvo_circuits.gates.circuit import Gate
from quanvo_circuits.programs.quanv.tree import tree_angles, tree_pullback


class Encoding:
    """Prepares sqrt(softmax(patch / temperature)), with wire 0 as the most significant bit.

    Each level of the tree adds one bit to the state. Between its RY gates, CX gates walk the target through
    every parity of the earlier bits, so the gates' angles are a Walsh transform of the tree's. No walk
    returns: whatever the CX gates leave behind only permutes the amplitudes, and the patch is permuted to
    match. The shift rule holds for the gates' angles, not for the tree's.

    With `arms`, gates join only neighbours in a star with that many arms: 3 for heavy-hex, 2 for a line.
    """

    def __init__(self, wires: int, arms: int | None = None) -> None:
        self.wires = wires
        self.slots = 2**wires - 1
        self.gates = tuple(_star_gates(wires, arms) if arms else _plain_gates(wires))

        holds, parities = [0] * wires, []  # masks over the tree's bits; the first level's is the highest
        for gate in self.gates:
            if gate.name == "cx":
                holds[gate.wires[1]] ^= holds[gate.wires[0]]
            else:
                later = wires - (gate.slots[0] + 1).bit_length()
                holds[gate.wires[0]] |= 1 << later
                parities.append(holds[gate.wires[0]] >> later + 1)
        self._walks = [np.array(parities[2**level - 1 : 2 ** (level + 1) - 1]) for level in range(wires)]
        bits = np.bitwise_count(np.arange(2**wires)[:, None] & holds) & 1
        self.leaves = np.argsort(bits @ (1 << np.arange(wires)[::-1]))  # the tree's leaf for each amplitude

    def _tree(self, patches: Array, temperature: float) -> list[Array]:
        leaves = np.full((len(patches), 2**self.wires), -np.inf)
        leaves[:, self.leaves[: patches.shape[1]]] = patches
        return tree_angles(leaves, temperature, self.wires)

    def angles(self, patches: Array, temperature: float) -> Array:
        """Compute the gates' angles, with shape (patches, slots)."""
        return self.gate_angles(self._tree(patches, temperature))

    def pullback(self, patches: Array, temperature: float, d_angles: Array) -> Array:
        """Pull (patches, cotangents, slots) back to (patches, cotangents, patch length)."""
        d_leaves = tree_pullback(self._tree(patches, temperature), self.to_levels(d_angles), temperature)
        return d_leaves[..., self.leaves[: patches.shape[1]]]

    def gate_angles(self, levels: Sequence[Array]) -> Array:
        """Turn the angles of each of the tree's levels into those of the gates."""
        return np.hstack([_walsh(angles)[:, walk] for angles, walk in zip(levels, self._walks, strict=True)])

    def to_levels(self, d_angles: Array) -> list[Array]:
        """Pull the gradient of the gates' angles back to those of the tree's levels."""
        return [_walsh(d_angles[..., len(walk) - 1 + np.argsort(walk)]) for walk in self._walks]


def _level(target: int, paths: Sequence[Sequence[int]]) -> Iterator[Gate]:
    """Yield the gates of one level of the tree: an RY for each value of its controls, in Gray-code order.

    Each path leads from a control to the target's neighbour. The first is used most.
    """
    for step in range(2 ** len(paths)):
        if step:
            path = paths[(step & -step).bit_length() - 1]
            fetch = [Gate("cx", pair) for pair in pairwise(path)]
            yield from (*fetch, Gate("cx", (path[-1], target)), *reversed(fetch))
        yield Gate("ry", (target,), (2 ** len(paths) - 1 + step,))


def _plain_gates(wires: int) -> Iterator[Gate]:
    for wire in range(wires):
        yield from _level(wire, [[control] for control in reversed(range(wire))])


def _star_gates(wires: int, arms: int) -> Iterator[Gate]:
    """The last wire is the centre, and wire w is on arm w % arms. Each later level rotates the centre.

    Copying the centre's bit outward, along one arm, frees it for the next level: it need not be back in |0⟩.
    """
    centre = wires - 1
    paths = [range(wire, -1, -arms) for wire in range(centre)]
    yield from _level(0, [])
    for level in range(1, wires):
        if level > 1:
            yield from (Gate("cx", (inner, outer)) for outer, inner in pairwise([*paths[level - 1], centre]))
        yield from _level(centre, paths[:level])


def encoding_for(wires: int, device: Device | None = None, region: tuple[int, ...] | None = None) -> Encoding:
    """Choose the encoding whose gates suit the couplers of a device, or of one region of it."""
    return _encoding(wires, _arms(device, region) if device else None)


_encoding = cached(Encoding)


@cached
def _arms(device: Device, region: tuple[int, ...] | None) -> int:
    """The most neighbours that a qubit has."""
    inside = (edge for edge in device.couplers if region is None or {*edge} <= {*region})
    return max(2, *Counter(qubit for edge in inside for qubit in edge).values(), 0)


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
