"""A job between its admission and its record."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import QuanvoError
from quanvo_circuits.contract.result import Usage
from quanvo_circuits.request import Request
from quanvo_service.storage.parts import head_of, rows_of
from quanvo_service.storage.store import FORMAT

# What even the smallest part costs, without which a flood of them would never yield a turn.
_PART_OVERHEAD_SECONDS = 0.002
_RECORD_BYTES = 1024


class Guard(NamedTuple):
    """Lua that runs as part of a job's creation, seeing `id`, `owner` and `args`.

    It refuses the job by returning a string, which `refuse` turns into the exception.
    """

    lua: str = ""
    args: Sequence[str | float] = ()
    refuse: Callable[[str], QuanvoError] = QuanvoError


class Admitted(NamedTuple):
    """A seeded request that may be queued."""

    request: Request
    usage: Usage
    guard: Guard = Guard()
    parts: Sequence[Request] = ()  # none: the request is one part
    seconds: float = 0
    calibration: bytes | None = None

    def stored(self) -> tuple[dict[str, Any], dict[str, bytes], int]:
        """Its record, its data, and the bytes that they and the result will take."""
        request, parts = self.request, self.parts or [self.request]
        record = {
            "format": FORMAT,
            "status": "queued",
            "queue": "hardware" if request.backend.provider == "ibm" else "simulator",
            "backend": request.backend.name,
            "kind": request.circuit.kind,
            "patches": len(request.patches),
            "run": request.run,
            "parts": len(parts),
            "part_seconds": self.seconds / len(parts) + _PART_OVERHEAD_SECONDS,
            "summed": int(request.cotangent is not None),
            "created": time.time(),
            "usage": wire.to_json(self.usage),
        }
        data = {"head": head_of(request), "calibration": self.calibration or b""}
        data |= {f"rows:{index}": rows_of(part) for index, part in enumerate(parts)}
        return (
            record,
            data,
            _RECORD_BYTES + sum(map(len, data.values())) + 8 * len(parts) * parts[0].result_values,
        )
