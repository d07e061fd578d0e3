"""One cache for all that is built from users' circuits, bounded by bytes. It is safe under threads and fork.

QUANVO_CACHE_BYTES sets the bound. Results with a small, fixed set of arguments use `functools.cache`.
"""

import os
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import wraps
from operator import itemgetter
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

from cachetools import LRUCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Qiskit keeps a circuit's instructions outside Python. They measured 0.5 to 1 kB each.
_INSTRUCTION_BYTES, _QISKIT_CIRCUIT_BYTES = 1000, 10_000


def _capacity() -> int:
    if not (text := os.environ.get("QUANVO_CACHE_BYTES") or str(2**30)).isdecimal():
        raise ValueError(f"QUANVO_CACHE_BYTES: expected a number of bytes, such as 500000000, got {text!r}")
    return int(text)


_entries: LRUCache[Hashable, tuple[Any, int]] = LRUCache(_capacity(), itemgetter(1))
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):  # or a child could inherit the lock from a thread that it does not have
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def cached(function: Function, key: Callable[..., Hashable] | None = None) -> Function:
    """Cache a function's results by its positional arguments, or by the `key` of them.

    An entry counts with its arguments, which it keeps alive too. Those used longest ago leave first.
    """

    @wraps(function)
    def lookup(*arguments: Any) -> Any:
        name = _Key(function, key(*arguments) if key else arguments)
        with _lock, suppress(KeyError):
            return _entries[name][0]
        value = function(*arguments)
        size = bytes_held(name.arguments, value)
        with _lock, suppress(ValueError):  # it is larger than the whole cache
            _entries[name] = value, size
        return value

    return cast(Function, lookup)


class _Key:
    """A call, hashed once: the cache looks it up several times, and arguments may hold thousands of gates."""

    __slots__ = ("_hash", "arguments", "function")

    def __init__(self, function: Callable[..., Any], arguments: Hashable) -> None:
        self.function, self.arguments, self._hash = function, arguments, hash((function, arguments))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: Any) -> bool:
        return self.function is other.function and self.arguments == other.arguments


def bytes_held(*roots: object) -> int:
    """Estimate the memory that these objects keep alive. One with `nbytes` is taken at its word."""
    pending: list[Any] = list(roots)
    seen, total = set(), 500  # an entry's own share
    while pending:
        item = pending.pop()
        if id(item) in seen or isinstance(item, type | FunctionType | ModuleType):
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
