"""Time and memory of reading large tables, beside pandas' own.

python -m benchmarks.reading
"""

import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import duration, figure, print_table, side_by_side
from quanvo.data import ReadOptions, load


def tables():
    rng = np.random.default_rng(0)

    def wide(cases, steps):
        values = pd.DataFrame(rng.normal(size=(cases, steps)).round(5)).add_prefix("t")
        return pd.concat([pd.Series(rng.choice(["walk", "run"], cases), name="label"), values], axis=1)

    yield "10,000 series of 200 steps", wide(10_000, 200), {}
    yield "the same with ; and decimal commas", wide(10_000, 200), {"sep": ";", "decimal": ","}
    yield "1,000 series of 2,000 steps", wide(1000, 2000), {}
    case, time, channel = np.indices((1000, 300, 3)).reshape(3, -1)
    long = {
        "id": np.char.add("s", case.astype(str)),
        "time": time,
        "channel": np.array(["x", "y", "z"])[channel],
        "value": rng.normal(size=len(case)).round(5),
        "label": np.array(["walk", "run"])[case % 2],
    }
    yield "long form, 900,000 rows", pd.DataFrame(long), {}


def recording(rows):
    """Thirty users, who change their activity every 5,000 steps of 50 ms."""
    step = np.arange(rows)
    head = {
        "user": step * 30 // rows,
        "activity": np.array(["Walking", "Jogging", "Sitting", "Upstairs"])[step // 5000 % 4],
        "timestamp": 49_105_962_326_000 + 50_000_000 * step,
    }
    x = np.random.default_rng(0).normal(size=(3, rows)).round(4)
    return pd.DataFrame(head | dict(zip("xyz", x, strict=True)))


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def row(name, path, options, dialect):
    works = partial(load, path, options), partial(pd.read_csv, path, **dialect)
    ours, theirs = side_by_side(*works, rounds=3, clock=time.process_time)
    memory = " / ".join(figure(peak_megabytes(work)) for work in works)
    size = figure(path.stat().st_size / 1e6)
    return name, size, duration(ours), duration(theirs), figure(ours / theirs), memory


def rows(path):
    for name, table, dialect in tables():
        table.to_csv(path, index=False, **dialect)
        yield row(name, path, None, dialect)
    recording(3_000_000).to_csv(path, index=False)
    for hop in (128, 8):
        name = f"a recording of 3,000,000 rows, window 128, hop {hop}"
        yield row(name, path, ReadOptions(window=128, hop=hop), {})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        header = "table", "MB", "Quanvo", "pandas.read_csv", "ratio", "peak MB, Quanvo / pandas"
        print_table(header, rows(Path(scratch, "table.csv")))
