"""Kernels are cached safely, and the private interfaces of numba that this takes still work."""

import importlib
import os
import pkgutil
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.extending import is_jitted

import quanvo_circuits
from quanvo_circuits import jit

CHANGED = f"numba {numba.__version__} has changed a private interface that quanvo_circuits/jit.py uses"
MODULE = """
from quanvo_circuits.jit import kernel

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
        for found in pkgutil.walk_packages(quanvo_circuits.__path__, f"{quanvo_circuits.__name__}.")
    ]
    functions = {value.py_func for module in modules for value in vars(module).values() if is_jitted(value)}
    assert (
        len({(function.__module__, function.__qualname__) for function in functions}) == len(functions) > 20
    )


def test_a_change_to_a_function_in_another_folder_recompiles_the_kernel(tmp_path):
    (tmp_path / "package/far").mkdir(parents=True)
    (tmp_path / "package/near.py").write_text(
        "from quanvo_circuits.jit import kernel\n"
        "from package.far.part import scaled\n"
        "outer = kernel(lambda number: scaled(number))\n"
    )

    def run(factor):
        part = f"from quanvo_circuits.jit import inner\nscaled = inner(lambda number: {factor} * number)\n"
        (tmp_path / "package/far/part.py").write_text(part)
        code = "from package.near import outer; print(outer(1))"
        return subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip()

    assert [run(2), run(30)] == ["2", "30"], f"{CHANGED}: its cache is no longer named by __qualname__"


def test_numba_still_compiles_inner_functions_without_its_runtime():
    allocate = jit.inner(lambda: np.zeros(1)[0])
    with pytest.raises(numba.NumbaError, match=r"NRT|allocat"):
        numba.njit(lambda: allocate())()
        pytest.fail(f"{CHANGED}: _nrt=False has no effect")


@pytest.mark.parametrize("name", ["alloca_once", "alloca_once_value", "for_range", "get_or_insert_function"])
def test_numba_still_has_its_helpers_for_generating_code(name):
    assert hasattr(jit.cgutils, name), f"{CHANGED}: cgutils.{name} is gone"
