"""A table's cells: numbers as people and spreadsheets write them, and the columns that hold them."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from ..description import Dialect
from ..errors import DataError, listed
from ..labels import NO_LABEL, NUMBER, key, tidy
from .names import SENSOR, TIME_STEMS, role_of, stem

MISSING = {"", "?", "-", "--", "—", ".", "nan", "na", "n/a", "#n/a", "null", "none"}
OTHER_MARK = {".": ",", ",": "."}
EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # a fraction, or a number in the thousands
_ANY_NUMBER = re.compile(r"[+-]?(([.,]\d+|\d+([.,' ]\d{3})*([.,]\d*)?)([eE][+-]?\d+)?|[iI]nf(inity)?)", re.A)
_GROUPED = {a: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{b}' ]\d{{3}})+([{a}]\d*)?") for a, b in OTHER_MARK.items()}
_PLAIN = str.maketrans("−–\xa0\u202f’", "--  '", "\u200b")

is_number = _ANY_NUMBER.fullmatch  # whether a plain cell looks like one, under either decimal mark


def plain(cell: str) -> str:
    """Return a cell without typographic signs and the space around it."""
    return cell.strip() if cell.isascii() else cell.translate(_PLAIN).strip()


def number(cell: object, dialect: Dialect) -> float | None:
    """Return a cell's value: NaN if it is missing, and None if it is no number."""
    if type(cell) in (int, float):
        return cell  # type: ignore[return-value]
    text, other = plain(str(cell)), OTHER_MARK[dialect.decimal]
    if text.casefold() in MISSING:
        return np.nan
    if _GROUPED[dialect.decimal].fullmatch(text) and (dialect.thousands or not EITHER.fullmatch(text)):
        text = re.sub(f"[{other}' ]", "", text)
    text = text.replace(",", ".") if other not in text else ""
    return float(text) if NUMBER.fullmatch(text) else None


class Column:
    """One column of `frame`, whose index is the line in the file. Costly facts are computed once."""

    def __init__(self, frame: pd.DataFrame, dialect: Dialect, position: int) -> None:
        self.frame, self.dialect, self.position = frame, dialect, position
        self.name, self.number = dialect.name(position), str(position + 1)
        self.suggests, self.rank = role_of(self.name)
        self.stem, self.is_text = stem(self.name), position in dialect.text

    def __str__(self) -> str:
        return listed([self.name]) if self.name else f"number {self.number}"

    def fault(self, row: int | np.integer, problem: str) -> DataError:
        cell = listed(self.cells.iloc[[row]].dropna()) or "an empty cell"
        return DataError(f"Line {self.frame.index[row]}, column {self}: {cell} {problem}")

    @property
    def cells(self) -> pd.Series:
        return self.frame[self.position]

    @cached_property
    def numbers(self) -> np.ndarray:
        """The values, with NaN for a cell that is missing or no number."""
        if self.cells.dtype.kind in "iuf":
            return self.cells.to_numpy()
        codes, distinct = pd.factorize(self.cells)
        return np.array([*(number(cell, self.dialect) for cell in distinct), None], dtype=float)[codes]

    def checked_numbers(self) -> np.ndarray:
        """Return `numbers`, and refuse a cell that is no number."""
        for row in np.flatnonzero(np.isnan(self.numbers) & self.cells.notna()):
            if number(self.cells.iloc[row], self.dialect) is None:
                remedy = f"Correct it, --ignore its column, or see --decimal, now {self.dialect.decimal!r}."
                raise self.fault(row, f"is no number. {remedy}")
        return self.numbers

    @property
    def is_whole(self) -> bool:
        return self.is_text or not (np.floor(self.numbers) < self.numbers).any()

    @property
    def is_unique(self) -> bool:
        return self.cells.head(1000).is_unique and self.cells.is_unique

    def counts_rows(self, in_order: bool) -> bool:
        """Tell whether it numbers the rows: from 0 or 1 on, or else in any order and with some missing."""
        if in_order:
            return len(self.frame) > 4 and self.numbers[0] in (0, 1) and (np.diff(self.numbers) == 1).all()
        distinct = len(self.frame) > 7 and self.is_whole and self.is_unique
        return distinct and (np.diff(np.sort(self.numbers)) == 1).mean() > 0.5

    @cached_property
    def words(self) -> pd.Categorical:
        """The entries as text, in which an empty cell is ""."""
        codes, distinct = pd.factorize(self.cells)
        written = [cell.strip() if isinstance(cell, str) else tidy(cell) for cell in distinct]
        return pd.Categorical([*written, ""])[codes]

    @cached_property
    def labels(self) -> np.ndarray:
        """The categories of `words`, with numbers in Python's notation."""
        words, dialect = self.words.categories, Dialect() if self.cells.dtype.kind in "iuf" else self.dialect
        values = {word: number(word, dialect) for word in words if is_number(plain(word))}
        return np.array([word if values.get(word) is None else str(values[word]) for word in words])

    def classes(self, keep_case: bool) -> np.ndarray:
        """Return each row's class as a number, or -1 if it has no label."""
        keys = [None if key(label) in NO_LABEL else key(label, keep_case) for label in self.labels]
        return pd.Categorical(keys).codes[self.words.codes]


def shown(columns: Sequence[Column]) -> str:
    return ", ".join(map(str, columns[:6]))


def series_stems(columns: Sequence[Column]) -> set[str]:
    """Return the stems of the numbered names, if those are at least half of the names."""
    counts = Counter(column.stem for column in columns)
    stems = {name for name, count in counts.items() if "#" in name and count > 1}
    return stems if 2 * sum(counts[name] for name in stems) >= len(columns) else set()


def are_sensors(columns: Sequence[Column]) -> bool:
    """Tell whether most names are those of electrodes or axes, unlike t1, t2, t3, p1, p2, p3."""
    counts = Counter(column.stem for column in columns if SENSOR.fullmatch(column.name))
    in_step = len(set(counts.values())) == 1 and all(len(name) == 2 < counts[name] for name in counts)
    return 2 * counts.total() > len(columns) and not in_step


def time_stems(columns: Sequence[Column]) -> set[str]:
    """Return the stems that name steps in time, as t0, t1, t2 do and the electrodes T7, T8 do not."""
    return set() if are_sensors(columns) else series_stems(columns) & TIME_STEMS


def groups(columns: Sequence[Column], rows: int = 1) -> np.ndarray:
    """Number the rows by their entries in these columns, in the order of first appearance."""
    group = np.zeros(rows, dtype=np.intp)
    for column in columns:
        group = pd.factorize(group * len(column.words.categories) + column.words.codes)[0]
    return group
