"""One row: a piece of work and its floor, with their times and peak memory."""

import ctypes
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import duration, figure, side_by_side

HEADER = "work", "time", "peak MB", "beside", "its time", "its MB", "ratio", "if over the limit"
_SECONDS_PER_ROW = 0.5

servers: list[int] = []  # the ids of other processes whose CPU time and memory count


class Case(NamedTuple):
    name: str
    work: Callable
    beside: str
    floor: Callable
    reason: str = ""  # its heading in docs/results/everything.md
    scale: float = 1  # the floor does this many times less of the work
    limit: float = 3
    least_rounds: int = 0  # after the run that measures memory, whose time stands if there are none


class Command:
    """A new interpreter with these arguments."""

    def __init__(self, *arguments, **options):
        self._command, self._options = [sys.executable, *map(str, arguments)], options

    def __call__(self):
        self.megabytes = 0
        with subprocess.Popen(self._command, stdout=subprocess.DEVNULL, **self._options) as process:
            while process.poll() is None:
                with suppress(TypeError):  # it has just ended
                    self.megabytes = _megabytes("VmHWM", [process.pid])
                time.sleep(0.004)
        if process.returncode:
            raise RuntimeError(f"failed: {self._command}")


def cpu_time():
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    clocks = (~pid << 3 | 2 for pid in servers)  # as clock_getcpuclockid makes them
    return time.process_time() + ended.ru_utime + ended.ru_stime + sum(map(time.clock_gettime, clocks))


def _megabytes(field, pids):
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(re.search(rf"{field}:\s*(\d+)", status)[1]) for status in statuses) * 1024 / 1e6


def _once(work, clock):
    """Seconds, and how far resident memory rises."""
    pids = ["self", *servers]
    ctypes.CDLL(None).malloc_trim(0)  # or the work would reuse pages that earlier rows freed
    for pid in pids:
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets the peak
    before, start = _megabytes("VmRSS", pids), clock()
    work()
    seconds = clock() - start
    return seconds, work.megabytes if isinstance(work, Command) else _megabytes("VmHWM", pids) - before


def row(case, clock):
    works = case.work, case.floor
    for work in works:
        if not isinstance(work, Command):
            work()
    times, peaks = zip(*(_once(work, clock) for work in works), strict=True)
    if rounds := max(case.least_rounds, min(int(_SECONDS_PER_ROW / sum(times)), 31)):
        times = side_by_side(*works, rounds=rounds, clock=clock, warm=True)
    ours, floor = times[0], times[1] * case.scale
    memory = [figure(peak) if peak >= 1 else "<1" for peak in peaks]
    return (
        case.name,
        duration(ours),
        memory[0],
        case.beside,
        duration(floor),
        memory[1] if case.scale == 1 else "",
        f"{figure(ours / floor)}×" if ours > floor / 100 else f"1/{figure(floor / ours)}",
        (case.reason or "**no reason recorded**") if ours > case.limit * floor else "",
    )
