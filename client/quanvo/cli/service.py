"""The commands that run a service, and those that look at one."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from quanvo.remote import Service

Url = Annotated[str, typer.Option(envvar="QUANVO_URL", help="The service. Its key is QUANVO_API_KEY.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Limit = Annotated[int, typer.Option(help="The most rows to list.")]
_DEFAULT_URL = "http://127.0.0.1:8000"


def _handing_over(
    name: str, about: str, module: str, *arguments: str
) -> tuple[Callable[..., None], dict[str, Any]]:
    def command(context: typer.Context) -> None:
        os.execv(sys.executable, [sys.executable, "-P", "-m", module, *arguments, *context.args])

    everything = {"allow_extra_args": True, "ignore_unknown_options": True}
    return command, {"name": name, "help": about, "add_help_option": False, "context_settings": everything}


def backends(url: Url = _DEFAULT_URL, as_json: AsJson = False) -> None:
    """List a service's backends."""
    found = _service(url).backends()
    rows = ((one.name, one.kind, one.qubits, one.queue_length, one.description) for one in found)
    _print_json(found) if as_json else _print_table(("name", "kind", "qubits", "queue", ""), rows)


def jobs(
    job_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Only this job.")] = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel the job ID.")] = False,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the job ID and its result.")] = False,
    status: Annotated[
        Literal["queued", "running", "done", "failed", "cancelled"] | None,
        typer.Option(help="Only jobs with this status."),
    ] = None,
    limit: Limit = 20,
    url: Url = _DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """List your newest jobs, or show, cancel or delete one."""
    if job_id is None and (cancel or delete):
        raise typer.BadParameter("--cancel and --delete need a job's ID")
    service = _service(url)
    if job_id is None:
        found = service.jobs(status, limit)
    else:
        found = [service.cancel(job_id) if cancel else service.job(job_id)]
        if delete:
            service.delete(job_id)
    if as_json:
        _print_json(found[0] if job_id else found)
        return
    rows = (
        (
            job.id,
            job.status if job.has_ended else f"{job.status} {job.parts_done}/{job.parts}",
            job.backend,
            job.patches,
            f"{job.usage.qpu_seconds:.1f}" if job.on_hardware else None,
            f"{job.created.astimezone():%m-%d %H:%M}",
        )
        for job in found
    )
    _print_table(("id", "status", "backend", "patches", "QPU s", "created"), rows)
    for job in found:
        if job.status == "failed" and job.error:
            typer.echo(f"{job.id}: {job.error.detail}")


def runs(
    run_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Only this run.")] = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel the run ID with all its jobs.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Let the cancelled run ID take jobs again.")
    ] = False,
    owner: Annotated[str | None, typer.Option(help="Whose run to cancel or resume, for an admin.")] = None,
    limit: Limit = 20,
    url: Url = _DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """List your runs with their progress and cost, or cancel one."""
    if cancel and resume:
        raise typer.BadParameter("give --cancel or --resume, not both")
    if run_id is None and (cancel or resume):
        raise typer.BadParameter("--cancel and --resume need a run's ID")
    service = _service(url)
    if run_id and (cancel or resume):
        found = [(service.cancel_run if cancel else service.resume_run)(run_id, owner)]
    else:
        found = service.runs(limit, search=run_id)
    rows = (
        (
            run.id,
            run.name and "".join(filter(str.isprintable, run.name)),  # another user's text, on a terminal
            run.owner,
            run.status,
            f"{run.step}/{run.steps}" if run.steps else None,
            run.backend,
            run.jobs,
            None if run.max_qpu_seconds is None else f"{run.qpu_spent:.1f} of {run.max_qpu_seconds:g}",
        )
        for run in found
    )
    headings = "id", "name", "owner", "status", "steps", "backend", "jobs", "QPU s"
    _print_json(found) if as_json else _print_table(headings, rows)


def _service(url: str) -> "Service":
    from quanvo.remote import Service

    return Service(url, patience_seconds=0)


def _print_json(document: object) -> None:
    from quanvo_circuits import wire

    typer.echo(wire.to_json(document))


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*("" if cell is None else str(cell) for cell in row))
    Console(markup=False, emoji=False, highlight=False, width=200).print(table)


COMMANDS: list[tuple[Any, dict[str, Any]]] = [
    _handing_over("serve", "Run Redis, the REST API and the workers.", "quanvo_service", "serve"),
    _handing_over("worker", "Add workers to a running service.", "quanvo_service", "worker"),
    _handing_over("keys", "Manage API keys and their QPU budgets.", "quanvo_service", "keys"),
    _handing_over("stand-in", "Try QPU work without an IBM account.", "quanvo_service.stand_in"),
    (backends, {}),
    (runs, {}),
    (jobs, {}),
]
