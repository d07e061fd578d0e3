"""Waves of paid jobs, each with a fault at IBM, while one of the service's processes is killed."""

import itertools
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from harness.lab import job_body
from harness.services import eventually
from quanvo.remote import Service
from quanvo_circuits.contract.errors import JobInDoubt
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.request import Request
from quanvo_circuits.running import execution
from quanvo_service.stand_in import Fault

ROLES = ("hardware", "api", "redis")
# The call to IBM during which a process dies, and whether IBM has acted on it by then.
STEPS = {
    "searching for the tag": ("find", False),
    "just before the intent is written": ("quota", False),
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
    "5xx without acceptance": ("submit", Fault(status=500)),
    "5xx on the search": ("find", Fault(status=503)),
    "5xx on the status": ("status", Fault(status=502)),
    "download dropped": ("results", Fault(drop=True)),
}
_WEIGHTS = (5, 5, 5, 1, 1, 1, 2)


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


def _audit(lab, ibm, requests, outcomes):
    """IBM's jobs are told apart by their angles, not by Quanvo's own tags."""
    by_angles = Counter(job.program.items[0].circuit_arguments.tobytes() for job in ibm.jobs.values())
    done = [(request, outcome) for request, outcome in zip(requests, outcomes, strict=True) if outcome]
    delivered = {job_id for _, outcome in done for job_id in outcome.result.provenance["provider_jobs"]}
    exact = (execution.execute(request.replace(backend=BackendOptions())).result for request, _ in done)
    errors = [
        abs(one.expectations - got.result.expectations).max()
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
        "submitted twice": sum(count - 1 for count in by_angles.values()),
        "finished results lost": len(ibm.jobs.keys() - delivered),
        "wrong results": int(np.sum(np.array(errors) > 0.25)),
        "QPU seconds unaccounted for": round(abs(lab.budget()[1] - expected), 3),
    }


def rush(lab, body, requests=50):
    """The replies to that many simultaneous requests."""
    with ThreadPoolExecutor(requests) as pool:
        return list(pool.map(lab.post, [body() for _ in range(requests)]))
