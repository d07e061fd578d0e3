"""A circuit's distribution is `Statevector.probabilities`, exactly or within its standard errors."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import real_amplitudes
from qiskit.quantum_info import DensityMatrix, Kraus, Statevector
from qiskit.transpiler import CouplingMap

import quanvo
from tests.programs.statevector import jacobian, random_circuit

READOUT = {"channel": "readout", "p": 0.1}


def case(seed, qubits):
    """A job's circuit and patches, and Qiskit's chances as a function of a patch and the weights."""
    rng = np.random.default_rng(seed)
    circuit, x, w = random_circuit(rng, ["cry", "cz", "rxx"])
    values = rng.normal(size=7)

    def state(values):
        return Statevector(circuit.assign_parameters(dict(zip([*x, *w], values, strict=True))))

    return quanvo.custom_circuit(circuit, x, w, probabilities=qubits, values=values[3:]), values, state


@pytest.mark.parametrize(("seed", "qubits"), [(0, [0, 1, 2, 3]), (1, [3, 0]), (2, [2])])
def test_probabilities_and_their_gradients_are_qiskits(backend, seed, qubits):
    spec, values, state = case(seed, qubits)
    result = backend().run(spec, [values[:3]] * 2, gradients=["inputs", "weights"])
    assert_allclose(result.expectations[1], state(values).probabilities(qubits), atol=1e-9)
    found = np.hstack([result.gradients["inputs"][1], result.gradients["weights"][1]])
    assert_allclose(found, jacobian(lambda at: state(at).probabilities(qubits), values), atol=1e-6)


def test_noise_at_the_end_acts_as_on_a_density_matrix(backend):
    spec, values, state = case(3, [1, 3, 2])
    damping = Kraus([np.diag([1, 0.7**0.5]), np.array([[0, 0.3**0.5], [0, 0]])])

    def chances(values):
        damped = DensityMatrix(state(values))
        for qubit in range(4):
            damped = damped.evolve(damping, [qubit])
        return damped.probabilities([1, 3, 2])

    noisy = backend(noise={"channel": "amplitude_damping", "p": 0.3})
    result = noisy.run(spec, [values[:3]], gradients=["weights"])
    assert_allclose(result.expectations[0], chances(values), atol=1e-9)
    assert_allclose(result.gradients["weights"][0], jacobian(chances, values)[:, 3:], atol=1e-6)


@pytest.mark.parametrize(
    ("device", "options"),
    [
        ("", {"noise": {"channel": "depolarizing", "p": 0.02, "at": "gates"}}),
        (":fake_manila", {"mitigation": "readout"}),
    ],
)
def test_both_simulators_agree_under_noisy_gates(device, options):
    ansatz = real_amplitudes(3, reps=1, entanglement="full")
    spec = quanvo.custom_circuit(ansatz, weights=ansatz.parameters, probabilities=[2, 0], values=np.arange(6))
    fast, aer = (
        quanvo.Backend(name + device, **options).run(spec, [[]], gradients=["weights"])
        for name in ("fast", "aer")
    )
    assert 1e-3 < abs(fast.expectations - quanvo.Backend().run(spec, [[]]).expectations).max() < 0.1
    assert_allclose(fast.expectations, aer.expectations, atol=1e-9)
    assert_allclose(fast.gradients["weights"], aer.gradients["weights"], atol=1e-9)


@pytest.mark.parametrize(
    "options", [{}, {"noise": READOUT, "mitigation": "readout"}], ids=["raw", "mitigated"]
)
def test_sampled_probabilities_are_unbiased_and_know_their_errors(backend, options):
    spec, values, state = case(4, [2, 0])
    result = backend(shots=200, seed=0, **options).run(spec, [values[:3]] * 200)
    spread = result.expectations.std(axis=0)
    assert_allclose(result.expectations.sum(axis=1), 1)
    assert (
        abs(result.expectations.mean(axis=0) - state(values).probabilities([2, 0])) < 4 * spread / 200**0.5
    ).all()
    assert_allclose(result.std_errors.mean(axis=0), spread, rtol=0.2)


@pytest.mark.parametrize("mitigation", ["readout", "response"])
def test_mitigation_brings_a_packed_device_closer(mitigation):
    spec, values, state = case(5, [0, 1])
    patches = [values[:3]] * 30

    def error(mitigation):
        options = {"shots": 4000, "seed": 0, "noise": READOUT, "mitigation": mitigation}
        found = quanvo.Backend("fast:fake_guadalupe", **options).run(spec, patches).expectations
        return abs(found.mean(axis=0) - state(values).probabilities([0, 1])).max()

    assert error(mitigation) < 0.7 * error("none")


@pytest.mark.parametrize(
    "options", [{}, {"shots": 4000, "seed": 0, "noise": READOUT | {"p": 0.01}, "mitigation": "readout"}]
)
def test_sixteen_qubits_give_their_whole_distribution(simulator, options):
    angle, circuit = real_amplitudes(1, reps=0), QuantumCircuit(16)
    circuit.compose(angle, [0], inplace=True)
    circuit.cx(range(15), range(1, 16))
    layer = quanvo.nn.CircuitLayer(circuit, angle.parameters, probabilities=range(16))
    x = torch.tensor([[1.0]], requires_grad=True)
    chances = quanvo.set_backend(layer, quanvo.Backend(simulator, **options))(x)[0]
    chances[-1].backward()
    expected = np.cos(0.5) ** 2, np.sin(0.5) ** 2, np.sin(1) / 2
    assert chances.shape == (2**16,)
    assert_allclose([*chances[[0, -1]].tolist(), x.grad.item()], expected, atol=0.04 if options else 1e-6)


def test_probabilities_follow_a_layout():
    ansatz, row = real_amplitudes(3, reps=1, entanglement="full"), np.arange(6.0)
    routed = transpile(
        ansatz, coupling_map=CouplingMap.from_line(9), initial_layout=[8, 6, 7], seed_transpiler=0
    )
    found = quanvo.Backend().run(
        quanvo.custom_circuit(routed, ansatz.parameters, probabilities=[2, 0]), [row]
    )
    assert_allclose(found.expectations[0], Statevector(ansatz.assign_parameters(row)).probabilities([2, 0]))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"probabilities": [0, 0]}, "expected different qubits from 0 to 29"),
        ({"probabilities": [30]}, "expected different qubits from 0 to 29"),
        ({"probabilities": range(21)}, "at most 20"),
        ({"probabilities": 2}, "a list"),
        ({"probabilities": [0], "observables": "Z" * 30}, "one of the two"),
    ],
)
def test_wrong_qubits_are_refused(fields, message):
    with pytest.raises(quanvo.InvalidRequest, match=message):
        quanvo.custom_circuit(QuantumCircuit(30), **fields)
