"""Settings that suit the data's size and the backend's cost."""

import math
from typing import Any

import numpy as np

from quanvo.data import Dataset
from quanvo.models.fqn import Geometry, view_rows
from quanvo.training.preparing.presets import FQN_PRESETS, fqn_preset
from quanvo.training.records.settings import BACKBONE_FIELDS, FQN_FIELDS, SERIES_MODELS, Settings
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.contract.values import suggestion

Chosen = dict[str, Any]

_ONLY_FOR = {"images": BACKBONE_FIELDS, "series": FQN_FIELDS | {"training_shots"}}
_LONGEST_KERNEL = 63
_LARGEST_PATCH = 512  # the moments of a larger one shrink below shot noise
_GROUPS, _LEAST_GROUP_CHANNELS = (4, 2), 4
_MOST_VALUES = 10**9  # read by a group in a whole run, which then takes a minute or two
_LONGEST_NOISY_KERNEL = 15  # the encoding's gates double with each wire
_PAPER = {
    "epochs": 200,
    "learning_rate": 0.01,
    "schedule": "plateau",
    "decay": 0.85,
    "keep": "best",
    "class_weights": True,
    "angle_rate": 1,
    "groups": 1,
    "augment": False,
    "label_smoothing": 0,
    "training_shots": 0,
    "refit_cases": 0,
    "resplit": True,
    "test_on_copies": True,
    "validation": 0.2,
}


def choose_settings(
    given: Chosen, dataset: Dataset, backend: BackendOptions, start: Settings | None = None
) -> Settings:
    """Fill in what `given` leaves out. `start` belongs to a saved model that is being fine-tuned."""
    asked = Settings.parse(given)
    for kind, fields in _ONLY_FOR.items():
        if kind != dataset.kind and (misplaced := sorted(fields & given.keys())):
            raise InvalidRequest(misplaced[0], f"this applies to {kind}, and the data are {dataset.kind}")
    if start:
        chosen = _fine_tuning(given, start)
    elif dataset.kind == "images":
        chosen = _images(asked, dataset)
    else:
        chosen = _series(given, asked, dataset, backend)
    if asked.keep == "best" and not chosen.get("validation"):
        chosen["validation"] = _PAPER["validation"]
    if backend.provider == "ibm":
        chosen |= {"validation": 0, "refit_cases": min(32, chosen.get("refit_cases", 0))}
    settings = Settings.parse(chosen | given)
    _refuse_idle_options(given, settings)
    if (settings.model in SERIES_MODELS) != (dataset.kind == "series"):
        problem = f"{settings.model!r} is no model for {dataset.kind}"
        raise InvalidRequest(
            "model", problem, "Series take fqn or fcn, and images a backbone such as resnet18."
        )
    if dataset.kind == "series":
        _geometry(settings).check(_usual_length(dataset))
    return settings


def _refuse_idle_options(given: Chosen, settings: Settings) -> None:
    needs = {
        "unit": ("every", settings.every is not None),
        "momentum": ("optimizer 'sgd'", settings.optimizer == "sgd"),
        "milestones": ("schedule 'steps'", settings.schedule == "steps"),
        "decay": ("schedule 'steps' or 'plateau'", settings.schedule != "cosine"),
    }
    for field, (other, met) in needs.items():
        if field in given and not met:
            raise InvalidRequest(
                field, f"this has no effect without {other}", "Give that too, or leave this out."
            )


def _geometry(settings: Settings) -> Geometry:
    return Geometry(**settings.model_dump(include=set(Geometry._fields)))


def _usual_length(dataset: Dataset) -> int:
    return int(np.median(np.asarray(dataset.train.lengths)))


def _fine_tuning(given: Chosen, start: Settings) -> Chosen:
    for field in ("model", "preset", *FQN_FIELDS, *BACKBONE_FIELDS):
        if field in given and given[field] != getattr(start, field):
            problem = f"the saved model has {getattr(start, field)!r}, got {given[field]!r}"
            raise InvalidRequest(field, problem, "Fine-tuning keeps the network; leave this out.")
    inherited = start.model_dump(exclude={"max_steps", "last_layers", "freeze_quantum", "test_cases", "seed"})
    return inherited | {"epochs": 5, "learning_rate": start.learning_rate / 5, "schedule": "cosine"}


