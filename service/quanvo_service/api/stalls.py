"""Drops a connection whose peer stops in the middle of a request or a reply.

uvicorn times out only connections that are idle between requests. This is the one module that extends its
protocol class, and tests/api/test_stalls.py fails if that class changes.
"""

import asyncio
import time
from typing import Any

import structlog
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_CHECKS_PER_STALL = 4
_STALL_SECONDS_AT_SHUTDOWN = 2

log = structlog.get_logger()


class ImpatientProtocol(HttpToolsProtocol):
    def __init__(self, *args: Any, stall_seconds: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._stall_seconds = stall_seconds
        self._expects_bytes = True  # a new connection owes its first request
        self._unsent = 0
        self._last_progress = time.monotonic()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._last_progress = time.monotonic()
        super().data_received(data)

    def resume_writing(self) -> None:
        self._last_progress = time.monotonic()
        super().resume_writing()

    def on_message_begin(self) -> None:
        self._expects_bytes = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._expects_bytes = False
        super().on_message_complete()

    def shutdown(self) -> None:
        """Wait only briefly now. An idle TLS client does not answer the closing of its connection."""
        self._stall_seconds = min(self._stall_seconds, _STALL_SECONDS_AT_SHUTDOWN)
        self._next_check.cancel()
        self._watch()
        super().shutdown()

    def _watch(self) -> None:
        before, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        waits_for_peer = (
            self._unsent
            or self.transport.is_closing()
            or (self._expects_bytes and self.transport.is_reading())
        )
        if not waits_for_peer or self._unsent != before:
            self._last_progress = time.monotonic()
        self._next_check = self.loop.call_later(self._stall_seconds / _CHECKS_PER_STALL, self._watch)
        if time.monotonic() - self._last_progress >= self._stall_seconds:
            log.info("dropped a stalled connection", peer=self.client and self.client[0])
            self.transport.abort()
