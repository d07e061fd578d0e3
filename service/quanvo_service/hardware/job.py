"""A hardware job as one step of its worker sees it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import structlog

from quanvo_circuits.contract.errors import JobFailed
from quanvo_circuits.contract.replies import Job
from quanvo_circuits.devices import Device
from quanvo_service.context import Context
from quanvo_service.hardware.record import Entry, ProviderJob, Record, Stage
from quanvo_service.hardware.settings import ibm_settings

if TYPE_CHECKING:
    from quanvo_service.hardware.planning import Planned
    from quanvo_service.hardware.provider import Provider

T = TypeVar("T")
log = structlog.get_logger()


@dataclass
class HardwareJob:
    context: Context
    ibm: "Provider"
    job: Job
    entry: Entry

    @property
    def record(self) -> Record:
        return self.entry.record

    @property
    def parts(self) -> list[ProviderJob]:
        return self.record.parts

    @property
    def stages(self) -> list[Stage]:
        return [part.stage for part in self.parts]

    async def plan(self) -> "Planned":
        """Rebuild the job's circuits from its request and calibration."""
        request = await self.context.jobs.request(self.job.id)
        device = Device.from_snapshot(await self.context.ledger.calibration(self.job.id))

        def planned() -> "Planned":
            from quanvo_service.hardware.planning import Planned  # it imports Qiskit

            return Planned(request, device, self.record)

        return await computed(planned)

    def provenance(self, of_plan: dict[str, Any] | None) -> dict[str, Any]:
        ids = [part.provider_id for part in self.parts if part.provider_id]
        return (of_plan or {}) | {"job": self.job.id, "provider_jobs": ids, "session": self.record.session_id}

    async def gives_up_on(self, part: ProviderJob) -> bool:
        """Note that IBM denies having a part or its result. True once that has lasted too long to pass."""
        now = await self.context.store.now()
        part.missing_since = part.missing_since or now
        if self.job.cancel_requested or now > part.missing_since + ibm_settings().doubt_seconds:
            part.stage = "doubted"
        await self.entry.save()
        return part.stage == "doubted"


async def computed(function: Callable[..., T], *args: Any) -> T:
    """Compute in a thread. An error there would come again at every step, so it fails the job."""
    try:
        return await asyncio.to_thread(function, *args)
    except Exception as error:
        log.exception("planning failed")
        raise JobFailed(f"the worker raised {type(error).__name__}: {error}") from error
