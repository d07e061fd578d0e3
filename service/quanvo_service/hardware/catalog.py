"""The account's instance, its devices and their calibrations.

Only the hardware worker holds the IBM token. The API asks it through the hardware queue, and both keep
the answer in Redis for a while.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

import orjson

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import AccessDenied, InvalidRequest, ServiceUnavailable
from quanvo_circuits.contract.quotes import Instance
from quanvo_circuits.contract.values import suggestion
from quanvo_service.context import Context
from quanvo_service.hardware.account import QpuStatus, provider
from quanvo_service.hardware.failures import ProviderError, Rejected
from quanvo_service.hardware.settings import ibm_settings

TASK_PREFIX = "lookup:"

_DEVICES, _INSTANCE = "devices", "instance"
_ANSWER_SECONDS = 60
_WORKER_START_SECONDS = 15
_DEVICES_SECONDS = 30
_INSTANCE_SECONDS = 5
_FAILURE_SECONDS = 3
_FOUND, _REFUSED, _FAILED = b"+", b"-", b"?"


async def devices(context: Context) -> list[QpuStatus]:
    return [QpuStatus(**device) for device in orjson.loads(await ask(context, _DEVICES))]


async def instance(context: Context) -> Instance:
    return Instance.model_validate_json(await ask(context, _INSTANCE))


async def snapshot(context: Context, name: str) -> bytes:
    """Return the device's current calibration."""
    names = [device.name for device in await devices(context)]
    if name not in names:
        remedy = suggestion(name, names) or f"It has {', '.join(names) or 'none'}."
        raise InvalidRequest("backend.name", f"the IBM account has no device {name!r}", remedy, name)
    return await ask(context, name)


async def answer(context: Context, topic: str) -> None:
    """Ask IBM about the devices, the instance or one device's calibration. The hardware worker runs this."""
    ibm = await provider()

    def look_up() -> bytes:
        if topic in (_DEVICES, _INSTANCE):
            return wire.to_json(ibm.devices() if topic == _DEVICES else ibm.instance())
        return ibm.calibrated(topic).snapshot()

    lifetimes = {_DEVICES: _DEVICES_SECONDS, _INSTANCE: _INSTANCE_SECONDS}
    seconds = lifetimes.get(topic, ibm_settings().calibration_seconds)
    await keep(context, topic, lambda: asyncio.to_thread(look_up), seconds)


async def keep(context: Context, topic: str, look_up: Callable[[], Awaitable[bytes]], seconds: float) -> None:
    """Keep an answer for `ask`, or for a moment the reason why there is none."""
    try:
        reply = _FOUND + await look_up()
        await context.ledger.note_account_worked()
    except ProviderError as error:
        kind = _REFUSED if isinstance(error, Rejected) else _FAILED
        reply, seconds = kind + str(error).encode(), _FAILURE_SECONDS
    await context.ledger.keep_answer(topic, reply, seconds)


async def ask(context: Context, topic: str) -> bytes:
    """Return the kept answer about a topic, or wait for the hardware worker to get one."""
    if context.store.in_memory:
        raise AccessDenied("an in-memory service does not reach IBM. Run `quanvo serve` with Redis.")
    ledger, started = context.ledger, time.monotonic()
    while not (reply := await ledger.answer(topic)):
        waited = time.monotonic() - started
        if waited > _WORKER_START_SECONDS and not await context.queues.has_worker("hardware"):
            reply = _FAILED + b"No hardware worker answered. `quanvo worker --hardware` starts one."
            await ledger.keep_answer(topic, reply, _FAILURE_SECONDS, replace=False)
            break
        if waited > _ANSWER_SECONDS:
            reply = _FAILED + b"IBM has not answered yet."
            break
        await context.queues.add_hardware_jobs([TASK_PREFIX + topic])
        await asyncio.sleep(0.1)
    kind, content = reply[:1], reply[1:]
    if kind == _FOUND:
        return content
    # Clients wait out a 503, which helps only if the account has ever worked.
    passing = kind == _FAILED and await ledger.has_account_worked()
    raise (ServiceUnavailable if passing else AccessDenied)(content.decode())
