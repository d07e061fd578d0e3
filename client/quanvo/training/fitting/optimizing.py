"""Which weights learn, and how fast."""

import math
from typing import Any

import torch
from torch import nn

from quanvo.nn import NarrowQuanv, QuantumLayer
from quanvo.training.records.metrics import Epoch
from quanvo.training.records.settings import Settings
from quanvo_circuits.contract.errors import InvalidRequest

_CLASSICAL_WEIGHTS = {"bias", "gain", "level"}
_WARM_UP_SHARE = 0.05
_PLATEAU_PATIENCE, _PLATEAU_THRESHOLD = 5, 1e-3  # the FQN paper's appendix D


def quantum_layers(network: nn.Module) -> dict[str, QuantumLayer]:
    """Find the quantum layers by name, without those that are part of another."""
    layers = {name: part for name, part in network.named_modules() if isinstance(part, QuantumLayer)}
    inner = {part for layer in layers.values() for part in layer.modules() if part is not layer}
    return {name: layer for name, layer in layers.items() if layer not in inner}


def circuit_weights(network: nn.Module) -> set[nn.Parameter]:
    layers = quantum_layers(network).values()
    return {w for layer in layers for name, w in layer.named_parameters() if name not in _CLASSICAL_WEIGHTS}


def freeze(network: nn.Module, settings: Settings) -> None:
    if settings.last_layers:
        layers, modules = list(quantum_layers(network).values()), list(network.modules())
        if settings.last_layers > len(layers):
            problem = f"the network has {len(layers)} quantum layers, got {settings.last_layers}"
            raise InvalidRequest("last_layers", problem)
        network.requires_grad_(False)
        for module in modules[modules.index(layers[-settings.last_layers]) :]:
            module.requires_grad_(True)
    if settings.freeze_quantum:
        for weight in circuit_weights(network):
            weight.requires_grad_(False)
    narrow = [layer for layer in network.modules() if isinstance(layer, NarrowQuanv)]
    for layer in narrow[: {"none": 0, "first": 1, "all": None}[settings.freeze_gains]]:
        layer.gain.requires_grad_(False)
        layer.level.requires_grad_(False)


def build_optimizer(network: nn.Module, settings: Settings) -> torch.optim.Optimizer:
    """Build the optimiser, with one group for the classical weights and a second for the angles."""
    angles = circuit_weights(network)
    trained = [weight for weight in network.parameters() if weight.requires_grad]
    if not trained:
        raise InvalidRequest("freeze_quantum", "this leaves no weight to train")
    groups: list[dict[str, Any]] = [
        {"params": [w for w in trained if w not in angles], "weight_decay": settings.weight_decay},
        # No decay, since an angle of 0 is no simpler than any other.
        {"params": [w for w in trained if w in angles], "lr": settings.learning_rate * settings.angle_rate},
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, settings.learning_rate, settings.momentum)
    return torch.optim.Adam(groups, settings.learning_rate, fused=True)


class Schedule:
    """Sets an optimiser's rates from the step and the history alone, so a checkpoint need not hold it."""

    def __init__(self, optimizer: torch.optim.Optimizer, settings: Settings, total_steps: int) -> None:
        self._optimizer, self._settings, self._total_steps = optimizer, settings, total_steps
        self._highest = [group["lr"] for group in optimizer.param_groups]
        self._plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(
            optimizer, factor=settings.decay, patience=_PLATEAU_PATIENCE, threshold=_PLATEAU_THRESHOLD
        )

    def prepare(self, step: int, history: list[Epoch]) -> None:
        settings, total = self._settings, self._total_steps
        if settings.schedule == "plateau":
            for epoch in history[self._plateau.last_epoch :]:
                self._plateau.step(epoch.get("validation_loss", epoch["train_loss"]))
            return
        if settings.schedule == "cosine":
            share = min(1, (step + 1) / (_WARM_UP_SHARE * total)) * (1 + math.cos(math.pi * step / total)) / 2
        else:
            share = settings.decay ** sum(len(history) >= milestone for milestone in settings.milestones)
        for group, highest in zip(self._optimizer.param_groups, self._highest, strict=True):
            group["lr"] = share * highest
