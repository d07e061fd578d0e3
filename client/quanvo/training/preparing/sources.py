"""A run's data: reading them, and reading later files as they were read."""

import dataclasses
from pathlib import Path
from typing import Any, Self

import numpy as np

from quanvo.data import Cases, DataError, Dataset, ReadOptions, class_indices, load
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.records.folder import DataRecord, RunRecord
from quanvo.training.records.splits import (
    fingerprint,
    pooled,
)

Source = str | Path | Dataset
_FILE_FORMAT = ("header", "decimal", "encoding", "sheet", "channels_last")


@dataclasses.dataclass(frozen=True)
class LoadedData:
    dataset: Dataset
    pool: Cases
    record: DataRecord

    @classmethod
    def of(cls, source: Source, read: ReadOptions | None = None, test: str | Path | None = None) -> Self:
        dataset = (
            _with_test(source, read, test) if isinstance(source, Dataset) else load(source, read, test=test)
        )
        if dataset.train.y is None:
            raise DataError("training and evaluating need labels; only `predict` does without")
        pool = pooled(dataset)
        record = DataRecord(
            name=dataset.name,
            fingerprint=fingerprint(pool),
            source=None if isinstance(source, Dataset) else _findable(source),
            test=_findable(test) if test else None,
            read={name: value for name, value in vars(read or ReadOptions()).items() if value is not None},
            notes=dataset.notes,
            choices=dataset.choices,
        )
        return cls(dataset, pool, record)


def _with_test(data: Dataset, read: ReadOptions | None, test: str | Path | None) -> Dataset:
    if not test:
        return data
    if data.test:
        raise DataError("The data already have a test part. Give the test cases once.")
    names: dict[str, Any] = {
        "channels": data.train.channels,
        "steps": data.train.steps,
        "earlier": data.choices,
    }
    other = load(test, dataclasses.replace(read or ReadOptions(), task=data.task, kind=data.kind, **names))
    cases = other.test or other.train
    if cases.x.shape[1:-1] != data.train.x.shape[1:-1]:
        raise DataError(f"{test} has cases of shape {cases.x.shape[1:]}, not {data.train.x.shape[1:]}.")
    y = np.array(data.classes)[class_indices(cases.y, data.classes)] if data.classes else cases.y
    return dataclasses.replace(data, test=dataclasses.replace(cases, y=y), notes=data.notes + other.notes)


def _findable(source: str | Path) -> str:
    """A path that holds from any working directory, or a data set's name."""
    return str(Path(source).resolve() if Path(source).exists() else source)


def reading_like(
    run: str | Path, model: TrainedModel, source: Source, read: ReadOptions | None
) -> ReadOptions:
    """`read`, with the columns chosen for `run`, and for the run's own files with their format."""
    read = read or ReadOptions()
    if record := RunRecord.read(Path(run)):
        if not isinstance(source, Dataset) and _findable(source) in (record.data.source, record.data.test):
            unset = {name: record.data.read.get(name) for name in _FILE_FORMAT if getattr(read, name) is None}
            read = dataclasses.replace(read, **unset)
        read = dataclasses.replace(read, earlier=record.data.choices)
    return model.preparation.reading(read)
