"""Takes Qiskit's gates apart by their own definitions, in which every angle is affine in the parameters."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from qiskit.circuit import Instruction, Parameter, ParameterExpression, QuantumCircuit

Placed: TypeAlias = tuple[Instruction, tuple[int, ...]]  # an operation and its qubits


def operations(circuit: QuantumCircuit, qubits: tuple[int, ...] = ()) -> Iterator[Placed]:
    """List a circuit's operations, on `qubits` if those are given in place of its own."""
    place = dict(zip(circuit.qubits, qubits or range(circuit.num_qubits), strict=True))
    for step in circuit:
        if step.qubits and not step.is_directive():
            yield step.operation, tuple(place[qubit] for qubit in step.qubits)


def expand(
    gate: Instruction, qubits: tuple[int, ...], keep: Callable[[Instruction], bool]
) -> Iterator[Placed]:
    """Replace a gate by its definition, again and again, until `keep` accepts every part."""
    if keep(gate):
        yield gate, qubits
    else:
        for part, own in operations(gate.definition, qubits):
            yield from expand(part, own, keep)


def affine(angle: ParameterExpression | float) -> tuple[float, dict[Parameter, float]]:
    """Split an angle into its constant term and the factor of each parameter."""
    if isinstance(angle, Parameter):
        return 0.0, {angle: 1.0}
    if not isinstance(angle, ParameterExpression):
        return float(angle), {}
    factors = {parameter: float(angle.gradient(parameter)) for parameter in angle.parameters}
    return float(angle.bind_all(dict.fromkeys(factors, 0.0))), factors
