"""Times in a table, and the steps that they give a series."""

import re
import warnings

import numpy as np
import pandas as pd

from ..description import Description
from .cells import Column

NUMBERED = r"^\s*[^\W\d]+[ _]?(\d+)\s*$"  # t0, t1: the names of melted columns
DAY_AND_MONTH = r"^\s*(\d\d?)[./-](\d\d?)[./-]"  # in either order
ADVICE = "Write times as numbers, or as 2024-01-31 14:00."
GAP = 1.75  # times the usual wait: one missing row is a gap, and a clock's jitter or rounding is not


def infer_day_first(time: Column, saved: bool | None) -> bool | None:
    """Decide whether dates begin with the day. `None` means that either reading gives the same order."""
    if not re.match(DAY_AND_MONTH, str(time.cells.iloc[0])):
        return None
    sample = time.cells.drop_duplicates()
    sample = sample.iloc[:: 1 + len(sample) // 5000]
    first, second = sample.str.extract(DAY_AND_MONTH).astype(float).max()
    if max(first, second) > 12:
        return bool(first > 12)
    differ = _seconds(sample, False).argsort() != _seconds(sample, True).argsort()
    if saved is None and differ.any():
        row = time.frame.index.get_loc(sample.index[differ.argmax()])
        raise time.fault(row, f"could have the day or the month first. {ADVICE}")
    return saved


def is_date(time: Column) -> bool:
    return time.is_text and not re.match(NUMBERED, str(time.cells.iloc[0]))


def read_times(time: Column, day_first: bool | None) -> np.ndarray:
    """Return each row's time as a number."""
    if is_date(time):
        times = _seconds(time.cells, bool(day_first))
    elif time.is_text:
        times = time.cells.str.extract(NUMBERED)[0].to_numpy(float)
    else:
        times = time.checked_numbers()
    if (absent := ~np.isfinite(times)).any():
        raise time.fault(absent.argmax(), f"is not a time like the others. {ADVICE}")
    return times


def _seconds(cells: pd.Series, day_first: bool) -> np.ndarray:
    if re.fullmatch(r"\d\d:\d\d:[\d.]+", str(cells.iloc[0])):  # pandas parses a bare time of day slowly
        cells = "2000-01-01 " + cells
    iso = "ISO8601" if re.match(r"\d{4}-\d", str(cells.iloc[0])) else None
    with warnings.catch_warnings(action="ignore"):
        cells = cells if iso else cells.str.strip()
        dates = pd.to_datetime(cells, format=iso, dayfirst=day_first, utc=True, errors="coerce")
    return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def changes(*columns: np.ndarray) -> np.ndarray:
    """Mark the first row, and each in which any of the columns differs from the row before."""
    return np.append(True, np.logical_or.reduce([column[1:] != column[:-1] for column in columns]))


def ticks(times: np.ndarray, series: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """Return the wait before each row of sorted `series`, in units of the usual wait on its `clock`."""
    waits = np.where(changes(series), 0, np.diff(times, prepend=times[0]))
    usual = pd.Series(np.where(waits > 0, waits, np.nan)).groupby(clock).median().fillna(1)
    return waits / usual.to_numpy()[clock]


def steps_in_series(
    case: np.ndarray, times: np.ndarray, dates: bool, description: Description, notes: list[str]
) -> np.ndarray:
    """Return each row's step in its series. Among numbers on an even clock, one that has no row is a gap."""
    if dates and description.first_release:
        times, dates = pd.factorize(times, sort=True)[0], False
    order = np.lexsort((times, case))
    series, clock = case[order], case[order] * (not description.first_release)
    waits = ticks(times[order], series, clock)
    off_beat = (abs(waits - waits.round()) >= 0.05) | ((waits > 0) & (waits <= 0.5))
    uneven = (np.bincount(clock, off_beat) > 0) | (np.bincount(clock, waits - 1.5 * (waits > 0)) >= 0)
    if not dates and waits[uneven[clock]].any():
        notes.append("Where the times are unevenly spaced, only their order is used.")
    position = np.cumsum(np.where(uneven[clock] | dates, waits > 0, waits.round()), dtype=np.int64)
    return (position - position[changes(series)][series])[np.argsort(order)]
