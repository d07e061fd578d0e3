"""The settings of the `robust` and `paper` recipes, whose networks are blocks of `Quanv1d`."""

import math

import numpy as np

from quanvo.data import Dataset
from quanvo.models.fqn import Geometry, view_rows
from quanvo.training.preparing.data_size import training_cases, usual_length, validation_share
from quanvo.training.preparing.presets import FQN_PRESETS, fqn_preset
from quanvo.training.records.settings import Settings
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.options import BackendOptions
from quanvo_circuits.contract.values import suggestion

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


def geometry_of(settings: Settings) -> Geometry:
    return Geometry(**settings.model_dump(include=set(Geometry._fields)))


def block_settings(asked: Settings, dataset: Dataset, backend: BackendOptions) -> Settings:
    """Choose the sizes and the training of a `robust` or `paper` network."""
    length = usual_length(dataset)
    cheap = backend.provider == "fast" and backend.has_ideal_gates and backend.plan == "shared"
    chosen = _full_size(dataset, length, asked) if cheap else _frugal(dataset, length, backend)
    sampled = backend.shots and not asked.measures_once
    chosen |= Settings(
        recipe="robust", training_shots=0 if sampled else 100 if cheap else 300, refit_cases=256
    )
    preset = fqn_preset(asked.preset or dataset.name) if asked.recipe == "paper" or asked.preset else None
    if asked.preset and not preset:
        remedy = suggestion(asked.preset, FQN_PRESETS) or f"The presets are {', '.join(FQN_PRESETS)}."
        raise InvalidRequest("preset", f"unknown preset {asked.preset!r}", remedy)
    if cheap:
        chosen |= Settings(groups=_groups((chosen | (preset or Settings()) | asked).dim))
    if asked.recipe == "paper":
        chosen |= _PAPER
    return chosen | (preset or Settings(depth=geometry_of(chosen | asked).deepest(length)))


def _groups(dim: int) -> int:
    return next((n for n in _GROUPS if dim % n == 0 and dim >= n * _LEAST_GROUP_CHANNELS), 1)


def _full_size(dataset: Dataset, length: int, asked: Settings) -> Settings:
    cases, rows = training_cases(dataset, asked), view_rows(dataset.train.x.shape[1])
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
        validation=validation_share(dataset),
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
