"""`quanvo.sweep`: a saved model's score against shots and against noise."""

import statistics
from collections.abc import Sequence
from typing import Any

from rich.progress import track

from quanvo._backend import Backend
from quanvo.data import ReadOptions, Source
from quanvo.nn import set_backend
from quanvo.training.evaluation import NO_CIRCUIT, cases_to_score
from quanvo.training.fitting.correction import corrected, correction_note
from quanvo.training.fitting.progress import stderr_console
from quanvo.training.records.evaluations import writing_results
from quanvo.training.records.files import write_atomically, write_json
from quanvo.training.records.metrics import Sweep, SweepPoint
from quanvo.training.records.splits import subset
from quanvo.training.reporting.report import renew_report
from quanvo.training.results import Run, RunLike
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.gates.seeds import derive_seed


def sweep(
    run: RunLike,
    data: Source | None = None,
    *,
    shots: Sequence[int] = (),
    strengths: Sequence[float] = (),
    channels: Sequence[str] = ("depolarizing",),
    at: str = "end",
    repeats: int = 3,
    backend: dict[str, Any] | None = None,
    read: ReadOptions | None = None,
    cases: int | None = None,
    seed: int = 0,
    progress: bool = True,
    model: object = None,
) -> Sweep:
    """Score a run's model at several shot counts and noise strengths, on a simulator.

    The result is also written to the run's sweep.json, and plotted in its sweep.png.

    Args:
        run: A `Run` or its folder.
        data: Anything that `train` takes. The default is the run's own test cases.
        shots: The shot counts to try.
        strengths: The noise strengths to try, for each of the `channels`.
        channels: The noise channels.
        at: Where they act: "end" or "gates".
        repeats: How often each sampled point is scored.
        backend: The arguments of the `Backend` that every point starts from.
        read: How to read what a file leaves open.
        cases: Score only a subset of this size.
        seed: Decides that subset and the noise.
        progress: Print progress to standard error.
        model: The function that builds the network, if that is your own and `run` is a folder.

    Returns:
        The `points`, the `exact` score without noise, and the `baseline` score of `backend` without shots.

    Examples:
        >>> import quanvo
        >>> run = quanvo.train("ItalyPowerDemand", "runs/power", epochs=2, controls=False)
        >>> [point["value"] for point in quanvo.sweep(run, shots=[10, 100], cases=50)["points"]]
        [10, 100]
    """
    from quanvo.training.reporting.plots import rendered, sweep_figure

    run, base = Run.load(run, model), backend or {}
    folder, trained = run.folder, run.model
    if base.get("name", "").startswith("ibm"):
        raise InvalidRequest(
            "backend", "a sweep runs on simulators only", "Evaluate on a QPU point by point."
        )
    if repeats < 1 or not channels or not (shots or strengths):
        raise InvalidRequest("sweep", "expected some shots or strengths, a channel, and at least one repeat")
    if not trained.predicts_with_circuits:
        raise InvalidRequest("sweep", f"the model {NO_CIRCUIT}, so every point would be the same")
    start = corrected(Backend(**base), trained.settings)
    options = start.options
    for line in correction_note(Backend(**base), start):
        stderr_console(progress).print(line)
    changes: list[tuple[str, float, dict[str, Any]]] = [
        ("shots", count, {"shots": count}) for count in sorted(shots)
    ]
    changes += [
        (channel, p, {"noise": [*options.noise, {"channel": channel, "p": p, "at": at}]})
        for channel in channels
        for p in sorted(strengths)
    ]
    for _, _, change in changes:
        Backend(**base | change)  # a bad point fails before any has run
    available, name = cases_to_score(run, trained, data, read)
    chosen = subset(available, cases, seed)

    def score(backend: Backend) -> float:
        set_backend(trained.network, corrected(backend, trained.settings))
        scores = trained.score(chosen)
        return scores["test_accuracy"] if trained.classes else scores["test_rmse"]

    def measure(varied: str, value: float, change: dict[str, Any]) -> SweepPoint:
        arguments: dict[str, Any] = base | change
        arguments.pop("seed", None)
        seeds = (derive_seed(seed, repr(change), n) for n in range(repeats if arguments.get("shots") else 1))
        values = [score(Backend(**arguments, seed=one)) for one in seeds]
        return {"varied": varied, "value": value, "mean": statistics.fmean(values), "values": values}

    steps = track(changes, "Sweeping", console=stderr_console(progress), transient=True, disable=not progress)
    result: Sweep = {
        "metric": "accuracy" if trained.classes else "rmse",
        "cases": len(chosen),
        "data": name,
        "backend": options.name,
        "options": options.model_dump(mode="json", exclude={"seed"}),
        "exact": score(Backend()),
        "baseline": measure("", 0, {"shots": None})["mean"],
        "points": [measure(*step) for step in steps],
    }
    with writing_results(folder):
        write_json(folder / "sweep.json", result)
        write_atomically(folder / "sweep.png", rendered(sweep_figure(result), "png"))
    renew_report(folder, trained)
    return result
