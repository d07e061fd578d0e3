"""`quanvo.evaluate` and `quanvo.predict`: a saved model on any backend."""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import Console

from quanvo._backend import Backend, as_backend, warn_if_unused
from quanvo.data import Cases, DataError, Dataset, ReadOptions, Source, load
from quanvo.models.narrow_size import LEAST_SHOTS
from quanvo.training.chance import check_on_simulator
from quanvo.training.fitting.correction import corrected, correction_note
from quanvo.training.fitting.model import TrainedModel
from quanvo.training.fitting.progress import stderr_console
from quanvo.training.planning import largest, seconds_on_the_real_device
from quanvo.training.preparing.held_out import HeldOut, held_out, warn_of_notes
from quanvo.training.preparing.sources import reading_like
from quanvo.training.records.files import RunError
from quanvo.training.records.metrics import EvaluationResult, score_text
from quanvo.training.records.splits import subset, take
from quanvo.training.reporting.report import renew_report
from quanvo.training.results import Run, RunLike, Runs
from quanvo.training.scoring import Scored, backend_for, score_on, scoring_work
from quanvo.training.spending import Approve, Work
from quanvo_circuits.contract.errors import BudgetExceeded

if TYPE_CHECKING:
    import pandas as pd

NO_CIRCUIT = "runs no circuit when it predicts"


def evaluate(
    run: RunLike,
    data: Source | None = None,
    *,
    backend: Backend | str | None = None,
    read: ReadOptions | None = None,
    cases: int | None = None,
    seed: int = 0,
    model: object = None,
    anew: bool = False,
    insist: bool = False,
    approve: Approve | None = None,
) -> EvaluationResult | list[EvaluationResult]:
    """Score a run's model on any backend, save each case's prediction in its folder, and renew its report.

    Args:
        run: A `Run` or its folder. Several seeds give a list of results, and on a QPU each has its own cap.
        data: Anything that `train` takes. The default is the run's own test cases.
        backend: A `Backend` or its name. The default is exact `fast`.
        read: How to read what a file leaves open.
        cases: Score only a subset of this size.
        seed: Decides that subset.
        model: The function that builds the network, if that is your own and `run` is a folder.
        anew: Pay again for an evaluation that is saved. Otherwise the saved one is returned.
        insist: Spend QPU time even if a simulation of the device puts the model at chance.
        approve: Gets the backend and the `Work` before any job is sent, and raises to refuse it.

    Returns:
        The `test_*` keys of `Run.metrics`, `backend`, this evaluation's `usage`, the file that it is `saved`
            in, and whether it was `reused`.

    Examples:
        >>> import quanvo
        >>> run = quanvo.train("ItalyPowerDemand", "runs/power", epochs=2, controls=False)
        >>> quanvo.evaluate(run, backend=quanvo.Backend(shots="auto"), cases=50)["test_cases"]
        50
    """
    backend = as_backend(backend)

    def evaluate_one(run: Run, backend: Backend) -> EvaluationResult:
        trained = run.model
        available, name = cases_to_score(run, trained, data, read)
        chosen = HeldOut(subset(available, cases, seed), name)
        scored = _score(run, trained, chosen, backend, lambda: None if insist else available, anew, approve)
        renew_report(run.folder, trained)
        seconds = seconds_on_the_real_device(Work(backend, partial(_send_corrected, trained, chosen.cases)))
        quoted: EvaluationResult = {} if seconds is None else {"quoted_qpu_seconds": seconds}
        return {
            **quoted,
            **scored.evaluation.test_scores,
            "backend": scored.evaluation.backend,
            "usage": scored.evaluation.usage,
            "saved": str(scored.path) if scored.path else None,
            "reused": scored.reused,
        }

    if not (seeds := Runs.of(run, model)):
        return evaluate_one(Run.load(run, model), backend)
    # On a QPU no seed counts as 0, so that the same call finds its saved work.
    first = (backend.asked_seed or 0) if backend.options.on_qpu else backend.asked_seed
    backends = backends_of_seeds(backend, len(seeds), first, stderr_console(True))
    return list(map(evaluate_one, seeds, backends))


def _send_corrected(model: TrainedModel, cases: Cases, backend: Backend) -> None:
    backend = corrected(backend, model.settings)
    scoring_work(backend, model, cases).send(backend)


def backends_of_seeds(
    backend: Backend, count: int, first_seed: int | None, console: Console
) -> list[Backend]:
    """Give each of `count` runs its own noise and its own cap, and say what those caps add up to."""
    if backend.options.on_qpu and (cap := backend.options.max_qpu_seconds):
        console.print(f"Each of the {count} runs may spend {cap:g} QPU seconds, so {count * cap:g} in all.")
    seeds = (None if first_seed is None else first_seed + number for number in range(count))
    return [backend.for_new_run(backend.options.replace(seed=seed)) for seed in seeds]


