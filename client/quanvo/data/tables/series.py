"""Reading a table's series or windows by its description. Nothing here guesses."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..cases import Cases, Reading, blank_series, check_digits, cut_windows, filled_cases
from ..description import Description, Role
from ..errors import DataError, listed
from ..labels import key, natural_order
from .cells import Column, groups
from .clock import GAP, changes, is_date, read_times, steps_in_series, ticks
from .names import SUBJECT


class Reader:
    """Gathers a table's rows into cases. `ids`, `times`, `channel` and `classes` hold a number a row."""

    def __init__(self, columns: list[Column], description: Description, notes: list[str]) -> None:
        self.columns = {column.position: column for column in columns}
        self.description, self.notes, self.lines = description, notes, columns[0].frame.index
        rows, self.label, self.time = len(self.lines), self.having("label"), self.having("time")
        self.classes = self.label[0].classes(description.keep_case) if self.label else np.zeros(rows, int)
        self.times = read_times(self.time[0], description.day_first) if self.time else np.arange(rows)
        channel = self.having("channel")
        a_case_a_row = description.layout == "wide" and not channel
        for column in () if a_case_a_row else self.having("id") + channel:
            if (empty := column.words == "").any():
                raise column.fault(empty.argmax(), "stands where every row needs an entry.")
        self.ids = np.arange(rows) if a_case_a_row else groups(self.having("id"), rows)
        entries = [key(entry) for entry in channel[0].words.unique()] if channel else [""]
        self.entries = sorted(set(entries), key=natural_order)  # those of the channel column
        self.channel = pd.Index(self.entries).get_indexer(entries)[groups(channel, rows)]
        measures = description.channels if len(description.channels) > 1 else [""]
        names = tuple(f"{entry} {measure}".strip() for entry in self.entries for measure in measures)
        self.names = names if len(names) > 1 else None

    def having(self, role: Role) -> list[Column]:
        return [self.columns[position] for position in self.description.having(role)]

    def read(self) -> Reading:
        cases, rows = self._windows(self.description.window) if self.description.window else self._series()
        parts = [column.words[rows] for column in self.having("id")]
        ids = np.array(list(map("/".join, zip(*parts, strict=True)))) if parts else None
        y = self.label[0].labels[self.label[0].words.codes[rows]] if self.label else None
        cases = replace(cases, y=y, ids=ids, channels=self.names, subjects=self._subjects(rows))
        return Reading(cases, None, self.notes, self.lines[rows].to_numpy(), self.description)

    def _series(self) -> tuple[Cases, np.ndarray]:
        """Return the series, and for each a row that has its label, which may stand in only one."""
        case, times, step = self.ids, self.times, None
        if self.description.layout == "long":
            if not self.time:
                times = pd.Series(case).groupby([case, self.channel]).cumcount().to_numpy()
            case = self._divided_by_label(times) if self.description.labels_divide else case
            step = steps_in_series(case, times, any(map(is_date, self.time)), self.description, self.notes)
        values, has_label = self._gathered(case, step), self.classes >= 0
        rows = pd.Series(has_label).groupby(case).idxmax().to_numpy()
        if (differs := has_label & (self.classes != self.classes[rows[case]])).any():
            pair = [differs.argmax(), rows[case[differs.argmax()]]]
            own, first = (listed([word]) for word in self.label[0].words[pair])
            raise DataError(
                f"Line {self.lines[pair[0]]} has the label {own}, but its series began with {first}. "
                "Correct it, or pass --label or --id-column, or --window for a recording."
            )
        if (empty := np.isnan(values).all(axis=(1, 2))).any():
            raise DataError(f"The series in line {self.lines[rows[empty.argmax()]]} has no values.")
        return filled_cases(values), rows

    def _divided_by_label(self, times: np.ndarray) -> np.ndarray:
        """Start a series at each change of label: by the clock, or in the file if the clock restarts."""
        for order in (np.lexsort((times, self.ids)), np.argsort(self.ids, kind="stable")):
            run = np.cumsum(changes(self.ids[order], self.classes[order])) - 1
            shortest = np.bincount(run, changes(run, times[order])).min()
            if run[-1] > self.ids.max() and self.classes.min() >= 0 and shortest > 1:
                self.notes.append("Each change of label starts a new series. --window cuts long ones up.")
                return pd.factorize(run[np.argsort(order)])[0]
        return self.ids

    def _windows(self, window: int) -> tuple[Cases, np.ndarray]:
        """Return windows that cross no change of label or id and no gap, and their first rows."""
        order, rows_share_steps = np.argsort(self.ids, kind="stable"), len(self.entries) > 1
        # The file's order holds if its clock mostly runs forward, since a clock may restart or stand still.
        if rows_share_steps or np.mean(np.diff(self.times[order], prepend=0) < 0) > 0.25:
            order = np.lexsort((self.times, self.ids))
        new = changes(self.ids[order], self.times[order]) if rows_share_steps else np.ones(len(order), bool)
        step, rows = np.empty_like(order), order[new]
        step[order] = np.cumsum(new) - 1
        signal, classes = self._gathered(np.zeros_like(step), step)[0], self.classes[rows]
        run = np.cumsum(changes(self.ids[rows], classes)) - 1
        waits = ticks(self.times[rows], run, run)
        firsts = np.flatnonzero(changes(run) | (waits < 0) | (waits > GAP))
        wanted = (classes[firsts] >= 0) | (classes.max() < 0)  # the labelled stretches, if any are
        x, filled = cut_windows(signal, firsts, wanted, window, self.description.hop or window, self.notes)
        ends = rows[x.starts[:, None] + [0, window - 1]]
        times = self.time[0].cells.to_numpy()[ends] if self.time else ends + 1
        return Cases(x, lengths=np.full(len(x), window), times=times, filled=filled), ends[:, 0]

    def _gathered(self, case: np.ndarray, step: np.ndarray | None) -> np.ndarray:
        """Put each row's values at its case and channel, and in long form at its step."""
        measures = len(self.description.channels)
        values = numbers = self._numbers(np.float32)
        if step is not None or self.having("channel"):
            steps = 1 if step is None else step.max() + 1
            place = (case * len(self.entries) + self.channel) * steps + (0 if step is None else step)
            length = steps * numbers.shape[2]
            values = blank_series(case.max() + 1, len(self.entries) * measures, length, numbers.size)
            values.reshape(-1, measures, steps, numbers.shape[2])[place // steps, :, place % steps] = numbers
            if (counts := np.bincount(place)).max() > 1:
                first, second = self.lines[place == counts.argmax()][:2]
                raise DataError(
                    f"Lines {first} and {second} have the same id, time and channel. Remove one, or see "
                    "--id-column, --time-column, --channel-column and --window."
                )

        def as_written(channel: int) -> np.ndarray:
            return self._numbers(np.float64)[self.channel == channel // measures, channel % measures]

        check_digits(values[0], self.names, as_written)
        return values

    def _numbers(self, dtype: type) -> np.ndarray:
        """Return the values, `(rows, channels in a row, steps in a row)`."""
        positions = self.description.values
        block = self.columns[positions[0]].frame[positions]
        for position in block.select_dtypes(exclude="number").columns:
            block[position] = self.columns[position].checked_numbers()
        with np.errstate(over="ignore"):
            numbers = block.to_numpy(dtype, copy=True)
        if np.isinf(numbers).any():
            row, column = np.argwhere(np.isinf(numbers))[0]
            raise self.columns[positions[column]].fault(row, "is infinite or beyond 3.4e38.")
        return numbers.reshape(len(block), len(self.description.channels), -1)

    def _subjects(self, rows: np.ndarray) -> np.ndarray | None:
        """Return each case's subject, if there are several and some have several cases."""
        column = None if self.description.subject is None else self.columns[self.description.subject]
        if column is None or not 1 < len(column.words[rows].unique()) < len(rows):
            return None
        if not SUBJECT.fullmatch(column.name):
            self.notes.append(f"Series with the same {column if column.name else 'id'} count as one subject.")
        return np.array(column.words.categories, dtype=str)[column.words.codes[rows]]
