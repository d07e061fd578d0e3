"""A text file or a workbook's sheet as a table of cells, read by pandas."""

import io
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from ..cases import check_padding
from ..errors import DataError, listed
from ..labels import key
from ..options import ReadOptions
from .cells import Notation, is_number, plain
from .preview import WHITESPACE, Preview, preview
from .roles import role_of

PREVIEW_LINES, PREVIEW_CHARACTERS = range(16, 300), 100_000
COMMON_GAPS = ["", "NaN", "NA"]  # other spellings take the slower way through `Notation`
MANY_COLUMNS = 12
SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass
class Table:
    """`frame` has the records: its columns count from 0, and its index is the line in the file."""

    frame: pd.DataFrame
    names: list[str] | None
    text: set[int]
    notation: Notation
    notes: list[str]

    def name(self, column: int) -> str:
        return self.names[column] if self.names and column < len(self.names) else ""

    def shown(self, *columns: int) -> str:
        return ", ".join(listed([self.name(c)]) if self.name(c) else f"number {c + 1}" for c in columns[:6])

    def cell(self, row: int | np.integer, column: int) -> str:
        cells = self.frame[column]
        return f"Line {cells.index[row]}, column {self.shown(column)}: {listed([cells.iloc[row]])}"

    def numbers(self, column: int, strict: bool = True) -> np.ndarray:
        """A column's values. A cell that is no number is an error, or else NaN."""
        cells = self.frame[column]
        if cells.dtype.kind in "iuf":
            return cells.to_numpy()
        codes, distinct = pd.factorize(cells)
        values = [self.notation.number(cell) for cell in distinct]
        if strict and None in values:
            wrong = values.index(None)
            remedy = "Correct it, empty it if it is missing, or name the column with --label or --ignore."
            if is_number(plain(str(distinct[wrong]))):
                remedy = f"The decimal mark is taken to be '{self.notation.decimal}': see --decimal."
            raise DataError(f"{self.cell(np.argmax(codes == wrong), column)} is no number. {remedy}")
        return np.array([*values, None], dtype=float)[codes]

    def matrix(self, columns: list[int]) -> np.ndarray:
        """float32 (rows, columns)."""
        block = self.frame[columns]
        for column in block.select_dtypes(exclude="number").columns:
            block[column] = self.numbers(column)
        with np.errstate(over="ignore"):
            values = block.to_numpy(np.float32, copy=True)
        if np.isinf(values).any():
            row, column = np.argwhere(np.isinf(values))[0]
            raise DataError(f"{self.cell(row, columns[column])} is infinite or beyond 3.4e38.")
        return values

    def words(self, column: int, spelling: Callable[[str], str] = str.strip) -> tuple[np.ndarray, np.ndarray]:
        """Each row's position among a column's distinct entries, or -1 if it is empty; and those entries."""
        codes, distinct = pd.factorize(self.frame[column])
        merged, words = pd.factorize(
            np.array([spelling(str(cell)) or None for cell in distinct], dtype=object)
        )
        return np.append(merged, -1)[codes], words.astype(str)

    def labels(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """`words`, with numbers in Python's notation."""

        def spelling(cell: str) -> str:
            value = self.notation.number(cell) if is_number(plain(cell)) else None
            return cell.strip() if value is None else repr(value)

        return self.words(column, str if self.frame[column].dtype.kind in "iuf" else spelling)


def open_table(path: Path, options: ReadOptions) -> Table:
    opened: Callable[[], TextIO] = partial(path.open, encoding=options.text_encoding)
    if path.suffix.lower() == ".xlsx":
        opened = partial(io.StringIO, _sheet_as_text(path, options))
    with opened() as file:
        seen = preview(_first_lines(file), options)
        file.seek(0)
        width = _width(file, seen)
        file.seek(0)
        frame = _parsed(file, seen, width, options)
    table = Table(frame, seen.names, seen.text, seen.notation, seen.notes)
    _drop_rows_that_are_no_records(table)
    return table


def _first_lines(file: TextIO) -> list[str]:
    lines, filled, size = [], 0, 0
    for line in file:
        if "\0" in line:
            raise UnicodeError
        lines.append(line)
        filled, size = filled + bool(line.strip(",;\t \n")), size + len(line)
        if filled == PREVIEW_LINES.stop or (filled >= PREVIEW_LINES.start and size > PREVIEW_CHARACTERS):
            break
    return lines


def _width(file: TextIO, seen: Preview) -> int:
    """pandas refuses a row that is longer than the first, as series of unequal length may be."""
    if seen.delimiter == WHITESPACE:
        widths = np.fromiter(map(len, map(str.split, file)), dtype=np.int32)
    else:
        widths = np.fromiter(map(str.count, file, repeat(seen.delimiter)), dtype=np.int32) + 1
    width = int(widths[seen.skip :].max())
    check_padding(len(widths) * width, int(widths.sum()))
    return width


def _parsed(file: TextIO, seen: Preview, width: int, options: ReadOptions) -> pd.DataFrame:
    # As text, a class called NA is not missing, and an id keeps all its digits.
    sources = vars(options), options.earlier or {}
    named = {key(own.get(role)) for own in sources for role in ("label", "id_column", "channel_column")}
    words = {column for column in seen.text if column < width} | {
        column
        for column, name in enumerate((seen.names or [])[:width])
        if name.casefold() in named or role_of(name) in (("id", 0), ("label", 0), ("channel", 0))
    }
    if width < MANY_COLUMNS:
        gaps = {column: [""] if column in words else COMMON_GAPS for column in range(width)}
        by_column: dict[str, Any] = {"dtype": dict.fromkeys(words, "category"), "na_values": gaps}
    else:  # those two cost Python's work for each column, and a converter for each row
        by_column = {"converters": dict.fromkeys(words, lambda cell: cell or None), "na_values": COMMON_GAPS}
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        try:
            frame = pd.read_csv(
                file,
                sep=r"\s+" if seen.delimiter == WHITESPACE else seen.delimiter,
                names=range(width),
                skiprows=seen.skip,
                decimal=seen.notation.decimal,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                **by_column,
            )
        except pd.errors.ParserError as error:
            raise DataError(
                f"The table cannot be read: {error}. Look for an unclosed quotation mark."
            ) from error
    frame.index += seen.skip + 1
    # A copy joins the columns into blocks, which spares a very wide table Python loops over them.
    return frame.copy() if width > 10 * len(frame) else frame


def _drop_rows_that_are_no_records(table: Table) -> None:
    """Blank rows and columns, repeats of the header, comments, and totals and notes below the table."""
    present = table.frame.notna().to_numpy()
    unused = [column for column in np.flatnonzero(~present.any(axis=0)) if not table.name(column)]
    table.frame = frame = table.frame.drop(columns=unused) if unused else table.frame
    keep = present.any(axis=1)
    lead = frame[frame.columns[0]]
    if lead.dtype.kind not in "iuf":
        codes, words = table.words(lead.name)
        suspects = [
            code for code, word in enumerate(words) if word == table.name(lead.name) or word[0] == "#"
        ]
        for row in np.flatnonzero(np.isin(codes, [*suspects, -1]) & keep)[:10_000]:
            cells = [plain(str(cell)) for cell in frame.iloc[row].dropna()]
            names = [name for name in table.names or [] if name]
            keep[row] = any(cells) and cells[:2] != names[:2] and not _is_comment(cells)
    for row in np.flatnonzero(keep)[:0:-1]:
        cells = [plain(str(cell)) for cell in frame.iloc[row].dropna()]
        summary = key(cells[0]).rstrip(":") in SUMMARIES and not frame.iloc[:row].eq(cells[0]).any(axis=None)
        if not summary and (len(cells) > 2 or any(map(is_number, cells))):
            break
        keep[row] = False
        table.notes.append(f"Skipped line {frame.index[row]}, {listed(cells[:1])}, below the table.")
    if not keep.all():
        table.frame = frame[keep]


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(map(is_number, cells))


def _sheet_as_text(path: Path, options: ReadOptions) -> str:
    try:
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl"
        )
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise DataError(f"This is not a readable .xlsx workbook: {error}.") from error
    if options.sheet is not None:
        chosen = [name for name in sheets if key(name) == key(options.sheet)]
    else:
        chosen = [name for name, sheet in sheets.items() if min(sheet.shape) > 2] or list(sheets)[:1]
    if len(chosen) != 1:
        raise DataError(f"Its sheets are {listed(sheets)}. Pass --sheet with one of them.")
    one_line = sheets[chosen[0]].map(lambda cell: " ".join(cell.split()) if isinstance(cell, str) else cell)
    return one_line.to_csv(sep="\t", header=False, index=False, lineterminator="\n")
