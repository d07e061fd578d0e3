"""What a table's first rows say about its delimiter, its header and its columns."""

import csv
from dataclasses import dataclass
from itertools import zip_longest
from statistics import median

import numpy as np

from ..errors import DataError
from ..options import ReadOptions
from .cells import Notation, is_missing, is_number, plain
from .roles import role_of

WHITESPACE = " "
EMPTY, NUMERIC, TEXT = "empty", "numeric", "text"


@dataclass(frozen=True)
class Preview:
    """`skip` counts the rows above the first record, and `text` holds the columns that are mostly text."""

    delimiter: str
    notation: Notation
    names: list[str] | None
    skip: int
    text: set[int]
    notes: list[str]


@dataclass(frozen=True)
class _Row:
    index: int
    cells: list[str]
    kinds: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def preview(lines: list[str], options: ReadOptions) -> Preview:
    delimiter = _delimiter(lines)
    rows = [_row(index, cells) for index, cells in enumerate(_split(lines, delimiter))]
    rows = [row for row in rows if row.filled]
    body = [row for row in rows if NUMERIC in row.kinds]
    if not body:
        raise DataError(
            "Its first rows hold no numbers. Expected a table with one series, or one step, a row."
        )
    body = body[len(body) // 2 :]
    text = _text_columns(body)
    header, first = _header_and_first_record(rows, body, text, options)
    records = [row for row in rows if row.index >= first.index]
    text = _text_columns([row for row in records if NUMERIC in row.kinds])
    numbers = (
        cell for row in records for cell, kind in zip(row.cells, row.kinds, strict=True) if kind == NUMERIC
    )
    notation = Notation(options.decimal, True) if options.decimal else Notation.of(numbers, delimiter)
    titles = sum(row.index < first.index and row is not header for row in rows)
    notes = [f"Rows skipped above the table: {titles}."] if titles else []
    names = header.cells if header else None
    if names and all(len(row.cells) == len(names) + 1 for row in records) and _has_row_names(records):
        names = ["", *names]  # R gives its row names no heading
    return Preview(delimiter, notation, names, first.index, text, notes)


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    if delimiter == WHITESPACE:
        lines = [line.strip() for line in lines]
    try:
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # a whole row in one cell, so this is not the delimiter
        return []


def _delimiter(lines: list[str]) -> str:
    """The first that splits most rows. The comma comes late, since it is also a decimal mark."""
    for delimiter in "\t;|,":
        rows = [cells for cells in _split(lines, delimiter) if any(map(str.strip, cells))]
        if 2 * sum(len(cells) > 1 for cells in rows[len(rows) // 2 :]) > len(rows) - len(rows) // 2:
            return delimiter
    return WHITESPACE


def _row(index: int, cells: list[str]) -> _Row:
    cells = list(map(str.strip if "".join(cells).isascii() else plain, cells))
    while cells and not cells[-1]:
        cells.pop()
    numbers = zip(map(is_number, cells), cells, strict=True)
    return _Row(index, cells, [NUMERIC if yes else EMPTY if is_missing(c) else TEXT for yes, c in numbers])


def _text_columns(rows: list[_Row]) -> set[int]:
    columns = enumerate(zip_longest(*(row.kinds for row in rows)))
    return {column for column, kinds in columns if kinds.count(TEXT) >= max(1, kinds.count(NUMERIC))}


def _header_and_first_record(
    rows: list[_Row], body: list[_Row], text: set[int], options: ReadOptions
) -> tuple[_Row | None, _Row]:
    width = median(row.filled for row in body)

    def surplus(row: _Row) -> int:
        """Numbers less words, where the body has numbers."""
        kinds = [kind for column, kind in enumerate(row.kinds) if column not in text]
        return kinds.count(NUMERIC) - kinds.count(TEXT)

    def is_wide(row: _Row) -> bool:
        return row.filled >= max(2, width / 2 if width > 5 else width - 1)

    start = next(
        (n for n, row in enumerate(rows) if surplus(row) > 0 and (row.filled > 2 or is_wide(row))), None
    )
    if start is None:
        raise DataError("None of its first rows is mostly numbers, so it holds no series.")
    above, first, below = [row for row in rows[:start] if is_wide(row)], rows[start], rows[start + 1 :]
    if options.header is False:
        return None, next(row for row in rows if row is first or row in above)
    if _is_header(first, below, text, bool(above), options):
        header = first
    elif above:
        header = max(reversed(above), key=lambda row: sum(role_of(cell) is not None for cell in row.cells))
    else:
        return None, first
    after = [row for row in rows if row.index > header.index]
    if not after:
        raise DataError("There is a header, but no series below it.")
    while len(after) > 1 and _is_units(after[0], after[1:], text):
        after.pop(0)
    return header, after[0]


def _is_units(row: _Row, below: list[_Row], text: set[int]) -> bool:
    """Words under the header, where a record would have a number, or a label or id that comes again."""
    recurs = any(
        row.cells[c] and row.cells[c : c + 1] == other.cells[c : c + 1]
        for other in below
        for c in text
        if c < len(row.cells)
    )
    return NUMERIC not in row.kinds and not recurs


def _is_header(row: _Row, below: list[_Row], text: set[int], titled: bool, options: ReadOptions) -> bool:
    """Whether a row of mostly numbers names the columns, as `label,0,1,2` does."""
    words = [
        (column, cell)
        for column, cell in enumerate(row.cells)
        if row.kinds[column] == TEXT and all(cell not in other.cells[column : column + 1] for other in below)
    ]
    if any(role_of(cell) and len(cell) > 1 for _, cell in words):
        return True
    if titled:
        return False
    if options.header:
        return True
    steps = _steps(row)
    if not below or not _rises(steps):
        return False
    if any(column not in text or cell.casefold() == "y" for column, cell in words):
        return True
    counts = (steps == 1).all() and row.cells[row.kinds.index(NUMERIC)] in ("0", "1")
    ramps = any(_rises(other) and (np.ptp(steps) > 0 or np.ptp(other) == 0) for other in map(_steps, below))
    if counts and any(row.kinds[column : column + 1] == [NUMERIC] for column in text):
        return True
    if ramps and not (counts and words):
        return False
    if counts and not ramps and (text or any(not cell.isdigit() for other in below for cell in other.cells)):
        return True
    raise DataError(
        f"The numbers in line {row.index + 1} rise steadily, so they could be column names or a series. "
        "Pass --header or --no-header."
    )


def _steps(row: _Row) -> np.ndarray:
    notation = Notation(".")
    numbers = [notation.number(cell.replace(",", ".")) for cell in row.cells if is_number(cell)]
    return np.diff(np.array(numbers, dtype=float)).round(9)


def _rises(steps: np.ndarray) -> bool:
    return len(steps) > 1 and bool((steps > 0).all()) and (np.ptp(steps) == 0 or len(steps) > 8)


def _has_row_names(records: list[_Row]) -> bool:
    return [row.cells[0] for row in records] == [str(number + 1) for number in range(len(records))]
