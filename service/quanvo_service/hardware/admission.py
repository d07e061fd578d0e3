"""Accepting QPU work: finding what is already paid for, and checking and reserving what is not."""

import asyncio

import structlog

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import AccessDenied, InvalidRequest
from quanvo_circuits.contract.result import Usage
from quanvo_circuits.devices import Device
from quanvo_circuits.request import Request
from quanvo_service.context import Context
from quanvo_service.hardware import bills, catalog, choosing, repeats
from quanvo_service.hardware.record import Record
from quanvo_service.hardware.settings import ibm_settings
from quanvo_service.storage.keys import LOCAL, Key
from quanvo_service.storage.new_job import NewJob, Reservation

log = structlog.get_logger()


async def enqueue(
    context: Context,
    request: Request,
    caller: Key,
    job_id: str,
    idempotency_key: str | None,
    fingerprint: str,
    resume: bool,
) -> tuple[str, str]:
    """Queue a QPU job, unless it repeats one. Returns the job's id and status.

    With `resume`, a request also repeats the same step of its run whose numbers were rounded differently.
    """
    owner, cap = caller.name, request.backend.max_qpu_seconds
    if idempotency_key and (earlier := await context.jobs.earlier(owner, idempotency_key, fingerprint)):
        return earlier  # found even if its device or its budget is gone by now
    if caller == LOCAL:
        raise AccessDenied(
            "QPU work needs a service with Redis, and a key with a budget: "
            "`quanvo keys create NAME --qpu-seconds S`."
        )
    if cap is None:
        remedy = "Set it to the most QPU time that this run may take. `quanvo quote` estimates that."
        raise InvalidRequest("backend.max_qpu_seconds", "a QPU refuses work without a cap", remedy)
    await context.store.make_durable()  # refuses a Redis that could forget a submission

    if resume and (step := await repeats.earlier_step(context, owner, request)):
        job, theirs = step
        if not repeats.may_run_again(job):
            log.info("found a repeated step", job=job.id, run=request.run, step=request.step)
            return job.id, job.status
        # Its finished parts are kept for exactly its numbers.
        request = theirs.replace(backend=request.backend)
    elif resume:
        await repeats.refuse_work_of_a_replaced_key(context, owner, request)

    tag = (
        await repeats.repeatable_tag(context, owner, idempotency_key, fingerprint)
        if idempotency_key
        else job_id
    )
    device = await choosing.device_name(context, request, owner)
    if request.backend.seed is None:  # a job that is made again must get the same circuits
        request = request.replace(backend=request.backend.replace(seed=int(tag, 16) % 2**63))
    record, usage, calibration = await _planned(context, request, owner, job_id, device)
    record.tag = tag
    reservation = Reservation(
        cap, record.least, record.most, record.device, request.step, tag, record.model_dump_json()
    )
    new = NewJob(request, usage, reservation, calibration=calibration)
    return await context.jobs.create(job_id, new, owner, idempotency_key, fingerprint)


async def _planned(
    context: Context, request: Request, owner: str, job_id: str, name: str
) -> tuple[Record, Usage, bytes]:
    """Return a new job's record, usage and calibration. It takes over what a failed try has left."""
    fingerprint, limit = await asyncio.to_thread(wire.fingerprint, request), ibm_settings().max_executions
    calibration, salvaged = await context.ledger.salvage(owner, fingerprint)
    earlier = Record.model_validate_json(salvaged) if salvaged else None
    if calibration and earlier and earlier.has_results:
        limit = earlier.max_executions
    else:
        calibration = await _calibration(context, request, owner, job_id, name)
    device = Device.from_snapshot(calibration)
    latest = await bills.latest(context.ledger, device.name)

    def plan() -> tuple[Record, Usage]:
        from quanvo_service.hardware.planning import new_record  # it imports Qiskit

        return new_record(request, device, fingerprint, limit, latest)

    record, usage = await asyncio.to_thread(plan)
    return record.after(earlier) if earlier else record, usage, calibration


async def _calibration(context: Context, request: Request, owner: str, job_id: str, name: str) -> bytes:
    """Return the device's current calibration, or for a backward job that of its forward job."""
    ledger, run, stream = context.ledger, request.run, request.stream
    if (
        run
        and not request.expectations
        and (kept := await ledger.forward_calibration(owner, run, name, stream))
    ):
        return kept
    calibration = await catalog.snapshot(context, name)
    if run:
        await ledger.note_forward_job(owner, run, name, stream, job_id)
    return calibration
