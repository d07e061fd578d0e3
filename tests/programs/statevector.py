"""Random circuits, and what Qiskit's `Statevector` says of them."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, ParameterVector
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import SparsePauliOp, Statevector

STANDARD = {
    name: gate
    for name, gate in get_standard_gate_name_mapping().items()
    if isinstance(gate, Gate) and gate.num_qubits
}


def random_angle(rng, parameters):
    a, b = (parameters[at] for at in rng.integers(len(parameters), size=2))
    forms = [
        a,
        a,
        b,
        rng.normal(),
        rng.normal() * a + 0.3,
        2 * (np.pi - a) * (np.pi - b),
        a.sin() / (b * b + 1),
    ]
    return forms[rng.integers(len(forms))]


def random_circuit(rng, names, qubits=4):
    """The named gates among random others, with shared parameters and expressions."""
    x, w = ParameterVector("x", 3), ParameterVector("a", 4)
    parameters, circuit = [*x, *w], QuantumCircuit(qubits)
    for at, parameter in enumerate(parameters):
        circuit.u(parameter, *rng.normal(size=2), at % qubits)
    for name in rng.permutation([*names, *rng.choice(list(STANDARD), 3)]):
        gate = STANDARD[name]
        angles = [random_angle(rng, parameters) for _ in gate.params]
        if name in names and angles:
            angles[rng.integers(len(angles))] += w[0]
        circuit.append(gate.base_class(*angles), rng.permutation(qubits)[: gate.num_qubits].tolist())
    return circuit, list(x), list(w)


def random_observable(rng, qubits, terms=2):
    labels = ["".join(rng.choice(list("IXYZ"), qubits)) for _ in range(terms)]
    return SparsePauliOp(labels, rng.normal(size=terms))


def expectations(circuit, parameters, values, observables, start=None):
    bound = circuit.assign_parameters(dict(zip(parameters, values, strict=True)))
    state = Statevector(bound) if start is None else Statevector(start).evolve(bound)
    return np.array([state.expectation_value(SparsePauliOp(item)).real for item in observables])


def jacobian(function, values, step=1e-6):
    moves = step * np.eye(len(values))
    return np.stack([function(values + move) - function(values - move) for move in moves], -1) / (2 * step)
