"""Quotes for a QPU, and the checks before its work is queued."""

import asyncio

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import AccessDenied, InvalidRequest
from quanvo_circuits.contract.quotes import Quote, quote_on_qpu, stored_device
from quanvo_circuits.contract.result import Usage
from quanvo_circuits.devices import Device
from quanvo_circuits.request import Request
from quanvo_service.context import Context
from quanvo_service.hardware import catalog, salvage
from quanvo_service.hardware.budgets import reservation, run_account, run_key
from quanvo_service.hardware.record import Record
from quanvo_service.hardware.settings import ibm_settings
from quanvo_service.storage.admitted import Admitted
from quanvo_service.storage.jobs import data_key
from quanvo_service.storage.keys import LOCAL, Key

_FORWARD_SECONDS = 7 * 24 * 3600


async def quote(context: Context, request: Request, caller: Key) -> Quote:
    """Without an account, it uses the calibration that Qiskit ships for that device."""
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
    left = caller.qpu_seconds - caller.qpu_spent - caller.qpu_reserved
    return found.replace(budget_left=left, **await run_account(context.store, caller.name, request.run))


async def admit(context: Context, request: Request, caller: Key, job_id: str) -> Admitted:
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
    calibration, earlier = await salvage.find(context, caller.name, fingerprint)
    calibration = calibration or await _calibration(context, request, caller.name, job_id)
    record, usage = await asyncio.to_thread(_planned, request, calibration, fingerprint)
    if earlier and earlier.layout == record.layout:
        record = earlier
    return Admitted(
        request, usage, reservation(job_id, caller.name, request, record), calibration=calibration
    )


def _planned(request: Request, calibration: bytes, fingerprint: str) -> tuple[Record, Usage]:
    from quanvo_service.hardware.planning import new_record  # it imports Qiskit

    return new_record(request, Device.from_snapshot(calibration), fingerprint)


async def _current(context: Context, request: Request, name: str) -> bytes:
    if name == "least_busy":
        name = await catalog.least_busy(context, request.circuit.wires)
    return await catalog.snapshot(context, name)


async def _calibration(context: Context, request: Request, owner: str, job_id: str) -> bytes:
    """A run stays on one device, and a backward job keeps its forward job's calibration and regions."""
    redis, name = context.store.redis, str(request.backend.device)
    if request.run is None:
        return await _current(context, request, name)
    run = run_key(owner, request.run)
    if name == "least_busy" and (chosen := await redis.hget(run, "device")):
        name = chosen.decode()
    forward = f"{run}:forward:{name}:{request.stream}"
    if not request.expectations and (calibration := await _stored(context, await redis.get(forward))):
        return calibration
    calibration = await _current(context, request, name)
    name = Device.from_snapshot(calibration).name
    await redis.set(f"{run}:forward:{name}:{request.stream}", job_id, ex=_FORWARD_SECONDS)
    return calibration


async def _stored(context: Context, job_id: bytes | None) -> bytes | None:
    return job_id and await context.store.redis.hget(data_key(job_id.decode()), "calibration")
