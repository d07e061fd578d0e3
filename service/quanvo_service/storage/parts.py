"""A request as it is stored: one head, and the rows of each part."""

from dataclasses import dataclass

from quanvo_circuits import wire
from quanvo_circuits.request import Request

_ROW_FIELDS = ("patches", "cotangent", "first_patch")


@dataclass(frozen=True)
class Part:
    """Some of a simulator job's patches, as a worker takes them from the queue."""

    job_id: str
    index: int
    of: int
    attempt: int
    spent_ms: int  # on the job's other parts
    head: bytes
    rows: bytes
    calibration: bytes


def head_of(request: Request) -> bytes:
    return wire.to_binary({name: value for name, value in vars(request).items() if name not in _ROW_FIELDS})


def rows_of(part: Request) -> bytes:
    return wire.to_binary({name: getattr(part, name) for name in _ROW_FIELDS})


def joined_request(head: bytes, rows: bytes) -> Request:
    return Request.parse(wire.from_binary(head) | wire.from_binary(rows))
