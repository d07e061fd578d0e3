"""A compiled circuit as the three kinds of step that the engines know."""

from collections.abc import Iterator
from typing import NamedTuple

from qiskit.circuit import Instruction, Parameter, ParameterExpression, QuantumCircuit
from qiskit.circuit.library import RXGate, RYGate, RZGate
from qiskit_aer.noise import QuantumError

from quanvo_circuits.devices.transpiling import Compiled

X, Y, Z = 1, 2, 3

_ROTATIONS = {X: RXGate, Y: RYGate, Z: RZGate}
# Each gate's (axis, which of its angles), in the order in which they act.
_TURNS = {"rx": [(X, 0)], "ry": [(Y, 0)], "rz": [(Z, 0)], "p": [(Z, 0)], "u": [(Z, 2), (Y, 0), (Z, 1)]}


class Turn(NamedTuple):
    """A rotation of one qubit by `scale · binding[slot]`."""

    qubit: int
    axis: int
    slot: int
    scale: float


class Fixed(NamedTuple):
    gate: Instruction
    qubits: tuple[int, ...]


class Channel(NamedTuple):
    error: QuantumError
    qubits: tuple[int, ...]


def steps(compiled: Compiled) -> Iterator[Turn | Fixed | Channel]:
    circuit = compiled.circuit
    for gate, qubits in operations(circuit, tuple(range(circuit.num_qubits))):
        yield from _lowered(gate, qubits)
        if (error := compiled.errors.get((gate.name, qubits))) is not None:
            yield Channel(error, qubits)


def parts(gate: Instruction, qubits: tuple[int, ...]) -> Iterator[Turn | Fixed]:
    """The steps of Qiskit's definition of a gate."""
    for part, own in operations(gate.definition, qubits):
        yield from _lowered(part, own)


def operations(
    circuit: QuantumCircuit, qubits: tuple[int, ...]
) -> Iterator[tuple[Instruction, tuple[int, ...]]]:
    """Each of a circuit's operations, where its qubits stand for these."""
    place = dict(zip(circuit.qubits, qubits, strict=True))
    for step in circuit:
        if step.qubits and not step.is_directive():
            yield step.operation, tuple(place[qubit] for qubit in step.qubits)


def _lowered(gate: Instruction, qubits: tuple[int, ...]) -> Iterator[Turn | Fixed]:
    if not gate.is_parameterized():
        yield Fixed(gate, qubits)
    elif gate.name not in _TURNS:
        yield from parts(gate, qubits)
    else:
        for axis, position in _TURNS[gate.name]:
            offset, scales = _affine(gate.params[position])
            if offset:
                yield Fixed(_ROTATIONS[axis](offset), qubits)
            yield from (Turn(qubits[0], axis, slot, scale) for slot, scale in scales)


def _affine(angle: ParameterExpression | float) -> tuple[float, list[tuple[int, float]]]:
    """The constant term, and each slot's coefficient."""
    if isinstance(angle, Parameter):
        return 0.0, [(angle.index, 1.0)]
    if not isinstance(angle, ParameterExpression):
        return float(angle), []
    scales = sorted((slot.index, float(angle.gradient(slot))) for slot in angle.parameters)
    return float(angle.bind(dict.fromkeys(angle.parameters, 0.0))), scales
