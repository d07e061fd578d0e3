"""Requests' bodies, in JSON and binary."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import numpy as np
from cachetools import TTLCache
from fastapi import Request as HttpRequest

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import NotFound, QueueFull, UnsupportedMediaType, shown
from quanvo_circuits.request import Request
from quanvo_service.api.admission import check_sizes, require_within
from quanvo_service.settings import ServiceSettings

# Below this size, work takes less time than handing it to a thread.
SMALL_BYTES = 16 * 1024

_ARRAY_FIELDS = {"patches", "cotangent", "theta", "phi", "lam", "weights"}
_USE_BINARY = "Send fewer patches in each job, or send arrays in the binary format."
_KEPT_SECONDS = 600
_KEPT_ENTRY_BYTES = 1024


class Uploads:
    """Reads bodies, and bounds the memory that each key's bodies take at once."""

    def __init__(self, settings: ServiceSettings) -> None:
        self._settings = settings
        self._held: Counter[str] = Counter()

    @asynccontextmanager
    async def read(self, http: HttpRequest, owner: str) -> AsyncIterator[tuple[bytearray, str]]:
        """Yield the body and its type. One that is too long is refused before it is read."""
        media_type = http.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type not in (wire.JSON, wire.BINARY):
            raise UnsupportedMediaType(
                f"the body's type is {shown(media_type)}. Send `Content-Type: {wire.JSON}` or {wire.BINARY}."
            )
        self._check(int(http.headers.get("content-length", 0)), media_type, self._held[owner])
        body = bytearray()
        try:
            async for chunk in http.stream():
                self._check(len(body) + len(chunk), media_type, self._held[owner] - len(body))
                body += chunk
                self._held[owner] += len(chunk)
            yield body, media_type
        finally:
            self._held[owner] -= len(body)

    def _check(self, size: int, media_type: str, others: int) -> None:
        settings = self._settings
        require_within(settings, "max_body_bytes", "body", size)
        if media_type == wire.JSON:
            require_within(settings, "max_json_bytes", "body", size, _USE_BINARY)
        if others and others + size > settings.max_upload_bytes:
            raise QueueFull(
                f"this key has reached max_upload_bytes, which is {settings.max_upload_bytes}. "
                "Send fewer large bodies at once."
            )


class KeptPatches:
    """The patches of recent forward jobs, so that their backward jobs need not send them again.

    They are only in this process's memory. A job that takes them is stored whole, like any other.
    """

    def __init__(self, settings: ServiceSettings) -> None:
        self._kept: TTLCache[tuple[str, str], tuple[np.ndarray, int]] = TTLCache(
            settings.kept_patches_bytes, _KEPT_SECONDS, getsizeof=lambda entry: entry[1]
        )

    def keep(self, owner: str, job_id: str, patches: np.ndarray, body_bytes: int) -> bool:
        """Keep patches if they fit. They can be a view that holds on to their whole body."""
        size = _KEPT_ENTRY_BYTES + max(patches.nbytes, body_bytes)
        if fits := size <= self._kept.maxsize:
            self._kept[owner, job_id] = patches, size
        return fits

    def take(self, owner: str, job_id: str) -> np.ndarray:
        if not (entry := self._kept.pop((owner, job_id), None)):
            raise not_kept(job_id)
        return entry[0]


def not_kept(job_id: str) -> NotFound:
    return NotFound(f"these patches of job {shown(job_id)} are not kept. Send the patches themselves.")


def parse_request(
    body: bytearray, media_type: str, settings: ServiceSettings, patches: np.ndarray | None = None
) -> Request:
    """Parse and check a job's body. `patches` stand in where it has none of its own."""
    text = body if media_type == wire.JSON else wire.header_of(body)
    require_within(settings, "max_json_bytes", "body", len(text), _USE_BINARY)
    require_within(settings, "max_json_lists", "body", text.count(b"[") + text.count(b"{"), _USE_BINARY)
    document = (wire.from_json if media_type == wire.JSON else wire.from_binary)(body, settings.max_nesting)
    if len(body) > SMALL_BYTES:
        _check_expansion(document, settings)
    if patches is not None and isinstance(document, dict):
        document.setdefault("patches", patches)
    request = Request.parse(document)
    check_sizes(request, settings)
    return request


def _check_expansion(document: object, settings: ServiceSettings) -> None:
    """Refuse a body that validation would blow up: integers become float64, and a wrong value takes 1 kB."""
    pending, values, array_bytes = [document], 0, 0
    while pending:
        holder = pending.pop()
        if isinstance(holder, dict | list | np.ndarray):
            values += holder.size if isinstance(holder, np.ndarray) else len(holder)
            require_within(settings, "max_values", "body", values, "Only arrays may be this long.")
        if isinstance(holder, list):
            pending += holder
        elif isinstance(holder, dict):
            pending += (value for name, value in holder.items() if name not in _ARRAY_FIELDS)
            arrays = (value for value in holder.values() if isinstance(value, np.ndarray))
            array_bytes += sum(one.nbytes if one.dtype.kind == "f" else 8 * one.size for one in arrays)
    require_within(settings, "max_body_bytes", "body", array_bytes, "Integers count as 8 bytes each.")
