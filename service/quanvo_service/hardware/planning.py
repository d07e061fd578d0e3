"""A request's circuits for IBM. The API and any worker derive the same ones from the stored request."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from quanvo_circuits.contract.errors import LimitExceeded
from quanvo_circuits.contract.result import Outcome, Usage
from quanvo_circuits.devices import Device
from quanvo_circuits.request import Request
from quanvo_circuits.running.plan import Plan
from quanvo_circuits.running.pricing import qpu_cost
from quanvo_circuits.running.qpu import QpuPlan
from quanvo_service.hardware.bills import corrected_prices
from quanvo_service.hardware.record import Bill, ProviderJob, Record

_MAX_ANGLES = 2**25


def new_record(
    request: Request, device: Device, fingerprint: str, max_executions: int, bills: Sequence[Bill] = ()
) -> tuple[Record, Usage]:
    """Cut a request into IBM's jobs, and price them in the light of the device's recent `bills`."""
    prices = corrected_prices(device, bills)
    cost = qpu_cost(request, device, max_executions=max_executions, prices=prices)
    angles = cost.circuits * cost.regions * Plan(request, device).program.circuits[0].slots
    if angles > _MAX_ANGLES:
        problem = f"the circuits hold {angles:,} angles, and a QPU job takes at most {_MAX_ANGLES:,}"
        raise LimitExceeded("patches", problem, "Send fewer patches in each job.", angles, "max_patches")
    plan = QpuPlan(request, device)
    sized = ((slices, plan.size(slices)) for slices in plan.jobs(max_executions))
    record = Record(
        device=device.name,
        fingerprint=fingerprint,
        layout=_layout(plan),
        max_executions=max_executions,
        parts=[ProviderJob.planned(slices, size, prices.bill(size)) for slices, size in sized],
    )
    return record, cost.usage


def _layout(plan: QpuPlan) -> str:
    """Return a digest of which binding runs where."""
    placed = [(plan.provenance or {})["regions"], *(pub.batch.table.tolist() for pub in plan.pubs)]
    return hashlib.sha256(repr(placed).encode()).hexdigest()[:16]


class PlanTag(NamedTuple):
    """A tag on IBM's job from which its plan can be made again, should the service lose its own record."""

    layout: str
    max_executions: int
    calibrated_at: int  # in Unix seconds

    def __str__(self) -> str:
        return f"quanvo-plan-{self.layout}-{self.max_executions}-{self.calibrated_at}"

    @classmethod
    def among(cls, tags: Iterable[str]) -> Self | None:
        matches = (re.fullmatch(r"quanvo-plan-(\w+)-(\d+)-(\d+)", tag) for tag in tags)
        return next((cls(match[1], int(match[2]), int(match[3])) for match in matches if match), None)

    @property
    def just_after_calibration(self) -> datetime:
        return datetime.fromtimestamp(self.calibrated_at + 1, UTC)

    def describes(self, record: Record, device: str) -> bool:
        """Whether a job with this tag on `device` has its bits where `record` expects them."""
        return (device, *self[:2]) == (record.device, record.layout, record.max_executions)


class Planned:
    """The plan of a stored job, rebuilt from its request and checked against its record."""

    def __init__(self, request: Request, device: Device, record: Record) -> None:
        self.options, self._plan, self._record = request.backend, QpuPlan(request, device), record
        self.device, self.provenance = device, self._plan.provenance
        calibrated_at = int(datetime.fromisoformat(device.calibrated_at).timestamp())
        self.tag = PlanTag(record.layout, record.max_executions, calibrated_at)
        if _layout(self._plan) != record.layout:  # its bits would be read as other patches'
            raise ValueError(
                "this release of Quanvo places the circuits unlike the one that accepted the job"
            )

    def pubs(self, part: ProviderJob) -> list[tuple[Any, ...]]:
        pubs = [(self._plan.pubs[index], start, stop) for index, start, stop in part.slices]
        if self.options.resilience_level is None:
            return [pub.for_sampler(start, stop) for pub, start, stop in pubs]
        return [pub.for_estimator(start, stop) for pub, start, stop in pubs]

    def outcome(self, results: list[Any], calibrations: Sequence[Device]) -> Outcome:
        """Reduce the `PrimitiveResult` of each part. Readout mitigation needs each part's calibration."""
        data = [pub.data for result in results for pub in result]
        return self._plan.outcome(data, self._record.max_executions, calibrations)
