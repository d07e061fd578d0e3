"""A model's scores, from its outputs and the truth."""

from typing import Any

import numpy as np
from scipy import stats
from sklearn import metrics

from quanvo_circuits.contract.arrays import Array


def classification_scores(truth: Array, outputs: Array) -> dict[str, Any]:
    """`truth` holds class numbers, and `outputs` has a column for each class."""
    classes, chosen = np.arange(outputs.shape[1]), outputs.argmax(1)
    accuracy = metrics.accuracy_score(truth, chosen)
    scores = {
        "accuracy": accuracy,
        "accuracy_std_error": (accuracy * (1 - accuracy) / len(truth)) ** 0.5,
        "balanced_accuracy": metrics.recall_score(truth, chosen, labels=np.unique(truth), average="macro"),
    }
    if len(classes) > 5:
        scores["top5_accuracy"] = metrics.top_k_accuracy_score(truth, outputs, k=5, labels=classes)
    return scores | {"confusion": metrics.confusion_matrix(truth, chosen, labels=classes).tolist()}


def accuracy_interval(confusion: list[list[int]]) -> tuple[float, float]:
    """Wilson's 95% interval. A standard error is 0 at 100%, however few the cases."""
    return stats.binomtest(np.trace(confusion), np.sum(confusion)).proportion_ci(method="wilson")


def regression_scores(truth: Array, predicted: Array) -> dict[str, Any]:
    return {
        "rmse": metrics.root_mean_squared_error(truth, predicted),
        "mae": metrics.mean_absolute_error(truth, predicted),
        "r2": metrics.r2_score(truth, predicted) if np.ptp(truth) else None,
    }
