"""Preparing a run: its data, settings and split, and from those its trainer and its scores."""

import collections
import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from quanvo._backend import Backend
from quanvo.data import Cases, DataError, Dataset, ReadOptions, Source
from quanvo.training.fitting.adapting import Measurements, train_on_measurements
from quanvo.training.fitting.correction import corrected
from quanvo.training.fitting.loop import Trainer
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.fitting.optimizing import circuit_weights, quantum_layers
from quanvo.training.fitting.own_module import Builder, as_builder, structure_digest
from quanvo.training.preparing.defaults import choose_settings, forward_only
from quanvo.training.preparing.sources import LoadedData, reading_like
from quanvo.training.records.folder import RunRecord
from quanvo.training.records.preparation import Preparation
from quanvo.training.records.settings import OWN_MODEL, Settings
from quanvo.training.records.splits import (
    Split,
    choose_split,
    learnt_and_new,
    shares_subjects,
    subset,
    take,
)
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions

_SPLIT_FIELDS = {"resplit", "test_share", "validation", "test_on_copies"}


@dataclasses.dataclass(frozen=True)
class Study:
    """A run that is ready to train. `prepare_run` makes it."""

    record: RunRecord
    pool: Cases
    backend: Backend
    start: TrainedModel | None = None  # the model that is being fine-tuned
    build: Builder | None = None  # makes the user's own network

    @property
    def device_backend(self) -> Backend:
        """The run's backend, with the mitigation that its model needs."""
        backend, settings = corrected(self.backend, self.record.settings), self.record.settings
        return forward_only(backend) if settings.is_narrow and backend.options.provider == "fast" else backend

    def trainer(self, device: str = "cpu") -> Trainer:
        """Make a trainer at step 0. Where layers are measured once, it is for the simulated training."""
        record = self.record
        model = TrainedModel(record.settings, record.preparation, self.build)
        if self.start:
            model.network.load_state_dict(self.start.network.state_dict())
        try:
            model.network.to(device)
        except (RuntimeError, AssertionError) as error:  # torch without CUDA asserts
            raise InvalidRequest("device", f"torch cannot use {device!r}: {error}") from error
        simulated = record.settings.measures_once
        validates = record.split.validation and (simulated or not self.backend.options.on_qpu)
        validation = take(self.pool, record.split.validation) if validates else None
        trainer = Trainer(
            model, Backend() if simulated else self.device_backend, self.train_cases(), validation
        )
        if simulated and (self.start or record.settings.device_training == "scratch"):
            trainer.total_steps = 0
        return trainer

    def fitted(self) -> TrainedModel:
        """Train the model to the end, and keep no file."""
        model = self.trainer().finish()
        if self.record.settings.measures_once:
            train_on_measurements(model, self.train_cases(), self.device_backend)
        return model

    def dry_run(self, backend: Backend, from_step: int = 0, measured: Measurements | None = None) -> None:
        """Send `backend` the jobs of training and testing that are still to come, and keep nothing."""
        study = dataclasses.replace(self, backend=backend)
        trainer = study.trainer()
        if self.record.settings.measures_once:
            trainer.model.settings = self.record.settings.replace(measured_epochs=0)
            measured = measured and dataclasses.replace(measured, writable=False)
            train_on_measurements(trainer.model, self.train_cases(), study.device_backend, measured)
        else:
            trainer.step = from_step
            trainer.finish()
        if len(test := self.test_cases()):
            trainer.model.outputs(test)

    def train_cases(self) -> Cases:
        return take(self.pool, self.record.split.train)

    def test_cases(self) -> Cases:
        settings = self.record.settings
        return subset(take(self.pool, self.record.split.test), settings.test_cases, settings.seed)

    def constant_prediction(self) -> Any:
        """Find the commonest training class, or the mean training target."""
        known = np.asarray(self.pool.y)[list(self.record.split.train)]
        return (
            collections.Counter(known).most_common(1)[0][0]
            if self.record.preparation.classes
            else known.mean()
        )

    def controls(self) -> dict[str, "Study"]:
        """The runs to compare this one with. They start from scratch, and run exactly in this process."""
        record, settings = (
            self.record,
            self.record.settings.replace(last_layers=None, device_training="steps"),
        )
        if not record.split.test or not settings.has_circuits:
            return {}
        controls = {
            "classical": settings | (Settings(every=None) if settings.every else Settings(model="fcn")),
            "frozen": settings | Settings(freeze_quantum=True),
        }
        if settings.is_narrow and settings.freeze_gains != "all":
            controls["frozen_gains"] = settings | Settings(freeze_gains="all")
        if self.build:  # it has no classical twin, and is a frozen one only if it has other weights to train
            network = self.trainer().model.network
            angles = circuit_weights(network)
            controls = {"frozen": controls["frozen"]} if angles and set(network.parameters()) - angles else {}
        return {
            name: dataclasses.replace(
                self, record=record.replace(settings=own), backend=Backend(), start=None
            )
            for name, own in controls.items()
        }


def asked_for(arguments: dict[str, Any]) -> tuple[Settings, Builder | None]:
    """Validate a user's settings, and set apart the function that `model` may be."""
    build = as_builder(arguments.get("model"))
    return Settings.given(**arguments | ({"model": OWN_MODEL} if build else {})), build


