"""IBM's own check and price of a job, which some plans give for free."""

import asyncio
import hashlib

import orjson

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import AccessDenied, InvalidRequest, JobFailed
from quanvo_circuits.devices import Device
from quanvo_circuits.request import Request
from quanvo_service.context import Context
from quanvo_service.hardware import bills, catalog
from quanvo_service.hardware.account import provider
from quanvo_service.hardware.failures import Rejected
from quanvo_service.hardware.job import computed
from quanvo_service.hardware.record import Bill
from quanvo_service.hardware.settings import ibm_settings

TOPIC_PREFIX = "dry-run:"

_KEPT_SECONDS = 600
_PATIENCE_SECONDS = 900
# Dry runs share the worker and IBM's rate of submissions with paid jobs, and must not crowd them out.
_one_at_a_time = asyncio.Lock()


async def seconds(context: Context, request: Request, calibration: bytes) -> float:
    """Return the QPU seconds that IBM would charge for a request. The API runs this."""
    fingerprint = await asyncio.to_thread(wire.fingerprint, request)
    topic = TOPIC_PREFIX + hashlib.sha256(fingerprint.encode() + calibration).hexdigest()[:32]
    body = await asyncio.to_thread(wire.to_binary, request.seeded())
    await context.room.claim(len(body) + len(calibration))
    await context.ledger.keep_answer(f"{topic}:request", body, _KEPT_SECONDS)
    await context.ledger.keep_answer(f"{topic}:calibration", calibration, _KEPT_SECONDS)
    try:
        return orjson.loads(await catalog.ask(context, topic))
    except AccessDenied as refusal:
        raise InvalidRequest("backend", "the job did not pass IBM's dry run", str(refusal)) from None


async def advance(context: Context, topic: str) -> float | None:
    """Make a dry run and keep its answer, or return the seconds to wait for its turn."""
    if _one_at_a_time.locked():
        return min(1, ibm_settings().poll_seconds)
    async with _one_at_a_time:
        body, calibration = [
            await context.ledger.answer(f"{topic}:{part}") for part in ("request", "calibration")
        ]
        if body and calibration and not await context.ledger.answer(topic):
            await catalog.keep(context, topic, lambda: _answer(context, body, calibration), _KEPT_SECONDS)
    return None


async def _answer(context: Context, body: bytes, calibration: bytes) -> bytes:
    request, device = Request.parse(wire.from_binary(body)), Device.from_snapshot(calibration)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            return orjson.dumps(await _dry_run(context, request, device))
    except TimeoutError:
        raise Rejected(f"IBM did not finish it within {_PATIENCE_SECONDS} seconds.") from None
    except JobFailed as error:
        raise Rejected(str(error)) from None


async def _dry_run(context: Context, request: Request, device: Device) -> float:
    ibm, settings, total = await provider(), ibm_settings(), 0.0
    from quanvo_service.hardware.planning import Planned, new_record  # `provider` has imported Qiskit

    pause = min(2, settings.poll_seconds)
    record, _ = await computed(new_record, request, device, "", settings.max_executions)
    plan = await computed(Planned, request, device, record)
    for part in record.parts:
        while not await context.ledger.claim_submission(settings.submissions_per_minute):
            await asyncio.sleep(pause)
        job_id = await asyncio.to_thread(
            ibm.dry_run, await computed(plan.pubs, part), plan.options, device.name
        )
        while (state := await asyncio.to_thread(ibm.state, job_id)).status in ("queued", "running"):
            await asyncio.sleep(pause)
        if state.status == "failed":
            raise Rejected(state.reason)
        while (used := await asyncio.to_thread(ibm.usage, job_id)) is None:
            await asyncio.sleep(pause)
        if part.size:  # so that the real job's cap, too, follows IBM's figure
            await bills.note(context.ledger, device.name, Bill(part.size, used))
        total += used
    return total
