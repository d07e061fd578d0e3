"""Groups of options that several commands share. A command gets each group as a dict of what was given."""

import contextlib
import dataclasses
import functools
import inspect
import typing
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

import typer

from quanvo.data import ReadOptions
from quanvo.training.records.settings import Settings
from quanvo_circuits.contract.errors import InvalidRequest

Group = dict[str, tuple[Any, str]]  # each option's type and help

SETTINGS: Group = {
    name: (list[int] if name == "milestones" else field.annotation, field.description or "")
    for name, field in Settings.model_fields.items()
}
_READ_TYPES = {"ignore": list[str]} | dict.fromkeys(
    ("label", "id_column", "time_column", "channel_column"), str
)
READ: Group = {
    field.name: (_READ_TYPES.get(field.name, field.type), field.metadata["help"])
    for field in dataclasses.fields(ReadOptions)
    if field.metadata
}
BACKEND: Group = {
    "backend": (str, "fast (default), aer, fast:DEVICE, aer:DEVICE or ibm:DEVICE"),
    "shots": (int, "Per circuit; exact without it"),
    "noise": (list[str], "CHANNEL:P or CHANNEL:P:gates, as in depolarizing:0.05; repeatable"),
    "plan": (Literal["shared", "literal"], "How Quanv1d is measured"),
    "input_gradient": (Literal["parameter-shift", "spsa", "ideal"], "How gradients pass through a layer"),
    "spsa_directions": (int, "Random directions in each SPSA gradient"),
    "mitigation": (Literal["none", "readout", "response"], "Error mitigation"),
    "packing": (bool, "Run many patches side by side on a device"),
    "qubits": (str, "The device's qubits to use, as in 3,4,5"),
    "probes": (int, 'Patches per region for "response" mitigation'),
    "spacing": (int, "Idle qubits between packed regions"),
    "allow_low_fidelity": (bool, "Run a circuit that the device would drown"),
    "dynamical_decoupling": (Literal["XX", "XpXm", "XY4"], "On a QPU: the sequence for idle qubits"),
    "twirling": (bool, "On a QPU: twirl gates and measurements"),
    "resilience_level": (int, "On a QPU: use IBM's Estimator at level 0, 1 or 2"),
    "mode": (Literal["job", "batch", "session"], "On a QPU: IBM's execution mode; a session bills wall time"),
    "max_qpu_seconds": (float, "The most QPU time for the whole run"),
    "url": (str, "The service; without it, aer starts one for this command"),
    "api_key": (str, "The service's key"),
}
_FROM_ENVIRONMENT = {"backend", "shots", "url", "api_key"}


def with_options(**groups: Group) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace each named parameter of a command by the options of its group."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            gathered = {
                parameter: {name: value for name in group if (value := arguments.pop(name)) not in (None, [])}
                for parameter, group in groups.items()
            }
            command(**arguments, **gathered)

        parameters = [p for name, p in inspect.signature(command).parameters.items() if name not in groups]
        for group in groups.values():
            for name, (kind, text) in group.items():
                option = typer.Option(
                    help=text, envvar=f"QUANVO_{name.upper()}" if name in _FROM_ENVIRONMENT else None
                )
                annotation = Annotated[typing.Optional[kind], option]  # type: ignore[valid-type]  # noqa: UP045
                parameters.append(
                    inspect.Parameter(
                        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
                    )
                )
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def listed(option: str, text: str | None, kind: Callable[[str], Any]) -> list[Any]:
    """The values of an option such as 10,100,1000."""
    try:
        return [kind(part.strip()) for part in text.split(",")] if text else []
    except ValueError:
        raise InvalidRequest(option, f"expected numbers with commas between them, got {text!r}") from None


def read_options(given: dict[str, Any]) -> ReadOptions:
    return dataclasses.replace(ReadOptions(**given), ignore=tuple(given.get("ignore", ())) or None)


def backend_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """The `BACKEND` options as arguments of `quanvo.Backend`."""
    arguments = dict(given)
    arguments["name"] = arguments.pop("backend", "fast")
    if "noise" in given:
        arguments["noise"] = [
            dict(zip(("channel", "p", "at"), text.split(":", 2), strict=False)) for text in given["noise"]
        ]
    if "qubits" in given:
        arguments["qubits"] = listed("--qubits", given["qubits"], int)
    return arguments


def for_training(arguments: dict[str, Any]) -> dict[str, Any]:
    """On plain `fast`, sampled shift gradients would cost a hundred times more."""
    if arguments["name"] != "fast" or "shots" not in arguments or "input_gradient" in arguments:
        return arguments
    typer.echo(
        "Sampling the forward pass only; --input-gradient parameter-shift samples both. Without --shots, "
        "training only imitates them and is much quicker; `quanvo evaluate --shots` then samples.",
        err=True,
    )
    return arguments | {"input_gradient": "ideal"}


@contextlib.contextmanager
def served(given: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """`backend_arguments`, with the URL of a private service where Aer was asked for without one."""
    from quanvo import Backend

    arguments = backend_arguments(given)
    if Backend(**arguments).options.provider != "aer" or "url" in arguments:
        yield arguments
        return
    from quanvo.remote import private_service

    with private_service() as url:
        yield arguments | {"url": url, "api_key": None}
