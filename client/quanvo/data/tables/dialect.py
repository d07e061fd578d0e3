"""Inferring a table's delimiter, header and decimal mark from its first rows."""

import contextlib
import csv
import io
import re
from collections import Counter
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from ..description import Dialect
from ..errors import DataError, listed
from ..options import ReadOptions
from .cells import EITHER, MISSING, OTHER_MARK, is_number, number, plain
from .names import role_of

VERBATIM = {("label", 0), ("id", 0), ("channel", 0)}


class Row(NamedTuple):
    line: int
    cells: list[str]
    numbers: set[int]  # the columns in which it has one
    words: set[int]
    filled: int


def infer_dialect(data: bytes, options: ReadOptions, notes: list[str]) -> Dialect:
    """Infer how a table is written. The training file's dialect answers what the rows leave open."""
    file, trained = io.BytesIO(data), options.like.table
    saved = trained.dialect if trained and trained.values else None
    lines = [line.decode() for line in [*islice(file, 16), *file.readlines(100_000)][:300]]
    if not "".join(lines).strip(",; \t\n"):
        raise DataError("The file is empty.")
    delimiter = options.delimiter or _delimiter(lines)
    semicolons = delimiter != ";" and 2 * sum(line.endswith(";\n") for line in lines) > len(lines)
    rows = []
    for line, cells in _split([line.rstrip(";\n") for line in lines] if semicolons else lines, delimiter):
        numbers = set(compress(range(len(cells)), map(is_number, cells)))
        words = {c for c, cell in enumerate(cells) if c not in numbers and cell.casefold() not in MISSING}
        rows.append(Row(line, cells, numbers, words, sum(map(bool, cells))))
    header, records = _header_and_records(rows, options, saved)
    if titles := len(rows) - len(records) - bool(header):
        notes.append(f"Rows skipped above the table: {titles}.")
    names, top = (header.cells, header.line) if header else ([], None)
    if names and all(r.cells[0] == str(n) and r.cells[len(names) :] for n, r in enumerate(records, 1)):
        names = ["", *names]  # R gives its row numbers no heading
    earlier = (
        [trained.dialect.name(c) for c in trained.having("id") if c in trained.chosen] if trained else []
    )
    chosen = {str(column).casefold() for column in (options.label, *options.named("id"), *earlier)}
    exact = tuple(c for c, name in enumerate(names) if role_of(name) in VERBATIM or name.casefold() in chosen)
    marks = (options.decimal, True) if options.decimal else _decimal_mark(records, delimiter, saved)
    text = _text_columns(records)
    return Dialect(delimiter, semicolons, top, records[0].line, tuple(names), text, exact, *marks)


