"""A `CircuitLayer`'s gradients can be differentiated again."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.circuit.library import real_amplitudes
from torch.autograd.functional import hessian

import quanvo
from quanvo.nn import CircuitLayer
from tests.programs.statevector import expectations, jacobian, random_circuit, random_observable


def of_one_vector(layer, inputs):
    """The outputs as a function of a patch followed by the weights."""
    return lambda values: torch.func.functional_call(
        layer, {"weight": values[inputs:]}, values[None, :inputs]
    )[0]


@pytest.mark.parametrize("encoding", ["angle", "amplitude", "state"])
def test_the_hessian_is_that_of_qiskits_state_vector(backend, encoding):
    rng = np.random.default_rng(0)
    circuit, x, w = random_circuit(rng, ["cry"])
    observable, values = random_observable(rng, 4, 3), np.array([0.7, -0.4, 0, *rng.normal(size=4)])
    layer = quanvo.set_backend(CircuitLayer(circuit, x, w, observable, encoding=encoding), backend())

    def loss(values):
        amplitudes = {"angle": np.eye(3)[0], "amplitude": np.exp(values[:3] / 2), "state": values[:3]}[
            encoding
        ]
        start = np.pad(amplitudes, (0, 13)) / np.linalg.norm(amplitudes)
        return np.sin(expectations(circuit, [*x, *w], values, [observable], start)[0])

    def slope(values):
        return (loss(values + 1e-4 * direction) - loss(values - 1e-4 * direction)) / 2e-4

    direction, outputs = rng.normal(size=7) / 3, of_one_vector(layer, 3)
    _, found = torch.autograd.functional.vhp(
        lambda at: outputs(at).sin().sum(), *map(torch.tensor, (values, direction))
    )
    assert_allclose(found, jacobian(slope, values, 1e-4), atol=1e-6)


@pytest.mark.parametrize("options", [{"encoding": "state", "probabilities": [1]}, {"encoding": "amplitude"}])
def test_a_batch_passes_gradgradcheck(options):
    torch.manual_seed(0)
    ansatz = real_amplitudes(2, reps=1)
    layer = CircuitLayer(ansatz, weights=ansatz.parameters, **options).double()
    x = torch.tensor([[0.8, -0.6, 0, 0], [0.1, 0.2, -0.3, 0.4]], dtype=torch.float64, requires_grad=True)

    def outputs(x, weight):
        return torch.func.functional_call(layer, {"weight": weight}, x)

    # At zeros a gradient is right to 1e-8, which a smaller step would magnify.
    assert torch.autograd.gradgradcheck(outputs, (x, layer.weight), eps=1e-3)


def wave():
    """cos(w·x)."""
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("w") * Parameter("x"), 0)
    return CircuitLayer(circuit, ["x"], ["w"], dtype=torch.float64)


def test_sampled_second_derivatives_agree_within_their_noise(backend):
    layer = quanvo.set_backend(wave(), backend(shots=10_000, seed=0))
    found = hessian(lambda at: of_one_vector(layer, 1)(at).sum(), torch.tensor([0.5, 1.2]))
    assert_allclose(found, hessian(lambda at: at.prod().cos(), torch.tensor([0.5, 1.2])), atol=0.04)


def test_a_loss_may_hold_a_second_derivative_of_the_inputs():
    layer, x = wave(), torch.linspace(0, 1, 8, dtype=torch.float64)[:, None].requires_grad_()
    torch.nn.init.constant_(layer.weight, 1.5)
    optimizer = torch.optim.SGD(layer.parameters(), 0.05)
    for _ in range(25):
        y = layer(x)
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        (curvature,) = torch.autograd.grad(slope.sum(), x, create_graph=True)
        optimizer.zero_grad()
        (curvature + 4 * y).square().mean().backward()
        optimizer.step()
    assert layer.weight.item() == pytest.approx(2, abs=1e-3)


def test_the_quote_counts_the_jobs_of_a_second_derivative():
    layer, backend = wave(), quanvo.Backend(shots=10)

    def step(backend):
        x = torch.ones(3, 1, requires_grad=True)
        (slope,) = torch.autograd.grad(quanvo.set_backend(layer, backend)(x).sum(), x, create_graph=True)
        slope.square().sum().backward()

    step(backend)
    assert (backend.usage.jobs, backend.usage.circuits) == (4, 3 * (1 + 2 + 2 + 4))
    assert quanvo.quote_work(step, backend).total.usage.circuits == backend.usage.circuits


def test_a_built_in_layer_that_sends_jobs_refuses_and_does_not_give_zero():
    layer = quanvo.set_backend(quanvo.nn.Quanv1d(1, 1, 2), "aer")
    with pytest.raises(NotImplementedError, match="second derivatives only on exact"):
        hessian(lambda x: layer(x).sum(), torch.ones(1, 2))
