"""A noisy circuit as Pauli transfer matrices: the linear maps of the state's Pauli coefficients.

A Pauli string is a number in base 4, with I, X, Y, Z as 0 to 3 and the first qubit as the lowest digit.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from qiskit.circuit import Instruction
from qiskit.quantum_info import SuperOp, pauli_basis
from qiskit_aer.noise import QuantumError

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.devices.transpiling import Compiled
from quanvo_circuits.gates.decomposing import operations
from quanvo_circuits.simulators.fast.steps import Channel, Fixed, Rotation, X, Y, Z, steps

_ROUNDING = 1e-14  # what floats leave of a zero such as cos(π/2)

# |0⟩ arises from the identity, so a qubit adds no term before its first gate.
_PREPARATION = np.array([[1.0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 0], [1, 0, 0, 0]])
# The chances of 0 and 1 take the places of I and Z.
_MEASUREMENT = np.array([[0.5, 0, 0, 0.5], [0, 0, 0, 0], [0, 0, 0, 0], [0.5, 0, 0, -0.5]])


class Block(NamedTuple):
    """Fixed gates with their noise, or one rotation.

    A rotation's matrix leaves out cos and sin. In a row with two entries, cos multiplies the diagonal one.
    """

    qubits: tuple[int, ...]
    matrix: Array
    rotation: Rotation | None = None


def transfer_blocks(compiled: Compiled, distribution: bool) -> list[Block]:
    """List the blocks from the empty Pauli string to the final state, or to the chances of its outcomes."""
    qubits = compiled.circuit.num_qubits
    blocks = [Block((qubit,), _PREPARATION) for qubit in range(qubits)]
    blocks += map(_block, steps(compiled))
    blocks += [Block((qubit,), _MEASUREMENT) for qubit in compiled.measured if distribution]
    return _narrowest_order(_fused(blocks))


def _block(step: Rotation | Fixed | Channel) -> Block:
    if isinstance(step, Rotation):
        return Block((step.qubit,), _rotation_matrix(step.axis), step)
    if isinstance(step, Channel):
        return Block(step.qubits, _from_error(step.error))
    return Block(step.qubits, _from_operation(step.gate))


@cache
def _rotation_matrix(axis: int) -> Array:
    first, second = {X: (Y, Z), Y: (Z, X), Z: (X, Y)}[axis]
    matrix = np.eye(4)
    matrix[second, first], matrix[first, second] = 1, -1
    return matrix


@partial(cached, key=lambda error: error.id)
def _from_error(error: QuantumError) -> Array:
    """Convert one of Aer's errors to a Pauli transfer matrix.

    Qiskit's own conversion takes 20 times as long, since it converts the operations anew in every branch.
    """
    qubits, total = tuple(range(error.num_qubits)), np.zeros((4**error.num_qubits,) * 2)
    for branch, chance in zip(error.circuits, error.probabilities, strict=True):
        matrix = chance * np.eye(len(total))
        for operation, own in operations(branch, qubits):
            matrix = _widened(Block(own, _from_operation(operation)), qubits) @ matrix
        total += matrix
    return _cleaned(total)


def _identity_of(operation: Instruction) -> tuple[str | int | bytes, ...]:
    values = (v if isinstance(v, str) else np.asarray(v, complex).tobytes() for v in operation.params)
    return operation.name, operation.num_qubits, *values


@partial(cached, key=_identity_of)
def _from_operation(operation: Instruction) -> Array:
    basis = _basis(operation.num_qubits)
    return _cleaned((basis.conj() @ SuperOp(operation).data @ basis.T).real)


@cache
def _basis(qubits: int) -> Array:
    """Orthonormal Pauli matrices, each flattened by columns into a row."""
    paulis = pauli_basis(qubits).to_matrix(array=True)
    return paulis.swapaxes(1, 2).reshape(4**qubits, -1) / 2 ** (qubits / 2)


def _cleaned(matrix: Array) -> Array:
    return np.where(np.abs(matrix) < _ROUNDING, 0.0, matrix)


def _fused(blocks: list[Block]) -> list[Block]:
    """Multiply neighbouring fixed blocks, where one holds the other's qubits and the product is no denser."""
    kept: dict[int, Block] = {}
    last: dict[int, int] = {}
    for position, block in enumerate(blocks):
        for before in sorted({last[qubit] for qubit in block.qubits if qubit in last}):
            earlier = kept[before]
            shared = {qubit for qubit in block.qubits if last.get(qubit) == before}
            if shared == set(earlier.qubits) and (product := _product(block, earlier, block.qubits)):
                block = product
                del kept[before]
            elif shared == set(block.qubits) and (product := _product(block, earlier, earlier.qubits)):
                kept[before] = product
                break
        else:
            kept[position] = block
            last |= dict.fromkeys(block.qubits, position)
    return list(kept.values())


def _product(later: Block, earlier: Block, qubits: tuple[int, ...]) -> Block | None:
    if later.rotation or earlier.rotation:
        return None
    matrix = _cleaned(_widened(later, qubits) @ _widened(earlier, qubits))
    return Block(qubits, matrix) if _cost(matrix) <= _cost(later.matrix) + _cost(earlier.matrix) else None


def _cost(matrix: Array) -> float:
    """Count a matrix's additions for each term. A row with one entry only scales its term, for free."""
    return (np.count_nonzero(matrix) - np.count_nonzero(matrix.any(axis=1))) / len(matrix)


def _widened(block: Block, qubits: tuple[int, ...]) -> Array:
    if block.qubits == qubits:
        return block.matrix
    own, same_elsewhere = _embedding(tuple(map(qubits.index, block.qubits)), len(qubits))
    return block.matrix[own[:, None], own] * same_elsewhere


@cache
def _embedding(places: tuple[int, ...], width: int) -> tuple[Array, Array]:
    own, rest = split(np.arange(4**width), places)
    return own, rest[:, None] == rest


def split(strings: Array, qubits: tuple[int, ...]) -> tuple[Array, Array]:
    """Split each string into its part on these qubits, as a block's row, and the rest."""
    own = sum((strings >> 2 * qubit & 3) << 2 * place for place, qubit in enumerate(qubits))
    return np.asarray(own, np.uint8), strings & ~sum(3 << 2 * qubit for qubit in qubits)


def _narrowest_order(blocks: list[Block]) -> list[Block]:
    """Few qubits at work at a time: from the end, always finish the qubit with the fewest blocks to go."""
    followers: dict[int, int] = {}  # a bit for each block that is, or must follow, the qubit's first
    for position in reversed(range(len(blocks))):
        bits = 1 << position
        for qubit in blocks[position].qubits:
            bits |= followers.get(qubit, 0)
        followers |= dict.fromkeys(blocks[position].qubits, bits)
    groups, order = list(followers.values()), []
    while groups:
        group = min(groups, key=int.bit_count)
        order += [place for place, bit in enumerate(f"{group:b}"[::-1]) if bit == "1"][::-1]
        groups = [rest for other in groups if (rest := other & ~group)]
    return [blocks[position] for position in reversed(order)]
