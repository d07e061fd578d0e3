import copy
import pickle

import numpy as np
import pytest
import torch
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.circuit.library import real_amplitudes, z_feature_map
from torch import nn
from torch.testing import assert_close

import quanvo
from quanvo.nn import CircuitConv1d, CircuitConv2d, CircuitLayer, QuantumPool2d
from tests.programs.statevector import random_circuit, random_observable


def parts(qubits):
    features, ansatz = z_feature_map(qubits, reps=1), real_amplitudes(qubits, reps=1)
    return {"circuit": features.compose(ansatz), "inputs": features.parameters, "weights": ansatz.parameters}


def amplitudes(kind=CircuitLayer, **options):
    ansatz = real_amplitudes(2, reps=1)
    return kind(ansatz, weights=ansatz.parameters, encoding="amplitude", **options)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_first_of_three_stacked_layers_gets_the_right_gradient(backend):
    model = nn.Sequential(CircuitLayer(**parts(3)), amplitudes(), CircuitLayer(**parts(2))).double()
    x, weight = torch.rand(2, 3, dtype=torch.float64), model[0].weight
    quanvo.set_backend(model, backend)(x).sum().backward()
    assert backend.usage.jobs == 6
    quanvo.set_backend(model, None)
    moved = [
        [torch.func.functional_call(model, {"0.weight": weight + sign * move}, x).sum() for sign in (1, -1)]
        for move in 1e-5 * torch.eye(6, dtype=torch.float64)
    ]
    assert_close(weight.grad, torch.stack([(up - down) / 2e-5 for up, down in moved]), atol=1e-6, rtol=0)


def test_a_linear_layer_trains_through_a_sampled_circuit():
    model = nn.Sequential(nn.Linear(3, 2), CircuitLayer(**parts(2), observables="IZ"))
    quanvo.set_backend(model, quanvo.Backend(shots=500, seed=0))
    x, optimizer = torch.randn(32, 3), torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(50):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), x[:, :1].tanh())
        loss.backward()
        optimizer.step()
    assert loss < 0.05


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("leading", [(), (0,), (2, 3)])
def test_the_output_follows_the_inputs_dtype_and_leading_axes(dtype, leading):
    outputs = CircuitLayer(**parts(2), observables=["ZZ", "XI", "IZ"])(torch.rand(*leading, 2, dtype=dtype))
    assert (outputs.shape, outputs.dtype) == ((*leading, 3), dtype)


def test_extreme_amplitudes_give_finite_values_and_gradients():
    x = torch.tensor([[1e4, -1e4, 0], [0, 0, 0]], requires_grad=True)
    outputs = amplitudes()(x)
    outputs.sum().backward()
    assert outputs.isfinite().all() and x.grad.isfinite().all()


def test_sliding_forms_apply_the_layer_to_torchs_own_windows():
    layer, x = CircuitLayer(**parts(4)), torch.rand(2, 2, 5, 6)
    conv2d = CircuitConv2d(kernel_size=(1, 2), stride=2, padding=(0, 1), dilation=2, **parts(4))
    conv1d = CircuitConv1d(kernel_size=2, stride=2, padding=1, dilation=2, **parts(4))
    conv1d.weight = conv2d.weight = layer.weight
    windows = nn.functional.unfold(x, (1, 2), dilation=2, padding=(0, 1), stride=2)
    expected = layer(windows.mT).mT.reshape(2, 4, 3, 3)
    assert_close(conv2d(x), expected)
    assert_close(conv1d(x[:, :, 0]), expected[:, :, 0])


