"""The gates of a `PauliEvolutionGate`, which Qiskit by default cuts down to one Trotter step."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import AnnotatedOperation, Gate, Operation
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import PauliList, SparsePauliOp
from qiskit.synthesis import LieTrotter

from quanvo.interop.observables import pauli_sum
from quanvo_circuits.contract.errors import InvalidRequest

MAX_EXACT_QUBITS = 6  # a unitary on more takes more gates than a circuit may have


def evolution_circuit(gate: PauliEvolutionGate) -> QuantumCircuit:
    """Build exp(−i·time·operator) exactly, or by the product formula if the gate was given one."""
    parts = gate.operator if isinstance(gate.operator, list) else [gate.operator]
    by_default = isinstance(gate.synthesis, LieTrotter) and gate.synthesis.reps == 1
    if not by_default or sum(map(len, parts)) == 1:
        return gate.definition
    operator = SparsePauliOp.from_list(
        [term for part in parts for term in pauli_sum(part, "circuit").items()]
    )
    paulis = operator.paulis
    if all(paulis.commutes(pauli).all() for pauli in paulis):
        return gate.definition

    qubits = np.flatnonzero((paulis.x | paulis.z).any(axis=0)).tolist()
    if len(qubits) > MAX_EXACT_QUBITS:
        problem = (
            f"the terms of a PauliEvolutionGate on {len(qubits)} qubits do not commute, "
            f"and it runs exactly on at most {MAX_EXACT_QUBITS}"
        )
        remedy = (
            "Ask for a product formula: give the gate synthesis=SuzukiTrotter(reps=…), "
            "or for a single Trotter step append `gate.definition` in its place."
        )
        raise InvalidRequest("circuit", problem, remedy)
    narrow = PauliList.from_symplectic(paulis.z[:, qubits], paulis.x[:, qubits])
    matrix = SparsePauliOp(narrow, operator.coeffs).to_matrix()
    energies, basis = np.linalg.eigh(matrix)
    # In its eigenbasis the operator is a sum of Z products, which commute. So the time may be a parameter.
    diagonal = SparsePauliOp.from_operator(np.diag(energies), atol=0, rtol=0)
    circuit = QuantumCircuit(gate.num_qubits)
    circuit.unitary(basis.conj().T, qubits)
    circuit.compose(PauliEvolutionGate(diagonal, gate.time).definition, qubits, inplace=True)
    circuit.unitary(basis, qubits)
    return circuit


def with_exact_evolutions(operation: Operation) -> Operation:
    """Put `evolution_circuit` in place of each evolution inside an operation that Qiskit will synthesise."""
    if isinstance(operation, PauliEvolutionGate):
        return evolution_circuit(operation).to_gate()
    if isinstance(operation, AnnotatedOperation):
        return AnnotatedOperation(with_exact_evolutions(operation.base_op), operation.modifiers)
    if type(operation) is not Gate or operation.definition is None:
        return operation
    circuit = operation.definition.copy_empty_like()
    for step in operation.definition:
        circuit.append(with_exact_evolutions(step.operation), step.qubits)
    return circuit.to_gate()
