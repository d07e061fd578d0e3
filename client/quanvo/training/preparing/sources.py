"""A run's data: reading them, and reading later files as they were read."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Self

from quanvo.data import Cases, DataError, Dataset, Expectation, ReadOptions, Source, load
from quanvo.data.sources import locate
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.records.folder import DataRecord, RunRecord
from quanvo.training.records.splits import (
    fingerprint,
    pooled,
)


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
            read=dataclasses.replace(read or ReadOptions(), like=Expectation()),
            notes=dataset.notes,
        )
        return cls(dataset, pool, record)

    @classmethod
    def of_run(cls, run: RunRecord) -> Self:
        """Read a run's own files again, as it read them."""
        return cls.of(str(run.data.source), run.reading, run.data.test)


def _findable(source: Source | None) -> str | None:
    """Return a path that holds from any working directory, a data set's name, or None for data in memory."""
    if not isinstance(source, str | os.PathLike):
        return None
    return str(Path(source).resolve() if Path(source).exists() else source)


def reading_like(
    run: str | Path, model: TrainedModel, source: Source, read: ReadOptions | None
) -> ReadOptions:
    """Add to `read` what the model's training data were like, and for the run's own files their format."""
    read, record = read or ReadOptions(), RunRecord.read(Path(run))
    if record and (place := _findable(source)) and place in (record.data.source, record.data.test):
        read = read.with_format_of(record.data.read)
    return dataclasses.replace(read, like=(record or model).preparation.expectation)


def reading_as_before(
    source: Source, read: ReadOptions | None, folder_of: Callable[[str], Path]
) -> ReadOptions | None:
    """Return `read`, or the saved reading if the run's folder was started on this file with these options.

    `folder_of` gives that folder from the data set's name.
    """
    place = _findable(source)
    if place is None or not Path(place).exists():
        return read
    record = RunRecord.read(folder_of(locate(place, has_test=False)[0]))
    same = record and (record.data.source, record.data.read) == (place, read or ReadOptions())
    return record.reading if record and same else read
