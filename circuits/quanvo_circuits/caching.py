"""Caches with a key or a size of their own, which `functools` lacks. Safe under threads and fork."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from cachetools import LRUCache, cached, keys

Function = TypeVar("Function", bound=Callable[..., Any])

_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):  # or a child could inherit the lock from a thread that it does not have
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


def remembered(
    capacity: int, *, key: Callable[..., Hashable] = keys.hashkey, size: Callable[[Any], int] | None = None
) -> Callable[[Function], Function]:
    return cast(Callable[[Function], Function], cached(LRUCache(capacity, size), key=key, lock=_LOCK))
