"""Run a kernel on several threads.

Numba's own pools are not used: starting one resets OpenMP's thread count and fixes multiprocessing's start
method, and they abort the process after a fork or on concurrent calls.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from itertools import pairwise
from typing import Any

_SECONDS_PER_THREAD = 30e-6  # the least work that pays for handing it over
_Callback = ctypes.CFUNCTYPE(None, ctypes.py_object)
_call = _Callback(lambda work: work())


def _on_new_threads(work: Callable[[], None], count: int) -> None:
    others = [threading.Thread(target=work) for _ in range(count - 1)]
    for thread in others:
        thread.start()
    work()
    for thread in others:
        thread.join()


def _cores() -> int:
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Pool:
    size: Callable[[], int] = _cores
    run: Callable[[Callable[[], None], int], None] = _on_new_threads
    least_seconds = 10 * _SECONDS_PER_THREAD


def follow(size: Callable[[], int], library: str | None = None) -> None:
    """Use `size()` threads: those of the OpenMP runtime that `library` links to, if there is one.

    OpenMP's threads spin while they wait, so other threads beside them would get half a core each.
    """
    _Pool.size = size
    if start := library and getattr(ctypes.CDLL(library), "GOMP_parallel", None):
        start.argtypes, start.restype = (_Callback, ctypes.py_object, ctypes.c_uint, ctypes.c_uint), None
        _Pool.run = lambda work, count: start(_call, work, count, 0)
        _Pool.least_seconds = _SECONDS_PER_THREAD


def _leave_openmp() -> None:
    """Stop using OpenMP. A forked child has none of its parent's threads, and would wait for ever."""
    _Pool.run, _Pool.least_seconds = _on_new_threads, 10 * _SECONDS_PER_THREAD


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_openmp)


def launch(
    function: Callable[..., Any],
    count: int,
    seconds: float,
    *arguments: Any,
    overlap: Callable[[int], int] = lambda stop: 0,
) -> list[Any]:
    """Call `function(start, stop, *arguments)` on even parts of range(count), and list the results in order.

    `seconds` is a rough time for all of it on one core. The last `overlap(stop)` items of a part write where
    a later part does, so they run afterwards, and their results come last.
    """
    parts = min(int(seconds / _Pool.least_seconds), count, _Pool.size())
    if parts < 2:
        return [function(0, count, *arguments)]
    ends = [count * part // parts for part in range(parts + 1)]
    cuts = [(start, max(start, stop - overlap(stop)), stop) for start, stop in pairwise(ends)]
    waiting = iter(range(parts))
    results: list[Any] = [None] * parts
    errors: list[BaseException] = []

    def work() -> None:
        try:
            for part in waiting:
                results[part] = function(*cuts[part][:2], *arguments)
        except BaseException as error:  # it cannot pass through OpenMP
            errors.append(error)

    _Pool.run(work, parts)
    if errors:
        raise errors[0]
    return results + [function(cut, stop, *arguments) for _, cut, stop in cuts if cut < stop]
