"""`quanvo.data.load`, beside the library that only parses the file."""

from functools import partial

import numpy as np
import pandas as pd
from aeon.datasets import load_from_ts_file
from PIL import Image

from benchmarks.everything.measuring import Case
from quanvo.data import load

CHECKS = "checks"


def series(cases, channels, steps):
    rng = np.random.default_rng(0)
    y = np.arange(cases) % 3
    x = rng.normal(size=(cases, channels, steps)) + y[:, None, None]
    return x.round(4), np.array(["walk", "run", "sit"])[y]


def _tables(cases, steps):
    x, y = series(cases, 1, steps)
    wide = pd.DataFrame(x[:, 0]).add_prefix("t").assign(label=y)
    case, time = np.indices((cases, steps)).reshape(2, -1)
    return wide, pd.DataFrame({"id": case, "time": time, "value": x.ravel(), "label": y[case]})


def _write_ts(path, x, y):
    head = "@problemName p\n@univariate false\n@equalLength true\n@classLabel true walk run sit\n@data\n"
    rows = (
        ":".join([*(",".join(map(str, row)) for row in case), label])
        for case, label in zip(x.tolist(), y, strict=True)
    )
    path.write_text(head + "\n".join(rows))


def _images(folder, count):
    rng = np.random.default_rng(0)
    paths = [folder / "ab"[index % 2] / f"{index}.png" for index in range(count)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(37, 53, 3), dtype=np.uint8)).save(path)
    return Case(
        f"{count} PNG images",
        partial(load, folder),
        "Pillow",
        lambda: [np.asarray(Image.open(path)) for path in paths],
        CHECKS,
    )


def cases(folder):
    def case(name, path, library, read):
        return Case(name, partial(load, path), library, partial(read, path), CHECKS)

    csv, ts, npz, xlsx = (folder / f"series.{suffix}" for suffix in ("csv", "ts", "npz", "xlsx"))
    for count, steps in (7, 19), (1853, 131), (13, 18_530):
        for layout, table in zip(("wide", "long"), _tables(count, steps), strict=True):
            table.to_csv(csv, index=False)
            yield case(f"{layout} CSV, {count:,} × {steps:,}", csv, "pandas", pd.read_csv)
    for shape in (7, 3, 19), (29, 64, 301):
        (x, y), size = series(*shape), " × ".join(map(str, shape))
        _write_ts(ts, x, y)
        yield case(f"`.ts`, {size}", ts, "aeon", lambda path: load_from_ts_file(str(path)))
        np.savez(npz, x=x, y=y)
        yield case(f"`.npz`, {size}", npz, "NumPy", lambda path: dict(np.load(path)))
    for count, steps in (7, 19), (185, 53):
        _tables(count, steps)[0].to_excel(xlsx, index=False)
        yield case(f"`.xlsx`, {count} × {steps}", xlsx, "pandas", pd.read_excel)
    for count in 6, 530:
        yield _images(folder / str(count), count)
