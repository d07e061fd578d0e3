"""One model on one split of the data: prepared, trained and scored."""

import collections
import dataclasses
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np

from quanvo._backend import Backend
from quanvo.data import Cases, DataError, Dataset, ReadOptions, load
from quanvo.training.fitting.loop import Trainer
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.preparing.defaults import choose_settings
from quanvo.training.records.folder import DataRecord, RunRecord
from quanvo.training.records.preparation import Preparation
from quanvo.training.records.settings import Settings
from quanvo.training.records.splits import (
    Split,
    case_digests,
    choose_split,
    fingerprint,
    pooled,
    shares_subjects,
    subset,
    take,
)
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions

Source = str | Path | Dataset
_FILE_FORMAT = ("header", "decimal", "encoding", "sheet", "channels_last")


@dataclasses.dataclass(frozen=True)
class LoadedData:
    dataset: Dataset
    pool: Cases
    record: DataRecord

    @classmethod
    def of(cls, source: Source, read: ReadOptions | None = None, test: str | Path | None = None) -> Self:
        dataset = source if isinstance(source, Dataset) else load(source, read, test=test)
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


def asked_for(given: dict[str, Any], backend: BackendOptions, init: str | Path | None) -> dict[str, Any]:
    """What makes two commands the same run. A checkpoint has the noise's seed, and a cap changes nothing."""
    options = backend.model_dump(
        mode="json", exclude_defaults=True, exclude={"name", "seed", "max_qpu_seconds"}
    )
    settings = Settings.parse(given).model_dump(mode="json", exclude_unset=True)
    asked = {"seed": 0, **settings, "backend": backend.name, **options}
    if init:
        asked["init"] = f"a model with the weights {TrainedModel.digest(init)}"  # wherever its folder is now
    return asked


class _HeldOut(TypedDict):
    """The fields of a `RunRecord` that say what is tested."""

    split: Split
    learnt: tuple[str, ...]
    copies: int
    untested: tuple[str, ...]


def _kept_split(earlier: RunRecord, given: dict[str, Any]) -> _HeldOut:
    for field in ("resplit", "test_share", "validation", "test_on_copies"):
        if field in given and given[field] != (then := getattr(earlier.settings, field)):
            problem = f"the saved run has {then!r}, got {given[field]!r}"
            raise InvalidRequest(
                field, problem, "Fine-tuning on the same data keeps the split; leave this out."
            )
    return _HeldOut(
        split=earlier.split, learnt=earlier.learnt, copies=earlier.copies, untested=earlier.untested
    )


def _new_split(data: LoadedData, settings: Settings, earlier: RunRecord | None) -> _HeldOut:
    """A split that tests on nothing that this run or an `earlier` one learns."""
    split, digests = choose_split(data.dataset, data.pool, settings), case_digests(data.pool)
    learnt = {digests[row] for row in split.train + split.validation}.union(earlier.learnt if earlier else ())
    new = tuple(row for row in split.test if digests[row] not in learnt)
    scored, y = split.test if settings.test_on_copies else new, np.asarray(data.pool.y)
    lost = np.setdiff1d(y, y[list(scored)]).tolist() if data.dataset.classes and split.test else ()
    return {
        "split": split.replace(test=scored),
        "untested": tuple(lost),
        "learnt": tuple(sorted(learnt)),
        "copies": len(split.test) - len(new),
    }


@dataclasses.dataclass(frozen=True)
class Study:
    record: RunRecord
    pool: Cases
    start: TrainedModel | None = None  # the model that is being fine-tuned

    @classmethod
    def prepare(
        cls, data: LoadedData, given: dict[str, Any], backend: BackendOptions, init: str | Path | None = None
    ) -> Self:
        dataset, pool = data.dataset, data.pool
        start = TrainedModel.load(init) if init else None
        own_test = {"resplit": False} if data.record.test else {}
        settings = choose_settings(own_test | given, dataset, backend, start.settings if start else None)
        earlier = RunRecord.read(Path(init)) if init else None
        if earlier and earlier.data.fingerprint == data.record.fingerprint:
            held_out = _kept_split(earlier, given)
        else:
            held_out = _new_split(data, settings, earlier)
        split = held_out["split"]
        if given.get("keep") == "best" and (not split.validation or backend.provider == "ibm"):
            raise InvalidRequest("keep", "'best' goes by validation, and this run has none", "Use 'last'.")
        if start:
            start.check_fits(pool)
            start.targets(pool)
            preparation = start.preparation
        else:
            train = take(pool, split.train)
            if dataset.classes and len(labels := set(np.asarray(train.y).tolist())) < 2:
                raise DataError(
                    f"every training case has the label {labels.pop()!r}; two classes or more are needed"
                )
            before_splitting = pool if settings.resplit else dataset.train
            normalised_on = before_splitting if settings.recipe == "paper" else train
            preparation = Preparation.fit(dataset, train, settings, normalised_on)
        record = RunRecord(
            asked=asked_for(given, backend, init),
            data=data.record,
            settings=settings,
            preparation=preparation,
            shares_subjects=shares_subjects(pool, split),
            **held_out,
        )
        return cls(record, pool, start)

    def trainer(self, backend: Backend, device: str = "cpu", **changes: Any) -> Trainer:
        """A trainer at step 0. `changes` replace some of the settings."""
        record = self.record
        model = TrainedModel(record.settings.replace(**changes), record.preparation)
        if self.start:
            model.network.load_state_dict(self.start.network.state_dict())
        try:
            model.network.to(device)
        except (RuntimeError, AssertionError) as error:  # torch without CUDA asserts
            raise InvalidRequest("device", f"torch cannot use {device!r}: {error}") from error
        validates = record.split.validation and backend.options.provider != "ibm"
        validation = take(self.pool, record.split.validation) if validates else None
        return Trainer(model, backend, take(self.pool, record.split.train), validation)

    def test_cases(self) -> Cases:
        settings = self.record.settings
        return subset(take(self.pool, self.record.split.test), settings.test_cases, settings.seed)

    def score(self, trainer: Trainer) -> dict[str, Any]:
        """Test a trainer's finished model."""
        model, test = trainer.model, self.test_cases()
        scores = {f"test_{name}": value for name, value in model.score(test).items()} if len(test) else {}
        return scores | {
            "parameters": sum(
                weight.numel() for weight in model.network.parameters() if weight.requires_grad
            ),
            "kept_epoch": trainer.kept_epoch,
            "seconds": trainer.seconds,
            "usage": dataclasses.asdict(trainer.backend.usage),
            "history": trainer.history,
        }

    def score_of_a_constant(self) -> dict[str, float]:
        """What the commonest training class, or the mean training target, scores on the test cases."""
        known, truth = np.asarray(self.pool.y)[list(self.record.split.train)], self.test_cases().y
        if self.record.preparation.classes:
            return {"test_accuracy": float(np.mean(truth == collections.Counter(known).most_common(1)[0][0]))}
        return {"test_rmse": float(np.sqrt(np.mean((truth - known.mean()) ** 2)))}

    def controls(self) -> dict[str, dict[str, Any]]:
        """Each control's changes to the settings."""
        settings, on_all_layers = self.record.settings, {"last_layers": None}
        if not self.record.split.test or not settings.has_circuits:
            return {}
        classical = {"every": None} if settings.every else {"model": "fcn"}
        return {
            "classical": on_all_layers | classical,
            "frozen": on_all_layers | {"freeze_quantum": True},
        }
