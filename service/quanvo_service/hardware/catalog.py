"""The account's devices and their calibrations.

Only the hardware worker holds the IBM token. The API asks it through the hardware queue, and both keep
the answer in Redis for a while.
"""

import asyncio
import time

import orjson

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import AccessDenied, InvalidRequest, ServiceUnavailable
from quanvo_circuits.contract.values import suggestion
from quanvo_service.context import Context
from quanvo_service.hardware.account import QpuStatus, provider
from quanvo_service.hardware.failures import ProviderError, Rejected
from quanvo_service.hardware.settings import ibm_settings

TASK_PREFIX = "lookup:"

_DEVICES = "devices"
_ANSWER_SECONDS = 60
_WORKER_START_SECONDS = 15
_DEVICES_SECONDS = 30.0
_FAILURE_SECONDS = 3
_FOUND, _REFUSED, _FAILED = b"+", b"-", b"?"


async def devices(context: Context) -> list[QpuStatus]:
    return [QpuStatus(**device) for device in orjson.loads(await _ask(context, _DEVICES))]


async def least_busy(context: Context, wires: int) -> str:
    fitting = [device for device in await devices(context) if device.online and device.qubits >= wires]
    if not fitting:
        raise InvalidRequest("backend.name", f"no device with {wires} qubits is online", "Try again later.")
    return min(fitting, key=lambda device: device.queue_length).name


async def snapshot(context: Context, name: str) -> bytes:
    """Return the device's current calibration."""
    names = [device.name for device in await devices(context)]
    if name not in names:
        remedy = suggestion(name, names) or f"It has {', '.join(names) or 'none'}."
        raise InvalidRequest("backend.name", f"the IBM account has no device {name!r}", remedy, name)
    return await _ask(context, name)


async def answer(context: Context, topic: str) -> None:
    """Ask IBM about a topic and keep the answer. The hardware worker runs this."""
    ibm = await provider()
    try:
        if topic == _DEVICES:
            reply, seconds = _FOUND + wire.to_json(await asyncio.to_thread(ibm.devices)), _DEVICES_SECONDS
        else:
            device = await asyncio.to_thread(ibm.calibrated, topic)
            reply, seconds = _FOUND + device.snapshot(), ibm_settings().calibration_seconds
        await context.ledger.note_account_worked()
    except ProviderError as error:
        kind = _REFUSED if isinstance(error, Rejected) else _FAILED
        reply, seconds = kind + str(error).encode(), _FAILURE_SECONDS
    await context.ledger.keep_answer(topic, reply, seconds)


async def _ask(context: Context, topic: str) -> bytes:
    if context.store.in_memory:
        raise AccessDenied("an in-memory service does not reach IBM. Run `quanvo serve` with Redis.")
    ledger, started = context.ledger, time.monotonic()
    while not (reply := await ledger.answer(topic)):
        waited = time.monotonic() - started
        absent = waited > _WORKER_START_SECONDS and not await context.queues.has_worker("hardware")
        if absent or waited > _ANSWER_SECONDS:
            reply = _FAILED + b"No hardware worker answered. `quanvo worker --hardware` starts one."
            await ledger.keep_answer(topic, reply, _FAILURE_SECONDS, replace=False)
            break
        await context.queues.add_hardware_jobs([TASK_PREFIX + topic])
        await asyncio.sleep(0.1)
    kind, content = reply[:1], reply[1:]
    if kind == _FOUND:
        return content
    # Clients wait out a 503, which helps only if the account has ever worked.
    passing = kind == _FAILED and await ledger.has_account_worked()
    raise (ServiceUnavailable if passing else AccessDenied)(content.decode())
