"""quanvo circuits."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from quanvo.cli.options import BACKEND, backend_arguments, with_options
from quanvo_circuits.contract.errors import QuanvoError

if TYPE_CHECKING:
    from quanvo.transpiling import LayerCircuit

_MOST_GATES_PICTURED = 1000  # more take Matplotlib a minute


@with_options(backend_options=BACKEND)
def circuits(
    run: Annotated[Path, typer.Argument(help="The run's folder, which quanvo train made")],
    draw: Annotated[bool, typer.Option("--draw", help="Also draw each circuit as text")] = False,
    out: Annotated[Path | None, typer.Option(help="Write each circuit here, as .qasm and .svg")] = None,
    model: Annotated[
        str | None, typer.Option(help="FILE.py:FUNCTION, if the run's network is your own")
    ] = None,
    *,
    backend_options: dict[str, Any],
) -> None:
    """Show a model's circuits as a backend runs them: qubits, depth, two-qubit gates, duration and fidelity.

    Nothing runs. Without --backend it takes ibm:ibm_fez, and without --url it needs no service or account.
    """
    from quanvo import Backend
    from quanvo.training.reporting.transpiled import USUAL_DEVICE, transpile_model
    from quanvo.training.results import Run, Runs

    usual = (
        {} if backend_options.keys() & {"backend", "target", "noise"} else {"backend": f"ibm:{USUAL_DEVICE}"}
    )
    arguments = backend_arguments(usual | backend_options)
    trained = (Runs.of(run, model) or [Run.load(run, model)])[0].model
    found = transpile_model(trained, Backend(**arguments))
    if not found.circuits:
        raise QuanvoError(f"the model in {run} runs no circuit")
    typer.echo(f"Circuits on {found.device or arguments['name']}\n{found}")
    for each in found.circuits:
        if draw:
            typer.echo(f"\n{each.layer}, circuit {each.setting}\n{each.circuit.draw('text')}")
        if out:
            _write(each, out)


def _write(each: "LayerCircuit", folder: Path) -> None:
    from matplotlib import pyplot
    from qiskit import qasm3

    name = re.sub(r"[^\w.]", "_", each.layer) + f"-{each.setting}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.qasm").write_text(qasm3.dumps(each.circuit), encoding="utf-8")
        if len(each.gates) <= _MOST_GATES_PICTURED:
            pyplot.close(each.circuit.draw("mpl", filename=str(folder / f"{name}.svg")))
        else:
            typer.echo(f"{name} has {len(each.gates):,} gates, which are too many for a picture.", err=True)
    except OSError as error:
        raise QuanvoError(f"cannot write to {folder}: {error.strerror}") from None


COMMANDS: list[tuple[Any, dict[str, Any]]] = [(circuits, {})]
