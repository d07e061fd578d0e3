"""The layers behave as Conv1d, Conv2d and MaxPool2d do."""

import numpy as np
import pytest
import torch
from torch import nn

import quanvo
from quanvo.nn import QuantumPool2d, Quanv1d, Quanv2d

on_each_path = pytest.mark.parametrize("options", [None, {"shots": 10}], ids=["kernels", "jobs"])


def network(options=None):
    torch.manual_seed(0)
    model = nn.Sequential(
        Quanv2d(2, 3, 2, padding="same"), QuantumPool2d(2), nn.Flatten(-2), Quanv1d(3, 4, 2, stride=2)
    )
    return quanvo.set_backend(model, options and quanvo.Backend(**options))


def values_and_gradients(model, x):
    y = model(x := x.detach().requires_grad_())
    return y, *torch.autograd.grad(y.square().sum(), [x, *model.parameters()])


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "arguments",
    [
        {"kernel_size": 3, "stride": 2, "padding": 2, "dilation": 2},
        {"kernel_size": 4, "padding": "same", "dilation": 3},
        {"kernel_size": 2, "padding": "valid", "groups": 2},
        {"kernel_size": np.int64(3), "padding": 1, "padding_mode": "reflect"},
    ],
)
def test_convolutions_have_torchs_shapes(arguments):
    for ours, theirs, size in (Quanv1d, nn.Conv1d, (11,)), (Quanv2d, nn.Conv2d, (9, 10)):
        for batch in (), (0,), (3,):
            x = torch.randn(*batch, 2, *size)
            y = ours(2, 4, **arguments)(x)
            assert y.shape == theirs(2, 4, **arguments)(x).shape and y.is_contiguous()


def test_pooling_has_the_windows_of_max_pooling():
    rng = np.random.default_rng(0)
    for _ in range(100):
        kernel = rng.integers(1, 5, 2)
        arguments = kernel.tolist(), rng.integers(1, 5, 2).tolist(), rng.integers(kernel // 2 + 1).tolist()
        ceil_mode, x = bool(rng.integers(2)), torch.randn(2, *rng.integers(4, 10, 2))
        expected = nn.MaxPool2d(*arguments, ceil_mode=ceil_mode)(x)
        assert QuantumPool2d(*arguments, ceil_mode)(x).shape == expected.shape
        assert torch.equal(
            QuantumPool2d(*arguments, ceil_mode, every=2)(x).flatten()[::2], expected.flatten()[::2]
        )


@on_each_path
def test_an_empty_batch_gives_zero_gradients_and_runs_nothing(options):
    model = network(options)
    y, *gradients = values_and_gradients(model, torch.empty(0, 2, 4, 4))
    assert y.shape == (0, 4, 2) and not any(gradient.any() for gradient in gradients)
    assert options is None or model[0].backend.usage.jobs == 0


@on_each_path
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_the_output_has_the_inputs_dtype(options, dtype):
    y, d_x, *d_weights = values_and_gradients(network(options), torch.randn(2, 2, 4, 4, dtype=dtype))
    assert y.dtype == d_x.dtype == dtype and {gradient.dtype for gradient in d_weights} == {torch.float32}


def test_the_output_is_on_the_inputs_device():
    model = network().to("meta").append(QuantumPool2d(1, every=2, device="meta"))
    assert all(t.is_meta for t in values_and_gradients(model, torch.empty(2, 2, 4, 4, device="meta")))


def test_strides_in_memory_change_nothing():
    model, x = network(), torch.randn(3, 2, 4, 8)[..., ::2]
    expected = values_and_gradients(model, x.contiguous())
    for other in x, x.contiguous(memory_format=torch.channels_last):
        torch.testing.assert_close(values_and_gradients(model, other), expected)


def test_autocast_keeps_full_precision():
    model, x = network(), torch.randn(2, 2, 4, 4)
    with torch.autocast("cpu"):
        found = values_and_gradients(model, x)
    torch.testing.assert_close(found, values_and_gradients(model, x))


@on_each_path
def test_a_loss_scalers_overflow_skips_the_step(options):
    model = network(options)
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.1), torch.amp.GradScaler("cpu", 2.0**127)
    before = model[0].theta.clone()
    scaler.scale(1e6 * model(torch.randn(2, 2, 4, 4)).sum()).backward()
    scaler.step(optimizer)
    assert torch.equal(model[0].theta, before)


@pytest.mark.parametrize("options", [None, {"seed": 0}, {"shots": 10, "seed": 0}])
def test_a_compiled_model_gives_the_same_values_gradients_and_usage(options):
    torch.compiler.reset()
    eager, model, x = network(options), network(options), torch.randn(2, 2, 4, 4)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=options is None)
    torch.testing.assert_close(values_and_gradients(compiled, x), values_and_gradients(eager, x))
    assert options is None or model[0].backend.usage == eager[0].backend.usage


