"""What the service adds to a job: against a bare FastAPI echo, and against the same work in-process."""

import os
import socket
import sys
import tempfile
from contextlib import contextmanager

import numpy as np
import urllib3

from benchmarks.timing import duration, figure, print_table, side_by_side
from harness.services import RunningService
from quanvo.remote import Service
from quanvo_circuits import wire
from quanvo_circuits.request import Request
from quanvo_circuits.running import execution
from quanvo_service.processes import Child

ECHO = """
import socket, sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.post("/")
async def echo(request: fastapi.Request):
    return fastapi.Response(await request.body())
@app.post("/json")
async def echo_json(body: dict):
    return body
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([socket.socket(fileno=int(sys.argv[1]))])
"""


def layer_job(patches, backend="fast", **options):
    """The forward job of a 16→16, k=3 Quanv1d."""
    generator = np.random.default_rng(0)
    theta, phi, lam = generator.uniform(-1, 1, (3, 3, 3, 6))
    return Request.parse(
        {
            "circuit": {"kind": "quanv1d", "theta": theta, "phi": phi, "lam": lam, "out_channels": 16},
            "patches": generator.standard_normal((patches, 48), np.float32),
            "backend": {"name": backend, "seed": 0, **options},
            "run": "benchmark",
        }
    )


@contextmanager
def bare_echo():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = Child([sys.executable, "-c", ECHO, str(listener.fileno())], pass_fds=[listener.fileno()])
        try:
            yield urllib3.HTTPConnectionPool(*listener.getsockname())
        finally:
            server.stop()


def round_trip(service):
    request, calls = layer_job(1), 50
    body, document = wire.to_binary(request), request.model_dump(mode="json", exclude_defaults=True)
    with bare_echo() as echo:
        *echoes, job = side_by_side(
            lambda: [echo.urlopen("POST", "/", body) for _ in range(calls)],
            lambda: [echo.request("POST", "/json", json=document).json() for _ in range(calls)],
            lambda: [service.run(request) for _ in range(calls)],
            rounds=21,
        )
    print_table(
        ["FastAPI echo of the job's body", "echo", "one-patch job on `fast`", "ratio"],
        (
            [name, duration(bare / calls), duration(job / calls), f"{figure(job / bare)}×"]
            for name, bare in zip(("as unparsed bytes", "as JSON"), echoes, strict=True)
        ),
    )


def against_in_process(service, jobs):
    def row(name, request):
        local, remote = side_by_side(
            lambda: execution.execute(request), lambda: service.run(request), rounds=3
        )
        patches = len(request.patches)
        times = map(duration, (local, remote, remote / patches))
        return [name, f"{patches:,}", *times, f"{figure(remote / local)}×"]

    header = ["job", "patches", "in-process", "through the service", "per patch", "ratio"]
    print_table(header, (row(*job) for job in jobs))


def main():
    # One thread here and one worker there, so that the ratios show overhead and nothing else.
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder, RunningService(folder, workers=1) as running:
        service = Service(running.url)
        round_trip(service)
        sizes = (1_000, 10_000, 100_000)
        against_in_process(
            service,
            [("`aer`", layer_job(6_000, "aer")), ("`fast:fake_fez`", layer_job(100_000, "fast:fake_fez"))]
            + [("`fast`", layer_job(size)) for size in sizes]
            + [("`fast`, 1,000 shots", layer_job(size, shots=1000)) for size in sizes],
        )


if __name__ == "__main__":
    main()
