import numpy as np
import pytest
import torch

import quanvo
from tests.conformance import theory


@pytest.mark.parametrize(
    ("options", "gradients", "circuits"),
    [
        ({}, [], 2),
        ({}, ["weights"], 2),
        ({"plan": "literal"}, ["weights"], 219),
        ({}, ["weights", "inputs"], 2 + 2 * 2 * 63),
        ({"input_gradient": "spsa", "spsa_directions": 3}, ["inputs"], 2 + 2 * 2 * 3),
        ({"input_gradient": "ideal"}, ["weights", "inputs"], 2),
    ],
)
def test_the_quote_counts_what_runs(options, gradients, circuits, backend):
    sampled = backend(shots=10, **options)
    job = theory.quanv1d(wires=6, layers=3, out_channels=16), theory.patches(1, 48)

    quote = sampled.quote(*job, gradients=gradients)
    assert sampled.usage.jobs == 0
    sampled.run(*job, gradients=gradients)

    assert (quote.circuits, quote.shots, quote.qpu_seconds) == (circuits, 10 * circuits, 0)
    assert (sampled.usage.circuits, sampled.usage.shots) == (quote.circuits, quote.shots)


@pytest.mark.parametrize(("needs_gradient", "jobs", "circuits"), [(False, 1, 2), (True, 2, 2 + 2 * 2 * 3)])
def test_a_backward_job_is_sent_only_for_input_gradients(needs_gradient, jobs, circuits, backend):
    layer, counted = quanvo.nn.Quanv1d(2, 5, 2), backend(shots=10)
    quanvo.set_backend(layer, counted)

    layer(torch.randn(3, 2, 5, requires_grad=needs_gradient)).sum().backward()

    assert (counted.usage.jobs, counted.usage.circuits) == (jobs, 3 * 4 * circuits)


def test_a_large_job_keeps_its_order(backend):
    spec, windows = theory.hqd(1), np.linspace(0, 3, 5000)[:, None]
    result = backend().run(spec, windows)
    np.testing.assert_allclose(result.expectations, np.cos(spec["theta"]) * np.cos(windows), atol=1e-9)
