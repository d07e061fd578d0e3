"""The text formats of the UCR and UEA archives: `.ts` and ARFF."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..cases import Reading, as_cases
from ..description import Dialect
from ..errors import DataError
from ..labels import differ_in_case, key
from ..options import ReadOptions, Task

STAMPED_VALUE = re.compile(r"\([^()]*,([^,()]*)\)")
ATTRIBUTE = re.compile(r"""@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.*)""", re.IGNORECASE)
NUMERIC = ("numeric", "real", "integer")


def read_ts(path: Path, options: ReadOptions) -> Reading:
    """Read a `.ts` file, in which a line is a series: its channels and its label, with colons between."""
    header, records = _sections(path, options)
    tags = {words[0]: words[1] for line in header if len(words := line.lower().split()) > 1}
    task: Task | None = "classification" if tags.get("@classlabel") != "false" else None
    if tags.get("@targetlabel") == "true":
        task = "regression"
    x, labels, lines = [], [], []
    for line, record in records:
        if tags.get("@timestamps") == "true":
            record = STAMPED_VALUE.sub(r"\1", record)
        if task:
            record, _, label = record.rpartition(":")
            if not record or "," in label:
                raise DataError(
                    f"Line {line} does not end in ':' and a label. A file without labels needs "
                    "'@classLabel false' in its header."
                )
            labels.append(label)
        x.append(_series(line, record.split(":")))
        lines.append(line)
        if tags.get("@equallength") == "true" and x[-1].shape[1] != x[0].shape[1]:
            raise DataError(f"Line {line} has another length than the first, despite '@equalLength true'.")
    declared = [
        name for line in header if line.lower().startswith("@classlabel") for name in line.split()[2:]
    ]
    return Reading(as_cases(x, labels or None), task, lines=np.array(lines), declared=declared)


def read_arff(path: Path, options: ReadOptions, labelled: bool) -> Reading:
    """Read an ARFF file, in which a line is a series and its label, or else one step of a recording."""
    header, records = _sections(path, options)
    attributes = [found for found in map(ATTRIBUTE.match, header) if found]
    if not attributes:
        raise DataError("Expected @attribute lines above @data.")
    names, kinds = [found[1].strip("'\"") for found in attributes], [found[2].lower() for found in attributes]
    nominal = re.fullmatch(r"\{(.*)\}", attributes[-1][2])
    declared = [name.strip(" '\"") for name in nominal[1].split(",")] if nominal else []
    relational = "relational" in kinds
    saved = options.like.table
    like_a_recording = saved and saved.window and set(map(key, saved.channels)) <= set(map(key, names))
    if not relational and (options.window or like_a_recording):
        options = replace(options, keep_case=options.keep_case or differ_in_case(declared))
        reading = _recording(path, records, names, kinds, options, labelled)
        return replace(reading, declared=declared, task="classification" if nominal else None)
    if not all(kind.startswith((*NUMERIC, "relational")) for kind in kinds[:-1]):
        raise DataError(
            "Expected numeric attributes and then the label. For a long recording, pass --window."
        )
    task: Task = "regression" if kinds[-1].startswith(NUMERIC) else "classification"
    stems = [re.sub(r"[\d\s]+", "", name.lower() + kind) for name, kind in zip(names, kinds, strict=True)]
    # A last attribute that is named like the one before it is one more time step.
    labelled = stems[-2:] != stems[-1:] * 2 and not header[-1].lower().startswith("@end")
    labelled |= options.label == "last"
    x, labels, lines = [], [], []
    for line, record in records:
        if labelled:
            quoted = record[-1] in "'\""
            start = record.rfind(record[-1], 0, -1) if quoted else record.rfind(",") + 1
            labels.append(record[start:].strip("'\" "))
            record = record[:start].rstrip(", \t")
        x.append(_series(line, record.strip("'\"").split("\\n")))
        lines.append(line)
        if x[-1].shape[1] != (expected := len(attributes) - relational - labelled):
            raise DataError(f"Line {line} has {x[-1].shape[1]} values, but the header declares {expected}.")
    reading = Reading(as_cases(x, labels or None), task, lines=np.array(lines), declared=declared)
    if not relational and not options.layout and reading.cases.x.shape[2] != options.like.length:
        _refuse_a_recording(names, reading)
    return reading


def _refuse_a_recording(names: list[str], reading: Reading) -> None:
    """Check the series that were read, as those of a table are checked."""
    import pandas as pd

    from ..tables.cells import Column
    from ..tables.doubts import refuse_a_recording

    frame = pd.DataFrame(reading.cases.x[:, 0])
    frame[frame.shape[1]] = reading.cases.y
    *values, label = (Column(frame, Dialect(names=tuple(names)), column) for column in frame)
    refuse_a_recording(values, [label], reading.notes)


def _recording(
    path: Path,
    records: Iterator[tuple[int, str]],
    names: list[str],
    kinds: list[str],
    options: ReadOptions,
    labelled: bool,
) -> Reading:
    """Read the records as a table, whose dialect the header declares."""
    from ..tables import read_table  # pandas is slow to import

    line, first = next(records, (0, ""))
    if not first:
        raise DataError("There are no steps below @data.")
    text = tuple(c for c, kind in enumerate(kinds) if not kind.startswith(NUMERIC))
    dialect = Dialect(skip=line - 1, names=tuple(names), text=text, quote='"' if '"' in first else "'")
    if options.label is None and len(names) - 1 in text and labelled and not options.like.table:
        options = replace(options, label="last")
    return read_table(path, options, labelled, dialect)


def _sections(path: Path, options: ReadOptions) -> tuple[list[str], Iterator[tuple[int, str]]]:
    """Return the lines above `@data`, and the numbered ones below it, without blank lines and comments."""

    def numbered() -> Iterator[tuple[int, str]]:
        with path.open(encoding=options.text_encoding) as file:
            for number, line in enumerate(file, 1):
                if (text := line.strip()) and text[0] not in "#%":
                    yield number, text

    lines = numbered()
    header: list[str] = []
    for _, line in lines:
        if line.lower() == "@data":
            return header, lines
        header.append(line)
    raise DataError(f"There is no @data line, which every {path.suffix} file has.")


def _series(line: int, channels: list[str]) -> np.ndarray:
    """Parse one series, `(channels, time)`, from each channel's values with commas between them."""
    cells = [channel.replace("?", "nan").split(",") for channel in channels]
    if len(set(map(len, cells))) > 1:
        raise DataError(f"The channels in line {line} differ in length. Write ? for a missing value.")
    try:
        return np.array(cells, dtype=np.float64)
    except ValueError as error:
        raise DataError(f"Line {line} holds something that is no number: {str(error)[:200]}") from error
