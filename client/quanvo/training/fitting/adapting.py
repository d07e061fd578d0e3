"""Training on a device's measurements: each quantum layer is measured once, and then learns from that."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from quanvo._backend import Backend
from quanvo.data import Cases
from quanvo.nn import MeasuredNetwork, set_backend
from quanvo.training.fitting.augmenting import augmented
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.fitting.optimizing import circuit_weights
from quanvo.training.fitting.randomness import imitated_shots
from quanvo.training.records.files import read_tensors, write_tensors
from quanvo.training.records.metrics import Epoch
from quanvo.training.records.splits import mixed_rows, take
from quanvo_circuits.gates.seeds import derive_seed

_BATCH_SIZE = 64
_ADAPTING_RATE, _SCRATCH_RATE = 0.002, 0.03  # of the angles
_CLASSICAL_FACTOR = 3


@dataclasses.dataclass(frozen=True)
class Measurements:
    """The files in which a run's folder keeps each layer's measurement, with its jobs and their charge."""

    folder: Path
    writable: bool = True

    def path(self, layer: int) -> Path:
        return self.folder / f"measured-{layer + 1}.safetensors"

    def count(self) -> int:
        """Count the layers that are measured."""
        return next(layer for layer in range(2**16) if not self.path(layer).exists())

    def restore(self, backend: Backend) -> None:
        """Put `backend` where it was after the latest measurement, so that later jobs are found again."""
        if layers := self.count():
            backend.load_state_dict(read_tensors(self.path(layers - 1))[1]["backend"])


def cases_to_measure(model: TrainedModel, train: Cases) -> Cases:
    """Choose `measured_cases` cases with the classes in proportion. A small set goes round again."""
    settings = model.settings
    return take(
        train, np.resize(mixed_rows(train, settings.measured_cases, settings.seed), settings.measured_cases)
    )


def train_on_measurements(
    model: TrainedModel, train: Cases, backend: Backend, saved: Measurements | None = None
) -> list[Epoch]:
    """Adapt `model` to `backend`, or train it there from scratch, and return the last layer's epochs.

    Each measurement goes to `saved` at once, and one that is there already is not made again.
    """
    settings, cases = model.settings, cases_to_measure(model, train)
    generator = torch.Generator(model.device).manual_seed(derive_seed(settings.seed, "measured"))
    x, *lengths = model.inputs(cases, np.arange(len(cases)))
    if settings.augment:  # a case that goes round again is worth more if it is changed a little
        changed = augmented(model, x, lengths[0] if lengths else None, len(train), generator)
        x[len(train) :] = changed[len(train) :]
    trained, history = settings.device_training == "adapt", list[Epoch]()
    with imitated_shots(model.network, generator, settings.training_shots):
        measured = MeasuredNetwork(model.network, x, *lengths, trained=trained)
        for index, layer in enumerate(measured.layers):
            backend.report(step=index, steps=len(measured.layers), stage=f"measuring layer {index + 1}")
            if saved and saved.path(index).exists():
                measured.add(read_tensors(saved.path(index))[0]["values"].to(model.device), backend)
            else:
                jobs = list[dict[str, Any]]()
                measured.measure(backend.recording(jobs), model.batch_count(cases))
                shots = backend.for_layer(layer.shots, layer.label).options.shots
                record = {"shots": shots, "jobs": jobs, "backend": backend.state_dict()}
                if saved and saved.writable:
                    write_tensors(saved.path(index), {"values": measured.measurements[-1]}, record)
            # From scratch, an earlier layer's angles could only learn through a simulation of the later ones.
            if trained or layer is measured.layers[-1]:
                history = _learn(model, measured, model.targets(cases).to(model.device), generator)
    backend.report(step=len(measured.layers), steps=len(measured.layers), stage="measured")
    set_backend(model.network, backend)
    return history


def _learn(
    model: TrainedModel, measured: MeasuredNetwork, targets: Tensor, generator: torch.Generator
) -> list[Epoch]:
    """Train what follows the latest measurement, at a rate that falls to 0."""
    settings, weights, angles = model.settings, measured.parameters(), circuit_weights(model.network)
    if not weights:
        return []
    rate = _ADAPTING_RATE if measured.trained else _SCRATCH_RATE
    optimizer = torch.optim.Adam(
        [
            {"params": [w for w in weights if w in angles], "lr": rate},
            {"params": [w for w in weights if w not in angles], "lr": _CLASSICAL_FACTOR * rate},
        ]
    )
    batches, history = math.ceil(len(measured) / _BATCH_SIZE), list[Epoch]()
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.measured_epochs)
    for epoch in range(1, settings.measured_epochs + 1):
        order = torch.randperm(len(measured), generator=generator, device=model.device)
        record: Epoch = {"epoch": epoch, "learning_rate": optimizer.param_groups[0]["lr"], "train_loss": 0}
        hits = 0
        for rows in order.tensor_split(batches):
            outputs = measured(rows).view(len(rows), -1)
            loss = model.loss(outputs, targets[rows], settings.label_smoothing)
            optimizer.zero_grad()
            loss.backward(inputs=weights)
            optimizer.step()
            record["train_loss"] += loss.item() * len(rows) / len(measured)
            hits += int((outputs.argmax(1) == targets[rows]).sum())
        schedule.step()
        if model.classes:
            record["train_accuracy"] = hits / len(measured)
        history.append(record)
    return history
