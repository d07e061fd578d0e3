"""The hardware worker's one `Provider`. Its library takes seconds to import, so that waits for first use."""

import asyncio
import threading
from functools import cache
from typing import TYPE_CHECKING

from pydantic import BaseModel

from quanvo_service.hardware.settings import ibm_settings

if TYPE_CHECKING:
    from quanvo_service.hardware.provider import Provider

_loading = threading.Lock()


class QpuStatus(BaseModel):
    """One of the account's devices."""

    name: str
    qubits: int
    queue_length: int
    online: bool
    has_dry_runs: bool = False


@cache
def _load() -> "Provider":
    with _loading:
        from quanvo_service.hardware.provider import Provider

    return Provider(ibm_settings().api_url, ibm_settings().read_seconds)


async def provider() -> "Provider":
    return await asyncio.to_thread(_load)