def prepare_run(
    data: Source,
    asked: Settings,
    backend: Backend,
    *,
    test: Source | None = None,
    read: ReadOptions | None = None,
    init: Path | None = None,
    build: Builder | None = None,
) -> Study:
    """Read the data, and choose all that `asked` and `backend` leave open. Nothing runs or is written.

    The arguments are those of `quanvo.train`, which starts here, as do quotes and the estimators.
    """
    if isinstance(data, Dataset) and not test and read not in (None, ReadOptions()):
        raise InvalidRequest("read", "the data are already read", "Give these options to `data.load`.")
    start, earlier = (TrainedModel.load(init, build), RunRecord.read(init)) if init else (None, None)
    loaded = LoadedData.of(data, reading_like(init, start, data, read) if init and start else read, test)
    wanted = Settings(resplit=False) | asked if test else asked
    settings = choose_settings(wanted, loaded.dataset, backend.options, start.settings if start else None)
    backend = forward_only(backend) if backend.options.name == "fast" else backend
    if earlier and earlier.data.fingerprint == loaded.record.fingerprint:
        asked.refuse_changes(earlier.settings, _SPLIT_FIELDS, "on the same data keeps the split")
        held_out = _HeldOut(earlier.split, earlier.learnt, earlier.copies, earlier.untested)
    else:
        held_out = _new_split(loaded, settings, earlier)
    if asked.keep == "best" and (
        not held_out.split.validation or (backend.options.on_qpu and not settings.measures_once)
    ):
        raise InvalidRequest("keep", "'best' goes by validation, and this run has none", "Use 'last'.")
    record = RunRecord(
        asked=_identity(asked, backend.options, init),
        data=loaded.record,
        settings=settings,
        preparation=_preparation(loaded, held_out.split, settings, start),
        shares_subjects=shares_subjects(loaded.pool, held_out.split),
        **held_out._asdict(),
    )
    if build:
        record = _with_own_network(record, asked, backend.options, build, loaded.pool)
    return Study(record, loaded.pool, backend, start, build)


def _with_own_network(
    record: RunRecord, asked: Settings, backend: BackendOptions, build: Builder, pool: Cases
) -> RunRecord:
    """Check the settings against the user's network, and make its layers part of what the run is."""
    model = TrainedModel(record.settings, record.preparation, build)
    for field in sorted(asked.model_fields_set & {"angle_rate", "freeze_quantum", "training_shots"}):
        if getattr(asked, field) and not model.has_circuits:
            raise InvalidRequest(field, "this has no effect without a quantum layer", "Leave it out.")
    model.outputs(take(pool, record.split.train[:2]))  # so that a wrong shape leaves no run behind
    if not (asked.layer_shots or asked.training_shots or isinstance(backend.shots, int)):
        plain = record.settings.replace(layer_shots=None)
        layers = quantum_layers(TrainedModel(plain, record.preparation, build).network).values()
        if all(layer.shots for layer in layers):  # the user's numbers go before Quanvo's default
            record = record.replace(settings=plain)
    return record.replace(
        asked=record.asked | {"model": f"a module with the layers {structure_digest(model.network)}"}
    )


def _identity(asked: Settings, backend: BackendOptions, init: str | Path | None) -> dict[str, Any]:
    """What makes two commands the same run. A checkpoint has the noise's seed, and a cap changes nothing."""
    options = backend.model_dump(
        mode="json", exclude_defaults=True, exclude={"name", "seed", "max_qpu_seconds"}
    )
    if backend.shots == "auto":
        options["shots"] = "auto"
    if backend.device and "mitigation" in backend.model_fields_set:  # even "none", which is no default there
        options["mitigation"] = backend.mitigation
    identity = {"seed": 0, **asked.model_dump(mode="json", exclude_unset=True), "backend": backend.name}
    if init:
        identity["init"] = f"a model with the weights {TrainedModel.digest(init)}"  # wherever it is now
    return identity | options


class _HeldOut(NamedTuple):
    """The fields of a `RunRecord` that say what is tested."""

    split: Split
    learnt: tuple[str, ...]
    copies: int
    untested: tuple[str, ...]


def _new_split(data: LoadedData, settings: Settings, earlier: RunRecord | None) -> _HeldOut:
    """Split the cases so that the test holds nothing that this run or an `earlier` one learns."""
    split = choose_split(data.dataset, data.pool, settings)
    learnt, new = learnt_and_new(data.pool, split, earlier.learnt if earlier else ())
    scored, y = split.test if settings.test_on_copies else new, np.asarray(data.pool.y)
    lost = np.setdiff1d(y, y[list(scored)]).tolist() if data.dataset.classes and split.test else ()
    return _HeldOut(
        split.replace(test=scored), tuple(sorted(learnt)), len(split.test) - len(new), tuple(lost)
    )


def _preparation(
    data: LoadedData, split: Split, settings: Settings, start: TrainedModel | None
) -> Preparation:
    dataset, train = data.dataset, take(data.pool, split.train)
    weighed = train if settings.class_weights and dataset.classes else None
    if start:
        start.check_fits(data.pool)
        start.targets(data.pool)  # which refuses a label that the model does not know
        return start.preparation.weighted(weighed).replace(table=dataset.description)
    if dataset.classes and len(labels := set(np.asarray(train.y).tolist())) < 2:
        raise DataError(f"every training case has the label {labels.pop()!r}; two classes or more are needed")
    before_splitting = data.pool if settings.resplit else dataset.train
    normalised_on = before_splitting if settings.recipe == "paper" else train
    return Preparation.fit(dataset, train, normalised_on).weighted(weighed)