def test_a_sliding_amplitude_layer_passes_gradcheck():
    x = torch.rand(1, 1, 3, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(amplitudes(CircuitConv2d, kernel_size=2).double(), x)


def test_pooling_takes_another_circuit():
    layer, x, backend = CircuitLayer(**parts(4)), torch.rand(1, 1, 2, 4), quanvo.Backend("aer")
    pooled = quanvo.set_backend(QuantumPool2d(2, every=2, circuit=layer), backend)(x)
    assert backend.usage.circuits == 1
    assert_close(pooled.flatten(), torch.stack([x[..., :2].max(), layer(x[..., 2:].flatten()).mean()]))


def test_a_saved_layer_gives_the_same_output_and_ignores_later_edits_of_its_circuit():
    given, x = parts(2), torch.rand(3, 2)
    layer, fresh = CircuitLayer(**given), CircuitLayer(**parts(2))
    given["circuit"].x(0)
    fresh.load_state_dict(layer.state_dict())
    assert list(layer.state_dict()) == ["weight"]
    for other in (fresh, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert_close(other(x), layer(x))


def test_wrong_shapes_and_weights_are_named():
    layer = CircuitLayer(**parts(3))
    with pytest.raises(ValueError, match=r"expected shape \(…, 3\), got \(2, 4\)"):
        layer(torch.rand(2, 4))
    with pytest.raises(ValueError, match="a window has 2 values in each channel"):
        CircuitConv1d(kernel_size=2, **parts(3))
    with pytest.raises(quanvo.InvalidRequest, match="2 qubits hold 1 to 4 values, got 5"):
        amplitudes()(torch.rand(2, 5))
    nn.init.constant_(layer.weight, torch.nan)
    with pytest.raises(quanvo.InvalidRequest, match="weights: expected finite numbers"):
        layer(torch.rand(2, 3))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("encoding", ["angle", "amplitude", "state"])
def test_the_direct_path_gives_and_counts_what_a_job_does(seed, encoding):
    rng, options = np.random.default_rng(seed), {"input_gradient": "ideal"} if seed > 3 else {}
    circuit, inputs, weights = random_circuit(rng, ["crx", "cz", "cu", "rzz"])
    outputs = (
        {"probabilities": [2, 0]} if seed % 3 else {"observables": [random_observable(rng, 4, 3), "IIII"]}
    )
    layer, found = CircuitLayer(circuit, inputs, weights, **outputs, encoding=encoding).double(), []
    x = torch.tensor([[0, 0, -1], *rng.normal(size=(10, 3)).tolist()], dtype=torch.float64).requires_grad_(
        seed % 2 == 0
    )
    for plan in "shared", "literal":  # the same for these circuits, but the second always sends jobs
        y = quanvo.set_backend(layer, backend := quanvo.Backend(plan=plan, **options))(x)
        gradients = torch.autograd.grad(y.sin().sum(), [layer.weight, x][: 1 + x.requires_grad])
        found.append((y, gradients, vars(backend.usage)))
        assert ("Direct" in y.grad_fn.name()) == (plan == "shared")
    assert_close(*found)


def test_the_direct_path_refuses_what_a_job_refuses():
    x, circuit = Parameter("x"), QuantumCircuit(2)
    circuit.rx(x.arccos(), 0)
    circuit.rx(Parameter("unseen"), 1)
    layer = CircuitLayer(circuit, ["x", "unseen"], observables="IZ")
    for row, message in (
        ([2, 0], "no finite value"),
        ([1, 0], "no finite derivative"),
        ([0, torch.inf], "got inf"),
    ):
        with pytest.raises(quanvo.InvalidRequest, match=message):
            layer(torch.tensor([row], dtype=torch.float32, requires_grad=True)).sum().backward()
    x = torch.zeros(1, 2, requires_grad=True)
    layer(x).backward(torch.tensor([[torch.inf]]))  # as under a loss scaler
    assert not x.grad.isfinite().all()


def test_a_compiled_model_gives_the_same_values_and_gradients():
    model, x = nn.Sequential(nn.Linear(3, 2), CircuitLayer(**parts(2))), torch.rand(4, 3)
    outputs = model(x), torch.compile(model, backend="aot_eager")(x)
    assert_close(*((y, torch.autograd.grad(y.sum(), [*model.parameters()])) for y in outputs))
