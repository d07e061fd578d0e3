"""Timing and tables for the benchmarks."""

import statistics
import time


def side_by_side(*works, rounds=5, clock=time.perf_counter, warm=False):
    """The median seconds of each callable. They take turns, so a busy moment costs them all alike."""
    times = [[] for _ in works]
    for work in () if warm else works:
        work()  # compiling and caching are not what is measured
    for _ in range(rounds):
        for work, own in zip(works, times, strict=True):
            start = clock()
            work()
            own.append(clock() - start)
    return [statistics.median(own) for own in times]


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{figure(seconds * scale)} {unit}"


def figure(value):
    """Three significant digits, without an exponent."""
    return f"{float(f'{value:.3g}'):,g}" if value < 1e6 else f"{float(f'{value:.3g}'):,.0f}"


def print_table(header, rows):
    """Rows may be a generator: each is printed as soon as it is measured."""
    print("| " + " | ".join(header) + " |")
    print("| --- " * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
