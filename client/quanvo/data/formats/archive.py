"""The text formats of the UCR and UEA archives: `.ts` and ARFF."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..cases import Reading, as_cases
from ..errors import DataError
from ..options import ReadOptions, Task

STAMPED_VALUE = re.compile(r"\([^()]*,([^,()]*)\)")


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
    return Reading(as_cases(x, labels or None), task, lines=np.array(lines))


def read_arff(path: Path, options: ReadOptions) -> Reading:
    """Read an ARFF file, in which a line is a series and its label. Only a relational one has channels."""
    header, records = _sections(path, options)
    attributes = [line.lower() for line in header if line.lower().startswith("@attribute")]
    relational = any(line.endswith("relational") for line in attributes)
    if not attributes or any(re.search(r"(}|\sstring)$", line) for line in attributes[:-1]):
        raise DataError("Expected numeric @attribute lines for the series, then one for the label.")
    task: Task = "regression" if attributes[-1].endswith(("numeric", "real", "integer")) else "classification"
    stems = [re.sub(r"[\d\s]+", "", line) for line in attributes[-2:]]
    # A last attribute that is named like the one before it is one more time step.
    labelled = stems[0] != stems[-1] and not header[-1].lower().startswith("@end")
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
    return Reading(as_cases(x, labels or None), task, lines=np.array(lines))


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
