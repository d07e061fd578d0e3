"""The circuits that a user is shown are those that run."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from qiskit.quantum_info import Statevector
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

import quanvo
from tests.conformance import theory

IMAGE = torch.zeros(1, 1, 2, 2)


@pytest.mark.parametrize("name", ["fast:fake_manila", "aer:fake_manila", "ibm:fake_manila", "fast"])
def test_the_circuit_computes_the_layer_and_has_the_stated_figures(name, url):
    backend = quanvo.Backend(name, shots=100, url=url)
    (shown,) = quanvo.transpile(quanvo.nn.QuantumPool2d(2), IMAGE, backend, training=True).circuits
    circuit, spec, window = shown.circuit, theory.hqd(), theory.patches(1, 4)[0]

    bound = circuit.assign_parameters([*window, *spec["theta"]]).remove_final_measurements(inplace=False)

    assert_allclose(
        theory.z_statistics(Statevector(bound))[0].mean(), theory.outputs(spec, window)[0], atol=1e-9
    )
    assert (shown.depth, shown.two_qubit_gates) == (circuit.depth(), circuit.num_nonlocal_gates())
    assert backend.usage.jobs == 0
    if name == "fast":
        assert (shown.qubits, shown.seconds, shown.fidelity) == ((0, 1, 2, 3), None, None)
        return
    target = FakeManilaV2().target
    steps = [
        target[s.name][tuple(shown.qubits[circuit.find_bit(q).index] for q in s.qubits)] for s in circuit
    ]
    assert 0.9 < shown.fidelity / np.prod([1 - step.error for step in steps]) < 1  # idle decay adds the rest
    assert max(step.duration for step in steps) < shown.seconds < sum(step.duration for step in steps)


def test_each_layer_and_setting_is_listed_in_a_noise_models_gates(backend):
    noise = NoiseModel(["u", "cz"])
    noise.add_all_qubit_quantum_error(depolarizing_error(0.1, 2), "cz")
    model = torch.nn.Sequential(quanvo.nn.Quanv1d(2, 4, 2), torch.nn.ReLU(), quanvo.nn.Quanv1d(4, 2, 2))
    found = quanvo.transpile(model, torch.zeros(1, 2, 4), backend(noise=noise))
    assert [(c.layer, c.setting, len(c.qubits)) for c in found.circuits] == [
        ("0", 0, 2),
        ("0", 1, 2),
        ("2", 0, 3),
        ("2", 1, 3),
    ]
    assert {name for each in found.circuits for name in each.circuit.count_ops()} == {"u", "cz", "measure"}


def test_a_circuit_without_signal_is_shown_though_it_cannot_run():
    layer, batch = quanvo.nn.Quanv1d(2, 1, 2), torch.zeros(1, 2, 2)
    gates = [{"name": "u", "qubits": [qubit]} for qubit in (0, 1)] + [
        {"name": "cx", "qubits": [0, 1], "error": 0.95}
    ]
    backend = quanvo.Backend(target={"qubits": [{}, {}], "gates": gates})
    with pytest.raises(quanvo.InvalidRequest, match="leaves no signal"):
        quanvo.quote(layer, batch, backend)
    assert quanvo.transpile(layer, batch, backend).circuits[0].fidelity < 0.1
