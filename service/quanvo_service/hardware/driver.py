"""A hardware job, one short step at a time. A step can be cut off, repeated, or run twice at once."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

import structlog

from quanvo_circuits.contract.errors import BudgetExceeded, JobFailed, JobInDoubt, NotFound
from quanvo_circuits.contract.replies import Problem, Status
from quanvo_circuits.devices import Device
from quanvo_service.context import Context
from quanvo_service.hardware import sending, settling
from quanvo_service.hardware.account import provider
from quanvo_service.hardware.failures import Missing, OutOfTime, ProviderError, Rejected
from quanvo_service.hardware.job import HardwareJob, computed
from quanvo_service.hardware.record import Entry, ProviderJob, Stale
from quanvo_service.hardware.settings import ibm_settings

if TYPE_CHECKING:
    from quanvo_service.hardware.provider import Listed

_SHORTEST_PAUSE = 0.2
_LATE_USAGE_SECONDS = 24 * 3600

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


class _Driver(HardwareJob):
    async def pause(self) -> float:
        """Return a tenth of the time waited so far, so that a short job is not slowed nor IBM pestered."""
        since = max([self.job.created.timestamp(), *(part.sent_at for part in self.parts)])
        waited = await self.context.store.now() - since
        return min(max(_SHORTEST_PAUSE, waited / 10), ibm_settings().poll_seconds)

    @property
    def _stopping(self) -> bool:
        return self.job.cancel_requested or self.record.error is not None or "doubted" in self.stages

    async def step(self) -> bool:
        """Follow and submit parts, and end the job when it is time. True when nothing is left to do."""
        if self.job.has_ended:
            return await settling.collect_usage(self, _LATE_USAGE_SECONDS)
        for index, part in enumerate(self.parts):
            if part.stage == "sending":
                await sending.resolve(self.ibm, self.entry, index)
            if part.at_provider:
                await self._follow(index, part)
        await self._submit_next()
        unsent = "sending" in self.stages or ("planned" in self.stages and not self._stopping)
        if not unsent:
            await self._close_batch()
        if unsent or any(part.at_provider for part in self.parts):
            await self._show_progress()
            return False
        if not await settling.collect_usage(self, ibm_settings().usage_seconds):
            return False
        await settling.end(self)
        return not self.record.unreported

    async def _follow(self, index: int, part: ProviderJob) -> None:
        # After a failure a running part goes on, since it is being paid for and can be salvaged.
        if self.job.cancel_requested or (self._stopping and part.stage == "queued"):
            await asyncio.to_thread(self.ibm.cancel, str(part.provider_id))
        try:
            state = await asyncio.to_thread(self.ibm.state, str(part.provider_id))
        except Missing:
            if await self.gives_up_on(part):
                return
            raise
        if state.status == part.stage and not part.missing_since:
            return
        reason = f"ended with: {state.reason}"
        if state.ran_too_long:
            part.stopped_at_cap = self.record.caps(self.entry.granted)[index]
            reason = (
                f"was stopped at its cap of {part.stopped_at_cap} QPU seconds, and is charged (error 1305). "
                f"It was quoted at {part.estimate:.1f}. The same call again gets a corrected quote and a "
                "wider cap."
            )
        if state.status == "failed" and not self._stopping:
            self.record.error = Problem.of(JobFailed(f"IBM's job {part.provider_id} {reason}"))
        part.stage, part.missing_since = state.status, None
        await self.entry.save()

    async def _submit_next(self) -> None:
        if self._stopping or "sending" in self.stages or "planned" not in self.stages:
            return
        try:
            if (await self.context.keys.get(self.job.owner)).revoked:
                raise Rejected(f"The key {self.job.owner} was revoked")
            if not await self.context.ledger.claim_submission(ibm_settings().submissions_per_minute):
                return
            if not await self._adopt_sent_parts():
                await self._send(self.stages.index("planned"))
        except OutOfTime as error:
            await self._fail(BudgetExceeded(str(error)))
        except Rejected as error:
            await self._fail(JobFailed(str(error)))
        except JobFailed as error:
            await self._fail(error)

    async def _fail(self, error: JobFailed | BudgetExceeded) -> None:
        self.record.error = Problem.of(error)
        await self.entry.save()

    async def _send(self, index: int) -> None:
        plan = await self.plan()
        if plan.options.mode == "batch" and self.record.session_id is None:
            self.record.session_id = await asyncio.to_thread(self.ibm.open_batch, self.record.device)
            await self.entry.save()
        pubs = await computed(plan.pubs, self.parts[index])
        if not (await self.context.jobs.get(self.job.id)).cancel_requested:  # planning can take seconds
            await sending.send(self.ibm, self.entry, index, plan, pubs)
            await self.context.jobs.update(self.job.id, provenance=self.provenance(plan.provenance))

    async def _adopt_sent_parts(self) -> bool:
        """Take over the next parts if IBM has them already, as it can after Redis has lost writes."""
        adopted = False
        while "planned" in self.stages:
            index = self.stages.index("planned")
            if not (listed := await asyncio.to_thread(self.ibm.find, self.entry.tag_of(index))):
                break
            await self._restore_plan(listed)
            await sending.accepted(self.entry, index, listed.id)
            adopted = True
        return adopted

    async def _restore_plan(self, listed: "Listed") -> None:
        """Go back to the calibration that placed a found job's circuits. Its bits mean nothing without it."""
        from quanvo_service.hardware.planning import PlanTag, new_record  # it imports Qiskit

        tag = PlanTag.among(listed.tags)
        if tag is None or tag.describes(self.record, listed.device):
            return None
        if set(self.stages) == {"planned"}:
            device = await asyncio.to_thread(self.ibm.calibrated, listed.device, tag.just_after_calibration)
            request = await self.context.jobs.request(self.job.id)
            record, _ = await computed(
                new_record, request, device, self.record.fingerprint, tag.max_executions
            )
            if tag.describes(record, listed.device) and record.least <= self.entry.granted:
                self.entry.record = record.model_copy(update={"tag": self.record.tag})
                return await self.entry.save(calibration=device.snapshot())
        raise JobInDoubt(
            f"IBM already has this work as its job {listed.id}, but the service has lost the calibration "
            f"that is needed to read its result. It was not sent again. To pay for it again, delete job "
            f"{self.job.id} and repeat the call."
        )

    async def _show_progress(self) -> None:
        stages, waiting = self.stages, None
        if "sending" in stages:
            detail = (
                "IBM may have accepted a submission, so Quanvo searches for it and does not send it again"
            )
        elif "queued" in stages or "running" in stages:
            detail = f"on {self.record.device}"
        else:
            detail = f"waiting, since IBM takes {ibm_settings().submissions_per_minute} submissions a minute"
        if "queued" in stages and "running" not in stages:
            with suppress(ProviderError):
                waiting = await asyncio.to_thread(self.ibm.queue_length, self.record.device)
                if (instance := await asyncio.to_thread(self.ibm.instance)).seconds_left == 0:
                    detail = f"IBM holds the job, since {instance}"
        status: Status = "running" if "running" in stages or "done" in stages else "queued"
        done = {"parts": len(stages), "parts_done": stages.count("done")}
        await self.context.jobs.update(self.job.id, status, queue_position=waiting, detail=detail, **done)

    async def _close_batch(self) -> None:
        """Close the batch if IBM answers. It closes idle ones itself, so the result need not wait."""
        if self.record.session_id and not self.record.session_closed:
            with suppress(ProviderError):
                await asyncio.to_thread(self.ibm.close_batch, self.record.session_id)
                self.record.session_closed = True
                await self.entry.save()
