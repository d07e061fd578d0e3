"""Generated requests against a service whose processes may each map 2 GB.

python -m benchmarks.service_fuzz [EXAMPLES]
"""

import sys
import tempfile
import time

from benchmarks.timing import duration, print_table
from harness.fuzzing import cap_memory, fuzz_binary, fuzz_gate_lists, fuzz_openapi
from harness.services import RunningService


def main(examples=300):
    with tempfile.TemporaryDirectory() as folder, RunningService(folder) as service:
        cap_memory(service)

        def row(name, fuzz, examples):
            started, statuses = time.monotonic(), fuzz(service, examples)
            counts = ", ".join(f"{count:,} × {status}" for status, count in sorted(statuses.items()))
            return [name, f"{statuses.total():,}", counts, duration(time.monotonic() - started)]

        runs = [
            ("Schemathesis", fuzz_openapi, examples),
            ("damaged binary bodies", fuzz_binary, 10 * examples),
            ("gate lists", fuzz_gate_lists, 5 * examples),
        ]
        print_table(["input", "calls", "statuses", "time"], (row(*run) for run in runs))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
