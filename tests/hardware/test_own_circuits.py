"""Probabilities, states and second derivatives run on a QPU."""

import pytest
import torch
from qiskit.circuit.library import real_amplitudes

import quanvo


def on_qpu(lab, **options):
    access = {"url": lab.url, "api_key": lab.key, "max_qpu_seconds": 1000}
    return quanvo.Backend("ibm:ibm_manila", shots=4000, seed=0, **access, **options)


@pytest.fixture
def layer():
    torch.manual_seed(0)
    ansatz = real_amplitudes(2, reps=1)
    return quanvo.nn.CircuitLayer(ansatz, weights=ansatz.parameters, encoding="state", probabilities=[1, 0])


def test_a_states_probabilities_and_their_gradients_come_back_mitigated(lab, layer):
    found = []
    for backend in None, on_qpu(lab, mitigation="readout"):
        x = torch.tensor([[0.8, -0.6, 0, 0], [0.1, 0.5, -0.7, 0.5]], requires_grad=True)
        y = quanvo.set_backend(layer, backend)(x)
        found.append((y, *torch.autograd.grad(y[:, 1].sum(), [x, layer.weight])))
    torch.testing.assert_close(*found, atol=0.07, rtol=0)


def test_what_cannot_run_is_refused_before_anything_is_paid(lab, ibm, layer):
    with pytest.raises(quanvo.InvalidRequest, match="all 0"):
        quanvo.set_backend(layer, on_qpu(lab))(torch.zeros(1, 4))
    with pytest.raises(quanvo.InvalidRequest, match="gives no probabilities"):
        quanvo.set_backend(layer, on_qpu(lab, resilience_level=1))(torch.ones(1, 4))
    assert quanvo.quote(layer, torch.zeros(1, 4), on_qpu(lab), training=True).total.usage.circuits
    assert not ibm.jobs


def test_a_gradient_is_differentiated_again(lab, layer):
    found = []
    for backend in None, on_qpu(lab, mitigation="readout"):
        x = torch.tensor([[0.8, -0.6, 0, 0]], requires_grad=True)
        (slope,) = torch.autograd.grad(quanvo.set_backend(layer, backend)(x)[0, 1], x, create_graph=True)
        found.append(torch.autograd.grad(slope[0, 2], [x, layer.weight]))
    assert found[0][0].abs().max() > 0.3
    torch.testing.assert_close(*found, atol=0.15, rtol=0)
