"""The guard against paying for a model that a simulation of the device already puts at chance."""

import contextlib
from typing import Any

import numpy as np

from quanvo._backend import Backend
from quanvo.data import Cases
from quanvo.nn import set_backend
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.records.files import RunError
from quanvo.training.records.metrics import Scores
from quanvo.training.records.splits import subset
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.running.quoting import stored_device

_MOST_CASES = 100
_SIMULATED_OPTIONS = {
    "shots",
    "most_shots",
    "plan",
    "mitigation",
    "probes",
    "packing",
    "spacing",
    "qubits",
    "allow_low_fidelity",
}


class AtChance(RunError):
    """On the simulated device the model does no better than guessing, so no QPU time was spent on it."""


def simulated_twin(qpu: Backend, device: str | None = None) -> Backend:
    """Make a free backend that simulates `qpu` with its shots, placement and mitigation.

    It runs in this process at the calibration that Qiskit ships. For a device that Qiskit does not know, it
    runs in the service at today's. `device` names the one that `ibm:least_busy` stands for.
    """
    options, device = qpu.options, device or str(qpu.options.device)
    shared: dict[str, Any] = options.model_dump(include=_SIMULATED_OPTIONS, exclude_none=True) | {
        "seed": qpu.asked_seed or 0
    }
    if options.resilience_level:
        shared["mitigation"] = "readout"  # the nearest to what IBM does
    with contextlib.suppress(InvalidRequest):
        return Backend(f"fast:{stored_device(device).name}", **shared)
    return qpu.for_new_run(Backend(f"fast:{device}", **shared).options)


def refuse_chance(scores: Scores, simulated: str) -> None:
    """Raise `AtChance` unless `scores`, from the backend named `simulated`, are better than guessing."""
    if beats_chance(scores):
        return
    score = f"{scores['test_accuracy']:.0%}" if "test_accuracy" in scores else f"R² {scores['test_r2']:.2f}"
    raise AtChance(
        f"on {simulated}, a simulation of this QPU, the model scores {score} on {scores['test_cases']} "
        "cases, which is no better than guessing. Nothing was spent. Train it longer, or try more shots or "
        "--mitigation response if it lacks that; --insist (insist=True) runs it all the same."
    )


def check_on_simulator(qpu: Backend, model: TrainedModel, cases: Cases, device: str | None = None) -> Scores:
    """Score `model` on up to 100 labelled `cases` on `simulated_twin(qpu)`, and refuse it at chance."""
    twin = simulated_twin(qpu, device)
    set_backend(model.network, twin)
    scores = model.score(subset(cases, _MOST_CASES, seed=0))
    refuse_chance(scores, twin.options.name)
    return scores


def beats_chance(scores: Scores) -> bool:
    """Whether a model is clearly better than a constant. Cases of one class or target cannot tell, and pass.

    Accuracy must beat the commonest class, or balanced accuracy a guess, by two standard errors of that
    guess. Few cases need only half the way to a perfect score. Regression needs an R² above 0.
    """
    if not (confusion := scores.get("test_confusion")):
        return (r2 := scores["test_r2"]) is None or r2 > 0
    counts = np.array([total for total in np.sum(confusion, axis=1) if total])
    commonest, even = counts.max() / counts.sum(), 1 / len(counts)

    def beats(score: float, guess: float, cases: float) -> bool:
        return score >= guess + min(2 * (guess * (1 - guess) / cases) ** 0.5, (1 - guess) / 2)

    return (
        len(counts) == 1
        or beats(scores["test_accuracy"], commonest, counts.sum())
        or beats(scores["test_balanced_accuracy"], even, len(counts) ** 2 / (1 / counts).sum())
    )
