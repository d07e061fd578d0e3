"""quanvo quote, and the question that comes before any command spends QPU time."""

import dataclasses
import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from quanvo.cli.options import (
    BACKEND,
    READ,
    SETTINGS,
    backend_arguments,
    for_training,
    read_options,
    with_options,
)
from quanvo_circuits.contract.errors import BudgetExceeded, InvalidRequest, QuanvoError

if TYPE_CHECKING:
    from quanvo import Backend
    from quanvo.quoting import RunQuote

_USUAL_QPU = {"backend": "ibm:ibm_fez", "shots": 1000}


def _shown(found: "RunQuote", backend: "Backend") -> str:
    name, device = backend.options.name, found.device
    heading = f"Quote for {name}"
    if backend.options.provider != "ibm":
        heading += ", a simulator, which spends nothing"
    elif device and device != backend.options.device:
        heading += f", at the calibration of {device}"
    lines = [heading, str(found)]
    if backend.options.mode == "session":
        lines.append(
            f"A session bills wall time, so this may take up to {_needed(found, backend):,} QPU seconds."
        )
    if prepaid := _prepaid(found, backend):
        lines.append(
            f"Before it was interrupted, the run paid or reserved {prepaid:,.1f} QPU seconds for part of it."
        )
    if found.budget_left is not None:
        lines.append(f"The key has {found.budget_left:,.1f} QPU seconds left.")
    return "\n".join(lines)


def _needed(found: "RunQuote", backend: "Backend") -> float:
    """The lowest cap that lets the work finish. IBM takes caps in whole seconds, also for the last job."""
    from quanvo_circuits.contract.quotes import most_seconds

    seconds, jobs = found.total.usage.qpu_seconds, found.total.provider_jobs
    return most_seconds(seconds, jobs) + jobs if backend.options.mode == "session" else seconds + 1


def _prepaid(found: "RunQuote", backend: "Backend") -> float:
    """What a resumed run sent after it last saved its state. The service returns those jobs for nothing."""
    return max(0, round(found.run_seconds - found.run_lost_seconds - backend.usage.qpu_seconds, 3))


def _has_terminal() -> bool:
    return sys.stdin.isatty()


def approve_spend(backend: "Backend", rehearse: Callable[["Backend"], object], yes: bool) -> None:
    """Show what the work would cost on a QPU, and raise unless the user accepts that."""
    from quanvo.quoting import quote_work

    found, cap = quote_work(rehearse, backend), backend.options.max_qpu_seconds
    typer.echo(_shown(found, backend), err=True)
    if backend.url is None:
        raise InvalidRequest("--url", "a QPU is reached only through a service", "Start `quanvo serve`.")
    needed, prepaid = _needed(found, backend), _prepaid(found, backend)
    if cap is None:
        raise InvalidRequest(
            "--max-qpu-seconds", "a QPU refuses work without a cap", f"Give {math.ceil(needed)} or more."
        )
    # A resumed run has used some of its cap. The service's figure includes what IBM reported late.
    unspent = cap - (found.run_seconds or backend.usage.qpu_seconds)
    for limit, left in (("--max-qpu-seconds", unspent), ("the key's budget", found.budget_left)):
        if left is not None and round(left + prepaid - needed, 2) < 0:
            raise BudgetExceeded(
                f"the work needs {needed - prepaid:.1f} QPU seconds, and would stop half done, since {limit} "
                f"leaves {left:.1f}. Nothing was sent. Raise it by {math.ceil(needed - left)}."
            )
    # `prepaid` counts caps and charges, not estimates, so subtracting it could understate the spend.
    cost = f"{found.total.usage.qpu_seconds:,.1f} QPU seconds (${found.total.dollars:,.2f})"
    question = (
        f"Spend about {cost}{', less the jobs already sent' if prepaid else ''}, and at most {unspent:g}?"
    )
    if not yes and not (_has_terminal() and typer.confirm(question, err=True)):
        raise QuanvoError(
            "the quote was not accepted, and nothing was sent. --yes accepts it without a terminal."
        )


@with_options(backend_options=BACKEND, settings=SETTINGS, read=READ)
def quote(
    target: Annotated[
        str, typer.Argument(help="Data to train on, a run's folder to evaluate, or a job's .json body")
    ],
    data: Annotated[
        str | None, typer.Argument(help="What to evaluate a run on; its test cases by default")
    ] = None,
    test: Annotated[Path | None, typer.Option(help="A file of test cases")] = None,
    init: Annotated[Path | None, typer.Option(help="Fine-tune the model of this run")] = None,
    cases: Annotated[int | None, typer.Option(min=1, help="Evaluate on a subset of this size")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON")] = False,
    *,
    backend_options: dict[str, Any],
    settings: dict[str, Any],
    read: dict[str, Any],
) -> None:
    """Count what training, an evaluation or one job would cost, by layer. Nothing runs.

    It takes those options of train and evaluate that decide the cost. Without --backend it quotes
    ibm:ibm_fez at 1,000 shots, and without --url it needs no service and no account.
    """
    from quanvo import Backend
    from quanvo.quoting import quote_work

    job = _job_in(Path(target)) if target.lower().endswith(".json") else {}
    given = backend_options if "backend" in backend_options else _USUAL_QPU | backend_options
    arguments = backend_arguments(given)
    if own := job.pop("backend", None):
        arguments = own | {name: arguments[name] for name in arguments if _flag(name) in backend_options}
    backend, reading = Backend(**arguments), read_options(read)
    if job:
        found = quote_work(lambda counter: counter.run(**job), backend)
    elif Path(target, "model.safetensors").exists():
        from quanvo.training.evaluation import rehearsal_of_evaluation

        _refuse_unused("a run's evaluation", test=test, init=init, **(settings | {"seed": None}))
        found = quote_work(
            rehearsal_of_evaluation(target, data, reading, cases, settings.get("seed", 0)), backend
        )
    else:
        from quanvo.training.fitting.model import TrainedModel
        from quanvo.training.preparing.study import LoadedData, Study, reading_like
        from quanvo.training.run import rehearsal

        _refuse_unused("training", data=data, cases=cases)
        backend = Backend(**for_training(arguments))
        reading = reading_like(init, TrainedModel.load(init), target, reading) if init else reading
        study = Study.prepare(LoadedData.of(target, reading, test), settings, backend.options, init)
        found = quote_work(rehearsal(study), backend)
    document = json.dumps(dataclasses.asdict(found), default=dict, indent=2)
    typer.echo(document if as_json else _shown(found, backend))


def _flag(argument: str) -> str:
    return "backend" if argument == "name" else argument


def _refuse_unused(work: str, **given: object) -> None:
    for name, value in given.items():
        if value is not None:
            raise InvalidRequest(name, f"this has no meaning in a quote for {work}", "Remove it.")


def _job_in(path: Path) -> dict[str, Any]:
    from quanvo_circuits.request import Request

    try:
        body = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise QuanvoError(f"cannot read a job from {path}: {error}") from None
    Request.parse(body)
    return body


COMMANDS: list[tuple[Any, dict[str, Any]]] = [(quote, {})]
