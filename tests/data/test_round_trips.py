"""Random data sets, written in every documented layout and dialect, read back equal."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from quanvo.data import Expectation, ReadOptions, load

DIALECTS = [(",", "."), (",", ","), (";", ","), (";", "."), ("\t", "."), ("\t", ","), ("|", "."), (" ", ".")]


@dataclass
class Series:
    name: str
    label: str
    x: np.ndarray  # (channels, steps)
    times: list


def random_series(random, prefix, count, channels, steps, clock):
    for number in range(count):
        length = steps or random.integers(4, 9)
        ticks = random.integers(1, 200) + random.integers(1, 5) * np.arange(length)  # a start and a rate
        times = {
            "numbers": ticks.tolist(),
            "fractions": (ticks / 8).tolist(),
            "dates": [f"{np.datetime64('2024-01-01T08:00') + np.timedelta64(12 * t, 'h')}" for t in ticks],
        }[clock]
        x = random.normal(0, 10.0 ** random.integers(-1, 2), (channels, length)).round(4) + 1e-5
        yield Series(f"{prefix}{number}", ["Walk", "NA", "Café"][number % 3], x.round(5), times)


def a_series_a_row(one):
    return [{"label": one.label} | {f"t{step}": value for step, value in enumerate(one.x[0])}]


def channels_in_a_row(one):
    return [
        {"label": one.label} | {f"{'xyz'[c]}_{step}": value for (c, step), value in np.ndenumerate(one.x)}
    ]


def a_channel_a_row(one):
    head = {"id": one.name, "label": one.label}
    return [head | {"channel": "xyz"[c]} | {f"t{s}": v for s, v in enumerate(x)} for c, x in enumerate(one.x)]


def a_value_a_row(one):
    head = {"id": one.name, "label": one.label}
    return [
        head | {"time": one.times[s], "channel": "xyz"[c], "value": v} for (c, s), v in np.ndenumerate(one.x)
    ]


def a_step_a_row(one):
    steps = zip(one.times, one.x.T, strict=True)
    return [
        {"id": one.name, "time": time, **dict(zip("xyz", x, strict=False)), "label": one.label}
        for time, x in steps
    ]


def trials_within_subjects(one):
    subject, trial = divmod(int(one.name[1:]), 3)
    rows = pd.DataFrame(a_step_a_row(one)).drop(columns="id")
    return rows.assign(subject=f"{one.name[0]}{subject}", trial=trial).to_dict("records")


def activities_of_subjects(one):
    return pd.DataFrame(trials_within_subjects(one)).drop(columns="trial").to_dict("records")


def a_recording(one):
    return activities_of_subjects(one)


WIDE = [a_series_a_row, channels_in_a_row, a_channel_a_row]
LONG = [a_value_a_row, a_step_a_row, trials_within_subjects, activities_of_subjects]


def write(path, layout, series, delimiter, decimal, random):
    table = pd.DataFrame([row for one in series for row in layout(one)])
    if layout in (a_channel_a_row, a_value_a_row, a_step_a_row, trials_within_subjects):
        table = table.sample(frac=1, random_state=random)
    lines = table.to_csv(index=False, sep=delimiter, decimal=decimal).splitlines()
    for row, line in [(3, ""), (5, lines[0]), (len(lines) + 2, "Source:lab"), (0, "Study")]:
        if random.random() < 0.3:
            lines.insert(row, line)
    encoding = random.choice(["utf-8", "utf-8-sig"])
    path.write_text("\n".join(lines) + "\n", encoding=encoding, newline=random.choice(["\n", "\r\n"]))
    return path


def contents(cases):
    own = zip(cases.y, cases.x, cases.lengths, strict=True)
    return sorted((label, x[:, :length].tolist()) for label, x, length in own)


def expected(series, window):
    pieces = [
        (one.label, one.x[:, first : first + (window or 99)])
        for one in series
        for first in (range(0, one.x.shape[1] - window + 1, 2) if window else [0])
    ]
    return sorted((label, x.astype(np.float32).tolist()) for label, x in pieces)


@pytest.mark.parametrize("layout", [*WIDE, *LONG, a_recording], ids=lambda layout: layout.__name__)
def test_a_table_reads_back_equal_whatever_else_the_file_holds(tmp_path, layout):
    clocks = itertools.cycle(["numbers", "fractions", "dates"])
    for seed, ((delimiter, decimal), clock) in enumerate(zip(DIALECTS * 3, clocks, strict=False)):
        random = np.random.default_rng([seed, *layout.__name__.encode()])
        channels = 1 if layout is a_series_a_row else random.integers(1, 4)
        steps = random.integers(4, 9) if layout in WIDE else None
        own, others = (
            list(random_series(random, p, random.integers(6, 12), channels, steps, clock)) for p in "ab"
        )
        window = 4 if layout is a_recording else None
        options = ReadOptions(window=window, hop=window and 2)

        first = load(write(tmp_path / "own.csv", layout, own, delimiter, decimal, random), options)
        assert contents(first.train) == expected(own, window), seed

        both = write(tmp_path / "both.csv", layout, others + own, delimiter, decimal, random)
        for read in (options, ReadOptions(like=Expectation(table=first.description))):
            assert contents(load(both, read).train) == expected(others + own, window), seed
