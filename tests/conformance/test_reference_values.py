import json
from pathlib import Path

import pytest
import torch

import quanvo

REFERENCE = Path(__file__).parents[1] / "reference"


def cases(name):
    return json.loads((REFERENCE / f"{name}.json").read_text())


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual.flatten(), tensor(expected).flatten(), atol=1e-6, rtol=0)


@pytest.mark.parametrize("case", cases("quanv1d"))
def test_quanv1d_equals_the_state_vector(case, backend, plan):
    layer = quanvo.nn.Quanv1d(**case["layer"]).double()
    layer.load_state_dict({name: tensor(case[name]) for name in ("theta", "phi", "lam")})
    quanvo.set_backend(layer, backend(plan=plan))
    x = tensor(case["x"]).requires_grad_()

    output = layer(x)
    output.backward(tensor(case["cotangent"]))

    assert_equal(output, case["output"])
    for name, gradient in {"x": x.grad, "theta": layer.theta.grad, "lam": layer.lam.grad}.items():
        assert_equal(gradient, case["gradients"][name])


@pytest.mark.parametrize("case", cases("hqd"))
def test_hqd_equals_the_state_vector(case, backend, plan):
    side = round(len(case["window"]) ** 0.5)
    layer = quanvo.nn.QuantumPool2d(side).double()
    layer.load_state_dict({"theta": tensor(case["theta"])}, strict=False)
    quanvo.set_backend(layer, backend(plan=plan))
    x = tensor(case["window"]).reshape(1, 1, side, side).requires_grad_()

    output = layer(x)
    output.sum().backward()

    assert_equal(output, [case["output"]])
    assert_equal(x.grad, case["gradients"]["window"])
    assert_equal(layer.theta.grad, case["gradients"]["theta"])
