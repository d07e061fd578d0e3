"""quanvo train, evaluate and predict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from quanvo.cli.options import (
    BACKEND,
    READ,
    SETTINGS,
    listed,
    served,
    with_options,
    without_commas,
)
from quanvo.cli.quote import asking
from quanvo.data import ReadOptions
from quanvo.training.records.metrics import EvaluationResult, Metrics, Sweep, reference_scores, score_text

DataArgument = Annotated[str, typer.Argument(help="A UCR/UEA or image set's name, a file, or a folder")]
RunArgument = Annotated[Path, typer.Argument(help="The run's folder, which quanvo train made")]
Yes = Annotated[bool, typer.Option("--yes", help="Accept the quote for QPU time without being asked")]
Seed = Annotated[int, typer.Option(min=0, help="Decides the sampling noise and the subset")]

Model = Annotated[str | None, typer.Option(help="FILE.py:FUNCTION, if the run's network is your own")]
Anew = Annotated[bool, typer.Option("--anew", help="Pay again for QPU work whose result is saved")]
Insist = Annotated[bool, typer.Option("--insist", help="Spend QPU time even on a model that is at chance")]


def _print_result(scores: Metrics) -> None:
    usage, earlier = scores["usage"], ", paid earlier" if scores.get("reused") else ""
    counts = ", ".join(f"{usage[unit]:,} {unit}" for unit in ("jobs", "circuits", "shots"))
    seconds = f"{usage['qpu_seconds']:.4g} QPU seconds"
    if "quoted_qpu_seconds" in scores:
        seconds = (
            f"for which the real device would charge about {scores['quoted_qpu_seconds']:,.0f} QPU seconds"
        )
    elif not scores["backend"]["name"].startswith("ibm:"):
        seconds = "free on a simulator"
    typer.echo(f"Cost on {scores['backend']['name']}{earlier}: {counts}, {seconds}")
    for name, control in scores.get("controls", {}).items():
        typer.echo(f"Control ({name}): {score_text(control)}")
    if "test_cases" in scores:
        typer.echo(f"Test {score_text(scores)} on {scores['test_cases']:,} cases")


@with_options(backend_options=BACKEND, settings=SETTINGS, read=READ)
def train(
    data: DataArgument,
    out: Annotated[Path | None, typer.Option(help="The run's folder; runs/NAME by default")] = None,
    test: Annotated[Path | None, typer.Option(help="A file of test cases")] = None,
    init: Annotated[Path | None, typer.Option(help="Fine-tune the model of this run")] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, help="Repeat the run with this many seeds; each has its own cap")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the run in --out, unless it is this one, interrupted")
    ] = False,
    controls: Annotated[
        bool | None,
        typer.Option(help="Also train the classical and frozen models to compare with; on for series"),
    ] = None,
    report: Annotated[bool, typer.Option(help="Write report.html")] = True,
    device: Annotated[str, typer.Option(help="torch's device for the classical parts")] = "cpu",
    insist: Insist = False,
    yes: Yes = False,
    *,
    backend_options: dict[str, Any],
    settings: dict[str, Any],
    read: dict[str, Any],
) -> None:
    """Train a model, test it and write a report. The same command again resumes the run.

    Settings that you leave out suit the data's size and the backend's cost.
    """
    import quanvo

    with served(backend_options) as arguments:
        run = quanvo.train(
            data,
            out,
            backend=quanvo.Backend(**arguments, seed=settings.get("seed", 0)),
            test=test,
            read=ReadOptions(**read),
            init=init,
            seeds=seeds,
            controls=controls,
            report=report,
            overwrite=overwrite,
            device=device,
            insist=insist,
            approve=asking(yes, seeds or 1),
            **without_commas(settings),
        )
    if isinstance(run, quanvo.Run):
        _print_result(run.metrics)
    elif "test_cases" in run[0].metrics:
        typer.echo(quanvo.compare(run))
    typer.echo(f"Report: {run.folder / 'report.html'}" if report else f"Run: {run.folder}")


@with_options(backend_options=BACKEND, read=READ)
def evaluate(
    run: RunArgument,
    data: Annotated[str | None, typer.Argument(help="By default the run's own test cases")] = None,
    out: Annotated[Path | None, typer.Option(help="Also write the scores to this JSON file")] = None,
    cases: Annotated[int | None, typer.Option(min=1, help="Use a seeded subset of this size")] = None,
    sweep_shots: Annotated[str | None, typer.Option(help="Shot counts, as in 10,100,1000")] = None,
    sweep_noise: Annotated[str | None, typer.Option(help="Noise strengths, as in 0,0.1,0.2")] = None,
    sweep_channels: Annotated[
        str | None, typer.Option(help="The channels of --sweep-noise; depolarizing by default")
    ] = None,
    sweep_at: Annotated[
        str | None, typer.Option(help="Where --sweep-noise acts: end (default) or gates")
    ] = None,
    repeats: Annotated[
        int | None, typer.Option(min=1, help="How often a sweep repeats each sampled point; 3 by default")
    ] = None,
    seed: Seed = 0,
    model: Model = None,
    anew: Anew = False,
    insist: Insist = False,
    yes: Yes = False,
    *,
    backend_options: dict[str, Any],
    read: dict[str, Any],
) -> None:
    """Score a trained model on any backend, or sweep shots and noise. The run's folder keeps the result."""
    import quanvo
    from quanvo.training.records.files import write_json
    from quanvo.training.records.folder import seed_folders

    shots, strengths = listed("--sweep-shots", sweep_shots, int), listed("--sweep-noise", sweep_noise, float)
    choice: dict[str, Any] = {"read": ReadOptions(**read), "cases": cases, "seed": seed, "model": model}
    if (sweep_channels or sweep_at) and not strengths:
        raise typer.BadParameter("they need --sweep-noise", param_hint="--sweep-channels and --sweep-at")
    if repeats and not (shots or strengths):
        raise typer.BadParameter("it needs --sweep-shots or --sweep-noise", param_hint="--repeats")
    _refuse_existing(out)
    result: Mapping[str, Any]
    with served(backend_options) as arguments:
        if shots or strengths:
            points = {
                "at": sweep_at,
                "repeats": repeats,
                "channels": listed("--sweep-channels", sweep_channels, str),
            }
            choice |= {name: value for name, value in points.items() if value}
            result = sweep = quanvo.sweep(
                run, data, shots=shots, strengths=strengths, backend=arguments, **choice
            )
            _print_sweep(sweep, run)
        else:
            backend = quanvo.Backend(**arguments, seed=seed)
            approve = asking(yes, len(seed_folders(run)) or 1)
            found = quanvo.evaluate(
                run, data, backend=backend, anew=anew, insist=insist, approve=approve, **choice
            )
            result = {"seeds": found} if isinstance(found, list) else found
            _print_evaluation(found, run)
    if out:
        write_json(out, result)


