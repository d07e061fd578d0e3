"""A request's circuits for IBM. The API and any worker derive the same ones from the stored request."""

import hashlib
from typing import Any

from quanvo_circuits.contract.errors import LimitExceeded
from quanvo_circuits.contract.result import Outcome, Usage
from quanvo_circuits.devices import Device
from quanvo_circuits.request import Request
from quanvo_circuits.running.plan import Plan
from quanvo_circuits.running.pricing import qpu_cost
from quanvo_circuits.running.qpu import QpuPlan
from quanvo_service.hardware.record import ProviderJob, Record
from quanvo_service.hardware.settings import ibm_settings

_MAX_ANGLES = 2**25


def new_record(request: Request, device: Device, fingerprint: str) -> tuple[Record, Usage]:
    limit = ibm_settings().max_executions
    cost = qpu_cost(request, device, max_executions=limit)
    angles = cost.circuits * cost.regions * Plan(request, device).program.circuits[0].slots
    if angles > _MAX_ANGLES:
        problem = f"the circuits hold {angles:,} angles, and a QPU job takes at most {_MAX_ANGLES:,}"
        raise LimitExceeded("patches", problem, "Send fewer patches in each job.", angles, "max_patches")
    plan = QpuPlan(request, device)
    parts = [ProviderJob(slices=slices, estimate=plan.seconds(slices)) for slices in plan.jobs(limit)]
    record = Record(
        device=device.name, fingerprint=fingerprint, layout=_layout(plan), max_executions=limit, parts=parts
    )
    return record, cost.usage


def _layout(plan: QpuPlan) -> str:
    """Return a digest of which binding runs where."""
    placed = [(plan.provenance or {})["regions"], *(pub.batch.table.tolist() for pub in plan.pubs)]
    return hashlib.sha256(repr(placed).encode()).hexdigest()[:16]


class Planned:
    """The plan of a stored job, rebuilt from its request and checked against its record."""

    def __init__(self, request: Request, device: Device, record: Record) -> None:
        self.options, self._plan, self._record = request.backend, QpuPlan(request, device), record
        self.provenance = self._plan.provenance
        if _layout(self._plan) != record.layout:  # its bits would be read as other patches'
            raise ValueError(
                "this release of Quanvo places the circuits unlike the one that accepted the job"
            )

    def pubs(self, part: ProviderJob) -> list[tuple[Any, ...]]:
        pubs = [(self._plan.pubs[index], start, stop) for index, start, stop in part.slices]
        if self.options.resilience_level is None:
            return [pub.for_sampler(start, stop) for pub, start, stop in pubs]
        return [pub.for_estimator(start, stop) for pub, start, stop in pubs]

    def outcome(self, results: list[Any]) -> Outcome:
        """Reduce the `PrimitiveResult` of each part."""
        return self._plan.outcome(
            [pub.data for result in results for pub in result], self._record.max_executions
        )