def _images(asked: Settings, dataset: Dataset) -> Chosen:
    from quanvo.models.vision import vision_preset

    chosen = {"model": "resnet18", "augment": min(dataset.train.x.shape[2:]) >= 32}
    if preset := vision_preset(asked.preset or dataset.name):
        fields = ("epochs", "batch_size", "learning_rate", "momentum", "weight_decay", "milestones")
        schedule = {"optimizer": "sgd", "schedule": "steps", "decay": preset.gamma}
        chosen["preset"] = asked.preset or dataset.name
        return chosen | schedule | {field: getattr(preset, field) for field in fields}
    if asked.preset:
        raise InvalidRequest(
            "preset", f"unknown preset {asked.preset!r}", "Images have cifar10 and cifar100."
        )
    return chosen | {
        "epochs": 20,
        "batch_size": 128 if len(dataset.train) >= 2000 else 32,
        "learning_rate": 0.001,
        "validation": _validation_share(dataset),
    }


def _validation_share(dataset: Dataset) -> float:
    """Validation only draws the curves, so a small data set keeps all its cases for training."""
    return 0.1 if len(dataset.train) >= 500 else 0


def _series(given: Chosen, asked: Settings, dataset: Dataset, backend: BackendOptions) -> Chosen:
    length = _usual_length(dataset)
    cheap = backend.provider == "fast" and backend.has_ideal_gates and backend.plan == "shared"
    chosen = _full_size(dataset, length, asked) if cheap else _frugal(dataset, length, backend)
    chosen |= {"training_shots": 0 if backend.shots else 100 if cheap else 300, "refit_cases": 256}
    preset = fqn_preset(asked.preset or dataset.name) if asked.recipe == "paper" or asked.preset else None
    if asked.preset and not preset:
        remedy = suggestion(asked.preset, FQN_PRESETS) or f"The presets are {', '.join(FQN_PRESETS)}."
        raise InvalidRequest("preset", f"unknown preset {asked.preset!r}", remedy)
    if cheap:
        chosen["groups"] = _groups((chosen | (preset or {}) | given)["dim"])
    if asked.recipe == "paper":
        chosen |= _PAPER
    return chosen | (preset or {"depth": _geometry(Settings.parse(chosen | given)).deepest(length)})


def _groups(dim: int) -> int:
    return next((n for n in _GROUPS if dim % n == 0 and dim >= n * _LEAST_GROUP_CHANNELS), 1)


def _full_size(dataset: Dataset, length: int, asked: Settings) -> Chosen:
    cases, rows = len(dataset.train), view_rows(dataset.train.x.shape[1])
    if asked.resplit and dataset.test:
        cases = math.ceil((cases + len(dataset.test)) * (1 - asked.test_share))
    stride = min(math.ceil(length / 64), _LONGEST_KERNEL // 2)
    kernel = min(max(9, 3 * stride) | 1, _LONGEST_KERNEL, max(3, _LARGEST_PATCH // rows - 1) | 1)
    epochs = min(80 * math.sqrt(cases) / math.ceil(cases / 32), _MOST_VALUES / (cases * rows * length))
    return {
        "dim": 32,
        "depth": 4,
        "kernel_size": 3,
        "embed_kernel": kernel,
        "embed_stride": stride,
        "batch_size": 32,
        "epochs": int(np.clip(epochs, 20, 200)),
        "learning_rate": 0.05,
        "angle_rate": 0.3,
        "label_smoothing": 0.1,
        "augment": length > kernel,  # else every step has a meaning of its own
        "validation": _validation_share(dataset),
    }


def _frugal(dataset: Dataset, length: int, backend: BackendOptions) -> Chosen:
    """Few wires and few patches, for a backend that pays for every shifted circuit."""
    stride = math.ceil(length / 6)
    return {
        "dim": 4,
        "depth": 1,
        "kernel_size": 2,
        "embed_kernel": min(
            max(7, stride) | 1, _LONGEST_KERNEL if backend.has_ideal_gates else _LONGEST_NOISY_KERNEL
        ),
        "embed_stride": stride,
        "batch_size": 17,
        "epochs": int(np.clip(1700 // len(dataset.train), 3, 25)),
        "learning_rate": 0.1,
        "angle_rate": 0.5,
    }
