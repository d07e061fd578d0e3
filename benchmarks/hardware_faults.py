"""Paid jobs under injected faults, against the stand-in: python -m benchmarks.hardware_faults [PART…]"""

import argparse
import contextlib
import io
import math
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from harness.hardware_chaos import KILLS, run_long_uploads, run_repeats, run_waves, rush, sent_twice
from harness.lab import SMALL, Lab, job_body
from quanvo_service.stand_in import FREE_INSTANCE, StandIn

JOBS_AT_ONCE = 5
BUDGET = 100
MUST_BE_ZERO = (
    "submitted twice",
    "finished results lost",
    "wrong results",
    "QPU seconds unaccounted for",
    "QPU seconds overdrawn",
)
PARTS = ("kills", "uploads", "repeats", "commands", "rush")


def overdraft(lab, ibm):
    """Fifty requests at once, whose jobs each take all that their caps allow."""
    ibm.queue_seconds, ibm.slowness = math.inf, 100
    lab.use_new_key(BUDGET)
    accepted = [reply.json()["id"] for reply in rush(lab, job_body) if reply.status == 202]
    ibm.release()
    for job_id in accepted:
        lab.ended(job_id)
    charged = ibm.charged_seconds
    outcome = {
        "accepted": len(accepted),
        "charged": charged,
        "QPU seconds overdrawn": max(0, charged - BUDGET),
    }
    return {f"requests at once on a budget of {BUDGET}": 50}, outcome


def commands(lab, ibm, folder):
    """Resume a training run with other CPU kernels, and predict into a file that cannot be written."""
    qpu = ["--backend=ibm:ibm_manila", "--shots=100", "--max-qpu-seconds=200", "--yes", "--url", lab.url]

    def succeeds(*arguments, **variables):
        command = [sys.executable, "-m", "quanvo", *arguments, *qpu]
        environment = os.environ | {"QUANVO_API_KEY": lab.key} | variables
        return not subprocess.run(command, env=environment, capture_output=True, check=False).returncode

    run, data = folder / "run", folder / "series.npz"
    np.savez(data, x=np.random.default_rng(0).normal(size=(40, 1, 24)), y=np.arange(40) % 2)
    train = ["train", data, "--out", run, "--recipe=robust", "--max-steps=2", "--no-report", "--no-controls"]
    train += [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
    predict = ["predict", run, data, "--insist", "--out"]
    ibm.failures = [None] * 4 + ["chip fault"]
    ends = [succeeds(*train)]
    ibm.jobs = {name: job for name, job in ibm.jobs.items() if not job.failure}  # it is rightly sent again
    ends += [succeeds(*train, ATEN_CPU_CAPABILITY="default")]
    ends += [succeeds(*predict, data / "under-a-file.csv"), succeeds(*predict, folder / "predictions.csv")]
    if ends != [False, True, False, True]:
        raise SystemExit(f"each first command should fail, and each second succeed: {ends}")
    injected = {"training resumed with other CPU kernels": 1, "predict cannot write": 1}
    return injected, {
        "accepted by IBM": len(ibm.jobs),
        "found again with other rounding": lab.log.read_text().count("found a repeated step"),
        "submitted twice": sent_twice(ibm),
    }


def run(part, seed):
    """Each part has a service of its own. That of the kills soon gives up on a job that IBM does not list."""
    settings = {"QUANVO_IBM_USAGE_SECONDS": "60"}
    if part == "uploads":
        settings |= {"QUANVO_IBM_READ_SECONDS": "", "QUANVO_IBM_MAX_EXECUTIONS": ""}  # the defaults
    with (
        tempfile.TemporaryDirectory() as folder,
        StandIn(["ibm_manila", "ibm_fez"]) as ibm,
        Lab(folder, ibm, settings, workers=0) as lab,
        contextlib.redirect_stderr(io.StringIO()),  # the clients' progress
    ):
        lab.use_new_key(10**6)
        ibm.instances[FREE_INSTANCE].limit_seconds = None
        if part == "kills":
            return run_waves(lab, ibm, random.Random(seed).sample(KILLS, len(KILLS)), JOBS_AT_ONCE, seed)
        if part == "commands":
            return commands(lab, ibm, Path(folder))
        if part == "repeats":
            return run_repeats(lab, ibm, JOBS_AT_ONCE)
        return (run_long_uploads if part == "uploads" else overdraft)(lab, ibm)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"some of {', '.join(PARTS)}")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    for part in arguments.parts:
        injected, audit = run(part, arguments.seed)
        for title, counts in ((f"{part}: fault", dict(sorted(injected.items()))), ("outcome", audit)):
            print_table([title, "count"], [[name, f"{count:g}"] for name, count in counts.items()])
        if any(audit.get(name) for name in MUST_BE_ZERO):
            raise SystemExit("a guarantee was broken")


if __name__ == "__main__":
    main()
