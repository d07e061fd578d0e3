"""Settings that suit the data's size and the backend's cost."""

import math

import numpy as np

from quanvo._backend import Backend
from quanvo.data import Dataset
from quanvo.models.fqn import Geometry, view_rows
from quanvo.training.preparing.presets import FQN_PRESETS, fqn_preset
from quanvo.training.records.settings import BACKBONE_FIELDS, FQN_FIELDS, OWN_MODEL, SERIES_MODELS, Settings
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.contract.values import suggestion

_ONLY_FOR = {"images": BACKBONE_FIELDS, "series": FQN_FIELDS}
_LONGEST_KERNEL = 63
_LARGEST_PATCH = 512  # the moments of a larger one shrink below shot noise
_GROUPS, _LEAST_GROUP_CHANNELS = (4, 2), 4
_MOST_VALUES = 10**9  # read by a group in a whole run, which then takes a minute or two
_LONGEST_NOISY_KERNEL = 15  # the encoding's gates double with each wire
_PAPER = Settings(
    epochs=200,
    learning_rate=0.01,
    schedule="plateau",
    decay=0.85,
    keep="best",
    class_weights=True,
    angle_rate=1,
    groups=1,
    augment=False,
    label_smoothing=0,
    training_shots=0,
    refit_cases=0,
    resplit=True,
    test_on_copies=True,
    validation=0.2,
)


def training_backend(backend: Backend) -> Backend:
    """Sample only the forward pass on plain `fast`, where sampled gradients cost a hundred times more."""
    options = backend.options
    if options.name == "fast" and options.shots and "input_gradient" not in options.model_fields_set:
        return backend.with_options(input_gradient="ideal")
    return backend


def choose_settings(
    asked: Settings, dataset: Dataset, backend: BackendOptions, start: Settings | None = None
) -> Settings:
    """Fill in what `asked` leaves out. `start` belongs to a saved model that is being fine-tuned."""
    for kind, fields in _ONLY_FOR.items():
        if kind != dataset.kind and (misplaced := sorted(fields & asked.model_fields_set)):
            raise InvalidRequest(misplaced[0], f"this applies to {kind}, and the data are {dataset.kind}")
    if start:
        chosen = _fine_tuning(asked, start)
    elif asked.model == OWN_MODEL:
        chosen = _own_module(asked, dataset)
    elif dataset.kind == "images":
        chosen = _images(asked, dataset)
    else:
        chosen = _series(asked, dataset, backend)
    if asked.keep == "best" and not chosen.validation:
        chosen |= Settings(validation=_PAPER.validation)
    if backend.on_qpu:
        chosen |= Settings(validation=0, refit_cases=min(32, chosen.refit_cases))
    settings = chosen | asked
    _refuse_idle_options(asked, settings, dataset, backend)
    if settings.model == OWN_MODEL:
        return settings
    if (settings.model in SERIES_MODELS) != (dataset.kind == "series"):
        problem = f"{settings.model!r} is no model for {dataset.kind}"
        raise InvalidRequest(
            "model", problem, "Series take fqn or fcn, and images a backbone such as resnet18."
        )
    if dataset.kind == "series":
        _geometry(settings).check(_usual_length(dataset))
    return settings


def _refuse_idle_options(asked: Settings, settings: Settings, data: Dataset, backend: BackendOptions) -> None:
    needs = (
        (["unit"], "every", settings.every is not None),
        (["momentum"], "optimizer 'sgd'", settings.optimizer == "sgd"),
        (["milestones"], "schedule 'steps'", settings.schedule == "steps"),
        (["decay"], "schedule 'steps' or 'plateau'", settings.schedule != "cosine"),
        (["angle_rate", "freeze_quantum", "training_shots"], "a quantum layer", settings.has_circuits),
        (["angle_rate"], "angles that learn", not settings.freeze_quantum),
        (["training_shots"], "an exact backend", not backend.shots),
        (["class_weights", "label_smoothing"], "classes", data.classes),
        (["test_share"], "resplit, since the data have a test part", settings.resplit or not data.test),
    )
    for fields, other, met in needs:
        for field in fields:
            if not met and field in asked.model_fields_set and getattr(asked, field):
                raise InvalidRequest(field, f"this has no effect without {other}", "Leave it out.")


def _geometry(settings: Settings) -> Geometry:
    return Geometry(**settings.model_dump(include=set(Geometry._fields)))


def _usual_length(dataset: Dataset) -> int:
    return int(np.median(np.asarray(dataset.train.lengths)))


def _fine_tuning(asked: Settings, start: Settings) -> Settings:
    asked.refuse_changes(start, {"model", "preset", *FQN_FIELDS, *BACKBONE_FIELDS}, "keeps the network")
    inherited = start.model_dump(exclude={"max_steps", "last_layers", "freeze_quantum", "test_cases", "seed"})
    return Settings(**inherited) | Settings(
        epochs=5, learning_rate=start.learning_rate / 5, schedule="cosine"
    )


