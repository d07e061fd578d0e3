"""The training loop. Each step's randomness follows from the seed and the step's number alone."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import nn

from quanvo._backend import Backend
from quanvo.data import Cases
from quanvo.nn import set_backend
from quanvo.training.fitting.augmenting import augmented
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.fitting.optimizing import Schedule, build_optimizer, freeze
from quanvo.training.fitting.own_module import seeded_globally
from quanvo.training.fitting.randomness import dropout_from, imitated_shots
from quanvo.training.records.files import Diverged, read_tensors, write_tensors
from quanvo.training.records.metrics import Epoch, Metrics
from quanvo.training.records.settings import OWN_MODEL
from quanvo.training.records.splits import mixed_rows, take
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.errors import NotFinite
from quanvo_circuits.gates.seeds import derive_seed

_POINTS_ON_A_CURVE = 20


class Trainer:
    """Trains `model` in place. Between two items of `steps()` it can be saved, and later restored."""

    def __init__(
        self, model: TrainedModel, backend: Backend, train: Cases, validation: Cases | None = None
    ) -> None:
        self.model, self.backend = model, backend
        self._settings = settings = model.settings
        self._train, self._targets = train, model.targets(train).to(model.device)
        self._validation = validation
        self._batches = min(math.ceil(len(train) / settings.batch_size), len(train) // 2)
        self.total_steps = settings.epochs * self._batches
        if settings.max_steps is not None:
            self.total_steps = min(self.total_steps, settings.max_steps)
        self.step, self.seconds = 0, 0.0
        self.history: list[Epoch] = []
        self._sums = [0.0, 0.0, 0.0]  # this epoch's cases, loss and hits
        self._best_weights: dict[str, torch.Tensor] = {}
        self._generator = torch.Generator(model.device)
        set_backend(model.network, backend)
        freeze(model.network, settings)
        self._optimizer = build_optimizer(model.network, settings)
        self._schedule = Schedule(self._optimizer, settings, self.total_steps)

    def save(self, path: Path) -> None:
        tensors = {f"network.{name}": tensor for name, tensor in self.model.network.state_dict().items()}
        tensors |= {f"best.{name}": tensor for name, tensor in self._best_weights.items()}
        for index, state in self._optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{name}": tensor for name, tensor in state.items()}
        progress = {"step": self.step, "seconds": self.seconds, "history": self.history, "sums": self._sums}
        write_tensors(path, tensors, progress | {"backend": self.backend.state_dict()})

    def restore(self, path: Path) -> None:
        tensors, progress = read_tensors(path)
        weights, optimizer = {}, self._optimizer.state_dict()
        for key, tensor in tensors.items():
            owner, name = key.split(".", 1)
            if owner == "network":
                weights[name] = tensor
            elif owner == "best":
                self._best_weights[name] = tensor
            else:
                index, name = name.split(".")
                optimizer["state"].setdefault(int(index), {})[name] = tensor
        self.model.network.load_state_dict(weights)
        self._optimizer.load_state_dict(optimizer)
        self.backend.load_state_dict(progress["backend"])
        self.step, self.seconds = progress["step"], progress["seconds"]
        self.history, self._sums = progress["history"], progress["sums"]

    def steps(self) -> Iterator[None]:
        """Train to the end, leaving the model ready to predict."""
        while self.step < self.total_steps:
            epoch, done = divmod(self.step, self._batches)
            order = np.random.default_rng(derive_seed(self._settings.seed, "order", epoch))
            batches = np.array_split(order.permutation(len(self._train)), self._batches)
            self.model.network.train()
            for rows in batches[done : done + self.total_steps - self.step]:
                start = time.perf_counter()
                with self._randomness("step"):
                    self._learn(rows)
                    if rows is batches[-1] or self.step == self.total_steps:
                        self._end_epoch()
                self.seconds += time.perf_counter() - start
                yield
        if not (self._validation and self.history):  # else the last validation has done it
            with self._randomness("refit"):
                self._refit()
        if self._best_weights:
            self.model.network.load_state_dict(self._best_weights)
        self.model.network.eval()

    @property
    def kept_epoch(self) -> int:
        """The best has the highest validation accuracy, and among equals the lowest loss."""
        validated = [epoch for epoch in self.history if "validation_loss" in epoch]
        if self._settings.keep == "last" or not validated:
            return len(self.history)
        return max(validated, key=lambda e: (e.get("validation_accuracy", 0), -e["validation_loss"]))["epoch"]

    def metrics(self) -> Metrics:
        """Sum up the training so far."""
        return {
            "parameters": sum(w.numel() for w in self.model.network.parameters() if w.requires_grad),
            "kept_epoch": self.kept_epoch,
            "seconds": self.seconds,
            "usage": dataclasses.asdict(self.backend.usage),
            "history": self.history,
        }

    def finish(self) -> TrainedModel:
        for _ in self.steps():
            pass
        return self.model

    @contextlib.contextmanager
    def _randomness(self, purpose: str) -> Iterator[None]:
        settings, seed = self._settings, derive_seed(self._settings.seed, purpose, self.step)
        network, generator, own = (
            self.model.network,
            self._generator.manual_seed(seed),
            settings.model == OWN_MODEL,
        )
        with (
            seeded_globally(derive_seed(seed, "own")) if own else dropout_from(generator, network),
            imitated_shots(network, None if own else generator, settings.training_shots),
        ):
            yield

    def _learn(self, rows: Array) -> None:
        model, targets = self.model, self._targets[rows]
        x, *lengths = model.inputs(self._train, rows)
        if self._settings.augment:
            x = augmented(model, x, lengths[0] if lengths else None, len(self._train), self._generator)
        try:
            outputs = model.forward(x, *lengths)
        except NotFinite as error:  # the data are finite, so the network made what a circuit refuses
            raise self._diverged() from error
        loss = model.loss(outputs, targets, self._settings.label_smoothing)
        if not math.isfinite(value := loss.item()):
            raise self._diverged()
        self._optimizer.zero_grad()
        loss.backward()
        self._schedule.prepare(self.step, self.history)
        self._optimizer.step()
        self.step += 1
        hits = (outputs.argmax(1) == targets).sum().item() if model.classes else 0
        self._sums = [a + b for a, b in zip(self._sums, (len(rows), value * len(rows), hits), strict=True)]

    def _diverged(self) -> Diverged:
        return Diverged(f"the network's values overflowed at step {self.step + 1}. Lower the learning rate.")

    def _end_epoch(self) -> None:
        (cases, loss, hits), self._sums = self._sums, [0.0, 0.0, 0.0]
        epoch, rate = len(self.history) + 1, self._optimizer.param_groups[0]["lr"]
        record: Epoch = {"epoch": epoch, "learning_rate": rate, "train_loss": loss / cases}
        if self.model.classes:
            record["train_accuracy"] = hits / cases
        costly = self._settings.refit_cases and self._settings.schedule != "plateau"
        interval = math.ceil(self._settings.epochs / _POINTS_ON_A_CURVE) if costly else 1
        if self._validation and (epoch % interval == 0 or self.step == self.total_steps):
            self._refit()
            self.model.network.eval()
            scores = self.model.score(self._validation)
            record["validation_loss"] = scores["test_loss"]
            if self.model.classes:
                record["validation_accuracy"] = scores["test_accuracy"]
            else:
                record["validation_rmse"] = scores["test_rmse"]
        self.history.append(record)
        if self._settings.keep == "best" and "validation_loss" in record and self.kept_epoch == epoch:
            self._best_weights = {name: w.clone() for name, w in self.model.network.state_dict().items()}

    def _refit(self) -> None:
        """Replace BatchNorm's running averages, which lag far behind, by the present statistics."""
        network = self.model.network
        norms = {
            part: part.momentum
            for part in network.modules()
            if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d)
        }
        if not (self._settings.refit_cases and norms):
            return
        network.train()
        for norm in norms:
            norm.reset_running_stats()
            norm.momentum = None
        # Batches are as large and as mixed as in training, or the variance between cases would be lost.
        settings = self._settings
        rows = mixed_rows(self._train, settings.refit_cases, settings.seed)
        self.model.outputs(take(self._train, rows), settings.batch_size)
        for norm, momentum in norms.items():
            norm.momentum = momentum
