"""Calls to a service, repeated while it is away or busy."""

import os
import random
import ssl
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import tenacity
import urllib3
from pydantic import ValidationError

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import InvalidRequest, QueueFull, ServiceError, ServiceUnavailable, shown
from quanvo_circuits.contract.replies import Problem

_PROXY_WITHOUT_SERVICE = (429, 502, 503, 504)
_IF_AWAY = tenacity.retry_if_exception_type((ServiceUnavailable, QueueFull))
_DOUBLING = tenacity.wait_exponential(multiplier=0.05, max=2)
# A service that has never answered is more likely a wrong URL than a restart.
_FIRST_CONTACT_SECONDS = 3
_NOTICE_AFTER_SECONDS = 5


class Answer(NamedTuple):
    document: Any
    headers: urllib3.HTTPHeaderDict
    first_try: bool


def notify(message: str) -> None:
    print(f"quanvo: {message}", file=sys.stderr, flush=True)


class Connection:
    """Calls one service. It can be copied and forked. A pickle drops the key, and reads QUANVO_API_KEY."""

    def __init__(
        self,
        url: str,
        api_key: str | None,
        patience_seconds: float,
        allow_plain_http: bool,
        ca_file: str | None,
    ) -> None:
        self.url = _checked_url(url)
        self._patience, self._allows_plain_http, self._ca_file = patience_seconds, allow_plain_http, ca_file
        self._has_answered = False
        self._pools: dict[int, urllib3.HTTPConnectionPool] = {}
        self._prefix = urllib3.util.parse_url(self.url).path or ""
        self._headers = {"Accept": wire.BINARY, "Content-Type": wire.BINARY}
        self._headers[wire.VERSION_HEADER] = str(wire.VERSION)
        if key := (api_key or os.environ.get("QUANVO_API_KEY", "")).strip():
            if not (key.isascii() and key.isprintable()):
                raise InvalidRequest(
                    "api_key",
                    "it holds characters that no key has",
                    "Give it as `quanvo keys create` printed it.",
                )
            self._require_privacy()
            self._headers["Authorization"] = f"Bearer {key}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, (self.url, None, self._patience, self._allows_plain_http, self._ca_file)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Connection":
        return self

    def call(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        headers: dict[str, str] | None = None,
        patience_seconds: float | None = None,
    ) -> Answer:
        """Make a call that is safe to repeat, and repeat it for as long as the patience lasts."""
        patience = self._patience if patience_seconds is None else patience_seconds
        told = False

        def gives_up(state: tenacity.RetryCallState) -> bool:
            limit = patience if self._has_answered else min(patience, _FIRST_CONTACT_SECONDS)
            return time.monotonic() - state.start_time >= limit

        def tell(state: tenacity.RetryCallState) -> None:
            nonlocal told
            if state.outcome and state.idle_for > _NOTICE_AFTER_SECONDS and not told:
                notify(f"still trying: {state.outcome.exception()}")
                told = True

        tries = tenacity.Retrying(stop=gives_up, wait=_pause, retry=_IF_AWAY, before_sleep=tell, reraise=True)
        response = tries(self._accepted, method, self._prefix + path, body, self._headers | (headers or {}))
        return Answer(self._document(response), response.headers, tries.statistics["attempt_number"] == 1)

    def _require_privacy(self) -> None:
        parts = urllib3.util.parse_url(self.url)
        allowed = self._allows_plain_http or os.environ.get("QUANVO_ALLOW_PLAIN_HTTP", "").lower() in (
            "1",
            "true",
        )
        if parts.scheme == "http" and not wire.is_loopback(parts.host or "") and not allowed:
            raise InvalidRequest(
                "url",
                f"the API key would travel to {parts.host} unencrypted, so it was not sent",
                "Use https:// (see `quanvo serve --tls-cert`) or an SSH tunnel. On a network that you "
                "trust, set QUANVO_ALLOW_PLAIN_HTTP=1.",
            )

    def _accepted(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> urllib3.BaseHTTPResponse:
        try:
            response = self._pool().urlopen(method, path, body, headers, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            if error.args and isinstance(error.args[0], ssl.SSLCertVerificationError):
                raise ServiceError(
                    f"the certificate of {self.url} is not trusted ({error.args[0].verify_message}). "
                    "If it is your own, name it or its authority's in QUANVO_CA_FILE."
                ) from None
            problem = f"cannot reach {self.url} ({error.__cause__ or error})"
            raise ServiceUnavailable(f"{problem}. Is `quanvo serve` running there?") from None
        self._has_answered = True
        if response.status >= 300:
            raise self._refusal(response)
        return response

    def _pool(self) -> urllib3.HTTPConnectionPool:
        if os.getpid() not in self._pools:  # a forked child must not use its parent's sockets
            timeout = urllib3.Timeout(connect=10, read=300)
            tls: dict[str, Any] = {"ssl_context": self._trust()} if self.url.startswith("https") else {}
            pool = urllib3.connection_from_url(self.url, maxsize=32, retries=False, timeout=timeout, **tls)
            self._pools = {os.getpid(): pool}
        return self._pools[os.getpid()]

    def _trust(self) -> ssl.SSLContext:
        """Trust the named certificates, or else the system's."""
        path = self._ca_file or os.environ.get("QUANVO_CA_FILE")
        try:
            return ssl.create_default_context(cafile=path and Path(path).expanduser())
        except OSError as error:
            problem = f"cannot read certificates from {path} ({error.strerror})"
            raise InvalidRequest("ca_file", problem, "Give a PEM file.") from None

    def _document(self, response: urllib3.BaseHTTPResponse) -> Any:
        if response.status == 204:
            return None
        if response.headers.get("Content-Type") != wire.BINARY:
            raise self._stranger(response)
        return wire.from_binary(response.data)

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> Exception:
        wire.require_version(response.headers.get(wire.VERSION_HEADER, wire.VERSION))
        try:
            return Problem.model_validate_json(response.data).exception()
        except ValidationError:
            return self._stranger(response)

    def _stranger(self, response: urllib3.BaseHTTPResponse) -> ServiceError:
        kind = ServiceUnavailable if response.status in _PROXY_WITHOUT_SERVICE else ServiceError
        return kind(f"{self.url} answered {response.status}, and not as a Quanvo service would")


def _pause(state: tenacity.RetryCallState) -> float:
    return _DOUBLING(state) * random.SystemRandom().uniform(0.5, 1.5)  # leaves a seeded `random` alone


def _checked_url(url: str) -> str:
    remedy = "Write it like http://127.0.0.1:8000."
    try:
        parts = urllib3.util.parse_url(url.strip())
    except urllib3.exceptions.LocationParseError:
        raise InvalidRequest("url", "it is not a URL", remedy) from None
    if parts.auth or parts.query:
        raise InvalidRequest("url", "it holds a password or a query", "Give the key as api_key.")
    if parts.scheme not in ("http", "https") or not parts.host:
        raise InvalidRequest("url", f"expected http:// or https:// and a host, got {shown(url)}", remedy)
    return parts.url.rstrip("/")
