"""A job that has passed its checks, and the form in which it is stored."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import BudgetExceeded
from quanvo_circuits.contract.result import Usage
from quanvo_circuits.request import Request
from quanvo_service.storage.parts import head_of, rows_of
from quanvo_service.storage.store import FORMAT

# The least that a part costs in the fair order. Without it, a flood of tiny parts would starve other keys.
_PART_OVERHEAD_SECONDS = 0.002
_RECORD_BYTES = 1024


class Reservation(NamedTuple):
    """The QPU seconds that a hardware job sets aside, in the same step that creates it."""

    cap: float  # of the whole run
    least: int
    most: int
    device: str
    step: str  # of the run
    tag: str  # of its jobs at IBM
    record: str  # as JSON

    def refusal(self, owner: str, limit: str, left: float) -> BudgetExceeded:
        whose, remedy = (
            (f"the key {owner}", f"`quanvo keys top-up {owner} --qpu-seconds S` adds more.")
            if limit == "key"
            else (f"this run's max_qpu_seconds of {self.cap:g}", "Raise it to go on.")
        )
        return BudgetExceeded(
            f"the job needs {self.least} QPU seconds, and {whose} has {left:.1f} left that are "
            f"neither spent nor reserved. This job was not sent. {remedy}"
        )


class NewJob(NamedTuple):
    """A seeded request that may be queued."""

    request: Request
    usage: Usage
    reservation: Reservation | None = None
    parts: Sequence[Request] = ()  # none: the request is one part
    seconds: float = 0
    calibration: bytes | None = None

    def stored(self) -> tuple[dict[str, Any], dict[str, bytes], int]:
        """Return its record, its data, and the bytes that they and the result will take."""
        request, parts = self.request, self.parts or [self.request]
        record = {
            "format": FORMAT,
            "status": "queued",
            "queue": "hardware" if request.backend.on_qpu else "simulator",
            "backend": request.backend.name,
            "kind": request.circuit.kind,
            "patches": len(request.patches),
            "run": request.run,
            "parts": len(parts),
            "part_seconds": self.seconds / len(parts) + _PART_OVERHEAD_SECONDS,
            "summed": int(request.cotangent is not None),
            "usage": wire.to_json(self.usage),
        }
        data = {"head": head_of(request), "calibration": self.calibration or b""}
        data |= {f"rows:{index}": rows_of(part) for index, part in enumerate(parts)}
        result_bytes = 8 * len(parts) * parts[0].result_values
        return record, data, _RECORD_BYTES + sum(map(len, data.values())) + result_bytes
