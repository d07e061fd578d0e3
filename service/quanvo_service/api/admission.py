"""The checks before a job is queued, and its cutting into parts."""

import math

from quanvo_circuits.contract.errors import LimitExceeded
from quanvo_circuits.devices import live_device
from quanvo_circuits.request import Request
from quanvo_circuits.running.sizing import Sizing
from quanvo_service.settings import MIB, ServiceSettings
from quanvo_service.storage.new_job import NewJob

# A job spreads over this many workers as soon as each part is worth its overhead.
_SPREAD = 8
_SMALLEST_PART_SECONDS = 0.04
# Redis and the API answer nobody else while they pass a part on.
_LARGEST_PART_BYTES = 32 * MIB
_SPLIT = "Send fewer patches in each job."


def require_within(
    settings: ServiceSettings, limit: str, field: str, size: float, remedy: str = _SPLIT
) -> None:
    maximum, unit = getattr(settings, limit), limit.rpartition("_")[2]
    if size > maximum:
        problem = f"{round(size, 3):,} {unit} are more than this service's {limit} of {maximum:,}"
        raise LimitExceeded(field, problem, remedy, size, limit)


def check_sizes(request: Request, settings: ServiceSettings) -> None:
    """Check the limits that need no plan."""
    circuit, smaller = request.circuit, "Use a smaller circuit."
    require_within(settings, "max_patches", "patches", len(request.patches))
    require_within(settings, "max_qubits", "circuit", circuit.wires, smaller)
    # A built-in circuit has about one gate for each weight.
    gates = len(getattr(circuit, "gates", ())) or sum(map(math.prod, circuit.weight_shapes.values()))
    require_within(settings, "max_gates", "circuit", gates, smaller)
    require_within(settings, "max_shots", "backend.shots", request.backend.shots or 0, "Use fewer shots.")
    remedy = "Send fewer patches in each job, or a cotangent."
    require_within(settings, "max_result_bytes", "patches", 8 * request.result_values, remedy)


def admit(request: Request, settings: ServiceSettings, calibration: bytes | None = None) -> NewJob:
    """Check and cut a simulator job. For a device this transpiles, and so may take seconds."""
    request = request.seeded()
    sizing = Sizing(request, live_device(calibration))
    seconds, patches = sizing.seconds, len(request.patches)
    remedy = "Use the fast backend, a smaller circuit, or cheaper gradients."
    require_within(settings, "max_patch_seconds", "circuit", seconds / patches, remedy)
    require_within(settings, "max_work_seconds", "patches", seconds)
    size = request.patches.nbytes + 8 * request.result_values
    rows = math.ceil(
        patches / max(_part_count(seconds, settings.part_seconds), size // _LARGEST_PART_BYTES + 1)
    )
    parts = sizing.split((rows + 0.5) * seconds / patches) if rows < patches else [request]
    return NewJob(request, sizing.usage, parts=parts, seconds=seconds, calibration=calibration)


def _part_count(seconds: float, part_seconds: float) -> int:
    """Count a job's parts. The workers are ignored, since the cuts decide how summed gradients round."""
    count = 1
    while count < _SPREAD and seconds / count >= 2 * _SMALLEST_PART_SECONDS:
        count *= 2
    return count * max(1, math.ceil(seconds / count / part_seconds))
