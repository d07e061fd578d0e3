"""Documents with arrays, as JSON and in the binary format.

A binary message is `QNV`, a version byte, the length of a JSON header as a little-endian uint32, that
header, and the bytes of each array in the order of the header. There an array stands as
`{"$array": ["<f4", [rows, columns]]}`, always as the value of a field. Arrays are row-major, and each
starts at a multiple of 8 bytes.
"""

import hashlib
import ipaddress
import math
import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import orjson
import pydantic_core
from pydantic import BaseModel

from quanvo_circuits.contract.errors import BadCall, LimitExceeded, VersionMismatch, shown
from quanvo_circuits.request import Request

VERSION = 1
VERSION_HEADER = "Quanvo-Wire-Version"
JSON = "application/json"
BINARY = "application/vnd.quanvo.arrays"
PROBLEM = "application/problem+json"

MAX_NESTING = 16

_PREFIX = struct.Struct("<3sBI")
_MAGIC = b"QNV"
_DTYPES = ("<f4", "<f8", "|b1", "|u1", "<u2", "<u4", "<u8", "|i1", "<i2", "<i4", "<i8")
_MAX_AXES = 8
_VALUES_PER_JSON_PIECE = 2**15
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


def require_version(theirs: object) -> None:
    """Raise `VersionMismatch` unless the other side speaks this version of the format."""
    if str(theirs) != str(VERSION):
        raise VersionMismatch(
            f"one side speaks version {shown(theirs)} of Quanvo's wire format and the other version "
            f"{VERSION}. Install the same release of Quanvo for the client and the service."
        )


def is_loopback(host: str) -> bool:
    """Say whether a host name or address is this machine's own, so that no network sees the traffic."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def to_json(document: object) -> bytes:
    """Write a document as JSON, with its arrays as nested lists."""

    def plain(value: object) -> object:
        return np.ascontiguousarray(value) if isinstance(value, np.ndarray) else _fields(value)

    return orjson.dumps(document, default=plain, option=orjson.OPT_SERIALIZE_NUMPY)


def json_pieces(document: object) -> Iterator[bytes]:
    """Yield the text of `to_json` bit by bit, each piece in about a millisecond."""
    arrays = []

    def marked(value: object) -> object:
        if not isinstance(value, np.ndarray):
            return _fields(value)
        arrays.append(value)
        return orjson.Fragment(b"\0")  # which JSON never holds unescaped

    *texts, end = orjson.dumps(document, default=marked).split(b"\0")
    for text, array in zip(texts, arrays, strict=True):
        yield text
        yield from _json_rows(array)
    yield end


def _json_rows(array: np.ndarray) -> Iterator[bytes]:
    if array.size <= _VALUES_PER_JSON_PIECE:
        yield to_json(array)
        return
    rows = _VALUES_PER_JSON_PIECE // array[0].size
    for start in range(0, len(array), rows or 1):
        yield b"," if start else b"["
        yield from [to_json(array[start : start + rows])[1:-1]] if rows else _json_rows(array[start])
    yield b"]"


def from_json(text: bytes | bytearray, max_nesting: int = MAX_NESTING) -> Any:
    """Read a JSON document. NaN and Infinity are accepted, so that validation can say where they stand."""
    steps = np.frombuffer(text.translate(_STEPS, _NOT_BRACKETS), np.int8)
    depth = int(steps.cumsum(dtype=np.int32).max(initial=0))
    if depth > max_nesting:
        problem = f"it is nested {depth} deep, and max_nesting is {max_nesting}"
        raise LimitExceeded("body", problem, "Send plain lists of numbers.", depth, "max_nesting")
    try:
        return pydantic_core.from_json(text)
    except ValueError as error:
        raise BadCall(f"the body is not valid JSON: {error}") from None


def to_binary(document: object) -> bytes:
    """Write a document in the binary format: a JSON header, and then the bytes of its arrays.

    Examples:
        >>> import numpy as np
        >>> from quanvo_circuits import wire
        >>> wire.from_binary(wire.to_binary({"patches": np.ones((2, 3))}))["patches"].shape
        (2, 3)
    """
    return b"".join(_pieces(document))


def binary_pieces(document: object, most_bytes: int) -> list[memoryview]:
    """Cut the bytes of `to_binary` into pieces, without copying the arrays."""
    views = [np.frombuffer(piece, np.uint8).data for piece in _pieces(document)]
    return [view[at : at + most_bytes] for view in views for at in range(0, len(view), most_bytes)]


def header_of(message: bytes | bytearray) -> bytes | bytearray:
    """Cut a binary message's JSON header out of it."""
    if len(message) < _PREFIX.size or not message.startswith(_MAGIC):
        raise BadCall(f"the body is not in the binary format, which starts with {_MAGIC.decode()}")
    _, version, size = _PREFIX.unpack_from(message)
    require_version(version)
    if _PREFIX.size + size > len(message):
        raise BadCall("the binary body ends inside its header")
    return message[_PREFIX.size : _PREFIX.size + size]


