"""Parsing a text file or a workbook's sheet with pandas, in a given dialect."""

import io
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..cases import check_padding
from ..description import Dialect
from ..errors import DataError, listed
from ..labels import key
from ..options import ReadOptions
from .cells import Column, is_number, plain

COMMON_GAPS = ["", "NaN", "NA"]  # other spellings take the slower way through `Column.numbers`
SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


def text_of(path: Path, options: ReadOptions) -> bytes:
    """Return a file's text as UTF-8, or a workbook's sheet with tabs between its cells."""
    if path.suffix.lower() != ".xlsx":
        text = path.read_text(options.text_encoding)
        if (place := text.find("\0")) >= 0:
            line = text.count("\n", 0, place) + 1
            raise DataError(f"Line {line} holds a NUL byte. The file is damaged, or needs --encoding utf-16.")
        return text.replace("\ufeff", "").encode()
    try:
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise DataError(f"This is not a readable .xlsx workbook: {error}.") from error
    chosen = [name for name, sheet in sheets.items() if min(sheet.shape) > 2] or list(sheets)[:1]
    if options.sheet is not None:
        chosen = [name for name in sheets if key(name) == key(options.sheet)]
    if len(chosen) != 1:
        raise DataError(f"Its sheets are {listed(sheets)}. Pass --sheet with one of them.")
    one_line = sheets[chosen[0]].map(lambda cell: " ".join(cell.split()) if isinstance(cell, str) else cell)
    return one_line.to_csv(sep="\t", header=False, index=False, lineterminator="\n").encode()


def parse_columns(data: bytes, dialect: Dialect, notes: list[str]) -> list[Column]:
    """Parse the records, without blank rows and columns, and without totals and notes below them."""
    frame = _parsed(data, dialect)
    frame.index += dialect.skip + 1
    present = frame.notna().to_numpy()
    keep = present.any(axis=1)
    for row in np.flatnonzero(keep)[:0:-1]:
        cells = [plain(str(cell)) for cell in frame.iloc[row].dropna()]
        summary = key(cells[0]).rstrip(":") in SUMMARIES and not frame.iloc[:row].eq(cells[0]).any(axis=None)
        if not summary and (len(cells) > 2 or any(map(is_number, cells))):
            break
        keep[row] = False
        notes.append(f"Skipped line {frame.index[row]}, {listed(cells[:1])}, below the table.")
    frame = frame if keep.all() else frame[keep]
    filled = present.any(axis=0)
    return [Column(frame, dialect, c) for c in range(len(filled)) if filled[c] or dialect.name(c)]


def records_of(data: bytes, dialect: Dialect) -> bytes:
    """Cut off the lines above the records, and blank the comments and the repeats of the header."""
    *above, data = data.split(b"\n", dialect.skip)
    if dialect.header is not None:
        data = data.replace(b"\n" + above[dialect.header] + b"\n", b"\n\n")
    if dialect.semicolon_ends_rows:
        data = data.replace(b";\n", b"\n").replace(b";", b"\n")
    edge = re.escape(dialect.delimiter.encode())
    comment = re.compile(rb"\n[#%%](?!.*%b[-+.,\d]+(%b|$)).*" % (edge, edge), re.M)  # a record has a number
    return comment.sub(b"\n", data) if b"#" in data or b"%" in data else data


def _parsed(data: bytes, dialect: Dialect) -> pd.DataFrame:
    # pandas refuses a row that is longer than the first, as series of unequal length may be.
    if spaces := dialect.delimiter == " ":
        widths = np.fromiter(map(len, map(bytes.split, io.BytesIO(data))), np.int32)
    else:
        delimiters = data.translate(None, bytes(set(range(256)) - {*b"\n", ord(dialect.delimiter)})) + b"\n"
        widths = np.diff(np.flatnonzero(np.frombuffer(delimiters, np.uint8) == ord("\n")), prepend=-1)
    width = max(int(widths.max(initial=1)), len(dialect.names))
    check_padding(len(widths) * width, int(widths.sum()))
    words = {column for column in dialect.text + dialect.verbatim if column < width}
    gaps = {column: [""] if column in words else COMMON_GAPS for column in range(width)}
    how: dict[str, Any] = {"dtype": dict.fromkeys(words, object), "na_values": gaps}
    if 100 * width > len(widths):  # those two cost Python's work per column, and a converter per row
        how = {"converters": dict.fromkeys(words, lambda cell: cell or None), "na_values": COMMON_GAPS}
    how |= {"keep_default_na": False, "skip_blank_lines": False, "skipinitialspace": True}
    how |= {"sep": r"\s+" if spaces else dialect.delimiter, "quotechar": dialect.quote}
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(io.BytesIO(data), names=range(width), decimal=dialect.decimal, **how)
    except pd.errors.ParserError as error:
        raise DataError(f"The table cannot be read: {error}. Look for an unclosed quotation mark.") from error
    # A copy joins the columns into blocks, which spares a very wide table Python loops over them.
    return frame.copy() if width > 10 * len(frame) else frame
