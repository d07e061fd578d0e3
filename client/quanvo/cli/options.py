"""Groups of options that several commands share. A command gets each group as a dict of what was given."""

import contextlib
import dataclasses
import functools
import inspect
import json
import types
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from pydantic import BaseModel

from quanvo._auto_shots import BACKEND_HELP
from quanvo.data.options import READ_HELP, ReadOptions
from quanvo.training.records.settings import Settings
from quanvo_circuits.contract.errors import InvalidRequest, QuanvoError
from quanvo_circuits.contract.options import BackendOptions

Group = dict[str, tuple[Any, str]]  # each option's type and help


def _flag_type(annotation: Any) -> Any:
    """The type of a field's option. What has no such type stays text, for pydantic to read."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (Annotated, typing.Union, types.UnionType):
        kinds = {
            _flag_type(part)
            for part in (parts[:1] if origin is Annotated else parts)
            if part is not types.NoneType
        }
        return kinds.pop() if len(kinds) == 1 else str
    if origin is Literal:
        return annotation if isinstance(parts[0], str) else type(parts[0])
    return list[str] if origin is tuple else annotation if annotation in (bool, int, float) else str


def _flags(value: type[BaseModel], *left_out: str) -> Group:
    fields = value.model_fields.items()
    return {
        name: (_flag_type(f.annotation), f.description or "") for name, f in fields if name not in left_out
    }


SETTINGS = _flags(Settings)
_READ_TYPES = dict.fromkeys(("label", "time_column", "channel_column"), str) | {
    "id_column": list[str],
    "ignore": list[str],
}
READ: Group = {
    field.name: (_READ_TYPES.get(field.name, field.type), READ_HELP[field.name])
    for field in dataclasses.fields(ReadOptions)
    if field.name in READ_HELP
}
BACKEND: Group = {
    "backend": (str, BACKEND_HELP["name"]),
    **_flags(BackendOptions, "name", "seed"),  # a command's --seed also decides the noise
    "shots": (str, BACKEND_HELP["shots"]),
    "noise": (
        list[str],
        "Noise that a simulator adds: CHANNEL:P or thermal_relaxation:T1:T2:DURATION, which acts at the end "
        "unless :gates or names such as :cx+cz follow; or a noise model's .json file. Repeatable.",
    ),
    "target": (str, "The .json file of a chip of your own to simulate."),
    "url": (str, "The service to run on. Default: this process, but aer starts a service for this command."),
    "api_key": (str, "The service's API key."),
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


def without_commas(given: dict[str, Any]) -> dict[str, Any]:
    """Split the values of repeatable options, so that `--qubits 3,4` is `--qubits 3 --qubits 4`."""
    return {name: ",".join(v).split(",") if isinstance(v, list) else v for name, v in given.items()}


def backend_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """The `BACKEND` options as arguments of `quanvo.Backend`."""
    arguments = without_commas(given)
    arguments["name"] = arguments.pop("backend", "fast")
    if "noise" in given:
        arguments["noise"] = [item for text in given["noise"] for item in _noise(text)]
    if "target" in given:
        arguments["target"] = json_in(given["target"], "a target")
    return arguments


def _noise(option: str) -> list[Any]:
    """Read one `--noise`: a file, or channels with commas between them."""
    if option.lower().endswith(".json"):
        found = json_in(option, "noise")
        return found if isinstance(found, list) else [found]
    channels = []
    for text in option.split(","):
        numbers = ("t1", "t2", "duration") if text.startswith("thermal_relaxation") else ("p",)
        channel: dict[str, Any] = dict(
            zip(("channel", *numbers, "at"), text.split(":", len(numbers) + 1), strict=False)
        )
        if channel.get("at", "end") not in ("end", "gates"):
            channel["gates"] = channel.pop("at").split("+")
        channels.append(channel)
    return channels


def json_in(path: str | Path, what: str) -> Any:
    """Read a JSON file that holds `what`."""
    try:
        return json.loads(Path(path).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise QuanvoError(f"cannot read {what} from {path}: {error}") from None


@contextlib.contextmanager
def served(given: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield `backend_arguments`, with the URL of a private service if Aer was asked for without one."""
    from quanvo import Backend

    arguments = backend_arguments(given)
    if Backend(**arguments).options.provider != "aer" or "url" in arguments:
        yield arguments
        return
    from quanvo.remote import private_service

    with private_service() as url:
        yield arguments | {"url": url, "api_key": None}
