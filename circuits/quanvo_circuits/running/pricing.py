"""What IBM charges for a request, by a fit to published bills."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from quanvo_circuits.caching import cached
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.contract.quotes import MAX_EXECUTIONS, JobSize
from quanvo_circuits.contract.result import Usage
from quanvo_circuits.devices import Device
from quanvo_circuits.devices.routing import Region, route
from quanvo_circuits.gates.circuit import Circuit
from quanvo_circuits.request import Request
from quanvo_circuits.running.placement import Placement

ROUNDING_SECONDS = 0.5  # what rounding a bill up to whole seconds adds on average
USUAL_CIRCUIT_SECONDS = 7e-6  # with its measurement
_ACTIVE_RESET_DELAY = 50e-6  # a chip whose usual delay is shorter does not wait for its qubits to relax


@dataclass(frozen=True)
class Prices:
    """What a device charges, in QPU seconds. A row is one chip-wide circuit with one set of angles.

    >>> round(HERON.seconds(rows=100, shots=1000), 1)
    29.2
    """

    job_seconds: float  # for loading a job
    row_seconds: float  # for loading a row
    initialisation_seconds: float  # of the qubits, in each execution
    rep_delay: float  # between executions, unless a job asks for another

    @staticmethod
    def of(device: Device) -> "Prices":
        """Return the prices of the device's family. One without published bills counts as Heron."""
        family = PHOENIX if device.rep_delay < _ACTIVE_RESET_DELAY else HERON
        return replace(family, rep_delay=device.rep_delay)

    def seconds(
        self, rows: float, shots: float, circuit_seconds: float = USUAL_CIRCUIT_SECONDS, jobs: int = 1
    ) -> float:
        """Return the expected bill for `rows` rows of `shots` shots each, sent in `jobs` jobs."""
        executions = rows * shots
        return self.bill(JobSize(rows, executions, executions * (self.rep_delay + circuit_seconds)), jobs)

    def bill(self, size: JobSize, jobs: int = 1) -> float:
        """Return the expected bill for `jobs` jobs that together have this size."""
        loading = jobs * (self.job_seconds + ROUNDING_SECONDS) + size.rows * self.row_seconds
        return loading + size.executions * self.initialisation_seconds + size.running_seconds


# docs/results/hardware.md compares these with the bills that they were fitted to.
HERON = Prices(job_seconds=2.0, row_seconds=0.6e-3, initialisation_seconds=9e-6, rep_delay=250e-6)
PHOENIX = Prices(job_seconds=2.4, row_seconds=2.6e-3, initialisation_seconds=6e-6, rep_delay=1e-6)


@dataclass(frozen=True)
class QpuCost:
    """What a request takes on a QPU."""

    size: JobSize  # with the rows that IBM's resilience adds
    jobs: int
    seconds: float
    circuit_seconds: float  # of the longest circuit, once
    regions: int

    @property
    def circuits(self) -> int:
        return int(self.size.rows)

    @property
    def executions(self) -> int:
        return int(self.size.executions)

    @property
    def usage(self) -> Usage:
        return Usage(circuits=self.circuits, shots=self.executions, qpu_seconds=self.seconds)


def qpu_cost(
    request: Request,
    device: Device | None = None,
    patches: int | None = None,
    max_executions: int = MAX_EXECUTIONS,
    prices: Prices | None = None,
) -> QpuCost:
    """Price a request, or `patches` patches like its own. A simulated device is priced as its QPU."""
    placement = Placement(request, device)
    return Tariff(placement).cost(placement.workload(patches), max_executions, prices)


class Tariff:
    """Prices chip-wide circuits under a request's options."""

    def __init__(self, placement: Placement) -> None:
        options, device = placement.options, placement.device
        if device is None or options.shots is None:
            raise InvalidRequest(
                "backend",
                "only a device with shots has a QPU cost",
                "Name a device, and set shots.",
                options.name,
            )
        self.device, self.regions = device, tuple(filter(None, placement.regions))
        self._shots, level = options.shots, options.resilience_level or 0
        if device.max_shots and self._shots > device.max_shots:
            problem = f"{device.name} takes at most {device.max_shots} shots, got {self._shots}"
            raise InvalidRequest("backend.shots", problem, f"Give at most {device.max_shots}.", self._shots)
        self._delay = _rep_delay(device, options.rep_delay)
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

    def cost(
        self, workload: Iterable[tuple[Circuit, int]], max_executions: int, prices: Prices | None = None
    ) -> QpuCost:
        timed = [(_duration(self.device, circuit, self.regions), rows) for circuit, rows in workload]
        rows = sum(rows for _, rows in timed)
        jobs = -(-rows // self.rows_per_job(max_executions))
        circuits = rows * len(self._folds) + jobs * self._calibrations
        running = sum(self._folds) * sum(seconds * rows for seconds, rows in timed)
        size = JobSize(circuits, circuits * self._shots, self._shots * (circuits * self._delay + running))
        seconds = (prices or Prices.of(self.device)).bill(size, jobs)
        longest = max((seconds for seconds, _ in timed), default=0.0)
        return QpuCost(size, jobs, seconds, longest, len(self.regions))


def _rep_delay(device: Device, asked: float | None) -> float:
    if asked is None:
        return device.rep_delay
    shortest, longest = device.rep_delay_range or (asked, asked)
    if not shortest <= asked <= longest:
        problem = f"{device.name} takes delays from {shortest:g} to {longest:g} seconds, got {asked:g}"
        raise InvalidRequest("backend.rep_delay", problem, f"Its default is {device.rep_delay:g}.", asked)
    return asked


@cached
def _duration(device: Device, circuit: Circuit, regions: tuple[Region, ...]) -> float:
    return max(route(device, circuit, region).seconds for region in regions)
