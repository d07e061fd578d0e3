import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import quanvo
from tests.conformance import theory

BOTH = ["weights", "inputs"]


@pytest.mark.parametrize(
    ("spec", "length"), [(theory.quanv1d(), 3), (theory.hqd(3), 3)], ids=["quanv1d", "hqd"]
)
def test_without_a_cotangent_gradients_are_jacobians(spec, length, backend, plan):
    patches = theory.patches(2, length)
    gradients = backend(plan=plan).run(spec, patches, gradients=BOTH).gradients

    assert set(gradients) == {"inputs", "theta", "lam"} & {"inputs", *spec}
    for row, patch in enumerate(patches):
        expected = theory.jacobian(lambda moved: theory.outputs(spec, moved), patch)
        assert_allclose(gradients["inputs"][row], expected, atol=1e-6, strict=True)
    for name in set(gradients) - {"inputs"}:
        expected = theory.jacobian(
            lambda w, name=name: theory.outputs(spec | {name: w}, patches[1]), spec[name]
        )
        assert_allclose(gradients[name][1], expected, atol=1e-6, strict=True)


def test_temperature_divides_the_patch(backend, plan):
    spec, patches = theory.quanv1d(), theory.patches(2, 4)
    warm = backend(plan=plan).run(spec | {"temperature": 2.5}, patches, gradients=["inputs"])
    plain = backend(plan=plan).run(spec, patches / 2.5, gradients=["inputs"])
    assert_allclose(warm.expectations, plain.expectations, atol=1e-9)
    assert_allclose(warm.gradients["inputs"], plain.gradients["inputs"] / 2.5, atol=1e-9)


def test_the_first_of_three_stacked_layers_gets_its_gradient(backend, plan):
    torch.manual_seed(0)
    sizes = [(1, 2, 3), (2, 3, 2), (3, 2, 1)]
    model = torch.nn.Sequential(*(quanvo.nn.Quanv1d(*size) for size in sizes)).double()
    x = torch.randn(1, 1, 5, dtype=torch.float64)

    def total(theta):
        return torch.func.functional_call(model, {"0.theta": torch.tensor(theta)}, x).sum().detach().numpy()

    expected = theory.jacobian(total, model[0].theta.detach().numpy())
    quanvo.set_backend(model, backend(plan=plan))
    model(x).sum().backward()

    assert np.abs(expected).max() > 1e-3
    assert_allclose(model[0].theta.grad, expected, atol=1e-6)


def test_a_linear_layer_before_a_quantum_one_trains_with_shots(backend):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), quanvo.nn.Quanv1d(1, 1, 2, bias=False))
    model[1].requires_grad_(False)
    quanvo.set_backend(model, backend(shots=200, seed=0))
    optimiser = torch.optim.Adam(model[0].parameters(), 0.2, maximize=True)
    x, means = torch.randn(4, 1, 3), []
    for _ in range(8):
        optimiser.zero_grad()
        mean = model(x).mean()
        mean.backward()
        optimiser.step()
        means.append(mean.item())
    assert means[-1] > means[0] + 0.5


@pytest.mark.parametrize(
    "patch", [[0, 0, 0], [7, 7, 7], [1e4, -1e4, 0], [-1e4, -1e4, 1e4], [3e38, -3e38, 3e38]]
)
def test_extreme_patches_give_the_right_finite_values_in_float32(patch, backend, plan):
    spec, patches = theory.quanv1d(), np.array([patch], dtype=np.float32)
    result = backend(plan=plan).run(spec, patches, gradients=BOTH)
    assert_allclose(result.expectations[0], theory.outputs(spec, np.array(patch, float)), atol=1e-5)
    assert all(np.isfinite(gradient).all() for gradient in result.gradients.values())


@pytest.mark.parametrize("spec", [theory.quanv1d(), theory.hqd()], ids=["quanv1d", "hqd"])
def test_spsa_averages_to_the_gradient(spec, backend, plan):
    patches = np.repeat(theory.patches(1, 4), 150, axis=0)
    job = {"gradients": ["inputs"], "cotangent": np.ones((150, spec.get("out_channels", 1)))}
    exact = theory.jacobian(lambda patch: theory.outputs(spec, patch).sum(), patches[0])

    spsa = backend(plan=plan, input_gradient="spsa", spsa_directions=2, seed=0)
    estimates = spsa.run(spec, patches, **job).gradients["inputs"]

    spread = estimates.std(axis=0)
    assert spread.min() > 1e-3
    assert (np.abs(estimates.mean(axis=0) - exact) < 4 * spread / np.sqrt(150)).all()


@pytest.mark.parametrize("spec", [theory.quanv1d(), theory.hqd()], ids=["quanv1d", "hqd"])
def test_ideal_input_gradients_ignore_noise_and_cost_no_circuit(spec, backend, plan):
    patches = theory.patches(1, 4)
    options = {"plan": plan, "shots": 10, "noise": {"channel": "depolarizing", "p": 0.3}}
    ideal, forward = backend(input_gradient="ideal", **options), backend(**options)

    gradient = ideal.run(spec, patches, gradients=["inputs"]).gradients["inputs"]
    forward.run(spec, patches)

    assert_allclose(gradient[0], theory.jacobian(lambda x: theory.outputs(spec, x), patches[0]), atol=1e-6)
    assert ideal.usage == forward.usage
