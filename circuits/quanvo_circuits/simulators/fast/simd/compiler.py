"""How kernels are compiled."""

import contextlib
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    # Numba watches only the function's own file, so the cache's name stands for the files that it calls.
    home, shared = Path(function.__code__.co_filename).parent, Path(__file__).parent
    function.__qualname__ += "_" + "".join(map(_checksum, (home, shared, shared.parent)))
    compiled = numba.njit(_named_apart(function), nogil=True, **_OPTIONS)
    with contextlib.suppress(RuntimeError):  # neither the package nor the user's cache folder is writable
        compiled.enable_caching()
    return compiled


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of kernels. It cannot allocate or be called from Python, so it counts no references."""
    return numba.njit(_named_apart(function), _nrt=False, no_cpython_wrapper=True, **_OPTIONS)


def _named_apart(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add a closure's values to its name.

    Numba tells closures of one function apart only by a counter of the process that compiled them. Loaded
    from the caches of two processes, one would silently run in the other's place.
    """
    function.__qualname__ += "".join(f"_{cell.cell_contents}" for cell in function.__closure__ or ())
    return function


@cache
def _checksum(folder: Path) -> str:
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in sorted(folder.glob('*.py')))):08x}"
