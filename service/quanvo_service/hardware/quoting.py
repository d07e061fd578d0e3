"""Quotes for a QPU: the cost at today's calibration and prices, and what is left to pay it with."""

import asyncio

from quanvo_circuits.contract.errors import AccessDenied, InvalidRequest
from quanvo_circuits.contract.quotes import Quote
from quanvo_circuits.devices import Device
from quanvo_circuits.request import Request
from quanvo_circuits.running.quoting import quote_on_qpu, stored_device
from quanvo_service.context import Context
from quanvo_service.hardware import bills, catalog, choosing, dry_runs
from quanvo_service.hardware.settings import ibm_settings
from quanvo_service.storage.keys import LOCAL, Key


async def quote(context: Context, request: Request, caller: Key, dry_run: bool = False) -> Quote:
    """Price a QPU job. With `dry_run`, IBM checks and prices it, if the instance's plan offers that."""
    settings, calibration = ibm_settings(), await _calibration(context, request, caller)
    device = Device.from_snapshot(calibration) if calibration else stored_device(str(request.backend.device))
    latest = await bills.latest(context.ledger, device.name) if calibration else []

    def priced() -> Quote:
        prices = bills.corrected_prices(device, latest)
        return quote_on_qpu(request, device, settings.dollars_per_minute, settings.max_executions, prices)

    found = await asyncio.to_thread(priced)
    if calibration:
        found = found.replace(instance=await catalog.instance(context))
    if caller == LOCAL:
        return found
    if dry_run and calibration and await _has_dry_runs(context, device.name):
        seconds = await dry_runs.seconds(context, request, calibration)
        dollars, usage = seconds / 60 * settings.dollars_per_minute, found.usage.replace(qpu_seconds=seconds)
        found = found.replace(usage=usage, dollars=dollars, dry_run=True)
    if request.run:
        reserved, spent, lost = await context.ledger.run_seconds(caller.name, request.run)
        jobs = await context.ledger.run_jobs(caller.name, request.run)
        found = found.replace(
            run_seconds=spent + reserved,
            run_reserved_seconds=reserved,
            run_lost_seconds=lost,
            run_paid_steps=sorted({job.step for job in jobs if job.status == "done"}),
        )
    return found.replace(budget_left=caller.qpu_left)


async def _calibration(context: Context, request: Request, caller: Key) -> bytes | None:
    """Return the device's current calibration, or None where only Qiskit's stored one can be had."""
    asked = str(request.backend.device)
    if asked.startswith("fake_"):
        return None
    name = await choosing.device_name(context, request, caller.name)
    try:
        return await catalog.snapshot(context, name)
    except AccessDenied:
        if asked == "least_busy":
            raise
        return None
    except InvalidRequest:
        # The device has left the account, but a resumed run must get past its quote to collect its results.
        for job in await context.ledger.run_jobs(caller.name, request.run) if request.run else []:
            calibration = await context.ledger.calibration(job.id)
            if Device.from_snapshot(calibration).name == name:
                return calibration
        raise


async def _has_dry_runs(context: Context, name: str) -> bool:
    return any(device.has_dry_runs for device in await catalog.devices(context) if device.name == name)
