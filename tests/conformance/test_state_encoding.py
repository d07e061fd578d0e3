"""`encoding="state"` prepares x / ‖x‖, and its gradients are right even where amplitudes vanish."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit
from qiskit.circuit.library import real_amplitudes
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.neural_networks import EstimatorQNN

import quanvo
from tests.programs.statevector import expectations, jacobian, random_circuit, random_observable

ROWS = [
    [0.3, -1.2, 0.5, -0.1, 2.0, -0.7],
    [0.8, -0.6, 0, 0, 0, 0],
    [0, 0, 0, 0, 0, -3],
    [-1, 1e-12, 0, -1e-7, 0, 0],
]


def case(seed, observables=None):
    """A job's circuit, and Qiskit's outputs as a function of a patch followed by the weights."""
    rng = np.random.default_rng(seed)
    circuit, *roles = (QuantumCircuit(4), [], []) if observables else random_circuit(rng, ["cry"])
    parameters, observables = (
        [*roles[0], *roles[1]],
        observables or [random_observable(rng, 4, 6) for _ in range(2)],
    )
    observables, weights = list(map(SparsePauliOp, observables)), rng.normal(size=len(parameters))

    def outputs(values):
        start = np.pad(values[:6], (0, 10)) / np.linalg.norm(values[:6])
        return expectations(circuit, parameters, values[6:], observables, start)

    return quanvo.custom_circuit(
        circuit, (), parameters, observables, encoding="state", values=weights
    ), outputs


def expected(spec, outputs):
    rows = [np.concatenate([row, spec.weights]) for row in ROWS]
    return np.array([outputs(row) for row in rows]), np.array([jacobian(outputs, row) for row in rows])


@pytest.mark.parametrize("observables", [None, ["IXII"], ["IIIZ", "ZIII"]], ids=["random", "first", "last"])
def test_values_and_gradients_are_those_of_the_normalised_state(backend, observables):
    spec, outputs = case(0, observables)
    values, slopes = expected(spec, outputs)
    assert_allclose(backend().run(spec, ROWS).expectations, values, atol=1e-12)
    found = backend().run(spec, ROWS, gradients=["inputs", "weights"], expectations=False).gradients
    assert_allclose(np.concatenate([found["inputs"], found["weights"]], -1), slopes, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"shots": 10_000}, 0.06),
        ({"shots": 10, "input_gradient": "ideal"}, 1e-6),
        ({"input_gradient": "spsa", "spsa_directions": 4000}, 0.15),
    ],
)
def test_every_gradient_method_stays_accurate_at_zeros(url, options, error):
    spec, outputs = case(1, [["IXZX", "IIXI"]])
    found = quanvo.Backend(url=url, seed=0, **options).run(spec, ROWS, gradients=["inputs"])
    assert_allclose(found.gradients["inputs"], expected(spec, outputs)[1], atol=error)


def test_a_device_gives_bounded_gradients_and_both_simulators_agree():
    spec, outputs = case(2, [["IXZX", "IIXI"]])
    fast, aer = (
        quanvo.Backend(f"{name}:fake_fez").run(spec, ROWS, gradients=["inputs"]) for name in ("fast", "aer")
    )
    values, slopes = expected(spec, outputs)
    assert_allclose(fast.expectations, values, atol=0.15)
    assert_allclose(fast.gradients["inputs"], slopes, atol=0.3)
    assert_allclose(fast.gradients["inputs"], aer.gradients["inputs"], atol=1e-9)


def test_only_the_direction_counts_and_a_row_of_zeros_is_refused(backend):
    spec, _ = case(3)
    found = backend().run(spec, np.outer([1, 1e-300, -1e300], ROWS[0])).expectations
    assert_allclose(found, found[[0, 0, 0]], atol=1e-12)
    with pytest.raises(quanvo.QuanvoError, match="patch 1 are all 0"):
        backend().run(spec, [ROWS[0], [0] * 6])


def test_an_input_gradient_takes_two_circuits_for_each_value_but_one():
    spec, _ = case(4, ["IIIZ"])
    assert quanvo.Backend(shots=10).quote(spec, ROWS[:1], gradients=["inputs"]).circuits == 1 + 2 * 5


def test_raw_feature_vector_runs_through_the_estimator(backend):
    features = raw_feature_vector(4)
    network = EstimatorQNN(
        circuit=features, input_params=features.parameters, estimator=quanvo.Estimator(backend())
    )
    assert_allclose(network.forward([[0.8, 0.6, 0, 0]], []), [[0.28]])


def test_raw_feature_vector_has_gradients_on_any_qubits(backend):
    features, ansatz, circuit = raw_feature_vector(4), real_amplitudes(3, reps=1), QuantumCircuit(3)
    circuit.h(1)
    circuit = circuit.compose(features, [2, 0]).compose(ansatz)
    row, observable = np.array([0.5, -1, 0, 0, *range(6)]), SparsePauliOp(["XIZ", "ZZX"])
    network = EstimatorQNN(
        circuit=circuit,
        observables=observable,
        input_params=features.parameters,
        weight_params=ansatz.parameters,
        estimator=quanvo.Estimator(backend()),
        gradient=quanvo.EstimatorGradient(backend()),
        input_gradients=True,
    )

    def outputs(values):
        return expectations(circuit, circuit.parameters, values, [observable])

    assert_allclose(network.forward(row[:4], row[4:])[0], outputs(row), atol=1e-9)
    assert_allclose(
        np.concatenate(network.backward(row[:4], row[4:]), -1)[0], jacobian(outputs, row), atol=1e-6
    )
