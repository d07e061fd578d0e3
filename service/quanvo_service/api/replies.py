"""Replies in JSON and binary. Large ones are streamed, and the memory that they hold is bounded."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack

from fastapi import Request as HttpRequest
from fastapi import Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import ServiceUnavailable
from quanvo_circuits.contract.replies import Problem
from quanvo_service.api.overview import PROBLEMS
from quanvo_service.settings import MIB, ServiceSettings

_VERSION = {wire.VERSION_HEADER: str(wire.VERSION)}
_KEYS_AT_THEIR_LIMIT = 4  # all keys together may hold this many times what one may


def reply(http: HttpRequest, document: object, status: int = 200) -> Response:
    if _wants_binary(http):
        return Response(wire.to_binary(document), status, _VERSION, wire.BINARY)
    return Response(wire.to_json(document), status, _VERSION, wire.JSON)


def problem_reply(problem: Problem) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
    PROBLEMS.labels(problem.status).inc()
    body = problem.model_dump_json(exclude_none=True)
    return Response(body, problem.status, _VERSION | headers.get(problem.status, {}), wire.PROBLEM)


class StreamedReply(StreamingResponse):
    """Writes a document as fast as the peer reads it, and closes `held` however that ends."""

    def __init__(self, http: HttpRequest, document: object, held: ExitStack) -> None:
        if _wants_binary(http):
            pieces = wire.binary_pieces(document, MIB)
            length = {"Content-Length": str(sum(map(len, pieces)))}
            super().__init__(_paced(pieces), headers=_VERSION | length, media_type=wire.BINARY)
        else:
            super().__init__(_paced(wire.json_pieces(document)), headers=_VERSION, media_type=wire.JSON)
        self._held = held.pop_all()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._held:
            try:
                await super().__call__(scope, receive, send)
            finally:
                await self.body_iterator.aclose()  # type: ignore[attr-defined]


class Downloads:
    """Bounds the bytes of results that are on their way out. A lone result may be of any size."""

    def __init__(self, settings: ServiceSettings) -> None:
        self._limit, self._patience = settings.max_download_bytes, settings.stall_seconds
        self._held: Counter[str] = Counter()
        self._freed = asyncio.Event()

    async def hold(self, owner: str, size: int, held: ExitStack) -> None:
        """Wait until `size` bytes fit, and count them until `held` is closed."""
        try:
            async with asyncio.timeout(self._patience):
                while not self._fits(owner, size):
                    self._freed.clear()
                    await self._freed.wait()
        except TimeoutError:
            raise ServiceUnavailable(
                f"other results that are being sent fill max_download_bytes, which is {self._limit}. "
                "The job is done. Fetch it again."
            ) from None
        self._held[owner] += size
        held.callback(self._free, owner, size)

    def _fits(self, owner: str, size: int) -> bool:
        shares = (self._held[owner], self._limit), (self._held.total(), _KEYS_AT_THEIR_LIMIT * self._limit)
        return all(not held or held + size <= limit for held, limit in shares)

    def _free(self, owner: str, size: int) -> None:
        self._held[owner] -= size
        self._freed.set()


def _wants_binary(http: HttpRequest) -> bool:
    return wire.BINARY in http.headers.get("accept", "")


async def _paced(pieces: Iterable[bytes | memoryview]) -> AsyncIterator[bytes | memoryview]:
    for piece in pieces:
        yield piece
        await asyncio.sleep(0)  # other calls go on, also while this peer never makes the writer wait