def _split(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """Return the cells of each row that is not blank, with the line where it starts."""
    lines = [line.strip() for line in lines] if delimiter == " " else lines
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, start = [], 0
    with contextlib.suppress(csv.Error):  # a whole row in one cell, so this is not the delimiter
        for cells in reader:
            rows.append((start, list(map(str.strip if "".join(cells).isascii() else plain, cells))))
            start = reader.line_num
    return [(start, cells) for start, cells in rows if any(cells)]


def _delimiter(lines: list[str]) -> str:
    """Find the first that splits most rows. The comma comes late, since it is also a decimal mark."""
    for delimiter in "\t;|,":
        splits = [any(cells[1:]) for _, cells in _split(lines, delimiter)]
        if splits and np.mean(splits[len(splits) // 2 :]) > 0.5:
            return delimiter
    return " "


def _decimal_mark(records: list[Row], delimiter: str, saved: Dialect | None) -> tuple[str, bool]:
    """Return the mark that most numbers show, and whether some group their thousands."""
    cells = (row.cells[column] for row in records for column in row.numbers)
    numbers = list(islice((cell for cell in cells if "." in cell or "," in cell), 2000))
    marks = [re.findall("[.,]", cell) for cell in numbers if not EITHER.fullmatch(cell)]
    if votes := Counter(own[-1] if own.count(own[-1]) == 1 else OTHER_MARK[own[-1]] for own in marks):
        return max(".,", key=votes.__getitem__), max(map(len, marks)) > 1
    if not (doubtful := [cell for cell in numbers if "," in cell or delimiter == ";"]):
        return "," if delimiter == ";" else ".", False
    if saved and saved.delimiter == delimiter:
        return saved.decimal, saved.thousands
    raise DataError(f"{listed(doubtful[:1])} may be a fraction or thousands. Pass --decimal . or --decimal ,")


def _text_columns(rows: list[Row]) -> tuple[int, ...]:
    words = Counter(column for row in rows if row.numbers for column in row.words)
    return tuple(c for c in sorted(words) if words[c] >= sum(c in row.numbers for row in rows))


def _header_and_records(
    rows: list[Row], options: ReadOptions, saved: Dialect | None
) -> tuple[Row | None, list[Row]]:
    """Tell the header and the records from the titles above and the units between them."""
    body = [row for row in rows if row.numbers]
    body = body[len(body) // 2 :]
    text, width = set(_text_columns(body)), np.median([row.filled for row in body] or 0)
    wide = [row for row in rows if row.filled >= max(2, width / 2 if width > 5 else width - 1)]
    numeric = (row for row in rows if len(row.numbers - text) > len(row.words - text))
    first = next((row for row in numeric if row.filled > 2 or row in wide), None)
    if first is None and len(rows) == 1:
        raise DataError("There is a header, but no series below it.")
    if first is None:
        raise DataError("Its first rows hold no numbers. If they do, name what divides them by --delimiter.")
    above = [row for row in wide if row.line < first.line]
    if options.header is False:
        return None, rows[rows.index([*above, first][0]) :]
    if _is_header(first, rows[rows.index(first) + 1 :], text, bool(above), options, saved):
        above = [first]
    if not above:
        return None, rows[rows.index(first) :]
    header = max(reversed(above), key=lambda row: sum(role_of(cell)[0] is not None for cell in row.cells))
    if not (records := rows[rows.index(header) + 1 :]):
        raise DataError("There is a header, but no series below it.")
    # A row of units has no number, and unlike a record no label or id that comes again.
    while len(records) > 1 and not records[0].numbers and not text & _recurring(records[0], records[1:]):
        records.pop(0)
    return header, records


def _recurring(row: Row, below: list[Row]) -> set[int]:
    return {c for c in row.words if any(other.cells[c : c + 1] == [row.cells[c]] for other in below)}


def _is_header(
    row: Row, below: list[Row], text: set[int], titled: bool, options: ReadOptions, saved: Dialect | None
) -> bool:
    """Decide whether a row of mostly numbers names the columns, as `label,0,1,2` does."""
    words = row.words - _recurring(row, below)
    if any(role_of(row.cells[c])[0] and len(row.cells[c]) > 1 for c in words):
        return True
    if titled or options.header or (saved and tuple(row.cells) == saved.names):
        return not titled
    steps = _rises(row)
    if not below or not steps:
        return False
    counts = steps == {1} and row.cells[min(row.numbers)] in ("0", "1")
    ramps = any(other and (len(steps) > 1 or len(other) == 1) for other in map(_rises, below))
    unlike = text or any(cell and not cell.isdigit() for other in below for cell in other.cells)
    if words - text or (counts and (row.numbers & text or (unlike and not ramps))):
        return True
    if (ramps and not (counts and words)) or (saved and not saved.names):
        return False
    raise DataError(f"Line {row.line + 1} could be column names or a series. Pass --header or --no-header.")


def _rises(row: Row) -> set[float]:
    """Return the steps between a row's numbers, if they rise evenly or for long."""
    numbers = [number(row.cells[column].replace(",", "."), Dialect()) for column in sorted(row.numbers)]
    steps = np.diff(np.array(numbers, dtype=float)).round(9)
    rises = len(steps) > 1 and (steps > 0).all() and (np.ptp(steps) == 0 or len(steps) > 8)
    return set(steps) if rises else set()
