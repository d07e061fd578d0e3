"""How kernels are compiled and started."""

from collections.abc import Callable
from typing import Any

import numba

kernel: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit(
    cache=True, nogil=True, error_model="numpy"
)


def launch(function: Callable[..., None], count: int, seconds: float, *arguments: Any) -> None:
    function(0, count, *arguments)
