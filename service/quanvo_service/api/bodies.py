"""Bodies in and out, in JSON and binary."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import numpy as np
from fastapi import Request as HttpRequest
from fastapi import Response

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import QueueFull, UnsupportedMediaType, shown
from quanvo_circuits.contract.replies import Problem
from quanvo_circuits.request import Request
from quanvo_service.api.admission import check_sizes, require_within
from quanvo_service.api.overview import PROBLEMS
from quanvo_service.settings import ServiceSettings

# Below this size, work takes less time than handing it to a thread.
SMALL_BYTES = 16 * 1024

_ARRAY_FIELDS = {"patches", "cotangent", "theta", "phi", "lam", "weights"}
_USE_BINARY = "Send fewer patches in each job, or send arrays in the binary format."
_VERSION = {wire.VERSION_HEADER: str(wire.VERSION)}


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


def parse_request(body: bytearray, media_type: str, settings: ServiceSettings) -> Request:
    text = body if media_type == wire.JSON else wire.header_of(body)
    require_within(settings, "max_json_bytes", "body", len(text), _USE_BINARY)
    require_within(settings, "max_json_lists", "body", text.count(b"[") + text.count(b"{"), _USE_BINARY)
    document = (wire.from_json if media_type == wire.JSON else wire.from_binary)(body, settings.max_nesting)
    if len(body) > SMALL_BYTES:
        _check_expansion(document, settings)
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


def reply(http: HttpRequest, document: object, status: int = 200) -> Response:
    if wire.BINARY in http.headers.get("accept", ""):
        return Response(wire.to_binary(document), status, _VERSION, wire.BINARY)
    return Response(wire.to_json(document), status, _VERSION, wire.JSON)


def problem_reply(problem: Problem) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
    PROBLEMS.labels(problem.status).inc()
    body = problem.model_dump_json(exclude_none=True)
    return Response(body, problem.status, _VERSION | headers.get(problem.status, {}), wire.PROBLEM)
