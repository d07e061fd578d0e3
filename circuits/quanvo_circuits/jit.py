"""Compiles kernels with numba. This is the only module that uses numba's private interfaces.

They are the `_nrt` option, the cache's naming by `__qualname__`, and `cgutils`. A test checks each.
"""

import contextlib
import inspect
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core import cgutils

__all__ = ["cgutils", "inner", "kernel"]

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on first use, release the GIL while it runs, and keep its machine code on disk."""
    # Numba watches only the function's own file, so the cache's name stands for the files that it calls.
    sources = _sources(inspect.getmodule(function), {})
    function.__qualname__ += f"_{zlib.crc32(b''.join(sorted(sources.values()))):08x}"
    compiled = numba.njit(_named_apart(function), nogil=True, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # neither the package nor the user's cache folder is writable
        compiled.enable_caching()
    return compiled


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a part of kernels. It cannot allocate or be called from Python, so it counts no references."""
    return numba.njit(_named_apart(function), _nrt=False, no_cpython_wrapper=True, **_OPTIONS)


def _named_apart(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add a closure's values to its name.

    Numba tells closures of one function apart only by a counter of the process that compiled them. Loaded
    from the caches of two processes, one would silently run in the other's place.
    """
    function.__qualname__ += "".join(f"_{cell.cell_contents}" for cell in function.__closure__ or ())
    return function


def _sources(module: ModuleType | None, found: dict[str, bytes]) -> dict[str, bytes]:
    """Add to `found` a module's source, and that of each module of compiled code that it imports from."""
    if module is None or module.__name__ in found:
        return found
    if b"numba" not in (source := _source(module)) and __name__.encode() not in source:
        return found
    found[module.__name__] = source
    packages = {__name__.partition(".")[0], module.__name__.partition(".")[0]}
    for value in list(vars(module).values()):
        if (other := inspect.getmodule(value)) and other.__name__.partition(".")[0] in packages:
            _sources(other, found)
    return found


@cache
def _source(module: ModuleType) -> bytes:
    return Path(inspect.getfile(module)).read_bytes()
