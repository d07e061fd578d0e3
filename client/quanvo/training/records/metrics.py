"""A run's figures: plain dictionaries, as in metrics.json, whose keys the type checker knows."""

from typing import Any, NotRequired, TypedDict


class Scores(TypedDict, total=False):
    """How well a model does on some cases. Accuracies are for classes, and the errors for regression."""

    test_cases: int
    test_loss: float
    test_accuracy: float
    test_accuracy_std_error: float
    test_balanced_accuracy: float
    test_top5_accuracy: float
    test_confusion: list[list[int]] | None
    test_rmse: float
    test_mae: float
    test_r2: float | None


class Epoch(TypedDict):
    epoch: int
    learning_rate: float
    train_loss: float
    train_accuracy: NotRequired[float]
    validation_loss: NotRequired[float]
    validation_accuracy: NotRequired[float]
    validation_rmse: NotRequired[float]


class Metrics(Scores, total=False):
    """metrics.json. A control has no `controls` of its own, and the constant one only a score."""

    parameters: int
    kept_epoch: int
    seconds: float
    usage: dict[str, float]  # the fields of `Backend.usage`
    backend: dict[str, Any]  # the fields of `BackendOptions`
    controls: dict[str, "Metrics"]
    classes: list[str]
    history: list[Epoch]
