"""Spends a few seconds of real QPU time, so it runs only with QUANVO_SMOKE_TEST=1 and an IBM account."""

import os

import pytest
import torch

import quanvo

MAX_QPU_SECONDS = 20


@pytest.mark.needs_redis
@pytest.mark.timeout(24 * 3600)  # IBM's queue can take hours
@pytest.mark.skipif(
    os.environ.get("QUANVO_SMOKE_TEST") != "1", reason="set QUANVO_SMOKE_TEST=1 to use a real QPU"
)
def test_a_layer_on_a_real_qpu_is_close_to_its_exact_values(start_service):
    from qiskit_ibm_runtime import QiskitRuntimeService

    if not os.environ.get("QISKIT_IBM_TOKEN") and not QiskitRuntimeService.saved_accounts():
        pytest.skip("there is no IBM account")
    own = {name: value for name, value in os.environ.items() if name.startswith("QUANVO_IBM_")}
    service = start_service(hardware_worker=True, workers=0, env=own)
    access = {"url": service.url, "api_key": service.create_key("smoke", MAX_QPU_SECONDS)}
    backend = quanvo.Backend("ibm:least_busy", shots=1000, max_qpu_seconds=MAX_QPU_SECONDS, **access)

    torch.manual_seed(0)
    layer, x = quanvo.nn.Quanv1d(1, 2, kernel_size=4), 2 * torch.randn(2, 1, 23)
    exact, quote = layer(x), quanvo.quote(layer, x, backend).total.usage
    measured = quanvo.set_backend(layer, backend)(x)
    print(f"quoted {quote.qpu_seconds:.1f} QPU seconds, and IBM charged {backend.usage.qpu_seconds:.1f}")
    assert (measured - exact).square().mean().sqrt() < 0.5 * exact.std()
    assert backend.usage.shots == quote.shots