def predict(
    run: RunLike,
    data: Source | Any,
    *,
    backend: Backend | str | None = None,
    read: ReadOptions | None = None,
    model: object = None,
    anew: bool = False,
    insist: bool = False,
    approve: Approve | None = None,
) -> "pd.DataFrame":
    """Predict each case of `data`, which needs no labels and may be a bare array.

    The arguments are those of `evaluate`. Of a TRAIN and TEST pair, it predicts the TEST part. What a QPU
    predicts is saved in the run's folder too.

    Returns:
        A pandas table with a row for each case: `id`, `prediction`, and `p(name)` for each class. A window
            of a recording also has its `start` and `end`.

    Examples:
        >>> import numpy as np, quanvo
        >>> run = quanvo.train("ItalyPowerDemand", "runs/power", epochs=2, controls=False)
        >>> list(quanvo.predict(run, np.ones((3, 1, 24))).columns)
        ['id', 'prediction', 'p(1)', 'p(2)']
    """
    import pandas as pd

    run = Run.load(run, model)
    trained = run.model
    if not isinstance(data, Dataset):
        source: Source = data if isinstance(data, str | Path | tuple) else (data, None)
        data = load(source, reading_like(run.folder, trained, source, read), labelled=False)
        warn_of_notes(data, stacklevel=3)
    cases = data.test or data.train
    unlabelled = HeldOut(dataclasses.replace(cases, y=None), data.name)
    judged_on = (lambda: None) if insist else partial(_any_labelled, run, trained, cases)
    outputs = _score(run, trained, unlabelled, as_backend(backend), judged_on, anew, approve).outputs
    columns = {"id": range(1, len(cases) + 1) if cases.ids is None else cases.ids}
    if cases.times is not None:
        columns["start"], columns["end"] = cases.times.T
    columns["prediction"] = trained.decode(outputs)
    probabilities = outputs.double().softmax(1).T.numpy()
    return pd.DataFrame(
        columns | {f"p({name})": p for name, p in zip(trained.classes, probabilities, strict=False)}
    )


def cases_to_score(run: Run, model: TrainedModel, data: Source | None, read: ReadOptions | None) -> HeldOut:
    return (
        HeldOut(run.test_cases)
        if data is None and run.test_cases
        else held_out(run.folder, model, data, read)
    )


def evaluation_work(
    run: RunLike,
    backend: Backend,
    data: Source | None = None,
    read: ReadOptions | None = None,
    cases: int | None = None,
    seed: int = 0,
    model: object = None,
) -> Work:
    """Describe the jobs that `evaluate` would send to `backend`, for all the seeds of `run` together."""
    sends = []
    for one in Runs.of(run, model) or [Run.load(run, model)]:
        trained = one.model
        chosen = subset(cases_to_score(one, trained, data, read).cases, cases, seed)
        sends.append(partial(_send_corrected, trained, chosen))
    shown = corrected(backend, trained.settings)
    return Work(shown, lambda counter: [send(counter) for send in sends], runs=len(sends))


def _any_labelled(run: Run, model: TrainedModel, cases: Cases) -> Cases | None:
    """Find cases to judge the model on: the run's own test cases, or else `cases` if they have its labels."""
    with contextlib.suppress(RunError, DataError):
        return cases_to_score(run, model, None, None).cases
    with contextlib.suppress(DataError):
        return cases if model.truth(cases) else None
    return None


def _score(
    run: Run,
    model: TrainedModel,
    chosen: HeldOut,
    backend: Backend,
    judged_on: Callable[[], Cases | None],
    anew: bool,
    approve: Approve | None,
) -> Scored:
    """Do `score_on` for a user: with warnings, and on a QPU with the quote, the guards and the question."""
    console, size = stderr_console(True), model.preparation.size
    model.check_fits(chosen.cases)
    if len(size) == 1 and (others := np.count_nonzero(chosen.cases.lengths != size[0])):
        warnings.warn(
            f"The model was trained on {size[0]} steps, and {others} series have another length.",
            stacklevel=3,
        )
    warn_if_unused(backend, model.predicts_with_circuits, NO_CIRCUIT)
    asked, backend = backend, backend_for(model, backend, run.folder, chosen.cases)
    for line in correction_note(asked, backend):
        console.print(line)

    def check_then_approve(backend: Backend, work: Work) -> None:
        if backend.options.on_qpu and work.quote.total.provider_jobs and (labelled := judged_on()):
            scores = check_on_simulator(backend, model, labelled, work.quote.device)
            console.print(f"On the simulated device: {score_text(scores)} on {scores['test_cases']} cases.")
        if approve:
            approve(backend, work)

    def authorize(work: Work) -> None:
        try:
            work.authorize(check_then_approve, console)
        except BudgetExceeded as error:
            raise BudgetExceeded(f"{error}{_fewer_cases(work.backend, model, chosen.cases)}") from None

    scored = score_on(
        backend, run.folder, model, chosen.cases, data=chosen.data, anew=anew, authorize=authorize
    )
    if scored.reused:
        day = scored.evaluation.created[:10]
        console.print(f"This was paid for on {day}, so nothing is spent now. --anew (anew=True) pays again.")
    return scored


def _fewer_cases(backend: Backend, model: TrainedModel, cases: Cases) -> str:
    """Offer the most cases that the cap, the key and IBM's instance all allow, if there are any."""

    def fits(backend: Backend, count: int) -> bool:
        return scoring_work(backend, model, take(cases, np.arange(count))).fits_budget()

    fewer_shots = [backend.with_options(most_shots=LEAST_SHOTS)] if backend.options.shots == "auto" else []
    for one in backend, *fewer_shots:
        if count := largest(1, len(cases) - 1, partial(fits, one)):
            return f" Or take {count:,} cases, which fit{'' if cases.y is None else f': --cases {count}'}."
    return ""