def from_binary(
    message: bytes | bytearray, max_nesting: int = MAX_NESTING, *, writable: bool = True
) -> dict[str, Any]:
    """Read a binary message. Its arrays share its memory, unless bytes must be copied to be `writable`."""
    header = header_of(message)
    document, position = from_json(header, max_nesting), _PREFIX.size + len(header)
    if not isinstance(document, dict):
        raise BadCall("the binary body's header is not a JSON object")
    buffer = bytearray(message) if writable and isinstance(message, bytes) else message
    position = _fill_arrays(document, buffer, position)
    if position != len(buffer):
        raise BadCall(f"the binary body has {len(buffer)} bytes, and its header describes {position}")
    return document


def fingerprint(request: Request) -> str:
    """Make a digest of the work that a request asks for.

    It leaves out the cap and the defaults, so that neither a higher cap nor a release with a new option
    makes a resumed run pay twice.
    """
    digest = hashlib.sha256()
    for piece in _pieces(request, _telling_fields):
        digest.update(piece)
    return digest.hexdigest()[:32]


def _fields(value: object) -> dict[str, Any]:
    if not isinstance(value, BaseModel):
        raise TypeError(f"{type(value).__name__} has no wire format")
    return vars(value)


def _telling_fields(value: object) -> dict[str, Any]:
    model: type = type(value)
    fields, defaults = _fields(value), _defaults(model)
    return {
        name: field
        for name, field in sorted(fields.items())
        if name != "max_qpu_seconds" and (isinstance(field, np.ndarray) or field != defaults[name])
    }


@cache
def _defaults(model: type[BaseModel]) -> dict[str, object]:
    return {name: field.default for name, field in model.model_fields.items()}


def _pieces(document: object, fields: Callable[[object], dict[str, Any]] = _fields) -> list[Any]:
    arrays = []

    def described(value: object) -> object:
        if not isinstance(value, np.ndarray):
            return fields(value)
        arrays.append(np.ascontiguousarray(value, value.dtype.newbyteorder("<")))
        return {"$array": [arrays[-1].dtype.str, value.shape]}

    header = orjson.dumps(document, default=described)
    pieces: list[Any] = [_PREFIX.pack(_MAGIC, VERSION, len(header)), header]
    position = _PREFIX.size + len(header)
    for array in arrays:
        padding = -position % 8
        pieces += [bytes(padding), array]
        position += padding + array.nbytes
    return pieces


def _fill_arrays(fields: dict[str, Any], buffer: bytes | bytearray, position: int) -> int:
    """Replace each array's description by the array, and return the position after the last one."""
    # As a nested function this would refer to itself, and keep the buffer until the next garbage collection.
    for name, value in fields.items():
        if isinstance(value, dict) and "$array" in value:
            position += -position % 8
            fields[name] = _array_at(buffer, position, value["$array"])
            position += fields[name].nbytes
        elif isinstance(value, dict):
            position = _fill_arrays(value, buffer, position)
    return position


def _array_at(buffer: bytes | bytearray, position: int, description: object) -> np.ndarray:
    match description:
        case [str(dtype), list(shape)] if (
            dtype in _DTYPES
            and len(shape) <= _MAX_AXES
            and all(type(size) is int and size >= 0 for size in shape)
            and math.prod(filter(None, shape)) < 2**40
        ):
            count = math.prod(shape)
        case _:
            raise BadCall(f'expected an array as ["<f4", [rows, columns]], got {shown(description)}')
    if position + count * np.dtype(dtype).itemsize > len(buffer):
        raise BadCall(f"the binary body ends inside an array of shape {tuple(shape)}")
    return np.frombuffer(buffer, dtype, count, position).reshape(shape)
