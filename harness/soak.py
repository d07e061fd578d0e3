"""Distinct circuits through one service, among stalled peers and kills. It watches memory and /healthz."""

import itertools
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

import numpy as np
import psutil
import urllib3

from harness.jobs import wide_job
from harness.peers import stalled_download, stalled_upload
from harness.services import eventually

ROLES = ("api", "worker", "compute", "redis")
# Kills of Python processes come early. Later ones would hide any growth of their memory.
_EARLY_KILLS = ("compute", "api", "redis", "worker")
_EARLY_SHARE = 0.2


def distinct_job(number, gates):
    """A circuit that no other number has, and its exact ⟨Z⟩ on qubit 0. Every second one runs on a device."""
    shifts = np.random.default_rng(number).uniform(0, 1, gates // 2).round(6)
    circuit = {"kind": "custom", "qubits": 2, "gates": [], "observables": ["IZ"]}
    for shift in shifts:
        circuit["gates"] += [
            {"name": "ry", "qubits": [0], "params": [f"x[0] + {shift}"]},
            {"name": "rz", "qubits": [1], "params": [f"x[0] * {shift}"]},
        ]
    backend = {"name": "fast:fake_manila", "mitigation": "readout"} if number % 2 else {}
    return {"circuit": circuit, "patches": [[0.0]], "backend": backend}, np.cos(shifts.sum())


@dataclass
class Report:
    jobs: Counter = field(default_factory=Counter)  # right, wrong and lost
    faults: Counter = field(default_factory=Counter)
    health_seconds: list = field(default_factory=list)  # of each call to /healthz while the API was up
    restart_seconds: list = field(default_factory=list)  # from each kill of the API to its first answer
    megabytes: dict = field(default_factory=lambda: defaultdict(list))  # for each role, (jobs, resident MB)

    def peak(self, role, start, stop):
        return max(size for jobs, size in self.megabytes[role] if start <= jobs <= stop)


def soak(service, circuits, gates, kills, result_megabytes=48):
    """Run the circuits from two clients. An accepted job is never sent again, so a lost one shows."""
    report, finished, restarting = Report(), threading.Event(), threading.Lock()

    def call(*args, **kwargs):
        def answered():
            with suppress(urllib3.exceptions.HTTPError):
                reply = service.call(*args, **kwargs)
                return reply if reply.status not in (429, 503) else None

        return eventually(answered, 300)

    def run(number):
        body, exact = distinct_job(number, gates)
        reply = call("POST", "/v1/jobs?wait=30", body, headers={"Idempotency-Key": str(number)})
        while reply.status == 202:
            reply = call("GET", f"/v1/jobs/{reply.json()['id']}?wait=30")
        result = reply.json().get("result")
        tolerance = 0.1 if body["backend"] else 1e-9  # the device's gates are noisy
        return (
            "lost"
            if not result
            else "right"
            if abs(result["expectations"][0][0] - exact) < tolerance
            else "wrong"
        )

    def watch_health():
        while not finished.wait(0.1):
            with restarting:
                start = time.monotonic()
                service.call("GET", "/healthz")
                report.health_seconds.append(time.monotonic() - start)

    def note_memory():
        for role in ROLES:
            for process in service.processes(role):
                with suppress(psutil.Error):
                    report.megabytes[role].append((report.jobs.total(), process.memory_info().rss / 1e6))

    def stall_peers():
        """Keep 8 uploads and 20 downloads stalled, and start new ones when those have had their time."""
        while not finished.is_set():
            path = call("POST", "/v1/jobs", wide_job(result_megabytes)).headers["Location"]
            eventually(
                lambda path=path: call("GET", f"/v1/jobs?search={path[-24:]}").json()["jobs"][0]["ended"], 300
            )
            with ExitStack() as peers, suppress(OSError):  # the API may be killed meanwhile
                for _ in range(8):
                    peers.enter_context(stalled_upload(service, 4_000_000))
                for _ in range(20):
                    peers.enter_context(stalled_download(service, path))
                report.faults.update({"stalled uploads": 8, "stalled downloads": 20})
                finished.wait(random.Random(path).uniform(40, 60))
            call("DELETE", path)

    def kill(role):
        report.faults[f"{role} kills"] += 1
        if role != "api":
            return service.kill(role)
        with restarting:
            start = time.monotonic()
            service.kill(role)
            time.sleep(0.1)
            call("GET", "/healthz")
            return report.restart_seconds.append(time.monotonic() - start)

    early = np.linspace(0, _EARLY_SHARE * circuits, kills + 1)[1:].astype(int)
    schedule = dict(zip(early, itertools.cycle(_EARLY_KILLS), strict=False))
    schedule |= {int(share * circuits): "redis" for share in (0.5, 0.7) if kills}
    call("GET", "/readyz")
    with ThreadPoolExecutor(2) as watchers, ThreadPoolExecutor(2) as clients:
        watching = [watchers.submit(watch_health), watchers.submit(stall_peers)]
        try:
            for count, verdict in enumerate(clients.map(run, range(circuits)), 1):
                report.jobs[verdict] += 1
                if count % max(1, circuits // 200) == 0:
                    note_memory()
                if count in schedule:
                    kill(schedule[count])
        finally:
            finished.set()
        for watcher in watching:
            watcher.result()
    return report
