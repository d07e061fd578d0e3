"""Paid jobs under injected faults, against the stand-in: python -m benchmarks.hardware_faults [--seed N]"""

import argparse
import contextlib
import io
import math
import random
import tempfile

from benchmarks.timing import print_table
from harness.hardware_chaos import KILLS, run_waves, rush
from harness.lab import Lab, job_body
from quanvo_service.stand_in import FREE_INSTANCE, StandIn

JOBS_PER_WAVE = 5
BUDGET = 100
MUST_BE_ZERO = ("submitted twice", "finished results lost", "wrong results", "QPU seconds unaccounted for")


def overdraft(lab, ibm):
    """Fifty requests at once, whose jobs each take all that their caps allow."""
    ibm.reset()
    ibm.queue_seconds, ibm.slowness = math.inf, 100
    lab.use_new_key(BUDGET)
    accepted = [reply.json()["id"] for reply in rush(lab, job_body) if reply.status == 202]
    ibm.release()
    for job_id in accepted:
        lab.ended(job_id)
    return {"accepted of 50": len(accepted), "budget": BUDGET, "charged by IBM": ibm.charged_seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    kills = random.Random(seed).sample(2 * KILLS, 2 * len(KILLS))
    patient = {"QUANVO_IBM_USAGE_SECONDS": "60"}
    with (
        tempfile.TemporaryDirectory() as folder,
        StandIn(["ibm_manila"]) as ibm,
        Lab(folder, ibm, patient, workers=0) as lab,
        contextlib.redirect_stderr(io.StringIO()),  # the clients' progress
    ):
        lab.use_new_key(10**6)
        ibm.instances[FREE_INSTANCE].limit_seconds = None
        injected, audit = run_waves(lab, ibm, kills, JOBS_PER_WAVE, seed)
        rushed = overdraft(lab, ibm)
    for title, counts in (("fault", dict(sorted(injected.items()))), ("outcome", audit), ("at once", rushed)):
        print_table([title, "count"], [[name, f"{count:g}"] for name, count in counts.items()])
    if any(audit[name] for name in MUST_BE_ZERO) or rushed["charged by IBM"] > BUDGET:
        raise SystemExit("a guarantee was broken")


if __name__ == "__main__":
    main()
