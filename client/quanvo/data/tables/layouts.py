"""Series from tables with one series, one channel of a series, or one time step in each row."""

import re
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ..cases import Reading, blank_series, check_digits, filled_cases
from ..errors import DataError, listed
from ..labels import key, natural_order
from ..options import ReadOptions
from .choices import recorded_choices, with_earlier_choices
from .columns import SUBJECT, Columns, assign_columns, stem
from .steps import Steps, ordered_steps
from .table import Table, open_table


def read_table(path: Path, options: ReadOptions, labelled: bool) -> Reading:
    table = open_table(path, options)
    options = with_earlier_choices(table, options, labelled)
    columns = assign_columns(table, options, labelled, label_first=path.suffix.lower() in (".tsv", ".txt"))
    if columns.long:
        steps = Steps(columns.values, tuple(table.name(c) or str(c + 1) for c in columns.values))
    else:
        steps = ordered_steps(table, columns.values, options)
    ids: np.ndarray | None
    if columns.long or columns.channel is not None:
        case, ids = _entries(table, columns.id, "id")
        values, channels = _gathered(table, columns, steps, case, len(ids))
    else:
        case, ids = np.arange(len(table.frame)), _row_words(table, columns.id)
        values = table.matrix(steps.columns).reshape(len(case), len(steps.channels), -1)
        channels = steps.channels
    if len(steps.channels) > 1 and not options.channels:
        table.notes.append(f"The channels are {listed(channels)}.")
    first_rows = pd.Series(case).drop_duplicates().index
    lines, subjects = table.frame.index[first_rows].to_numpy(), _subjects(table, columns, first_rows, ids)
    if (empty := np.isnan(values).all(axis=(1, 2))).any():
        raise DataError(f"The series in line {lines[empty.argmax()]} has no values. Remove it.")
    y = None
    if columns.label is not None and not options.unlabelled:
        y = _case_labels(table, columns.label, case, len(values))
        _refuse_copies_of_the_label(values, y, channels, steps)
    names = channels if len(channels) > 1 else None
    check_digits(values[0], names, partial(_as_written, table, columns, steps))
    notes, choices = table.notes, recorded_choices(table, options)
    del table  # its cells take twice the memory of the series, and filling needs room of its own
    cases = replace(filled_cases(values, y), ids=ids, subjects=subjects, channels=names, steps=steps.names)
    return Reading(cases, None, notes, lines, choices)


def _as_written(table: Table, columns: Columns, steps: Steps, channel: int) -> np.ndarray:
    """All values of one channel, in float64."""
    group, measure = divmod(channel, len(steps.channels))
    rows = _channel_of_rows(table, columns)[0] == group
    run = np.reshape(steps.columns, (len(steps.channels), -1))[measure]
    return np.concatenate([table.numbers(column)[rows] for column in run]).astype(np.float64)


def _refuse_copies_of_the_label(
    values: np.ndarray, y: np.ndarray, channels: tuple[str, ...], steps: Steps
) -> None:
    """A column of class numbers beside the class names would give any model a perfect score."""
    if len(channels) > 1:
        fixed = np.flatnonzero(~(abs(values[0] - values[0, :, :1]) > 0).any(axis=1))
        written = steps.channels if len(steps.channels) > 1 else channels  # as --ignore takes them
        suspects = {written[c % len(written)]: values[:, c] for c in fixed}
    else:
        suspects = {
            name: values[:, 0, [s]] for s, name in enumerate(steps.names or ()) if "#" not in stem(name)
        }
    if not suspects:
        return
    codes, spellings = pd.factorize(y)
    classes = pd.factorize(np.array([key(word) for word in spellings]))[0][codes]
    for name, column in suspects.items():
        same = 0 < classes.max() < len(y) / 2 - 1 and (pd.factorize(column[:, 0])[0] == classes).all()
        if same and not (abs(column - column[:, :1]) > 0).any():
            raise DataError(f"Column {listed([name])} is the label again, as numbers. Remove or --ignore it.")


def _row_words(table: Table, column: int | None, rows: pd.Index | slice = slice(None)) -> np.ndarray | None:
    if column is None:
        return None
    codes, words = table.words(column)
    return np.append(words, "")[codes[rows]]


def _subjects(
    table: Table, columns: Columns, first_rows: pd.Index, ids: np.ndarray | None
) -> np.ndarray | None:
    """Each series' subject, or else its id, if some have several series."""
    column = columns.id if columns.subject is None else columns.subject
    subjects = ids if column == columns.id else _row_words(table, column, first_rows)
    if column is None or subjects is None or not 1 < len(pd.unique(subjects)) < len(subjects):
        return None
    if not SUBJECT.fullmatch(table.name(column)):
        table.notes.append(f"Series with the same {table.shown(column)} count as one subject.")
    return subjects


def _channel_of_rows(table: Table, columns: Columns) -> tuple[np.ndarray, list[str]]:
    if columns.channel is None:
        return np.zeros(len(table.frame), dtype=np.intp), [""]
    codes, written = _entries(table, columns.channel, "channel")
    groups = sorted({key(name) for name in written}, key=natural_order)
    return pd.Index(groups).get_indexer([key(name) for name in written])[codes], groups


