"""The stand-in's HTTP side, where faults are injected."""

import contextlib
import json
import re
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

from quanvo_service.stand_in.chip import NoiseScale
from quanvo_service.stand_in.cloud import ROUTES, TOKEN, Answer, Call, Cloud, Missing, error

_UPLOAD = "upload"  # a submission before its body is read


@dataclass(frozen=True)
class Fault:
    """What goes wrong with one request to the stand-in. Pass it to `StandIn.inject`.

    Attributes:
        status: Answer with this HTTP status.
        drop: Close the connection without an answer.
        delay: Wait this many seconds.
        accepted: Let the request take effect first, so that only its reply goes wrong.
        then: A function to call while the client waits for the reply.
    """

    status: int | None = None
    drop: bool = False
    delay: float = 0.0
    accepted: bool = False
    then: Callable[[], object] | None = None  # called while the client waits for the reply


class StandIn(Cloud):
    """Imitates IBM Quantum's API on this machine, while this context manager is open.

    It bills like IBM, and runs circuits on simulated chips that are worse than their calibrations. A
    `TrialService`, or any service that is given its `environment`, talks to it. These attributes change how
    it behaves; the names in capitals are in `quanvo_service.stand_in` and its module `billing`.

    | set | to get |
    | --- | --- |
    | `queue_seconds = 5` | jobs that wait; `math.inf` holds them until `release()` |
    | `row_seconds = WORST_ROW_SECONDS` | the dearest reported row of parameters, 11 ms |
    | `scatter = 0`, `slowness = 2` | bills without scatter, or twice as high, up to error 1305 at the cap |
    | `instances[FREE_INSTANCE].used_elsewhere = 600` | no time left: a 409, or a job that is held |
    | `instances[FREE_INSTANCE].queues_past_limit = True` | the latter |
    | `instances[FREE_INSTANCE].plan = FLEX` | dry runs |
    | `withdrawn.add("ibm_fez")` | a device that has left the account |
    | `has_retiring_fields = False` | no `max_shots`, and usage in resource units only |
    | `chips["ibm_fez"].extra_noise = 2` | other noise from the next job on |
    | `chips["ibm_fez"].recalibrate(readout_factor=3)` | a new calibration, as may come while a job waits |

    Args:
        devices: "ibm_phoenix", or any device of which Qiskit ships a calibration: "ibm_fez" for FakeFez.
        extra_noise: How much worse the chips are than their calibrations. 1 is as reported, and 0 no worse.
            A mapping such as `{"zz": 3}` gives only the effects that it names: `layered_error`, `zz`,
            `detuning`, `idle_decay`, `over_rotation` and `readout_drift`.
        seed: Decides that noise, the shots and the scatter of the bills.
    """

    def __init__(
        self, devices: Iterable[str] = ("ibm_fez",), extra_noise: NoiseScale = 1, seed: int = 0
    ) -> None:
        super().__init__(devices, extra_noise, seed)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, self))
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

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def reset(self) -> None:
        """Forget all jobs and faults, put the attributes back, and renew the free plan's 600 seconds."""
        super().reset()
        self.calls: Counter[str] = Counter()
        self.faults: dict[str, deque[Fault]] = defaultdict(deque)

    def inject(self, route: str, *faults: Fault) -> None:
        """The next requests to `route`, a key of `cloud.ROUTES` or "upload", meet these faults in turn."""
        if route not in (*ROUTES, _UPLOAD):
            raise KeyError(route)
        self.faults[route].extend(faults)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, stand_in: StandIn, *connection: Any) -> None:
        self._stand_in = stand_in
        super().__init__(*connection)

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # clients are killed on purpose
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _serve(self) -> None:
        stand_in, url = self._stand_in, urlsplit(self.path)
        route, arguments = _route(self.command, url.path)
        if route == "submit":
            _suffer(self._next_fault(_UPLOAD))
        data = self._body()
        if route is None:
            return self._reply(*error(404, "No such route"))
        if route != "login" and self.headers.get("Authorization") != f"Bearer {stand_in.access_token}":
            return self._reply(*error(401, f"Not authorized: {self.headers.get('Authorization')}"))

        body = parse_qs(data.decode()) if route == "login" else json.loads(data or "null")
        call = Call(self.headers.get("Service-CRN", ""), parse_qs(url.query), body)
        stand_in.calls[route] += 1
        fault = self._next_fault(route)
        reply = self._answer(route, call, arguments) if fault.accepted else None
        _suffer(fault)
        if fault.status:
            # A careless server echoes credentials, and Quanvo must not pass them on.
            reply = error(fault.status, f"Injected fault for {TOKEN}")
        return self._reply(*(reply or self._answer(route, call, arguments)))

    def _body(self) -> bytes:
        length, data = int(self.headers.get("Content-Length", 0)), bytearray()
        while len(data) < length:
            if not (piece := self.rfile.read(min(length - len(data), 2**18))):
                raise ConnectionError
            time.sleep(len(piece) / self._stand_in.upload_bytes_per_second)
            data += piece
        return bytes(data)

    def _next_fault(self, route: str) -> Fault:
        faults = self._stand_in.faults[route]
        return faults.popleft() if faults else Fault()

    def _answer(self, route: str, call: Call, arguments: tuple[str, ...]) -> Answer:
        try:
            return getattr(self._stand_in, route)(call, *arguments)
        except Missing:
            return error(404, "Not found")

    def _reply(self, status: int, body: object) -> None:
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        if status == 429:
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = _serve


def _route(verb: str, path: str) -> tuple[str | None, tuple[str, ...]]:
    """The name of a request's route, and the ids in its path."""
    for name, (own_verb, pattern) in ROUTES.items():
        if verb == own_verb and (match := re.fullmatch(pattern, path)):
            return name, match.groups()
    return None, ()


def _suffer(fault: Fault) -> None:
    time.sleep(fault.delay)
    if fault.then:
        fault.then()
    if fault.drop:
        raise ConnectionError
