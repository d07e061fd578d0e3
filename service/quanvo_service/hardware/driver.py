"""A hardware job, one short step at a time. A step can be cut off, repeated, or run twice at once."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import structlog

from quanvo_circuits.contract.errors import JobFailed, JobInDoubt, NotFound, QuanvoError
from quanvo_circuits.contract.replies import Job, Problem, Status
from quanvo_circuits.contract.result import Outcome, Usage
from quanvo_circuits.devices import Device
from quanvo_circuits.request import Request
from quanvo_service.context import Context
from quanvo_service.hardware import sending
from quanvo_service.hardware.account import provider
from quanvo_service.hardware.failures import ProviderError, Rejected, UnknownJob
from quanvo_service.hardware.record import Entry, ProviderJob, Record, Stale
from quanvo_service.hardware.settings import ibm_settings

if TYPE_CHECKING:
    from quanvo_service.hardware.planning import Planned
    from quanvo_service.hardware.provider import Provider

_SHORTEST_PAUSE = 0.2
_LATE_USAGE_SECONDS = 24 * 3600

T = TypeVar("T")
log = structlog.get_logger()


async def advance(context: Context, job_id: str) -> float | None:
    """Take a job's next step. Returns the seconds until the one after it, if there is one."""
    try:
        job = await context.jobs.get(job_id)
        driver = _Driver(context, await provider(), job, await Entry.load(context.ledger, job_id))
        if await driver.step():
            return None
    except NotFound:
        return None
    except Stale:
        return _SHORTEST_PAUSE
    except ProviderError as error:
        log.warning("IBM call failed", job=job_id, error=str(error))
        await context.jobs.update(job_id, detail=str(error))
        return max(await driver.pause(), min(2, ibm_settings().poll_seconds))
    return await driver.pause()


async def device_of(context: Context, job_id: str) -> Device:
    """Return the device of a hardware job, at the calibration that placed its circuits."""
    return Device.from_snapshot(await context.ledger.calibration(job_id))