def _gathered(
    table: Table, columns: Columns, steps: Steps, case: np.ndarray, cases: int
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Put each row's values at its case, channel and time."""
    channel, groups = _channel_of_rows(table, columns)
    numbers, measures = table.matrix(steps.columns), steps.channels
    place = case * len(groups) + channel
    if columns.long:
        if columns.time is None:
            step = pd.Series(case).groupby(place).cumcount().to_numpy()
        else:
            step = _steps(table, case, _times(table, columns.time))
        length = int(step.max()) + 1
        _refuse_repeats(table, place * length + step, "id, time and channel")
        values = blank_series(cases, len(groups) * len(measures), length, numbers.size)
        values.reshape(-1, len(measures), length)[place, :, step] = numbers
    else:
        _refuse_repeats(table, place, "id and channel")
        length = numbers.shape[1] // len(measures)
        values = blank_series(cases, len(groups) * len(measures), length, numbers.size)
        values.reshape(-1, numbers.shape[1])[place] = numbers
    if len(measures) == 1:
        return values, tuple(groups)
    return values, tuple(f"{group} {measure}".strip() for group in groups for measure in measures)


def _entries(table: Table, column: int | None, role: str) -> tuple[np.ndarray, np.ndarray]:
    if column is None:
        raise DataError("No column says which rows make one series. Pass --id-column.")
    codes, words = table.words(column)
    if codes.min() < 0:
        raise DataError(f"Line {table.frame.index[codes.argmin()]} has no {role}. Give every row one.")
    return codes, words


def _refuse_repeats(table: Table, places: np.ndarray, what: str) -> None:
    ordered = np.sort(places)
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        first, second = table.frame.index[places == repeated[0]][:2]
        raise DataError(
            f"Lines {first} and {second} have the same {what}. Remove one, or pass --id-column, "
            "--time-column or --channel-column if another column tells them apart."
        )


def _times(table: Table, column: int) -> np.ndarray:
    """Numbers as they are, and dates as their rank."""
    if column not in table.text:
        times = table.numbers(column)
        if (absent := ~np.isfinite(times)).any():
            raise DataError(f"Line {table.frame.index[absent.argmax()]} has no time. Give every row one.")
        return times
    codes, words = _entries(table, column, "time")
    if all(re.fullmatch(r"[^\W\d]+[ _]?\d+", word) for word in words):  # t0, t1: the names of melted columns
        return pd.Series(words).str.extract(r"(\d+)")[0].astype(float).to_numpy()[codes]
    with warnings.catch_warnings(action="ignore"):
        read = [pd.to_datetime(words, format="ISO8601", utc=True, errors="coerce")]
        if read[0].isna().any():
            read = [
                pd.to_datetime(words, dayfirst=first, utc=True, errors="coerce") for first in (False, True)
            ]
    ranks = [pd.factorize(dates, sort=True)[0] for dates in read if dates.notna().all()]
    if not ranks or (ranks[0] != ranks[-1]).any():
        wrong = (
            ranks[0] != ranks[-1] if ranks else min((dates.isna() for dates in read), key=np.sum)
        ).argmax()
        problem = "could have the day or the month first" if ranks else "is not a time like the others"
        raise DataError(
            f"Line {table.frame.index[np.argmax(codes == wrong)]}: {listed([words[wrong]])} {problem}. "
            "Write times as numbers, or as 2024-01-31 14:00."
        )
    return ranks[0][codes]


def _steps(table: Table, case: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Each row's position in its series. On an even clock, a time that has no row is a gap."""
    moments, rank = np.unique(times, return_inverse=True)
    order = np.argsort(case * len(moments) + rank, kind="stable")
    starts = np.diff(case[order], prepend=-1) != 0
    waits = np.diff(times[order], prepend=times[order[0]])
    waits[starts] = 0
    advance = waits > 0
    if advance.any():
        ticks = waits / np.median(waits[advance])
        even = abs(ticks - ticks.round()).max() < 0.05 and (ticks[advance] > 0.5).all()
        if even and ticks.sum() < 1.5 * advance.sum():
            advance = ticks.round()
        else:
            table.notes.append("The times are unevenly spaced; only their order is used.")
    position = np.cumsum(advance, dtype=np.int64)
    steps = np.empty_like(position)
    steps[order] = position - position[starts][case[order]]
    return steps


def _case_labels(table: Table, column: int, case: np.ndarray, cases: int) -> np.ndarray:
    """A series' label may stand in all its rows or in only one."""
    codes, words = table.labels(column)
    rows = np.flatnonzero(codes >= 0)[::-1]
    chosen = np.full(cases, -1)
    chosen[case[rows]] = codes[rows]
    if len(rows) > cases:
        same = pd.factorize(np.array([key(word) for word in words]))[0]
        if len(other := rows[same[codes[rows]] != same[chosen[case[rows]]]]):
            row = other[-1]
            raise DataError(
                f"Line {table.frame.index[row]} has the label {listed([words[codes[row]]])}, but its series "
                f"began with {listed([words[chosen[case[row]]]])}. A series has one label: correct it, or "
                "pass --label or --id-column."
            )
    return np.append(words, "")[chosen]
