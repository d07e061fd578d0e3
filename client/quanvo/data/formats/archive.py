"""The UCR and UEA archives' formats and names, through aeon."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..cases import Reading, as_cases
from ..errors import DataError
from ..options import ReadOptions, Task

STAMPED_VALUE = re.compile(r"\([^()]*,([^,()]*)\)")


def read_ts(path: Path, options: ReadOptions) -> Reading:
    from aeon.datasets import load_from_ts_file

    header, records = _sections(path, options)
    tags = {words[0]: words[1] for line in header if len(words := line.lower().split()) > 1}
    task: Task | None = "classification" if tags.get("@classlabel") != "false" else None
    if tags.get("@targetlabel") == "true":
        task = "regression"
    labels, lines = [], []

    def plain() -> Iterator[str]:
        yield f"@univariate false\n@equalLength {tags.get('@equallength', 'false')}\n@classLabel false\n@data"
        for line, record in records:
            lines.append(line)
            if tags.get("@timestamps") == "true":  # aeon drops the sign of a stamped value
                record = STAMPED_VALUE.sub(r"\1", record)
            if task:  # aeon lowers the case of labels
                record, _, label = record.rpartition(":")
                if not record or "," in label:
                    raise DataError(
                        f"Line {line} does not end in ':' and a label. A file without labels needs "
                        "'@classLabel false' in its header."
                    )
                labels.append(label)
            yield record

    x = _through_aeon(load_from_ts_file, plain())
    return Reading(as_cases(x, labels or None), task, lines=np.array(lines))


def read_arff(path: Path, options: ReadOptions) -> Reading:
    from aeon.datasets import load_from_arff_file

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
    labels, lines = [], []

    def plain() -> Iterator[str]:
        yield "@attribute series relational\n@data" if relational else "@data"
        for line, record in records:
            lines.append(line)
            if labelled:  # aeon keeps a label's quotes and splits it at commas
                quoted = record[-1] in "'\""
                start = record.rfind(record[-1], 0, -1) if quoted else record.rfind(",") + 1
                labels.append(record[start:].strip("'\" "))
                record = record[:start].rstrip(", \t")
            steps = {channel.count(",") + 1 for channel in record.split("\\n")}
            if steps != {expected := len(attributes) - relational - labelled}:
                raise DataError(f"Line {line} has {min(steps)} values, but the header declares {expected}.")
            yield record.replace('"', "'") + ",0"

    x = _through_aeon(load_from_arff_file, plain())
    return Reading(as_cases(x, labels or None), task, lines=np.array(lines))


def archive_folder(name: str) -> Path | None:
    """The folder of the set with this name in any case, which aeon downloads if need be."""
    import aeon.datasets
    from aeon.datasets.tsc_datasets import tsc_zenodo
    from aeon.datasets.tser_datasets import tsr_zenodo

    for folder in (Path(aeon.datasets.__file__).parent / "data").iterdir():
        if folder.name.lower() == name.lower() and any(folder.glob("*_TRAIN.ts")):
            return folder
    for names, fetch in (
        (tsc_zenodo, aeon.datasets.load_classification),
        (tsr_zenodo, aeon.datasets.load_regression),
    ):
        if known := next((known for known in names if known.lower() == name.lower()), None):
            folder = download_folder() / known
            if not all((folder / f"{known}_{split}.ts").exists() for split in ("TRAIN", "TEST")):
                _download(fetch, folder)
            return folder
    return None


def download_folder() -> Path:
    return Path(os.environ.get("QUANVO_DATA_DIR", "~/.cache/quanvo/data")).expanduser()


def _download(fetch: Callable[..., Any], folder: Path) -> None:
    """An interrupted download never looks like a finished one."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        try:
            fetch(folder.name, split="train", extract_path=scratch)
            Path(scratch, folder.name).rename(folder)
        except (OSError, ValueError) as error:
            raise DataError(
                f"{folder.name} could not be downloaded ({error}). Without a network, pass the folder that "
                "holds its TRAIN and TEST files."
            ) from error


def _sections(path: Path, options: ReadOptions) -> tuple[list[str], Iterator[tuple[int, str]]]:
    """The lines above `@data`, and the numbered ones below it, without blank lines and comments."""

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


def _through_aeon(reader: Callable[[str], Any], lines: Iterator[str]) -> Any:
    """aeon reads paths only, and fails on blank lines and comments, so it gets a plain copy."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, "series.txt")
        with copy.open("w", encoding="utf-8") as file:
            file.writelines(line + "\n" for line in lines)
        try:
            x = reader(str(copy))[0]
        except (OSError, ValueError) as error:
            raise DataError(f"The series cannot be read: {str(error)[:300]}") from error
    if not len(x):
        raise DataError("There are no series below @data.")
    return x
