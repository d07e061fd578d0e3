"""Kernels share their work among threads without changing a result."""

import subprocess
import sys

import pytest
import torch

from quanvo.nn import QuantumPool2d, Quanv1d, Quanv2d
from quanvo_circuits.simulators.fast.simd.threads import _Pool, launch


def test_an_error_on_any_thread_reaches_the_caller():
    def fails_last(start, stop):
        if stop == 10:
            raise MemoryError

    with pytest.raises(MemoryError):
        launch(fails_last, 10, 1.0)


def test_importing_the_layers_loads_no_simulator_or_compiler():
    code = "import sys, quanvo.nn; print(*{'numba', 'qiskit', 'scipy', 'torch._dynamo'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (Quanv1d(3, 4, 9, stride=2, dilation=5), (1, 3, 60_001)),
        (Quanv2d(2, 3, (7, 3), padding=1), (2, 2, 9, 4001)),  # an overlap is longer than a thread's part
        (QuantumPool2d(3, 2, 1), (1, 1, 601, 499)),
    ],
)
def test_threads_that_share_one_sample_give_the_gradients_of_one_thread(layer, shape, monkeypatch):
    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)

    def gradients(threads):
        monkeypatch.setattr(_Pool, "size", lambda: threads)
        return torch.autograd.grad(layer.double()(x).square().sum(), [x, *layer.parameters()])

    torch.testing.assert_close(gradients(7), gradients(1))
