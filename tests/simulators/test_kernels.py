"""What all kernels share: the cache on disk, and threads."""

import importlib
import os
import pkgutil
import subprocess
import sys

import pytest
import torch
from numba.extending import is_jitted

from quanvo.nn import QuantumPool2d, Quanv1d, Quanv2d
from quanvo_circuits.simulators import fast
from quanvo_circuits.simulators.fast.simd.threads import _Pool, launch

MODULE = """
from quanvo_circuits.simulators.fast.simd.compiler import kernel

double = kernel(lambda number: 2 * number)
print(double(2), len(double.stats.cache_hits))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache folder by XDG_CACHE_HOME")
def test_a_package_that_cannot_be_written_to_caches_in_the_users_folder_or_not_at_all(tmp_path):
    (tmp_path / "module.py").write_text(MODULE)
    (tmp_path / "__pycache__").touch()  # a file in the folder's place stops root too

    def run(cache):
        env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / cache), "NUMBA_CACHE_DIR": ""}
        return subprocess.check_output([sys.executable, tmp_path / "module.py"], env=env, text=True).strip()

    assert [run("cache"), run("cache"), run("__pycache__")] == ["4 0", "4 1", "4 0"]


def test_no_two_compiled_functions_share_a_name_and_so_a_cached_symbol():
    modules = [
        importlib.import_module(found.name)
        for found in pkgutil.walk_packages(fast.__path__, f"{fast.__name__}.")
    ]
    functions = {value.py_func for module in modules for value in vars(module).values() if is_jitted(value)}
    assert (
        len({(function.__module__, function.__qualname__) for function in functions}) == len(functions) > 20
    )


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
        (Quanv2d(2, 3, (7, 3), padding=1), (2, 2, 9, 4001)),  # a seam is longer than a thread's part
        (QuantumPool2d(3, 2, 1), (1, 1, 601, 499)),
    ],
)
def test_threads_that_share_one_sample_give_the_gradients_of_one_thread(layer, shape, monkeypatch):
    x = torch.randn(shape, dtype=torch.float64, requires_grad=True)

    def gradients(threads):
        monkeypatch.setattr(_Pool, "size", lambda: threads)
        return torch.autograd.grad(layer.double()(x).square().sum(), [x, *layer.parameters()])

    torch.testing.assert_close(gradients(7), gradients(1))
