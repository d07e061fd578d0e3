"""A compiled circuit as the three kinds of step that the engines know."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from qiskit.circuit import Instruction
from qiskit.circuit.library import RXGate, RYGate, RZGate
from qiskit_aer.noise import QuantumError

from quanvo_circuits.devices.transpiling import Compiled
from quanvo_circuits.gates.decomposing import affine, expand, operations

X, Y, Z = 1, 2, 3

_GATES = {X: RXGate, Y: RYGate, Z: RZGate}
# Each gate's (axis, which of its angles), in the order in which they act.
_AXES = {"rx": [(X, 0)], "ry": [(Y, 0)], "rz": [(Z, 0)], "p": [(Z, 0)], "u": [(Z, 2), (Y, 0), (Z, 1)]}


class Rotation(NamedTuple):
    """A rotation of one qubit by `scale · binding[slot]`."""

    qubit: int
    axis: int
    slot: int
    scale: float


class Fixed(NamedTuple):
    """A gate that takes no angle from a binding."""

    gate: Instruction
    qubits: tuple[int, ...]


class Channel(NamedTuple):
    """The noise that follows a gate."""

    error: QuantumError
    qubits: tuple[int, ...]


Step: TypeAlias = Rotation | Fixed | Channel


def steps(compiled: Compiled, *, only_cx_cz: bool = False) -> Iterator[Step]:
    """List the circuit's steps in order. With `only_cx_cz`, no other gate acts on several qubits."""

    def is_step(gate: Instruction) -> bool:
        if gate.is_parameterized():
            return gate.name in _AXES
        return not only_cx_cz or gate.num_qubits == 1 or gate.name in ("cx", "cz")

    for gate, qubits in operations(compiled.circuit):
        for part, own in expand(gate, qubits, is_step):
            yield from _rotations(part, own[0]) if part.is_parameterized() else [Fixed(part, own)]
        if (error := compiled.errors.get((gate.name, qubits))) is not None:
            yield Channel(error, qubits)


def _rotations(gate: Instruction, qubit: int) -> Iterator[Rotation | Fixed]:
    for axis, position in _AXES[gate.name]:
        offset, factors = affine(gate.params[position])
        if offset:
            yield Fixed(_GATES[axis](offset), (qubit,))
        yield from sorted(Rotation(qubit, axis, angle.index, factor) for angle, factor in factors.items())
