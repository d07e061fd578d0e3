"""Through a service on loopback, with Redis and one single-threaded worker. Memory includes its processes.

The floor is the same job in this process, and a bare FastAPI echo of a body of the size of the job's
request and reply. For JSON it also writes and reads both with orjson.
"""

from functools import partial

import orjson
import psutil

import quanvo
from benchmarks.everything import measuring
from benchmarks.everything.circuits import estimator_pub, result
from benchmarks.everything.jobs import fields, sized
from benchmarks.everything.layers import both, inputs, step
from benchmarks.everything.measuring import Case
from benchmarks.service_overhead import bare_echo
from harness.services import RunningService
from quanvo_circuits import wire
from quanvo_circuits.request import Request
from quanvo_circuits.running import execution

FLOOR = "in-process and echo"


def _reason(rows):
    return "payloads in Redis" if rows > 1 else "the queue"


def _post(service, body, media_type):
    headers = {"Content-Type": media_type, "Accept": media_type}
    reply = service.call("POST", "/v1/jobs?wait=60&release=true", body, headers=headers)
    if reply.status != 200:
        raise RuntimeError(reply.data)


def _rest(service, echo):
    formats = ("binary", wire.BINARY, wire.to_binary), ("JSON", wire.JSON, wire.to_json)
    for name, patches in ("fast", 1), ("fast", 18_530), ("aer", 1):
        request = Request.parse(fields(patches) | {"backend": {"name": name, "seed": 0}})
        local, outcome = partial(execution.execute, request), execution.execute(request)
        for label, media_type, write in formats:
            body = write(request)
            floor = both(local, echo((len(body) + len(write(outcome))) // 2))
            if label == "JSON":
                floor = both(floor, partial(orjson.loads, body), partial(write, outcome))
            work = partial(_post, service, body, media_type)
            yield Case(sized(f"REST in {label}, `{name}`", patches), work, FLOOR, floor, _reason(patches))


def _clients(url, echo):
    backends = quanvo.Backend(url=url), quanvo.Backend()
    for shape in (1, 7, 37), (3, 7, 18_530):
        x, layer = inputs(*shape), quanvo.nn.Quanv1d(7, 9, 3)
        remote = partial(step, quanvo.set_backend(quanvo.nn.Quanv1d(7, 9, 3), backends[0]), x)
        floor = both(partial(step, layer, x), *[echo(4 * 3 * x.numel())] * 2)
        yield Case(
            f"a `Quanv1d` step on {'×'.join(map(str, shape))}", remote, FLOOR, floor, _reason(shape[0])
        )
    for qubits, rows in (3, 1), (9, 1853):
        pub = estimator_pub(qubits, rows)
        remote, local = (partial(result, quanvo.Estimator(backend), pub) for backend in backends)
        floor = both(local, echo(pub[2].nbytes // 2))
        yield Case(f"`Estimator`, {qubits} qubits, {2 * rows:,} values", remote, FLOOR, floor, _reason(rows))
    remote, local = (partial(backend.quote, **fields(37)) for backend in backends)
    yield Case("a quote, 37 patches", remote, FLOOR, both(local, echo(2500)))


def cases(folder):
    with RunningService(folder, env={"OMP_NUM_THREADS": "1"}) as service, bare_echo() as pool:

        def echo(size):
            return partial(pool.urlopen, "POST", "/", bytes(size))

        quanvo.Backend(url=service.url).run(**fields(1))  # now all its processes have started
        measuring.servers[:] = (child.pid for child in psutil.Process().children(recursive=True))
        yield from _rest(service, echo)
        yield from _clients(service.url, echo)
        measuring.servers.clear()