def _images(asked: Settings, dataset: Dataset) -> Settings:
    from quanvo.models.vision import vision_preset

    chosen, name = Settings(model="resnet18", augment=min(dataset.train.x.shape[2:]) >= 32), asked.preset
    if preset := vision_preset(name or dataset.name):
        fields = ("epochs", "batch_size", "learning_rate", "momentum", "weight_decay", "milestones")
        chosen |= Settings(preset=name or dataset.name, optimizer="sgd", schedule="steps", decay=preset.gamma)
        return chosen.replace(**{field: getattr(preset, field) for field in fields})
    if name:
        raise InvalidRequest("preset", f"unknown preset {name!r}", "Images have cifar10 and cifar100.")
    batch_size, validation = 128 if len(dataset.train) >= 2000 else 32, _validation_share(dataset)
    return chosen | Settings(epochs=20, batch_size=batch_size, learning_rate=0.001, validation=validation)


def _own_module(asked: Settings, dataset: Dataset) -> Settings:
    if misplaced := sorted(asked.model_fields_set & {"preset", *FQN_FIELDS, *BACKBONE_FIELDS}):
        raise InvalidRequest(misplaced[0], "this shapes Quanvo's networks, not your own", "Leave it out.")
    return Settings(epochs=50, validation=_validation_share(dataset), refit_cases=256)


def _validation_share(dataset: Dataset) -> float:
    """Validation only draws the curves, so a small data set keeps all its cases for training."""
    return 0.1 if len(dataset.train) >= 500 else 0


def _series(asked: Settings, dataset: Dataset, backend: BackendOptions) -> Settings:
    length = _usual_length(dataset)
    cheap = backend.provider == "fast" and backend.has_ideal_gates and backend.plan == "shared"
    chosen = _full_size(dataset, length, asked) if cheap else _frugal(dataset, length, backend)
    chosen |= Settings(training_shots=0 if backend.shots else 100 if cheap else 300, refit_cases=256)
    preset = fqn_preset(asked.preset or dataset.name) if asked.recipe == "paper" or asked.preset else None
    if asked.preset and not preset:
        remedy = suggestion(asked.preset, FQN_PRESETS) or f"The presets are {', '.join(FQN_PRESETS)}."
        raise InvalidRequest("preset", f"unknown preset {asked.preset!r}", remedy)
    if cheap:
        chosen |= Settings(groups=_groups((chosen | (preset or Settings()) | asked).dim))
    if asked.recipe == "paper":
        chosen |= _PAPER
    return chosen | (preset or Settings(depth=_geometry(chosen | asked).deepest(length)))


def _groups(dim: int) -> int:
    return next((n for n in _GROUPS if dim % n == 0 and dim >= n * _LEAST_GROUP_CHANNELS), 1)


def _full_size(dataset: Dataset, length: int, asked: Settings) -> Settings:
    cases, rows = len(dataset.train), view_rows(dataset.train.x.shape[1])
    if asked.resplit and dataset.test:
        cases = math.ceil((cases + len(dataset.test)) * (1 - asked.test_share))
    stride = min(math.ceil(length / 64), _LONGEST_KERNEL // 2)
    kernel = min(max(9, 3 * stride) | 1, _LONGEST_KERNEL, max(3, _LARGEST_PATCH // rows - 1) | 1)
    epochs = min(80 * math.sqrt(cases) / math.ceil(cases / 32), _MOST_VALUES / (cases * rows * length))
    return Settings(
        dim=32,
        depth=4,
        kernel_size=3,
        embed_kernel=kernel,
        embed_stride=stride,
        batch_size=32,
        epochs=int(np.clip(epochs, 20, 200)),
        learning_rate=0.05,
        angle_rate=0.3,
        label_smoothing=0.1,
        augment=length > kernel,  # else every step has a meaning of its own
        validation=_validation_share(dataset),
    )


def _frugal(dataset: Dataset, length: int, backend: BackendOptions) -> Settings:
    """Few wires and few patches, for a backend that pays for every shifted circuit."""
    stride = math.ceil(length / 6)
    return Settings(
        dim=4,
        depth=1,
        kernel_size=2,
        embed_kernel=min(
            max(7, stride) | 1, _LONGEST_KERNEL if backend.has_ideal_gates else _LONGEST_NOISY_KERNEL
        ),
        embed_stride=stride,
        batch_size=17,
        epochs=int(np.clip(1700 // len(dataset.train), 3, 25)),
        learning_rate=0.1,
        angle_rate=0.5,
    )
