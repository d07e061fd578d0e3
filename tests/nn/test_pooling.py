"""Which windows are quantum."""

import pytest
import torch
from qiskit.circuit.library import z_feature_map
from torch.nn.functional import max_pool2d

import quanvo
from quanvo.nn import CircuitLayer, QuantumPool2d


def test_every_third_window_of_each_sample_is_quantum_and_only_those_are_sent():
    x, backend = torch.randn(2, 2, 4, 8), quanvo.Backend("aer")
    some, whole = quanvo.set_backend(QuantumPool2d(2, every=3), backend).eval(), QuantumPool2d(2)
    whole.theta = some.theta
    expected = max_pool2d(x, 2).flatten(1)
    expected[:, 2::3] = whole(x).flatten(1)[:, 2::3]
    torch.testing.assert_close(some(x).flatten(1), expected)
    assert backend.usage.circuits == 2 * 5


def test_a_layer_with_no_quantum_window_says_so():
    with pytest.warns(UserWarning, match="no quantum window: a sample has 4"):
        QuantumPool2d(2, every=5)(torch.randn(1, 4, 4))


def test_every_third_training_call_is_quantum_also_after_a_reload():
    x = torch.randn(1, 4, 4)

    def quantum_calls(layer, calls):
        return [not torch.equal(layer(x), max_pool2d(x, 2)) for _ in range(calls)]

    layer, resumed = (QuantumPool2d(2, every=3, unit="step") for _ in range(2))
    assert quantum_calls(layer, 4) == [False, False, True, False]
    assert not any(quantum_calls(layer.eval(), 3))
    resumed.load_state_dict(layer.state_dict())
    assert quantum_calls(resumed, 2) == [False, True]
    assert all(quantum_calls(QuantumPool2d(2, unit="step").eval(), 2))


def test_padding_is_zero_for_a_quantum_window_and_ignored_by_a_max_pooled_one():
    layer, x = QuantumPool2d(2, padding=1, every=2), -torch.ones(1, 1, 2)
    unpadded = QuantumPool2d(2)
    unpadded.theta = layer.theta
    assert layer(x).flatten().tolist() == [-1, unpadded(torch.tensor([[[0.0, 0], [-1, 0]]])).item()]


def test_another_circuit_takes_the_place_of_hqd():
    circuit, x = z_feature_map(2), torch.rand(1, 1, 1, 6)
    inner = CircuitLayer(circuit, inputs=circuit.parameters, weights=[])
    layer = quanvo.set_backend(QuantumPool2d((1, 2), circuit=inner), backend := quanvo.Backend())
    assert inner.backend is backend and layer.circuit().num_qubits == 2
    torch.testing.assert_close(layer(x).flatten(), inner(x.view(3, 2)).mean(1))


def test_a_wide_window_is_sampled_without_its_amplitudes():
    torch.manual_seed(0)
    layer, x = QuantumPool2d(8), 0.1 * torch.randn(1, 8, 8)
    exact = layer(x).item()
    sampled = quanvo.set_backend(layer, quanvo.Backend(shots=100, seed=0))(x.expand(400, 8, 8)).detach()
    assert sampled.std() > 0 and abs(sampled.mean() - exact) < 4 * sampled.std() / 400**0.5
