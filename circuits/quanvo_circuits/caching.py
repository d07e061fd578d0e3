"""One cache for all that is built from users' input, bounded by bytes. It is safe under threads and fork.

QUANVO_CACHE_BYTES sets the bound. Results with a small, fixed set of arguments use `functools.cache`.
"""

import itertools
import os
import sys
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import wraps
from types import ModuleType
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# Qiskit keeps a circuit's instructions outside Python. They measured 0.5 to 1 kB each.
_INSTRUCTION_BYTES, _QISKIT_CIRCUIT_BYTES = 1000, 10_000


def _capacity() -> int:
    if not (text := os.environ.get("QUANVO_CACHE_BYTES") or str(2**30)).isdecimal():
        raise ValueError(f"QUANVO_CACHE_BYTES: expected a number of bytes, such as 500000000, got {text!r}")
    return int(text)


@dataclass(slots=True)
class _Entry:
    value: Any
    size: int
    last_used: int


class _Cache:
    """Entries by call. A hit takes no lock and hashes once, since a small job makes dozens of them."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.size = capacity, 0
        self.entries: dict[Hashable, _Entry] = {}

    def add(self, call: Hashable, entry: _Entry) -> None:
        with _lock:
            if entry.size > self.capacity or self.entries.setdefault(call, entry) is not entry:
                return
            self.size += entry.size
            if self.size > self.capacity:  # a tenth more is freed, so that sorting is rare
                for old, _ in sorted(self.entries.items(), key=lambda item: item[1].last_used):
                    if self.size > max(0.9 * self.capacity, entry.size) and old is not call:
                        self.size -= self.entries.pop(old).size


_cache, _clock = _Cache(_capacity()), itertools.count()
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # or a child could inherit the lock from a thread that it does not have
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def set_capacity(capacity: int) -> None:
    """Bound this process's cache by so many bytes, from its next entry on."""
    _cache.capacity = capacity


def cached(function: Function, key: Callable[..., Hashable] | None = None) -> Function:
    """Cache a function's results by its positional arguments, or by the `key` of them.

    An entry counts with its arguments, which it keeps alive too. Those used longest ago leave first.
    """

    @wraps(function)
    def lookup(*arguments: Any) -> Any:
        call = function, key(*arguments) if key else arguments
        if entry := _cache.entries.get(call):
            entry.last_used = next(_clock)
            return entry.value
        value = function(*arguments)
        _cache.add(call, _Entry(value, bytes_held(call, value), next(_clock)))
        return value

    return cast(Function, lookup)


def bytes_held(*roots: object) -> int:
    """Estimate the memory that these objects keep alive. One with `nbytes` is taken at its word."""
    pending: list[Any] = list(roots)
    seen, total = set(), 500  # an entry's own share
    while pending:
        item = pending.pop()
        if id(item) in seen or callable(item) or isinstance(item, ModuleType):  # code is not freed
            continue
        seen.add(id(item))
        if isinstance(item, dict):
            pending += *item, *item.values()
        elif isinstance(item, tuple | list | set | frozenset):
            pending += item
        elif hasattr(type(item), "nbytes"):
            total += 100 + item.nbytes
            continue
        elif type(item).__name__ == "QuantumCircuit":
            total += _QISKIT_CIRCUIT_BYTES + _INSTRUCTION_BYTES * len(item)
        elif hasattr(item, "__dict__"):
            pending.append(vars(item))
        total += sys.getsizeof(item)
    return total
