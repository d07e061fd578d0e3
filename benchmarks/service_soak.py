"""Thousands of distinct circuits among stalled peers and kills: memory, lost jobs, and /healthz."""

import argparse
import tempfile
from itertools import pairwise

import numpy as np

from benchmarks.timing import duration, print_table
from harness.services import RunningService
from harness.soak import ROLES, soak


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.service_soak", description=__doc__)
    parser.add_argument("circuits", type=int, nargs="?", default=5000)
    parser.add_argument("--gates", type=int, default=60)
    parser.add_argument("--kills", type=int, default=8, help="of each process in turn, early in the run")
    parser.add_argument("--cache-bytes", type=int, default=2**27, help="low, so that cheap circuits fill it")
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        RunningService(folder, log_level="warning", cache_bytes=given.cache_bytes) as service,
    ):
        report = soak(service, given.circuits, given.gates, given.kills)

    counts = {verdict: report.jobs[verdict] for verdict in ("right", "lost", "wrong")} | report.faults
    print_table(list(counts), [[f"{count:,}" for count in counts.values()]])
    edges = np.linspace(0, given.circuits, 6).astype(int)
    print_table(
        ["most resident MB", *(f"to job {stop:,}" for stop in edges[1:])],
        ([role, *(f"{report.peak(role, *span):.0f}" for span in pairwise(edges))] for role in ROLES),
    )
    waits = np.array(report.health_seconds)
    figures = *np.percentile(waits, [50, 99, 100]), max(report.restart_seconds, default=0)
    print_table(
        [
            "calls to `/healthz`",
            "over 1 s",
            "median",
            "99th percentile",
            "longest",
            "longest restart of the API",
        ],
        [[f"{len(waits):,}", str((waits > 1).sum()), *map(duration, figures)]],
    )


if __name__ == "__main__":
    main()
