"""quanvo compare."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer


def compare(
    runs: Annotated[list[Path], typer.Argument(help="The folders of the runs")],
    table_format: Annotated[
        Literal["markdown", "csv", "latex"], typer.Option("--format", help="How the table is written")
    ] = "markdown",
    figure: Annotated[
        Path | None, typer.Option(help="Also draw the table in this .svg, .pdf or .png file")
    ] = None,
) -> None:
    """Print runs and their evaluations side by side, with intervals, paired differences and cost."""
    import quanvo

    comparison = quanvo.compare(*runs)
    if figure:
        comparison.figure(figure)
    typer.echo(getattr(comparison, table_format)(), nl=False)


COMMANDS: list[tuple[Any, dict[str, Any]]] = [(compare, {})]
