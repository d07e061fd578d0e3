"""A run's data: reading them, and reading later files as they were read."""

import dataclasses
import os
from pathlib import Path
from typing import Self

from quanvo.data import Cases, DataError, Dataset, ReadOptions, Source, load
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.records.folder import DataRecord, RunRecord
from quanvo.training.records.splits import (
    fingerprint,
    pooled,
)

_FILE_FORMAT = ("header", "decimal", "encoding", "sheet", "channels_last")


@dataclasses.dataclass(frozen=True)
class LoadedData:
    dataset: Dataset
    pool: Cases
    record: DataRecord

    @classmethod
    def of(cls, source: Source, read: ReadOptions | None = None, test: Source | None = None) -> Self:
        dataset = load(source, read, test=test)
        if dataset.train.y is None:
            raise DataError("training and evaluating need labels; only `predict` does without")
        pool = pooled(dataset)
        record = DataRecord(
            name=dataset.name,
            fingerprint=fingerprint(pool),
            source=_findable(source) if test is None or _findable(test) else None,
            test=_findable(test),
            read={name: value for name, value in vars(read or ReadOptions()).items() if value is not None},
            notes=dataset.notes,
            choices=dataset.choices,
        )
        return cls(dataset, pool, record)

    @classmethod
    def of_run(cls, run: RunRecord) -> Self:
        """Read a run's own files again, as it read them."""
        return cls.of(str(run.data.source), ReadOptions(**run.data.read), run.data.test)


def _findable(source: Source | None) -> str | None:
    """Return a path that holds from any working directory, a data set's name, or None for data in memory."""
    if not isinstance(source, str | os.PathLike):
        return None
    return str(Path(source).resolve() if Path(source).exists() else source)


def reading_like(
    run: str | Path, model: TrainedModel, source: Source, read: ReadOptions | None
) -> ReadOptions:
    """`read`, with the columns chosen for `run`, and for the run's own files with their format."""
    read = read or ReadOptions()
    if record := RunRecord.read(Path(run)):
        if (place := _findable(source)) and place in (record.data.source, record.data.test):
            unset = {name: record.data.read.get(name) for name in _FILE_FORMAT if getattr(read, name) is None}
            read = dataclasses.replace(read, **unset)
        read = dataclasses.replace(read, earlier=record.data.choices)
    return model.preparation.reading(read)
