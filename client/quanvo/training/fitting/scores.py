"""A model's scores, from its outputs and the truth."""

import numpy as np
from sklearn import metrics

from quanvo.training.records.metrics import Scores
from quanvo_circuits.contract.arrays import Array


def classification_scores(truth: Array, outputs: Array) -> Scores:
    """Score `outputs` (cases, classes) against `truth`, which holds each case's class number."""
    classes, chosen = np.arange(outputs.shape[1]), outputs.argmax(1)
    accuracy = metrics.accuracy_score(truth, chosen)
    scores: Scores = {
        "test_accuracy": accuracy,
        "test_accuracy_std_error": (accuracy * (1 - accuracy) / len(truth)) ** 0.5,
        "test_balanced_accuracy": metrics.recall_score(
            truth, chosen, labels=np.unique(truth), average="macro"
        ),
    }
    if len(classes) > 5:
        scores["test_top5_accuracy"] = metrics.top_k_accuracy_score(truth, outputs, k=5, labels=classes)
    return scores | {"test_confusion": metrics.confusion_matrix(truth, chosen, labels=classes).tolist()}


def regression_scores(truth: Array, predicted: Array) -> Scores:
    return {
        "test_rmse": metrics.root_mean_squared_error(truth, predicted),
        "test_mae": metrics.mean_absolute_error(truth, predicted),
        "test_r2": metrics.r2_score(truth, predicted) if np.ptp(truth) else None,
    }
