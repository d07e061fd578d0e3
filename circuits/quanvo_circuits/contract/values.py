"""The base of requests and results, and the one place where pydantic's errors become Quanvo's."""

import difflib
import hashlib
import re
from collections.abc import Iterable
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from quanvo_circuits.contract.errors import InvalidRequest, VersionMismatch, shown
from quanvo_circuits.contract.fitting import Place

# Pydantic's own words for these name Python's classes, which a REST call does not have.
_IN_JSON_TERMS = {
    "model_type": "expected an object with named fields",
    "model_attributes_type": "expected an object with named fields",
    "tuple_type": "expected a list",
    "union_tag_invalid": "expected a known kind",
}


class Value(BaseModel):
    """Frozen data that refuses fields it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, data: object, within: str = "") -> Self:
        """Validate a user's data, raising `InvalidRequest`. `within` is the field that holds it."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise _explain(cls, error, within) from None

    def replace(self, **changes: Any) -> Self:
        """Make a copy with other values, which are not validated."""
        return self.model_copy(update=changes)


class Reply(Value):
    """Frozen data that a service sends. Unknown fields are ignored, so that a newer one can add some."""

    model_config = ConfigDict(extra="ignore", allow_inf_nan=True)

    @classmethod
    def read(cls, document: object) -> Self:
        """Validate a service's reply, raising `VersionMismatch` if this release cannot understand it."""
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            found = _explain(cls, error, cls.__name__.lower())
            raise VersionMismatch(
                f"the service's reply cannot be read ({found.field}: {found.problem}). "
                "Install the same release of Quanvo for the client and the service."
            ) from error


class LargeValue(Value):
    """A value of many numbers that serves as a cache key. It is hashed and compared by a digest."""

    _summary: tuple[bytes, int] | None = None

    def _summarised(self) -> tuple[bytes, int]:
        if (summary := self._summary) is None:
            text = self.model_dump_json().encode()
            self._summary = summary = hashlib.blake2b(text, digest_size=16).digest(), len(text)
        return summary

    @property
    def nbytes(self) -> int:
        """Roughly the memory that it takes, which the cache counts."""
        return 8 * self._summarised()[1]

    def __hash__(self) -> int:
        return hash(self._summarised())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LargeValue) and self._summarised() == other._summarised()

    def __repr__(self) -> str:
        sizes = (f"{len(value)} {name}" for name, value in self if isinstance(value, tuple))
        return f"<{type(self).__name__} of {', '.join(sizes)}>"


def is_none(value: object) -> bool:
    """Serve as a field's `exclude_if`, so that what is stored without the field looks as it always did."""
    return value is None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Name the choice that a misspelt word is closest to, or give "" if none is close."""
    close = difflib.get_close_matches(word[:100], list(choices), n=1)
    return f"Did you mean {close[0]!r}?" if close else ""


def _explain(model: type[Value], error: ValidationError, within: str) -> InvalidRequest:
    # A misspelt field is also a missing one, and the misspelling says more.
    first = min(error.errors(include_url=False), key=lambda found: found["type"] != "extra_forbidden")
    kind, context, value = first["type"], first.get("ctx", {}), first["input"]
    location = list(first["loc"])
    if kind.startswith("union_tag") and isinstance(value, dict):  # the field that tells members apart
        location.append(name := context["discriminator"].strip("'"))
        kind, value = kind if name in value else "missing", value.get(name)
    place = Place(model, location)
    path, cause = [within, *place.path], context.get("error")
    field, remedy = _dotted(path), f"Give {fitting}." if (fitting := place.fitting()) else ""
    if isinstance(cause, InvalidRequest):
        return type(cause)(_dotted([*path, cause.field]), cause.problem, cause.remedy, cause.value)
    if cause is not None:
        return InvalidRequest(field, str(cause), remedy, shown(value))
    if kind == "extra_forbidden":
        remedy = (
            suggestion(str(path[-1]), place.siblings) or f"The fields here are {', '.join(place.siblings)}."
        )
        return InvalidRequest(field, "unknown field", remedy)
    if kind == "missing":
        return InvalidRequest(field, "this field is required", remedy)
    if kind == "literal_error" and isinstance(value, str):
        remedy = suggestion(value, re.findall('"(.*?)"', fitting)) or remedy
    message = _IN_JSON_TERMS.get(kind, first["msg"])
    return InvalidRequest(
        field, f"{message[0].lower()}{message[1:300]}, got {shown(value)}", remedy, shown(value)
    )


def _dotted(path: list[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:100]}" for step in path)
    return "".join(steps).strip(".") or "request"