class _Driver:
    def __init__(self, context: Context, ibm: "Provider", job: Job, entry: Entry) -> None:
        self.context, self.ibm, self.job, self.entry = context, ibm, job, entry
        self.record, self.parts = entry.record, entry.record.parts

    async def pause(self) -> float:
        """Return a tenth of the time waited so far, so that a short job is not slowed nor IBM pestered."""
        since = max([self.job.created.timestamp(), *(part.sent_at for part in self.parts)])
        waited = await self.context.store.now() - since
        return min(max(_SHORTEST_PAUSE, waited / 10), ibm_settings().poll_seconds)

    @property
    def _stopping(self) -> bool:
        doubted = any(part.stage == "doubted" for part in self.parts)
        return self.job.cancel_requested or self.record.error is not None or doubted

    async def step(self) -> bool:
        """Follow and submit parts, and end the job when it is time. True when nothing is left to do."""
        if self.job.has_ended:
            return await self._collect_usage(_LATE_USAGE_SECONDS)
        for index, part in enumerate(self.parts):
            if part.stage == "sending":
                await sending.resolve(self.ibm, self.entry, index)
            if part.at_provider:
                await self._follow(part)
        await self._submit_next()
        planned = not self._stopping and any(part.stage == "planned" for part in self.parts)
        if not planned and not any(part.stage == "sending" for part in self.parts):
            await self._close_session()
        if planned or any(part.stage == "sending" or part.at_provider for part in self.parts):
            await self._show_progress()
            return False
        if not await self._collect_usage(ibm_settings().usage_seconds):
            return False
        await self._end()
        return not self.record.awaits_usage

    async def _follow(self, part: ProviderJob) -> None:
        # After a failure a running part goes on, since it is being paid for and can be salvaged.
        if self.job.cancel_requested or (self._stopping and part.stage == "queued"):
            await asyncio.to_thread(self.ibm.cancel, str(part.provider_id))
        try:
            stage, reason = await asyncio.to_thread(self.ibm.state, str(part.provider_id))
        except UnknownJob:
            if not self.job.cancel_requested:
                raise
            part.stage = "doubted"
            return await self.entry.save()
        if stage == part.stage:
            return None
        if stage == "failed" and not self._stopping:
            self.record.error = Problem.of(JobFailed(f"IBM's job {part.provider_id} ended with: {reason}"))
        part.stage = stage
        return await self.entry.save()

    async def _submit_next(self) -> None:
        stages = [part.stage for part in self.parts]
        if self._stopping or "sending" in stages or "planned" not in stages:
            return
        index = stages.index("planned")
        try:
            if (await self.context.keys.get(self.job.owner)).revoked:
                raise Rejected(f"The key {self.job.owner} was revoked")
            may_submit = await self.context.ledger.claim_submission(ibm_settings().submissions_per_minute)
            if not may_submit or await sending.found(self.ibm, self.entry, index):
                return
            plan = await self._plan()
            options = plan.options
            if options.mode != "job" and self.record.session_id is None:
                opening = self.record.device, options.mode, self.entry.granted
                self.record.session_id = await asyncio.to_thread(self.ibm.open_session, *opening)
                self.record.bills_session = options.mode == "session"
                await self.entry.save()
            pubs = await _computed(plan.pubs, self.parts[index])
            if (await self.context.jobs.get(self.job.id)).cancel_requested:  # planning can take seconds
                return
            await sending.send(self.ibm, self.entry, index, pubs, options)
        except (Rejected, JobFailed) as error:
            self.record.error = Problem.of(JobFailed(str(error)))
            await self.entry.save()
        else:
            await self.context.jobs.update(self.job.id, provenance=self._provenance(plan.provenance))

    async def _plan(self) -> "Planned":
        request = await self.context.jobs.request(self.job.id)
        return await _computed(_planned, request, await device_of(self.context, self.job.id), self.record)

    def _provenance(self, of_plan: dict | None) -> dict:
        ids = [part.provider_id for part in self.parts if part.provider_id]
        return (of_plan or {}) | {"provider_jobs": ids, "session": self.record.session_id}

    async def _show_progress(self) -> None:
        stages, position = [part.stage for part in self.parts], None
        if "sending" in stages:
            detail = (
                "IBM may have accepted a submission, so Quanvo searches for it and does not send it again"
            )
        elif "queued" in stages or "running" in stages:
            detail = f"{stages.count('done')} of {len(stages)} jobs done on {self.record.device}"
        else:
            detail = f"waiting, since IBM takes {ibm_settings().submissions_per_minute} submissions a minute"
        if "queued" in stages and "running" not in stages:
            with suppress(ProviderError):
                position = await asyncio.to_thread(self.ibm.queue_length, self.record.device)
        status: Status = "running" if "running" in stages or "done" in stages else "queued"
        await self.context.jobs.update(self.job.id, status, queue_position=position, detail=detail)

    async def _close_session(self) -> None:
        """Close the session if IBM answers. It closes idle ones itself, so the result need not wait."""
        if self.record.session_id and not self.record.session_closed:
            with suppress(ProviderError):
                await asyncio.to_thread(self.ibm.close_session, self.record.session_id)
                self.record.session_closed = True
                await self.entry.save()

    async def _collect_usage(self, patience: float) -> bool:
        """Ask IBM for the usage. True once it has reported all, or has had `patience` seconds for it."""
        record, before = self.record, self.record.model_copy(deep=True)
        now = await self.context.store.now()
        record.stopped_at = record.stopped_at or now
        with suppress(ProviderError):
            for part in record.unreported:
                part.used = await asyncio.to_thread(self.ibm.usage, str(part.provider_id))
            if record.bills_session and record.session_used is None:
                record.session_used = await asyncio.to_thread(self.ibm.session_usage, str(record.session_id))
        if record != before:
            await self.entry.save()
        return not record.awaits_usage or now > record.stopped_at + patience

    async def _end(self) -> None:
        job, record, jobs, ledger = self.job, self.record, self.context.jobs, self.context.ledger
        record.settled = True
        await self.entry.save()
        seconds, error = record.charge(self.entry.granted), self._failure()
        if all(part.stage == "done" for part in self.parts):
            try:
                outcome = await self._outcome(seconds)
            except JobFailed as failure:
                error = failure
            except ProviderError:
                if not job.cancel_requested:
                    raise
            else:
                await jobs.end(job.id, "done", outcome=outcome)
                return await ledger.discard_salvage(job.owner, record.fingerprint)
        if any(part.stage == "done" for part in self.parts):  # the same request takes them over for free
            await ledger.keep_salvage(
                job.owner, record.fingerprint, job.id, record.salvaged().model_dump_json()
            )
        await jobs.update(job.id, provenance=self._provenance(job.provenance))
        await jobs.end(
            job.id, "failed" if error else "cancelled", error=error, usage=Usage(qpu_seconds=seconds)
        )
        return None

    def _failure(self) -> QuanvoError | None:
        tags = [
            sending.tag_of(self.job.id, i) for i, part in enumerate(self.parts) if part.stage == "doubted"
        ]
        if not tags:
            return self.record.error.exception() if self.record.error else None
        return JobInDoubt(
            f"IBM may have accepted the job tagged {', '.join(tags)}, but does not list it. It was not sent "
            "again, and its cap counts as spent. Look for that tag at IBM; to run the work anyway, delete "
            f"job {self.job.id} and repeat the call."
        )

    async def _outcome(self, seconds: float) -> Outcome:
        results = [await asyncio.to_thread(self.ibm.result, str(part.provider_id)) for part in self.parts]
        outcome = await _computed((await self._plan()).outcome, results)
        result = outcome.result.replace(provenance=self._provenance(outcome.result.provenance))
        return Outcome(result=result, usage=outcome.usage.replace(qpu_seconds=seconds))


async def _computed(function: Callable[..., T], *args: Any) -> T:
    """Compute in a thread. An error there would come again at every step, so it fails the job."""
    try:
        return await asyncio.to_thread(function, *args)
    except Exception as error:
        log.exception("planning failed")
        raise JobFailed(f"the worker raised {type(error).__name__}: {error}") from error


def _planned(request: Request, device: Device, record: Record) -> "Planned":
    from quanvo_service.hardware.planning import Planned

    return Planned(request, device, record)
