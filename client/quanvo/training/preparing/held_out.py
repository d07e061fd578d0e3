"""Which cases a saved model is scored on."""

import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from quanvo.data import Cases, Dataset, ReadOptions, Source
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.preparing.sources import LoadedData, reading_like
from quanvo.training.records.files import RunError
from quanvo.training.records.folder import RunRecord
from quanvo.training.records.splits import origin_digests, take


class HeldOut(NamedTuple):
    cases: Cases
    data: str | None = None  # their name in results; None for the run's own test cases


def held_out(folder: Path, model: TrainedModel, data: Source | None, read: ReadOptions | None) -> HeldOut:
    """Choose of the run's own data its test cases; of other data the TEST part or all, less those learnt."""
    record = RunRecord.read(folder)
    if data is not None:
        loaded = LoadedData.of(data, reading_like(folder, model, data, read))
    elif record and record.data.source:
        loaded = LoadedData.of_run(record)
        if loaded.record.fingerprint != record.data.fingerprint:
            raise RunError(f"{record.data.source} has changed since the run. Name the data to evaluate on.")
    else:
        raise RunError(f"{folder} does not say where its data are. Name the data to evaluate on.")
    if not record or loaded.record.fingerprint != record.data.fingerprint:
        warn_of_notes(loaded.dataset, stacklevel=4)
        return _not_learnt(loaded.dataset, set(record.learnt if record else ()))
    if not record.split.test:
        raise RunError("the run held out none of these cases. Name other data to evaluate on.")
    return HeldOut(take(loaded.pool, record.split.test))


def warn_of_notes(dataset: Dataset, stacklevel: int) -> None:
    for note in dataset.notes:
        warnings.warn(note, stacklevel=stacklevel)


def _not_learnt(dataset: Dataset, learnt: set[str]) -> HeldOut:
    cases, name = dataset.test or dataset.train, dataset.name or "other data"
    new = np.flatnonzero([digest not in learnt for digest in origin_digests(cases)])
    if not len(new):
        warnings.warn("The run trained or validated on all these cases, so this is no test.", stacklevel=4)
        return HeldOut(cases, f"{name} (learnt, so no test)")
    if len(new) < len(cases):
        warnings.warn(f"Left out {len(cases) - len(new):,} cases that the run has learnt from.", stacklevel=4)
        cases = take(cases, new)
    return HeldOut(cases, name)
