"""What a QPU takes for a request, by IBM's published rule of thumb."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from quanvo_circuits.contract.custom_spec import MAX_USED_QUBITS
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.result import Usage
from quanvo_circuits.devices import Device, pinned
from quanvo_circuits.devices.routing import Region, route
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.request import Request
from quanvo_circuits.running.placement import Placement

MAX_EXECUTIONS = 10_000_000  # in one of IBM's jobs
JOB_OVERHEAD_SECONDS = 2.0


@dataclass(frozen=True)
class QpuCost:
    circuits: int  # chip-wide, with those that IBM's resilience adds
    executions: int  # circuits × shots
    jobs: int
    seconds: float
    circuit_seconds: float  # of the longest circuit, once
    regions: int

    @property
    def usage(self) -> Usage:
        return Usage(circuits=self.circuits, shots=self.executions, qpu_seconds=self.seconds)


def qpu_cost(
    request: Request,
    device: Device | None = None,
    patches: int | None = None,
    max_executions: int = MAX_EXECUTIONS,
) -> QpuCost:
    """With `patches`, the cost of that many like the request's. A simulated device is priced as its QPU."""
    with pinned(device):
        placement = Placement(request)
    return Tariff(placement).cost(placement.workload(patches), max_executions)


class Tariff:
    """Prices chip-wide circuits under a request's options."""

    def __init__(self, placement: Placement) -> None:
        options, device = placement.options, placement.device
        if device is None or options.shots is None:
            raise InvalidRequest("backend", "only a device with shots has a QPU cost", value=options.name)
        self.device, self.regions = device, tuple(filter(None, placement.regions))
        self._shots, level = options.shots, options.resilience_level or 0
        if self._shots > device.max_shots:
            problem = f"{device.name} takes at most {device.max_shots} shots, got {self._shots}"
            raise InvalidRequest("backend.shots", problem, value=self._shots)
        if (wires := placement.plan.program.circuits[0].wires) > MAX_USED_QUBITS:
            raise InvalidRequest(
                "circuit", f"{wires} qubits are more than the {MAX_USED_QUBITS} of one region"
            )
        if options.twirling or level:  # IBM gives every random twirl the same number of shots
            each = max(64, math.ceil(self._shots / 32))
            self._shots = each * math.ceil(self._shots / each)
        self._folds = (1, 3, 5) if level == 2 else (1,)  # zero-noise extrapolation stretches each circuit
        self._calibrations = 1 if level else 0  # of readout, in each job

    def rows_per_job(self, max_executions: int) -> int:
        rows = (max_executions // self._shots - self._calibrations) // len(self._folds)
        if rows < 1:
            problem = f"one circuit does not fit in a job of {max_executions} executions"
            raise InvalidRequest("backend.shots", problem, "Use fewer shots.", self._shots)
        return rows

    def cost(self, workload: Iterable[tuple[Circuit, int]], max_executions: int) -> QpuCost:
        timed = [(_duration(self.device, circuit, self.regions), rows) for circuit, rows in workload]
        rows = sum(rows for _, rows in timed)
        jobs = -(-rows // self.rows_per_job(max_executions))
        circuits = rows * len(self._folds) + jobs * self._calibrations
        running = sum(self._folds) * sum(seconds * rows for seconds, rows in timed)
        seconds = jobs * JOB_OVERHEAD_SECONDS + self._shots * (circuits * self.device.rep_delay + running)
        longest = max((seconds for seconds, _ in timed), default=0.0)
        return QpuCost(circuits, circuits * self._shots, jobs, seconds, longest, len(self.regions))


@lru_cache(maxsize=256)
def _duration(device: Device, circuit: Circuit, regions: tuple[Region, ...]) -> float:
    return max(route(device, circuit, region).seconds for region in regions)
