"""Jobs from many clients, while the worker, the API and Redis are killed at random."""

import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

import numpy as np
import urllib3

from harness.jobs import expected, job
from harness.services import eventually

ROLES = ("worker", "api", "redis")
PATIENCE_SECONDS = 240


@dataclass
class Report:
    kills: Counter
    right: int = 0
    lost: int = 0
    wrong: int = 0


def answered(service, *args, **options):
    def attempt():
        try:
            reply = service.call(*args, **options)
        except urllib3.exceptions.HTTPError:
            return None
        return reply.status != 503 and reply

    return eventually(attempt, PATIENCE_SECONDS)


def submit_and_check(service, seed, number):
    body = job(1 + number % 5, seed=number, backend={"shots": 100, "seed": number})
    accepted = answered(service, "POST", "/v1/jobs", body, headers={"Idempotency-Key": f"{seed}.{number}"})
    path, started = accepted.headers["Location"], time.monotonic()
    reply = accepted.json()
    while reply["status"] in ("queued", "running") and time.monotonic() < started + PATIENCE_SECONDS:
        reply = answered(service, "GET", f"{path}?wait=30").json()
    if reply["status"] != "done":
        print(f"job {number}: {reply}", file=sys.stderr)
        return "lost"
    return "right" if np.array_equal(reply["result"]["expectations"], expected(body)) else "wrong"


def run_with_kills(service, jobs, clients, jobs_per_kill, seed):
    submit_and_check(service, seed, jobs)  # compiles the kernels, which a kill would start over
    chance, kills, verdicts, victims = random.Random(seed), Counter(), Counter(), []
    with ThreadPoolExecutor(clients) as threads:
        futures = [threads.submit(submit_and_check, service, seed, number) for number in range(jobs)]
        for finished, future in enumerate(as_completed(futures), 1):
            verdicts[future.result()] += 1
            if finished % jobs_per_kill == 0 and finished < jobs:
                victims = victims or chance.sample(ROLES, len(ROLES))
                time.sleep(chance.uniform(0, 0.01))
                service.kill(role := victims.pop())
                kills[role] += 1
    return Report(kills, **verdicts)
