"""The stand-in's HTTP side, where faults are injected."""

import contextlib
import json
import re
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from quanvo_service.stand_in.cloud import ROUTES, TOKEN, Cloud, error


@dataclass(frozen=True)
class Fault:
    """What happens to one request. With `accepted` it takes effect first, and only its reply goes wrong."""

    status: int | None = None
    drop: bool = False
    delay: float = 0.0
    accepted: bool = False
    then: Callable[[], object] | None = None  # called while the client waits for the reply


class StandIn(Cloud):
    """A context manager. Give a Quanvo service `environment`, and it talks to this object."""

    def __init__(self, devices=("ibm_fez",)):
        super().__init__(devices)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Call)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {
            "QISKIT_IBM_TOKEN": TOKEN,
            "QISKIT_IBM_URL": self.url,
            "QISKIT_IBM_INSTANCE": "",
            "IAM_URL": self.url,
            "GLOBAL_SEARCH_URL": self.url,
            "GLOBAL_CATALOG_URL": f"{self.url}/cat",
            "QUANVO_IBM_API_URL": f"{self.url}/api/v1",
            "USAGE_DATA_OPT_OUT": "True",  # or the client walks the whole stack for each request
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def reset(self):
        super().reset()
        self.calls = Counter()
        self.faults = defaultdict(deque)

    def inject(self, route, *faults):
        """The next requests to `route`, a key of `cloud.ROUTES`, meet these faults in turn."""
        if route not in ROUTES:
            raise KeyError(route)
        self.faults[route].extend(faults)


class _Call(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def json(self):
        return json.loads(self.body)

    def form(self):
        return parse_qs(self.body.decode())

    def handle(self):
        with contextlib.suppress(ConnectionError):  # clients are killed on purpose
            super().handle()

    def log_message(self, *_):
        pass

    def _serve(self):
        stand_in, url = self.server.stand_in, urlsplit(self.path)
        length = int(self.headers.get("Content-Length", 0))
        self.query, self.body = parse_qs(url.query), self.rfile.read(length)
        if len(self.body) < length:
            raise ConnectionError
        matches = {
            name: re.fullmatch(path, url.path)
            for name, (verb, path) in ROUTES.items()
            if verb == self.command
        }
        route, match = next(((name, match) for name, match in matches.items() if match), (None, None))
        if route is None:
            return self._reply(*error(404, "No such route"))
        if route != "login" and self.headers.get("Authorization") != f"Bearer {stand_in.access_token}":
            return self._reply(*error(401, f"Not authorized: {self.headers.get('Authorization')}"))

        stand_in.calls[route] += 1
        fault = stand_in.faults[route].popleft() if stand_in.faults[route] else Fault()
        reply = self._answer(route, match) if fault.accepted else None
        time.sleep(fault.delay)
        if fault.then:
            fault.then()
        if fault.drop:
            raise ConnectionError
        if fault.status:
            # A careless server echoes credentials, and Quanvo must not pass them on.
            reply = error(fault.status, f"Injected fault for {TOKEN}")
        return self._reply(*(reply or self._answer(route, match)))

    def _answer(self, route, match):
        stand_in = self.server.stand_in
        known = stand_in.jobs.keys() | stand_in.chips.keys() | stand_in.sessions.keys()
        if route != "plan" and not known.issuperset(match.groups()):
            return error(404, "Not found")
        return getattr(stand_in, route)(self, *match.groups())

    def _reply(self, status, body):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = _serve
