"""Quotes for a QPU, and the checks before its work is queued."""

import asyncio

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import AccessDenied, InvalidRequest
from quanvo_circuits.contract.quotes import Quote
from quanvo_circuits.contract.result import Usage
from quanvo_circuits.devices import Device
from quanvo_circuits.request import Request
from quanvo_circuits.running.quoting import quote_on_qpu, stored_device
from quanvo_service.context import Context
from quanvo_service.hardware import catalog
from quanvo_service.hardware.record import Record
from quanvo_service.hardware.settings import ibm_settings
from quanvo_service.storage.keys import LOCAL, Key
from quanvo_service.storage.new_job import NewJob, Reservation


async def quote(context: Context, request: Request, caller: Key) -> Quote:
    """Price a QPU job. Without an account, this uses the calibration that Qiskit ships for the device."""
    name, settings = str(request.backend.device), ibm_settings()
    try:
        calibration = None if name.startswith("fake_") else await _current(context, request, name)
    except AccessDenied:
        if name == "least_busy":
            raise
        calibration = None
    device = Device.from_snapshot(calibration) if calibration else stored_device(name)
    found = await asyncio.to_thread(
        quote_on_qpu, request, device, settings.dollars_per_minute, settings.max_executions
    )
    if caller == LOCAL:
        return found
    if request.run:
        seconds, lost = await context.ledger.run_seconds(caller.name, request.run)
        found = found.replace(run_seconds=seconds, run_lost_seconds=lost)
    return found.replace(budget_left=caller.qpu_left)


async def admit(context: Context, request: Request, caller: Key, job_id: str) -> NewJob:
    if caller == LOCAL:
        raise AccessDenied(
            "QPU work needs a service with Redis, and a key with a budget: "
            "`quanvo keys create NAME --qpu-seconds S`."
        )
    if request.backend.max_qpu_seconds is None:
        remedy = "Set it to the most QPU time that this run may take. `quanvo quote` estimates that."
        raise InvalidRequest("backend.max_qpu_seconds", "a QPU refuses work without a cap", remedy)
    await context.store.make_durable()  # refuses a Redis that could forget a submission

    fingerprint = await asyncio.to_thread(wire.fingerprint, request)
    calibration, salvaged = await context.ledger.salvage(caller.name, fingerprint)
    calibration = calibration or await _calibration(context, request, caller.name, job_id)
    record, usage = await asyncio.to_thread(_planned, request, calibration, fingerprint)
    if salvaged and (earlier := Record.model_validate_json(salvaged)).layout == record.layout:
        record = earlier
    least, most = sum(part.least for part in record.parts), sum(part.most for part in record.parts)
    reservation = Reservation(
        request.backend.max_qpu_seconds, least, most, record.device, record.model_dump_json()
    )
    return NewJob(request, usage, reservation, calibration=calibration)


def _planned(request: Request, calibration: bytes, fingerprint: str) -> tuple[Record, Usage]:
    from quanvo_service.hardware.planning import new_record  # it imports Qiskit

    return new_record(request, Device.from_snapshot(calibration), fingerprint)


async def _current(context: Context, request: Request, name: str) -> bytes:
    if name == "least_busy":
        name = await catalog.least_busy(context, request.circuit.wires)
    return await catalog.snapshot(context, name)


async def _calibration(context: Context, request: Request, owner: str, job_id: str) -> bytes:
    """Choose a job's calibration. A run stays on one device, and a backward job keeps its forward job's."""
    ledger, name, run = context.ledger, str(request.backend.device), request.run
    if run is None:
        return await _current(context, request, name)
    if name == "least_busy":
        name = await ledger.run_device(owner, run) or name
    if not request.expectations and (
        kept := await ledger.forward_calibration(owner, run, name, request.stream)
    ):
        return kept
    calibration = await _current(context, request, name)
    await ledger.note_forward_job(owner, run, Device.from_snapshot(calibration).name, request.stream, job_id)
    return calibration
