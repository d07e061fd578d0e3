"""What a model takes from its data before training: normalisation, names and class weights."""

from typing import Any, Literal, Self

import numpy as np

from quanvo.data import Cases, Dataset, Description, Expectation, Windows, class_indices
from quanvo.data.description import Dialect, Role
from quanvo.data.labels import differ_in_case
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.values import Value

_ROLES: dict[str, Role] = {
    "label": "label",
    "id_column": "id",
    "time_column": "time",
    "channel_column": "channel",
}


class Preparation(Value):
    """What was learnt from the training cases before training."""

    kind: Literal["series", "images"]
    size: tuple[int, ...]  # the length, or height and width; empty for series of unequal length
    mean: tuple[float, ...]  # for each channel
    std: tuple[float, ...]
    channels: tuple[str, ...] | None = None  # their names, if the file had any
    steps: tuple[str, ...] | None = None  # likewise
    classes: tuple[str, ...] = ()  # empty for regression
    class_weights: tuple[float, ...] = ()
    target_mean: float = 0
    target_std: float = 1
    table: Description | None = Description(first_release=True)  # how the training table was read

    @classmethod
    def fit(cls, dataset: Dataset, train: Cases, normalised_on: Cases) -> Self:
        x, lengths = normalised_on.x, normalised_on.lengths
        if isinstance(x, Windows):  # each step counts once, however many windows share it
            channels = (channel[x.covered] for channel in x.signal)
        else:
            valid = ... if lengths is None else np.arange(x.shape[-1]) < lengths[:, None]
            channels = (x[:, channel][valid] for channel in range(x.shape[1]))
        mean, std = zip(*map(_location_and_scale, channels), strict=True)
        size = x.shape[2:] if lengths is None else (int(lengths[0]),) if np.ptp(lengths) == 0 else ()
        steps = tuple(filter(None, dataset.description.step_names)) if dataset.description else ()
        names = {"channels": train.channels, "steps": steps or None, "classes": dataset.classes}
        preparation = cls.parse({"kind": dataset.kind, "size": size, "mean": mean, "std": std, **names})
        preparation = preparation.replace(table=dataset.description)
        if dataset.task == "regression":
            target_mean, target_std = _location_and_scale(np.asarray(train.y))
            return preparation.replace(target_mean=target_mean, target_std=target_std)
        return preparation

    def weighted(self, train: Cases | None) -> Self:
        """Make a copy that weighs each class by its inverse frequency in `train`, or with None all alike."""
        if train is None:
            return self.replace(class_weights=())
        counts = np.bincount(class_indices(train.y, self.classes), minlength=len(self.classes))
        return self.replace(class_weights=tuple((counts.mean() / counts.clip(1)).tolist()))

    @property
    def expectation(self) -> Expectation:
        """What makes a later file be read as the training data were."""
        return Expectation(
            kind=self.kind,
            task="classification" if self.classes else "regression",
            keep_case=differ_in_case(self.classes),
            length=self.size[0] if len(self.size) == 1 else None,
            channels=self.channels,
            steps=self.steps,
            image_shape=(len(self.mean), *self.size) if self.kind == "images" else None,
            table=self.table,
        )


def first_release_description(choices: dict[str, Any] | None) -> Description:
    """Convert what release 0.1 stored of a table: the columns that options chose, by name or by number."""
    choices = choices or {}
    chosen: dict[Any, Role] = dict.fromkeys(choices.get("ignore", ()), "ignored")
    chosen |= {choices[option]: role for option, role in _ROLES.items() if option in choices}
    width = choices.get("width")
    roles = {column - 1 if width else place: chosen[column] for place, column in enumerate(chosen)}
    dialect = Dialect(names=() if width else tuple(map(str, chosen)))
    return Description(dialect, roles=roles, chosen=tuple(roles), width=width, first_release=True)


def _location_and_scale(values: Array) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    if not values.size:
        return 0.0, 1.0
    return float(values.mean(dtype=np.float64)), float(values.std(dtype=np.float64)) or 1.0
