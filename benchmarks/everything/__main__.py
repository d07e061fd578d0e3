"""Time every feature through every interface, each beside a peer or a floor. It needs Linux."""

import argparse
import compileall
import importlib.util
import os
import tempfile
import time
from pathlib import Path

from benchmarks.everything.measuring import HEADER, cpu_time, row
from benchmarks.timing import print_table

GROUPS = "startup", "layers", "jobs", "circuits", "quoting", "remote", "files", "runs", "commands"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.everything", description=__doc__)
    parser.add_argument("groups", nargs="*", default=GROUPS, help=f"any of {', '.join(GROUPS)}")
    parser.add_argument("--match", default="", help="only the rows whose name holds this text")
    parser.add_argument("--cpu", action="store_true", help="CPU time on one thread, for a busy machine")
    given = parser.parse_args()
    if unknown := set(given.groups) - set(GROUPS):
        parser.error(f"unknown groups: {', '.join(sorted(unknown))}")
    if given.cpu:
        os.environ["OMP_NUM_THREADS"] = "1"  # before torch and NumPy are imported
    for package in "quanvo", "quanvo_circuits", "quanvo_service":  # as an installer does
        compileall.compile_dir(Path(importlib.util.find_spec(package).origin).parent, quiet=1)
    for name in given.groups:
        group = importlib.import_module(f"benchmarks.everything.{name}")
        print(f"### {name.capitalize()}\n\n{group.__doc__.strip()}\n")
        with tempfile.TemporaryDirectory() as folder:
            cases = (case for case in group.cases(Path(folder)) if given.match in case.name)
            print_table(HEADER, (row(case, cpu_time if given.cpu else time.perf_counter) for case in cases))


main()