def _print_evaluation(found: EvaluationResult | list[EvaluationResult], run: Path) -> None:
    import quanvo

    if isinstance(found, list):
        typer.echo(quanvo.compare(run))
        return
    if found["saved"]:
        typer.echo(f"Saved: {found['saved']}")
    _print_result(found)


def _print_sweep(sweep: Sweep, run: Path) -> None:
    lines = [*reference_scores(sweep).items()]
    lines += [(f"{point['varied']} {point['value']}", point["mean"]) for point in sweep["points"]]
    width = max(len(name) for name, _ in lines)
    for name, value in lines:
        score = score_text({"test_rmse": value} if sweep["metric"] == "rmse" else {"test_accuracy": value})
        typer.echo(f"{name:<{width}}  {score}")
    typer.echo(f"Plot: {run / 'sweep.png'}")


def _refuse_existing(out: Path | None) -> None:
    """Refuse an `out` that cannot be a new file, before any work, so that no paid result is lost."""
    if out and (out.exists() or not out.parent.is_dir()):
        problem = f"{out} exists" if out.exists() else f"{out.parent} is no folder"
        raise typer.BadParameter(f"{problem}; name a new file", param_hint="--out")


@with_options(backend_options=BACKEND, read=READ)
def predict(
    run: RunArgument,
    data: DataArgument,
    out: Annotated[Path | None, typer.Option(help="A new CSV file; standard output by default")] = None,
    seed: Seed = 0,
    model: Model = None,
    anew: Anew = False,
    insist: Insist = False,
    yes: Yes = False,
    *,
    backend_options: dict[str, Any],
    read: dict[str, Any],
) -> None:
    """Write each case's prediction and class probabilities as CSV. The data need no labels."""
    import quanvo
    from quanvo.training.records.files import write_atomically
    from quanvo.training.reporting.comparison import spreadsheet_text

    _refuse_existing(out)
    with served(backend_options) as arguments:
        backend = quanvo.Backend(**arguments, seed=seed)
        table = quanvo.predict(
            run,
            data,
            backend=backend,
            read=ReadOptions(**read),
            model=model,
            anew=anew,
            insist=insist,
            approve=asking(yes),
        )
    for column in ("id", "prediction"):  # a spreadsheet must show ids and labels, not run them
        table[column] = list(map(spreadsheet_text, table[column]))
    for column in table.columns.intersection(["start", "end"]):  # times keep all their digits
        table[column] = table[column].astype(str)
    text = table.to_csv(index=False, float_format="%.9g")
    if out:
        write_atomically(out, text.encode())
    else:
        typer.echo(text, nl=False)


COMMANDS: list[tuple[Any, dict[str, Any]]] = [(train, {}), (evaluate, {}), (predict, {})]
