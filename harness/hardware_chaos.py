"""Waves of paid jobs, each with a fault at IBM, while one of the service's processes is killed."""

import contextlib
import itertools
import json
import math
import random
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from harness.lab import job_body
from harness.services import eventually
from quanvo.remote import Service
from quanvo_circuits.contract.errors import Conflict, JobFailed, JobInDoubt
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.request import Request
from quanvo_circuits.running import execution
from quanvo_service.stand_in import Fault

ROLES = ("hardware", "api", "redis")
# The call to IBM during which a process dies, and whether IBM has acted on it by then.
STEPS = {
    "searching for the tag": ("find", False),
    "reading the instance's time": ("quota", False),
    "uploading": ("upload", False),
    "submission on its way": ("submit", False),
    "submission accepted": ("submit", True),
    "polling": ("status", False),
    "reading the usage": ("usage", False),
    "downloading the result": ("results", True),
}
KILLS = list(itertools.product(ROLES, STEPS))
FAULTS = {
    "5xx after acceptance": ("submit", Fault(status=504, accepted=True)),
    "reply dropped after acceptance": ("submit", Fault(drop=True, accepted=True)),
    "429": ("submit", Fault(status=429)),
    "409": ("submit", Fault(status=409)),
    "upload stalled": ("upload", Fault(delay=1)),
    "5xx without acceptance": ("submit", Fault(status=500)),
    "5xx on the search": ("find", Fault(status=503)),
    "5xx on the status": ("status", Fault(status=502)),
    "download dropped": ("results", Fault(drop=True)),
}
_WEIGHTS = (5, 5, 5, 2, 2, 1, 1, 1, 2)


def run_waves(lab, ibm, kills, jobs_per_wave, seed):
    """Counts of what was injected and of what came of it."""
    chance, counts, requests, outcomes = random.Random(seed), Counter(), [], []
    service = Service(lab.url, lab.key)
    ibm.queue_seconds, ibm.listing_lag = 0.3, 0.5

    def run(request):
        try:
            return service.run(request)
        except JobInDoubt:
            return None
        except JobFailed:  # a 409, after which a user tries again
            return run(request)

    def kill(role):
        lab.kill(role)
        counts[f"kill -9 of {role}"] += 1

    for wave, (role, step) in enumerate(kills):
        route, accepted = STEPS[step]
        ibm.inject(route, Fault(accepted=accepted, then=lambda role=role: kill(role)))
        for name in chance.choices(list(FAULTS), _WEIGHTS, k=jobs_per_wave):
            ibm.inject(*FAULTS[name])
            counts[name] += 1
        fields = ({"run": f"chaos{seed}", "stream": wave * jobs_per_wave + n} for n in range(jobs_per_wave))
        batch = [Request.parse(job_body(max_qpu_seconds=10**6, fields=own)) for own in fields]
        with ThreadPoolExecutor(jobs_per_wave) as pool:
            outcomes += pool.map(run, batch)
        requests += batch
        for name, (route, fault) in FAULTS.items():  # a wave can end before all of its faults are met
            counts[name] -= ibm.faults[route].count(fault)
        ibm.faults.clear()
    return +counts, _audit(lab, ibm, requests, outcomes)


