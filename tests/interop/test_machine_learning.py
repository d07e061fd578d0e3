"""qiskit-machine-learning's own classes, unchanged, on Quanvo."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from qiskit.circuit import ClassicalRegister, Parameter, QuantumCircuit
from qiskit.circuit.library import real_amplitudes, z_feature_map, zz_feature_map
from qiskit.primitives import StatevectorEstimator
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_machine_learning.algorithms import VQC
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.gradients import ParamShiftEstimatorGradient
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import COBYLA

import quanvo
from tests.programs.statevector import jacobian

FEATURES, ANSATZ = zz_feature_map(2, reps=1), real_amplitudes(2, reps=1)
CIRCUIT = FEATURES.compose(ANSATZ)
PARTS = {"circuit": CIRCUIT, "input_params": FEATURES.parameters, "weight_params": ANSATZ.parameters}
X, WEIGHTS = np.random.default_rng(0).normal(size=(3, 2)), np.array([0.3, -1.0, 0.8, 2.0])
OBSERVABLES = [SparsePauliOp("IZ"), SparsePauliOp(["XY", "ZZ"], [0.5, 1])]


@pytest.fixture
def remote(service_url):
    return quanvo.Backend(url=service_url, seed=0)


@pytest.mark.parametrize("input_gradients", [False, True])
@pytest.mark.parametrize("own_gradient", [False, True])
def test_a_torch_connector_step_takes_two_jobs_and_matches_qiskit(remote, own_gradient, input_gradients):
    def step(**primitives):
        network = EstimatorQNN(
            **PARTS, observables=OBSERVABLES, input_gradients=input_gradients, **primitives
        )
        model, x = TorchConnector(network, WEIGHTS), torch.tensor(X, requires_grad=input_gradients)
        outputs = model(x)
        outputs.square().sum().backward()
        return outputs, model.weight.grad, x.grad

    estimator = quanvo.Estimator(remote)
    ours = step(estimator=estimator, gradient=quanvo.EstimatorGradient(estimator) if own_gradient else None)
    torch.testing.assert_close(ours, step(estimator=StatevectorEstimator(), default_precision=0.0))
    assert remote.usage.jobs == 2


def test_the_gradient_keeps_each_entrys_circuit_observable_and_parameter_order():
    rows, parameters = np.random.default_rng(1).normal(size=(3, 6)), CIRCUIT.parameters
    arguments = (
        [CIRCUIT, ANSATZ, CIRCUIT, CIRCUIT],
        [*OBSERVABLES, *OBSERVABLES[::-1]],
        [rows[0], WEIGHTS, rows[1], rows[2]],
        [[parameters[4], parameters[0]], None, None, [parameters[3]]],
    )
    backend = quanvo.Backend()
    ours = quanvo.EstimatorGradient(backend).run(*arguments).result().gradients
    theirs = ParamShiftEstimatorGradient(StatevectorEstimator()).run(*arguments).result().gradients
    assert backend.usage.jobs == 2
    for mine, expected in zip(ours, theirs, strict=True):
        assert_allclose(mine, expected, atol=1e-9)


def test_weight_gradients_shift_only_the_weights_and_once_for_commuting_observables():
    backend, observables = quanvo.Backend("aer"), [SparsePauliOp("IZ"), SparsePauliOp("ZI")]
    EstimatorQNN(**PARTS, observables=observables, gradient=quanvo.EstimatorGradient(backend)).backward(
        X, WEIGHTS
    )
    assert backend.usage.circuits == len(X) * 2 * len(WEIGHTS)


def test_a_sampler_network_gets_each_samples_own_probabilities_and_gradients(service_url):
    backend = quanvo.Backend(url=service_url, shots=10_000, seed=0)
    network = SamplerQNN(**PARTS, sampler=quanvo.Sampler(backend))

    def exact(weights):
        return np.array([Statevector(CIRCUIT.assign_parameters([*x, *weights])).probabilities() for x in X])

    assert_allclose(network.forward(X, WEIGHTS), exact(WEIGHTS), atol=0.025)
    assert_allclose(network.backward(X, WEIGHTS)[1], jacobian(exact, WEIGHTS), atol=0.025)
    assert backend.usage.jobs == 2


def test_vqc_learns_through_the_service(remote):
    labels = np.arange(12) % 2
    x = 1.5 * labels[:, None] * [1, 0] + np.random.default_rng(0).normal(0, 0.1, (12, 2))
    circuits = {"feature_map": z_feature_map(2, reps=1), "ansatz": ANSATZ, "initial_point": WEIGHTS}
    model = VQC(**circuits, sampler=quanvo.Sampler(remote), optimizer=COBYLA(maxiter=30))
    assert model.fit(x, labels).score(x, labels) == 1
    assert remote.usage.jobs > 10


def test_the_built_in_networks_equal_their_layers(remote):
    torch.manual_seed(0)
    conv, pool = quanvo.nn.Quanv1d(2, 4, 3, bias=False), quanvo.nn.QuantumPool2d(2)
    options = {"backend": remote, "input_gradients": True}
    for layer, network, shape in [
        (conv, quanvo.Quanv1dQNN(2, 4, 3, phi=conv.phi, **options), (5, 2, 3)),
        (pool, quanvo.HqdQNN(4, **options), (5, 1, 2, 2)),
    ]:
        model = TorchConnector(network, torch.nn.utils.parameters_to_vector(layer.parameters()).tolist())
        x, found = torch.rand(shape, requires_grad=True), []
        for outputs, weights in [
            (layer(x).flatten(1), layer.parameters()),
            (model(x.flatten(1)), [model.weight]),
        ]:
            gradients = torch.autograd.grad(outputs.square().sum(), [x, *weights])
            found.append(torch.cat([part.flatten() for part in (outputs, *gradients)]))
        torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


def test_the_gradient_follows_weight_gradient_whatever_layers_do_with_their_inputs(service_url):
    backend = quanvo.Backend(url=service_url, input_gradient="spsa", spsa_directions=3)
    job = [CIRCUIT], OBSERVABLES[:1], [[*X[0], *WEIGHTS]]
    found, exact = (quanvo.EstimatorGradient(on).run(*job).result().gradients for on in (backend, "fast"))
    assert_allclose(found, exact, atol=1e-9)


def test_the_gradient_follows_a_precision():
    circuit, backend = QuantumCircuit(1), quanvo.Backend()
    circuit.ry(Parameter("t"), 0)
    quanvo.EstimatorGradient(backend).run([circuit], [SparsePauliOp("Z")], [[0.3]], precision=0.1).result()
    assert backend.usage.shots == 2 * 100


def test_a_parameter_that_is_not_asked_for_needs_no_finite_derivative(backend):
    w, x, circuit = Parameter("w"), Parameter("x"), QuantumCircuit(1)
    circuit.rx(w * x.arccos(), 0)
    job = [circuit] * 2, [SparsePauliOp("Z")] * 2, [[1.5, 1], [0.5, -1]], [[w]] * 2
    assert_allclose(
        quanvo.EstimatorGradient(backend).run(*job).result().gradients, [[0], [-np.pi]], atol=1e-9
    )


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"parameter_values": [[0.1] * 5]}, "expected a list of 4 values"),
        ({"parameter_values": [0.1]}, "expected a list of 4 values"),
        ({"observables": [SparsePauliOp("Z")]}, "acts on 1 qubits"),
        ({"parameters": [[Parameter("other")]]}, "has no Parameter"),
    ],
)
def test_the_gradient_refuses_wrong_arguments_before_it_starts(changed, message):
    job = {"circuits": [ANSATZ], "observables": OBSERVABLES[:1], "parameter_values": [WEIGHTS]}
    with pytest.raises(ValueError, match=message):
        quanvo.EstimatorGradient().run(**job | changed)


@pytest.mark.parametrize("sizes", [[2], [1, 1]])
def test_a_sampler_network_keeps_its_rows_apart_whatever_the_registers_are_called(sizes):
    circuit = CIRCUIT.copy()
    circuit.add_register(*(ClassicalRegister(size, f"out{at}") for at, size in enumerate(sizes)))
    circuit.measure([0, 1], [0, 1])
    named, usual = (
        SamplerQNN(**PARTS | {"circuit": own}, sampler=quanvo.Sampler(quanvo.Backend(seed=0)))
        for own in (circuit, CIRCUIT)
    )
    assert_allclose(named.forward(X, WEIGHTS), usual.forward(X, WEIGHTS))
    assert_allclose(named.backward(X, WEIGHTS)[1], usual.backward(X, WEIGHTS)[1])
