"""Jobs from many clients, while the worker, the API and Redis are killed at random.

python -m benchmarks.service_chaos [--jobs 2000] [--clients 16] [--jobs-per-kill 64] [--seed 0]

A client never sends a job again once it has been accepted, so a job that the service forgot counts as lost.
So does one that fails, or has not ended after four minutes.
"""

import argparse
import tempfile
import time

from benchmarks.timing import duration, print_table
from harness.service_chaos import ROLES, answered, run_with_kills
from harness.services import RunningService


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"jobs": 2000, "clients": 16, "jobs-per-kill": 64, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments, started = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder, RunningService(folder, workers=2) as service:
        report = run_with_kills(service, **vars(arguments))
        retried = answered(service, "GET", "/v1/overview").json()["parts_retried"]
    counts = [report.right, report.lost, report.wrong, *(report.kills[role] for role in ROLES), retried]
    print_table(
        ["right", "lost", "wrong", *(f"{role} kills" for role in ROLES), "parts run again", "time"],
        [[*counts, duration(time.monotonic() - started)]],
    )


if __name__ == "__main__":
    main()
