"""The end of a hardware job: its bills, its result or error, and what a repeated request can take over."""

import asyncio
from contextlib import suppress
from typing import Any

from quanvo_circuits.contract.errors import JobFailed, JobInDoubt, QuanvoError
from quanvo_circuits.contract.result import Outcome, Usage
from quanvo_service.hardware import bills
from quanvo_service.hardware.failures import Missing, ProviderError
from quanvo_service.hardware.job import HardwareJob, computed
from quanvo_service.hardware.record import ProviderJob


async def collect_usage(work: HardwareJob, patience: float) -> bool:
    """Ask IBM for the usage. True once it has reported all, or has had `patience` seconds for it."""
    record, job, asked = work.record, work.job, work.record.unreported
    now, is_first = await work.context.store.now(), record.stopped_at is None
    record.stopped_at = record.stopped_at or now
    with suppress(ProviderError):
        for part in asked:
            part.used = await asyncio.to_thread(work.ibm.usage, str(part.provider_id))
    reported = [part for part in asked if part.used is not None]
    if is_first or reported:
        corrected = job.usage.replace(qpu_seconds=record.charge(work.entry.granted))
        await work.entry.save(usage=corrected if job.has_ended else None)
    for bill in filter(None, (part.bill for part in reported)):
        await bills.note(work.context.ledger, record.device, bill)
    return not record.unreported or now > record.stopped_at + patience


async def end(work: HardwareJob) -> None:
    """Replace the job's reservation with its charge, and store its result or its error."""
    job, record, jobs, ledger = work.job, work.record, work.context.jobs, work.context.ledger
    record.settled = True
    await work.entry.save()
    seconds = record.charge(work.entry.granted)
    error: QuanvoError | None = None
    try:
        outcome = await _outcome(work, seconds)
    except JobFailed as failure:
        outcome, error = None, failure
    except ProviderError:
        if not job.cancel_requested:
            raise
        outcome = None
    if outcome:
        await jobs.end(job.id, "done", outcome=outcome)
        return await ledger.discard_salvage(job.owner, record.fingerprint)
    if record.has_results or any(part.stopped_at_cap for part in work.parts):
        await ledger.keep_salvage(job.owner, record.fingerprint, job.id, record.model_dump_json())
    elif "doubted" in work.stages:  # what it took over may be gone
        await ledger.discard_salvage(job.owner, record.fingerprint)
    error = error or _failure(work)
    await jobs.update(job.id, provenance=work.provenance(job.provenance))
    await jobs.end(job.id, "failed" if error else "cancelled", error=error, usage=Usage(qpu_seconds=seconds))
    return None


async def _outcome(work: HardwareJob, seconds: float) -> Outcome | None:
    """Download and reduce the results, if every part has one."""
    if any(stage != "done" for stage in work.stages):
        return None
    results = [await _result(work, part) for part in work.parts]
    if "doubted" in work.stages:
        return None
    plan = await work.plan()
    parts = work.parts if plan.options.mitigation == "readout" else []
    calibrations = [await asyncio.to_thread(work.ibm.during, str(p.provider_id), plan.device) for p in parts]
    outcome = await computed(plan.outcome, results, calibrations)
    result = outcome.result.replace(provenance=work.provenance(outcome.result.provenance))
    return Outcome(result=result, usage=outcome.usage.replace(qpu_seconds=seconds))


async def _result(work: HardwareJob, part: ProviderJob) -> Any:
    try:
        return await asyncio.to_thread(work.ibm.result, str(part.provider_id))
    except Missing:
        if await work.gives_up_on(part):
            return None
        raise


def _failure(work: HardwareJob) -> QuanvoError | None:
    index = next((index for index, stage in enumerate(work.stages) if stage == "doubted"), None)
    if index is None:
        return work.record.error.exception() if work.record.error else None
    if provider_id := work.parts[index].provider_id:
        problem = f"IBM accepted its job {provider_id}, but this instance no longer shows it or its result"
    else:
        problem = f"IBM may have accepted the job tagged {work.entry.tag_of(index)}, but does not list it"
    return JobInDoubt(
        f"{problem}. It was not sent again, and counts as spent. Look for it at IBM; to run the work anyway, "
        f"delete job {work.job.id} and repeat the call."
    )
