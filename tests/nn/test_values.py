"""The kernels and the tensor operations both give what the circuits give."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

import quanvo
from quanvo.nn import QuantumPool2d, Quanv1d, Quanv2d

REFERENCE = Path(__file__).parents[1] / "reference"


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def by_kernels(layer, x, cotangent):
    y = layer(x := x.clone().requires_grad_())
    return y, *torch.autograd.grad(y, [x, *layer.parameters()], cotangent)


def by_tensor_operations(layer, x, cotangent):
    """torch.func takes the path that other devices take."""
    weights = dict(layer.named_parameters())
    y, pull = torch.func.vjp(lambda x, weights: torch.func.functional_call(layer, weights, x), x, weights)
    d_x, d_weights = pull(cotangent)
    return y, d_x, *d_weights.values()


both_forms = pytest.mark.parametrize("form", [by_kernels, by_tensor_operations])


def double(values):
    return torch.tensor(values, dtype=torch.float64)


@both_forms
@pytest.mark.parametrize("case", json.loads((REFERENCE / "quanv1d.json").read_text()))
def test_quanv1d_equals_the_reference(form, case):
    layer = Quanv1d(**case["layer"], dtype=torch.float64)
    layer.load_state_dict({name: double(case[name]) for name in ("theta", "phi", "lam")})
    expected = [case["output"], *(case["gradients"][name] for name in ("x", "theta", "lam"))]
    found = form(layer, double(case["x"]), double(case["cotangent"]))
    torch.testing.assert_close(found, tuple(map(double, expected)), atol=1e-6, rtol=0)


@both_forms
@pytest.mark.parametrize("case", json.loads((REFERENCE / "hqd.json").read_text()))
def test_pooling_equals_the_reference(form, case):
    side = round(len(case["window"]) ** 0.5)
    layer = QuantumPool2d(side, dtype=torch.float64)
    layer.load_state_dict({"theta": double(case["theta"])})
    found = form(layer, double(case["window"]).view(1, side, side), double([[[1]]]))
    expected = [case["output"]], case["gradients"]["window"], case["gradients"]["theta"]
    torch.testing.assert_close([t.flatten() for t in found], list(map(double, expected)), atol=1e-6, rtol=0)


@both_forms
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: Quanv1d(3, 5, 2, stride=2, padding=1, temperature=0.6), (2, 3, 3)),
        (lambda: Quanv2d(1, 4, (2, 3), dilation=(2, 1)), (1, 1, 3, 4)),
        (lambda: QuantumPool2d((2, 3), 2, (0, 1)), (1, 2, 2, 3)),
    ],
)
def test_layers_equal_their_qiskit_circuits(form, make, shape):
    layer, x = make().double(), torch.randn(shape, dtype=torch.float64)
    cotangent = torch.randn_like(layer(x))
    found = form(layer, x, cotangent)
    quanvo.set_backend(layer, quanvo.Backend("aer", plan="literal"))
    torch.testing.assert_close(found, by_kernels(layer, x, cotangent), atol=1e-9, rtol=0)


def random_layer(rng):
    def pair(low, high):
        return tuple(rng.integers(low, high + 1, 2).tolist())

    kind, channels, kernel = rng.integers(3), int(rng.integers(1, 8)), pair(1, 4)
    if kind == 0:
        kernel, stride, padding, dilation = (int(rng.integers(1, top)) for top in (12, 6, 9, 3))
        layer = Quanv1d(channels, int(rng.integers(1, 20)), kernel, stride, padding - 1, dilation)
        return layer, (int(rng.integers(1, 6)), channels, int(rng.integers(21, 70)))
    if kind == 1:
        layer = Quanv2d(channels, 6, kernel, pair(1, 3), pair(0, 3), pair(1, 2), temperature=2.0)
    else:
        padding = tuple(int(rng.integers(size // 2 + 1)) for size in kernel)
        layer = QuantumPool2d(kernel, pair(1, 3), padding, bool(rng.integers(2)), int(rng.integers(1, 3)))
    return layer, (int(rng.integers(1, 4)), channels, *pair(7, 24))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.float64, 1e-12)])
def test_the_two_forms_agree_on_random_layers(dtype, tolerance):
    rng = np.random.default_rng(0)
    for _ in range(60):
        layer, shape = random_layer(rng)
        layer, x = layer.to(dtype), 2 * torch.randn(shape, dtype=dtype)
        cotangent = torch.randn_like(layer(x))
        for found, expected in zip(
            *(f(layer, x, cotangent) for f in (by_kernels, by_tensor_operations)), strict=True
        ):
            assert found.dtype == dtype
            assert (found - expected).abs().max() <= tolerance * (1 + expected.abs().max()), layer


@pytest.mark.parametrize(
    "make", [lambda: Quanv2d(4, 9, 3, padding=1), lambda: QuantumPool2d(3, 2), lambda: QuantumPool2d(2)]
)
def test_threads_do_not_change_the_result(make):
    layer, x, before = make(), torch.randn(7, 4, 61, 59), torch.get_num_threads()
    cotangent, found = torch.randn_like(layer(x)), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            found.append(by_kernels(layer, x, cotangent))
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-4)


@both_forms
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_any_finite_input_gives_finite_values_and_gradients(form, dtype):
    largest = torch.finfo(dtype).max
    levels = [0, 1e4, -1e4, largest, -largest]
    x = torch.tensor(list(itertools.product(levels, repeat=3)), dtype=dtype)[:, None, None]
    for layer in Quanv2d(1, 4, (1, 3), padding=(0, 1), temperature=0.1), QuantumPool2d((1, 3)):
        expected = quanvo.set_backend(layer.to(dtype), "aer")(x.clamp(-1e4, 1e4))
        found = form(quanvo.set_backend(layer, None), x, torch.ones_like(expected))
        assert all(tensor.isfinite().all() for tensor in found)
        moderate = x.abs().amax((1, 2, 3)) <= 1e4
        torch.testing.assert_close(found[0][moderate], expected[moderate], atol=1e-5, rtol=0)


def test_the_first_layers_weights_get_the_same_gradient_without_an_input_gradient():
    layer, x = Quanv1d(2, 7, 5, stride=3), torch.randn(5, 2, 40)
    expected = by_kernels(layer, x, cotangent := torch.randn(5, 7, 12))[2:]
    torch.testing.assert_close(torch.autograd.grad(layer(x), list(layer.parameters()), cotangent), expected)


@pytest.mark.parametrize("make", [lambda: Quanv2d(2, 3, 2), lambda: QuantumPool2d(2)])
def test_second_derivatives_are_right(make):
    x = torch.randn(1, 2, 2, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(make().double(), x)


def test_quanv2d_with_a_flat_kernel_is_quanv1d():
    series, image, x = Quanv1d(3, 5, 4, 2, 1), Quanv2d(3, 5, (1, 4), (1, 2), (0, 1)), torch.randn(2, 3, 11)
    image.load_state_dict(series.state_dict())
    torch.testing.assert_close(image(x[:, :, None])[:, :, 0], series(x))


def test_groups_and_padding_modes_act_as_in_conv2d():
    layer, x = Quanv2d(4, 6, 3, padding=1, groups=2, padding_mode="circular"), torch.randn(2, 4, 5, 5)
    second = Quanv2d(2, 3, 3)
    second.load_state_dict({name: tensor.chunk(2)[1] for name, tensor in layer.state_dict().items()})
    torch.testing.assert_close(layer(x)[:, 3:], second(functional.pad(x[:, 2:], [1] * 4, "circular")))


@pytest.mark.parametrize(
    ("form", "backend"), [(by_kernels, None), (by_tensor_operations, None), (by_kernels, "aer")]
)
def test_each_group_acts_as_a_layer_of_its_own(form, backend):
    layer, x, cotangent = Quanv1d(6, 12, 3, groups=3), torch.randn(3, 6, 9), torch.randn(3, 12, 7)
    found = form(quanvo.set_backend(layer, backend), x, cotangent)
    each = []
    for group in range(3):
        alone = Quanv1d(2, 4, 3)
        alone.load_state_dict({name: tensor.chunk(3)[group] for name, tensor in layer.state_dict().items()})
        each.append(by_kernels(alone, x.chunk(3, 1)[group].clone(), cotangent.chunk(3, 1)[group]))
    joined = [torch.cat(parts, int(at < 2)) for at, parts in enumerate(zip(*each, strict=True))]
    torch.testing.assert_close(list(found), joined)


@pytest.mark.parametrize("options", [{}, {"shots": 10}])
def test_all_groups_share_one_job_each_way(options):
    backend, x = quanvo.Backend(**options), torch.randn(3, 6, 9, requires_grad=True)
    quanvo.set_backend(Quanv1d(6, 12, 2, groups=3), backend)(x).sum().backward()
    assert (backend.usage.jobs, backend.usage.circuits) == (2, 3 * 3 * 8 * 2 * (1 + 2 * 3))


@pytest.mark.parametrize("backend", [None, "aer"])
@pytest.mark.parametrize(("groups", "shots"), [(1, 50), (2, torch.tensor([10, 50, torch.inf]))])
def test_training_shots_add_the_same_noise_on_every_exact_backend(backend, groups, shots):
    layer, x = Quanv1d(2, 6, 2, groups=groups), torch.randn(3, 2, 4)
    layer.training_shots, cotangent, found = shots, torch.randn(3, 6, 3), []
    for form, name in (by_kernels, backend), (by_tensor_operations, None):
        torch.manual_seed(1)
        found.append(form(quanvo.set_backend(layer, name), x, cotangent))
    torch.testing.assert_close(*found)


def test_each_sample_can_have_its_own_training_shots():
    layer, x = Quanv1d(2, 3, 1), torch.randn(1, 2, 1).expand(3, 2, 5000)
    layer.training_shots = torch.tensor([10, 1000, torch.inf])
    few, many, exact = layer(x).var(2)
    torch.testing.assert_close(few, 100 * many, rtol=0.12, atol=0)
    assert not exact.any()


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    ("form", "name"), [(by_kernels, "fast"), (by_tensor_operations, "fast"), (by_kernels, "aer")]
)
def test_noise_at_the_end_gives_what_the_literal_circuits_give(form, bias, name):
    layer, noise = Quanv2d(2, 4, 2, groups=2, bias=bias), {"channel": "amplitude_damping", "p": 0.3}
    x, cotangent = torch.randn(2, 2, 3, 4), torch.randn(2, 4, 2, 3)
    expected = by_kernels(
        quanvo.set_backend(layer, quanvo.Backend(noise=noise, plan="literal")), x, cotangent
    )
    found = form(quanvo.set_backend(layer, quanvo.Backend(name, noise=noise)), x, cotangent)
    torch.testing.assert_close(found, expected)
