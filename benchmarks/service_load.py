"""The service under load.

python -m benchmarks.service_load [scaling] [waiting] [fairness] [memory]
"""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from benchmarks.service_overhead import layer_job
from benchmarks.timing import duration, figure, print_table, side_by_side
from harness.jobs import endless_job, job
from harness.services import RunningService, eventually
from quanvo.remote import Service
from quanvo_circuits.request import Request


@contextmanager
def running(**settings):
    with tempfile.TemporaryDirectory() as folder, RunningService(folder, **settings) as service:
        yield service


def scaling():
    request, results = layer_job(2000, "aer", shots=1000), []
    with running(workers=1) as one, running(workers=2) as two:
        clients = [Service(one.url), Service(two.url)]
        works = [lambda client=client: results.append(client.run(request).result) for client in clients]
        alone, shared = side_by_side(*works, rounds=3)
    same = all(np.array_equal(result.expectations, results[0].expectations) for result in results)
    print_table(
        ["one worker", "two workers", "speed-up", "same samples"],
        [[duration(alone), duration(shared), f"{figure(alone / shared)}×", "yes" if same else "NO"]],
    )


def waiting(clients=300):
    with running() as service, ThreadPoolExecutor(clients) as threads:
        service.call("POST", "/v1/jobs?wait=90", job())
        (compute,) = service.processes("compute")
        compute.suspend()
        calls = [
            threads.submit(service.call, "POST", "/v1/jobs?wait=100", job(seed=n)) for n in range(clients)
        ]

        def overview():
            return service.call("GET", "/v1/overview").json()

        eventually(lambda: overview()["queues"]["simulator"]["active"] == clients)
        at_once = overview()["waiting_calls"]
        (health,) = side_by_side(lambda: service.call("GET", "/healthz"), rounds=21)
        compute.resume()
        started = time.perf_counter()
        done = sum(call.result().json()["status"] == "done" for call in calls)
        drained = time.perf_counter() - started
    print_table(
        ["calls waiting at once", "`/healthz` meanwhile", "answered with their result", "within"],
        [[at_once, duration(health), done, duration(drained)]],
    )


def fairness(large_jobs=5, small_jobs=15):
    with running(workers=2) as service:
        heavy, light = service.create_key("heavy"), service.create_key("light")
        client, small, chance = Service(service.url, light), Request.parse(job()), np.random.default_rng(0)

        def progress():
            overview = service.call("GET", "/v1/overview", key=heavy).json()
            return overview["compute_seconds"], sum(
                one.parts_done for one in Service(service.url, heavy).jobs()
            )

        def wait():
            time.sleep(chance.uniform(0, 0.5))
            started = time.perf_counter()
            client.run(small)
            return time.perf_counter() - started

        for _ in range(large_jobs):
            service.call("POST", "/v1/jobs", endless_job(), heavy)
        for _ in range(4):  # both workers import both simulators
            wait()
        before, waits, after = progress(), [wait() for _ in range(small_jobs)], progress()
    part = (after[0] - before[0]) / (after[1] - before[1])
    times = [part, statistics.median(waits), max(waits)]
    print_table(
        ["a large job's part", "a small job, median", "longest", "longest, in parts"],
        [[*map(duration, times), figure(max(waits) / part)]],
    )


def memory(first=2000, last=20_000):
    roles = ("redis", "api", "worker", "compute")
    with running() as service, ThreadPoolExecutor(4) as threads:
        client = Service(service.url)

        def one(number):
            if number % 2:  # as curl would: JSON, and never released
                service.call("POST", "/v1/jobs?wait=90", job(), headers={"Idempotency-Key": str(number)})
            else:
                client.run(Request.parse(job(stream=number, run="memory")))

        def mebibytes_after(numbers):
            list(threads.map(one, numbers))
            resident = [service.processes(role)[0].memory_info().rss for role in roles]
            return np.array([service.redis().info("memory")["used_memory"], *resident]) / 2**20

        early, late = mebibytes_after(range(first)), mebibytes_after(range(first, last))
    names = ["Redis's data", *(f"{role} process" for role in roles)]
    print_table(
        ["MiB", f"after {first:,} jobs", f"after {last:,}", "change"],
        (
            [name, figure(a), figure(b), f"{b / a - 1:+.1%}"]
            for name, a, b in zip(names, early, late, strict=True)
        ),
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (scaling, waiting, fairness, memory)}
    for name in sys.argv[1:] or parts:
        parts[name]()