def run_repeats(lab, ibm, jobs):
    """Pay for `jobs` jobs, ask for them again after a mishap, and so on. Counts as `run_waves` does."""
    counts, requests, outcomes, owner = Counter(), [], [], lab.owner

    def run_all(batch):
        with ThreadPoolExecutor(jobs) as pool:
            return list(pool.map(Service(lab.url, lab.key).run, batch))

    def new_batch():
        run = uuid.uuid4().hex
        return [Request.parse(job_body(fields={"run": run, "stream": stream})) for stream in range(jobs)]

    def repeat(mishap, batch):
        counts[mishap] += len(batch)
        requests.extend(batch)
        outcomes.extend(run_all(batch))

    run_all(batch := new_batch())
    repeat("another CPU's rounding", [one.replace(patches=one.patches * (1 + 1e-6)) for one in batch])

    run_all(batch := new_batch())
    lab.use_new_key(1000)
    for request in batch:
        with contextlib.suppress(Conflict):
            Service(lab.url, lab.key).run(request)
    lab.owner, lab.key = owner, lab.keys("rotate", owner)
    repeat("a replacement key", batch)

    with lab.losing_writes():
        run_all(batch := new_batch())
    repeat("Redis's file without its tail", batch)

    run_all(batch := new_batch())
    ibm.withdrawn.add("ibm_manila")
    lab.forget_the_account()
    for request in batch:
        Service(lab.url, lab.key).price(request)
    repeat("a device that left the account", batch)
    ibm.withdrawn.clear()
    lab.forget_the_account()
    return counts, _audit(lab, ibm, requests, outcomes)


def run_long_uploads(lab, ibm):
    """Send two jobs of many megabytes: one over a slow link, and one whose first upload is cut off."""
    weights = dict(zip(("theta", "phi", "lam"), np.ones((3, 1, 1, 4)), strict=True))
    circuit, service = {"kind": "quanv1d", "out_channels": 4, **weights}, Service(lab.url, lab.key)
    requests, outcomes = [], []
    for speed, fault in ((1e6, Fault()), (math.inf, Fault(drop=True))):
        patches = np.random.default_rng(len(requests)).normal(size=(60_000, 16))
        body = job_body(name="ibm:ibm_fez", shots=32, fields={"circuit": circuit, "patches": patches})
        ibm.upload_bytes_per_second = speed
        ibm.inject("upload", fault)
        requests.append(Request.parse(body))
        outcomes.append(service.run(requests[-1]))
    megabytes = len(json.dumps(next(iter(ibm.jobs.values())).payload)) // 10**6
    counts = {f"{megabytes} MB at 1 MB/s": 1, f"{megabytes} MB, cut off": 1}
    return counts, _audit(lab, ibm, requests, outcomes)


def sent_twice(ibm):
    """IBM's jobs are told apart by their angles, to four digits, and not by Quanvo's own tags."""
    angles = [job.program.items[0].circuit_arguments for job in ibm.jobs.values()]
    return sum(
        any(one.shape == other.shape and np.allclose(one, other, atol=1e-4) for other in angles[:index])
        for index, one in enumerate(angles)
    )


def _audit(lab, ibm, requests, outcomes):
    done = [(request, outcome) for request, outcome in zip(requests, outcomes, strict=True) if outcome]
    delivered = {job_id for _, outcome in done for job_id in outcome.result.provenance["provider_jobs"]}
    exact = (execution.execute(request.replace(backend=BackendOptions())).result for request, _ in done)
    # Each half of a job's patches is judged by its root mean square, since the large jobs have few shots.
    errors = [
        max(np.sqrt(np.mean(half**2)) for half in np.split(one.expectations - got.result.expectations, 2))
        for one, (_, got) in zip(exact, done, strict=True)
    ]
    doubted = [job for job in Service(lab.url, lab.key).jobs(limit=1000) if job.status == "failed"]
    expected = ibm.charged_seconds + sum(job.usage.qpu_seconds for job in doubted)
    eventually(lambda: lab.budget()[0] == 0)
    return {
        "jobs": len(requests),
        "accepted by IBM": len(ibm.jobs),
        "results delivered": len(done),
        "reported as in doubt": len(requests) - len(done),
        "submitted twice": sent_twice(ibm),
        "finished results lost": len(ibm.jobs.keys() - delivered),
        "wrong results": int(np.sum(np.array(errors) > 0.25)),
        "QPU seconds unaccounted for": round(abs(lab.budget()[1] - expected), 3),
    }


def rush(lab, body, requests=50):
    """The replies to that many simultaneous requests."""
    with ThreadPoolExecutor(requests) as pool:
        return list(pool.map(lab.post, [body() for _ in range(requests)]))
