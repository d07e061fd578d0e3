"""What a model takes from its data before training: normalisation, names and class weights."""

import dataclasses
from typing import Literal, Self

import numpy as np

from quanvo.data import Cases, Dataset, ReadOptions, class_indices
from quanvo_circuits.contract.arrays import Array
from quanvo_circuits.contract.values import Value


class Preparation(Value):
    """What was learnt from the training cases before training."""

    kind: Literal["series", "images"]
    size: tuple[int, ...]  # the length, or height and width; empty for series of unequal length
    mean: tuple[float, ...]  # for each channel
    std: tuple[float, ...]
    channels: tuple[str, ...] | None = None  # their names, if the file had any
    steps: tuple[str, ...] | None = None  # likewise, unless they are numbered
    classes: tuple[str, ...] = ()  # empty for regression
    class_weights: tuple[float, ...] = ()
    target_mean: float = 0
    target_std: float = 1

    @classmethod
    def fit(cls, dataset: Dataset, train: Cases, normalised_on: Cases) -> Self:
        x, lengths = normalised_on.x, normalised_on.lengths
        valid = ... if lengths is None else np.arange(x.shape[-1]) < lengths[:, None]
        mean, std = zip(*(_location_and_scale(x[:, c][valid]) for c in range(x.shape[1])), strict=True)
        size = x.shape[2:] if lengths is None else (int(lengths[0]),) if np.ptp(lengths) == 0 else ()
        names = {"channels": train.channels, "steps": train.steps, "classes": dataset.classes}
        preparation = cls.parse({"kind": dataset.kind, "size": size, "mean": mean, "std": std, **names})
        if dataset.task == "regression":
            target_mean, target_std = _location_and_scale(np.asarray(train.y))
            return preparation.replace(target_mean=target_mean, target_std=target_std)
        return preparation

    def weighted(self, train: Cases | None) -> Self:
        """A copy that weighs each class by its inverse frequency in `train`, or with None all alike."""
        if train is None:
            return self.replace(class_weights=())
        counts = np.bincount(class_indices(train.y, self.classes), minlength=len(self.classes))
        return self.replace(class_weights=tuple((counts.mean() / counts.clip(1)).tolist()))

    def reading(self, read: ReadOptions | None) -> ReadOptions:
        """`read`, with what makes a new file be read as the training data were."""
        return dataclasses.replace(
            read or ReadOptions(),
            task="classification" if self.classes else "regression",
            kind=self.kind,
            channels=self.channels,
            steps=self.steps,
            length=self.size[0] if len(self.size) == 1 else None,
            image_shape=(len(self.mean), *self.size) if self.kind == "images" else None,
        )


def _location_and_scale(values: Array) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    if not values.size:
        return 0.0, 1.0
    return float(values.mean(dtype=np.float64)), float(values.std(dtype=np.float64)) or 1.0
