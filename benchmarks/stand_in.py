"""The stand-in's chip: how much worse it is than its calibration, and what a large job costs in CPU time.

python -m benchmarks.stand_in [noise] [speed]
"""

import contextlib
import io
import sys
import time

import numpy as np
import psutil

from benchmarks.timing import figure, print_table
from quanvo.remote import Service
from quanvo_circuits.request import Request
from quanvo_circuits.running.execution import execute
from quanvo_service.stand_in import FREE_INSTANCE, StandIn, TrialService
from quanvo_service.stand_in.chip import EFFECTS

REGIONS = 46  # of three qubits, on Fez


def request(patches, **backend):
    """Quanv1D on three qubits, which takes two circuits a patch."""
    weights = dict.fromkeys(("theta", "phi", "lam"), np.zeros((1, 1, 3)))
    values = np.random.default_rng(0).normal(size=(patches, 8)).astype(np.float32)
    return Request.parse(
        {"circuit": {"kind": "quanv1d", "out_channels": 3, **weights}, "patches": values, "backend": backend}
    )


def on_chip(service, patches, shots, seed=0):
    job = request(patches, name="ibm:ibm_fez", shots=shots, seed=seed, max_qpu_seconds=10**6)
    with contextlib.redirect_stderr(io.StringIO()):  # the client's progress
        return Service(service.url, service.key).run(job)


def noise(ibm, service, patches=10 * REGIONS, shots=100_000):
    ideal = execute(request(patches)).result.moments
    modelled = execute(request(patches, name="fast:fake_fez", shots=shots, seed=0)).result.moments

    def row(name, extra_noise):
        ibm.chips["ibm_fez"].extra_noise = extra_noise
        moments = on_chip(service, patches, shots).result.moments
        return [name, *(f"{np.sqrt(np.mean((moments - other) ** 2)):.4f}" for other in (ideal, modelled))]

    cases = (
        {"0": 0} | {f"only `{name}`": {name: 1} for name in EFFECTS} | {"1, the default": 1, "3": 3, "10": 10}
    )
    print_table(
        ["`extra_noise`", "from the ideal", "from `fast:fake_fez`"], (row(*case) for case in cases.items())
    )
    ibm.chips["ibm_fez"].reset()


def speed(ibm, service):
    def cpu_seconds():
        family = psutil.Process(service.process.pid).children(recursive=True)
        return np.array([time.process_time(), sum(sum(one.cpu_times()[:2]) for one in family)])

    def row(rows, shots):
        before = cpu_seconds()
        billed = on_chip(service, rows // 2 * REGIONS, shots).usage.qpu_seconds
        here, there = cpu_seconds() - before
        return [f"{rows:,}", shots, f"{billed:.0f}", figure(here), figure(there), figure(here + there)]

    on_chip(service, REGIONS, 1)  # imports and transpiling
    header = ["rows", "shots", "QPU seconds", "CPU seconds: stand-in and client", "service", "in all"]
    print_table(header, (row(*size) for size in ((2, 32), (5_000, 128), (30_000, 32))))


if __name__ == "__main__":
    with StandIn() as ibm, TrialService(ibm, 10**6, workers=0) as service:
        ibm.instances[FREE_INSTANCE].limit_seconds = None
        for name in sys.argv[1:] or ["noise", "speed"]:
            {"noise": noise, "speed": speed}[name](ibm, service)
