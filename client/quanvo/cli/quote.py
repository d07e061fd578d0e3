"""quanvo quote, and the question that comes before any command spends QPU time."""

import dataclasses
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic_core import to_jsonable_python

from quanvo.cli.options import (
    BACKEND,
    READ,
    SETTINGS,
    backend_arguments,
    with_options,
    without_commas,
)
from quanvo.data import ReadOptions
from quanvo.training.records.settings import Settings
from quanvo_circuits.contract.errors import InvalidRequest, QuanvoError

if TYPE_CHECKING:
    from quanvo import Backend
    from quanvo.training.spending import Approve, Work

_USUAL_QPU = {"backend": "ibm:ibm_fez"}
_USUAL_SHOTS = 1000  # for a job, and for a run whose model knows no shots


def _has_terminal() -> bool:
    return sys.stdin.isatty()


def asking(yes: bool, runs: int = 1) -> "Approve":
    """Make an `approve` function that asks before QPU time is spent, unless `yes` has answered."""

    def approve(backend: "Backend", work: "Work") -> None:
        nonlocal yes
        if yes or not backend.options.on_qpu:
            return
        # `prepaid` counts caps and charges, not estimates, so subtracting it could understate the spend.
        total, less = work.quote.total, ", less the jobs already sent" if work.prepaid_seconds else ""
        cost = f"{total.usage.qpu_seconds:,.1f} QPU seconds (${total.dollars:,.2f})"
        question = f"Spend about {cost}{less}, and at most {work.unspent_seconds:g}?"
        if runs > 1 and (cap := backend.options.max_qpu_seconds):
            question = (
                f"Spend about {cost}{less} on this seed, and go on with the others unasked, "
                f"for at most {runs} × {cap:g} = {runs * cap:g} QPU seconds in all?"
            )
        if not (_has_terminal() and typer.confirm(question, err=True)):
            raise QuanvoError(
                "the quote was not accepted, and nothing was sent. --yes accepts it without a terminal."
            )
        yes = runs > 1

    return approve


@with_options(backend_options=BACKEND, settings=SETTINGS, read=READ)
def quote(
    source: Annotated[
        str, typer.Argument(help="Data to train on, a run's folder to evaluate, or a job's .json body")
    ],
    data: Annotated[
        str | None, typer.Argument(help="What to evaluate a run on; its test cases by default")
    ] = None,
    test: Annotated[Path | None, typer.Option(help="A file of test cases")] = None,
    init: Annotated[Path | None, typer.Option(help="Fine-tune the model of this run")] = None,
    cases: Annotated[int | None, typer.Option(min=1, help="Evaluate on a subset of this size")] = None,
    seeds: Annotated[int | None, typer.Option(min=1, help="Train with this many seeds")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Have IBM check and price the jobs, if its plan offers that")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON")] = False,
    *,
    backend_options: dict[str, Any],
    settings: dict[str, Any],
    read: dict[str, Any],
) -> None:
    """Count what training, an evaluation or one job would cost, by layer. Nothing runs.

    It takes those options of train and evaluate that decide the cost. Without --backend it quotes
    ibm:ibm_fez at the model's own shots, and without --url it needs no service and no account.
    """
    from quanvo import Backend
    from quanvo.training.evaluation import evaluation_work
    from quanvo.training.fitting.model import TrainedModel
    from quanvo.training.fitting.optimizing import quantum_layers
    from quanvo.training.planning import planned
    from quanvo.training.preparing.study import Study, asked_for, prepare_run
    from quanvo.training.records.folder import seed_folders, start_of
    from quanvo.training.spending import Work

    job = _job_in(Path(source)) if source.lower().endswith(".json") else {}
    given = backend_options if "backend" in backend_options else _USUAL_QPU | backend_options
    arguments = backend_arguments(given)
    if own := job.pop("backend", None):
        arguments = own | {name: arguments[name] for name in arguments if _flag(name) in backend_options}
    backend, reading = Backend(**arguments), ReadOptions(**read)
    if job:
        backend = backend.with_options(shots=_USUAL_SHOTS) if backend.options.shots == "auto" else backend
        work = Work(backend, lambda counter: counter.run(**job))
    elif Path(source, "model.safetensors").exists() or seed_folders(Path(source)):
        _refuse_unused(
            "a run's evaluation",
            test=test,
            init=init,
            seeds=seeds,
            **(settings | {"seed": None, "model": None}),
        )
        first = (seed_folders(Path(source)) or [Path(source)])[0]
        layers = quantum_layers(TrainedModel.load(first, settings.get("model")).network).values()
        if not backend_options.keys() & {"backend", "shots"} and not all(layer.shots for layer in layers):
            backend = backend.with_options(shots=_USUAL_SHOTS)
        work = evaluation_work(
            source, backend, data, reading, cases, settings.get("seed", 0), settings.get("model")
        )
    else:
        _refuse_unused("training", data=data, cases=cases)
        asked, build = asked_for(without_commas(settings))
        each = (asked | Settings(seed=asked.seed + number) for number in range(seeds or 1))
        studies = [
            prepare_run(
                source, one, backend, test=test, read=reading, init=start_of(init, one.seed), build=build
            )
            for one in each
        ]
        studies = list(map(planned, studies))
        work = Work(
            studies[0].device_backend,
            lambda counter: list(map(Study.dry_run, studies, [counter] * len(studies))),
            runs=len(studies),
        )
    work.asks_ibm = dry_run
    document = json.dumps(dataclasses.asdict(work.quote), default=to_jsonable_python, indent=2)
    typer.echo(document if as_json else work)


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