def test_an_exported_model_needs_only_torch():
    model, x = network(), torch.randn(2, 2, 4, 4)
    program = torch.export.export(model, (torch.randn_like(x),))
    assert not any("quanvo" in str(node.target) for node in program.graph.nodes)
    torch.testing.assert_close(program.module()(x), model(x))


@pytest.mark.filterwarnings("ignore")
def test_a_trace_records_the_computation_and_not_its_result():
    model, x = network(), torch.randn(2, 2, 4, 4)
    torch.testing.assert_close(torch.jit.trace(model, torch.randn_like(x))(x), model(x))


def test_the_state_holds_weights_and_no_backend():
    model = network({"shots": 10, "url": "http://127.0.0.1:9", "api_key": "secret"})
    assert set(model[3].state_dict()) == {"theta", "lam", "phi", "bias"} and set(model[1].state_dict()) == {
        "theta"
    }
    assert model[3].theta.shape == model[3].phi.shape == (2, 2, 3)
    assert model[3].theta.abs().max() <= (3 / 6) ** 0.5 and 0 <= model[3].phi.min() <= model[3].phi.max() < 1


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: Quanv1d(0, 4, 3), "in_channels: expected a whole number of at least 1, got 0"),
        (lambda: Quanv1d(2, 4, 2.5), "kernel_size: expected a whole number"),
        (lambda: Quanv1d(2, 4, 3, padding="full"), "padding: expected a number, 'same' or 'valid'"),
        (lambda: Quanv1d(2, 4, 3, temperature=0), "temperature: expected a positive number"),
        (lambda: Quanv1d(2**16, 4, 2), "more than 16 qubits"),
        (lambda: Quanv2d(3, 4, 3, groups=2), "groups: 2 does not divide"),
        (lambda: Quanv2d(3, 4, (1, 2, 3)), "kernel_size: expected one number for each of 2 axes"),
        (lambda: Quanv1d(2, 4, 3)(torch.ones(5, 9, 2)), r"with 2 channels, got shape \(5, 9, 2\)"),
        (lambda: Quanv1d(2, 4, 3, dilation=4)(torch.ones(2, 8)), "smaller than the kernel, which spans 9"),
        (lambda: Quanv1d(2, 4, 3)(torch.ones(2, 8, dtype=torch.int64)), "expected floating-point numbers"),
        (lambda: QuantumPool2d(2, padding=2), "padding: expected at most half"),
        (lambda: QuantumPool2d(2, every=0), "every: expected a whole number"),
        (lambda: QuantumPool2d(2, unit="epoch"), "unit: expected 'window' or 'step'"),
        (lambda: QuantumPool2d(2)(torch.ones(4, 4)), r"expected shape \(batch, channels, height, width\)"),
        (lambda: quanvo.set_backend(network(), {"name": "aer"}), "expected a quanvo.Backend"),
    ],
)
def test_bad_arguments_are_named(use, message):
    with pytest.raises((ValueError, TypeError), match=message):
        use()


@pytest.mark.parametrize("make", [lambda: Quanv2d(1, 2, 2), lambda: QuantumPool2d(2)])
@pytest.mark.parametrize("fault", ["nan", "inf", "-inf", "weight"])
def test_values_that_are_not_finite_are_refused_as_a_job_refuses_them(make, fault):
    layer, x, messages = make(), torch.ones(1, 1, 4, 4), []
    (layer.theta.data if fault == "weight" else x).view(-1)[3] = float(fault.replace("weight", "nan"))
    for backend in None, "aer":
        with pytest.raises(quanvo.InvalidRequest, match="expected finite numbers") as caught:
            quanvo.set_backend(layer, backend)(x)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("make", [lambda: Quanv2d(2, 9, 2), lambda: QuantumPool2d(2)])
def test_weights_of_another_shape_are_refused(make):
    layer = make()
    layer.theta = nn.Parameter(layer.theta[:1].detach())
    with pytest.raises(quanvo.InvalidRequest):
        layer(torch.ones(1, 2, 4, 4))


def test_a_stride_that_is_set_later_takes_effect():
    for layer in Quanv2d(1, 2, 2), QuantumPool2d(2):
        layer.stride = 3
        assert layer.stride == (3, 3) and layer(torch.ones(1, 8, 8)).shape[1:] == (3, 3)


def test_layers_give_their_circuits():
    assert Quanv2d(2, 3, 2).circuit().num_qubits == 3 and QuantumPool2d((2, 3)).circuit().num_qubits == 6
