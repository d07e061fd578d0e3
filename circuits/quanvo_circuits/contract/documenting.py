"""Describes each option once, on its field. `--help`, docstrings and the manual take the text from it."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, Field

Documented = TypeVar("Documented")


def option(default: Any, text: str, shown: str | None = None, **limits: Any) -> Any:
    """Make a pydantic field whose description is `text` and then the default, or `shown` in its place."""
    if shown is None:
        words = {None: "none", True: "on", False: "off"}
        shown = words[default] if default is None or isinstance(default, bool) else str(default)
    return Field(default, description=f"{text} Default: {shown}.", **limits)


def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """Give the description of each of a model's fields."""
    return {name: field.description or "" for name, field in model.model_fields.items()}


def lists_options(options: Mapping[str, str]) -> Callable[[Documented], Documented]:
    """Append these options and their descriptions to the docstring of a function or class."""

    def append(target: Documented) -> Documented:
        lines = (
            textwrap.fill(f"{name}: {text}", 100, initial_indent=" " * 4, subsequent_indent=" " * 8)
            for name, text in options.items()
        )
        target.__doc__ = "\n".join([inspect.cleandoc(target.__doc__ or ""), "", "Keyword Args:", *lines])
        return target

    return append
