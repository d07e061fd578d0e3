"""The `quanvo` command. Commands import what they need when they run, so that `--help` is quick."""

import functools
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from quanvo import __version__
from quanvo.cli import circuits, quote, results, service, training
from quanvo.cli.topics import GroupedCommand
from quanvo_circuits.contract.errors import QuanvoError

app = typer.Typer(
    help="Train quantum neural layers on simulators and IBM hardware.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"quanvo {__version__}")
        raise typer.Exit


@app.callback()
def _options_of_the_program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _reporting_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: typer.echo(f"Warning: {message}", err=True)
                command(*args, **kwargs)
        except QuanvoError as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(1) from error

    return run


for _command, _settings in (
    *training.COMMANDS,
    *results.COMMANDS,
    *quote.COMMANDS,
    *circuits.COMMANDS,
    *service.COMMANDS,
):
    app.command(cls=GroupedCommand, **_settings)(_reporting_errors(_command))
