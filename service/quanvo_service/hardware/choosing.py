"""The device that `ibm:least_busy` stands for."""

import asyncio

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import InvalidRequest
from quanvo_circuits.devices import Device
from quanvo_circuits.request import Request
from quanvo_service.context import Context
from quanvo_service.hardware import bills, catalog
from quanvo_service.hardware.record import Bill

_DEARER = 1.25  # than the cheapest device, at most
# A small job costs about the same everywhere. But the run stays on its device, and later jobs may be large.
_PATCHES_COMPARED = 100_000


async def device_name(context: Context, request: Request, owner: str) -> str:
    """Return the request's device. For "least_busy", the first quote or job of a run decides it."""
    ledger, name = context.ledger, str(request.backend.device)
    if name != "least_busy":
        return name
    # Without a run, a quote and its job are known by their body.
    work = request.run or await asyncio.to_thread(wire.fingerprint, request)
    return (
        await ledger.chosen_device(owner, work)
        or await ledger.run_device(owner, work)
        or await ledger.choose_device(owner, work, await _least_busy(context, request))
    )


async def _least_busy(context: Context, request: Request) -> str:
    """Return the shortest queue among the devices that cost little more than the cheapest."""
    wires = request.circuit.wires
    online = [device for device in await catalog.devices(context) if device.online and device.qubits >= wires]
    seconds = {}
    refusal = InvalidRequest("backend.name", f"no device with {wires} qubits is online", "Try again later.")
    snapshots = await asyncio.gather(*(catalog.snapshot(context, device.name) for device in online))
    for device in map(Device.from_snapshot, snapshots):
        try:
            latest = await bills.latest(context.ledger, device.name)
            seconds[device.name] = await asyncio.to_thread(_seconds_at_scale, request, device, latest)
        except InvalidRequest as error:  # another device may take it
            refusal = error
    if not seconds:
        raise refusal
    limit = _DEARER * min(seconds.values())
    cheap = [device for device in online if device.name in seconds and seconds[device.name] <= limit]
    return min(cheap, key=lambda device: (device.queue_length, seconds[device.name])).name


def _seconds_at_scale(request: Request, device: Device, latest: list[Bill]) -> float:
    from quanvo_circuits.running.pricing import qpu_cost  # it imports Qiskit

    return qpu_cost(request, device, _PATCHES_COMPARED, prices=bills.corrected_prices(device, latest)).seconds
