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
    seed: NotRequired[int]  # only a callback gets it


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
    measured_history: list[Epoch]  # of the last layer's training on its measurement
    quoted_qpu_seconds: float  # on a simulated device, what the real one would charge


class EvaluationResult(Metrics, total=False):
    """What `evaluate` returns: the scores, `backend`, `usage` and these."""

    saved: str | None  # the file with each case's prediction
    reused: bool  # whether an earlier call paid for it


class SweepPoint(TypedDict):
    varied: str  # "shots", or a noise channel
    value: float
    mean: float
    values: list[float]  # one for each repeat


class Sweep(TypedDict):
    """sweep.json."""

    metric: str
    cases: int
    data: str | None  # None for the run's own test cases
    backend: str
    options: dict[str, Any]
    exact: float | None  # without any noise; None where a file of release 0.1 does not say
    baseline: float  # on the sweep's backend, without shots
    points: list[SweepPoint]


def score_text(scores: Scores) -> str:
    """Put the main score in words, such as "accuracy 95.0%"."""
    if "test_rmse" in scores:
        return f"RMSE {scores['test_rmse']:.4g}"
    top5 = f" (top-5 {scores['test_top5_accuracy']:.1%})" if "test_top5_accuracy" in scores else ""
    return f"accuracy {scores['test_accuracy']:.1%}{top5}"


def reference_scores(sweep: Sweep) -> dict[str, float]:
    """Name the scores that a sweep's points are judged by. Only a noiseless one is called exact."""
    exact = {} if sweep["exact"] is None else {"exact": sweep["exact"]}
    noisy = not exact or ":" in sweep["backend"] or any(map(sweep["options"].get, ("noise", "target")))
    return exact | ({f"{sweep['backend']} without shots": sweep["baseline"]} if noisy else {})
