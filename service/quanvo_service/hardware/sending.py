"""Submitting a part at most once.

1. Look for its tag at IBM.
2. Write "sending" to disk, as the last step before the request is complete. Of two workers only one can.
3. Send it once. If it certainly started no job, go back to "planned". After any doubt, only search.
"""

import asyncio
from typing import TYPE_CHECKING

import structlog

from quanvo_service.hardware.failures import MaybeAccepted, ProviderError
from quanvo_service.hardware.record import Entry
from quanvo_service.hardware.settings import ibm_settings

if TYPE_CHECKING:
    from quanvo_service.hardware.planning import Planned
    from quanvo_service.hardware.provider import Provider, Pubs

# Attempts that this process knows to have started no job, until Redis has been told so.
_harmless: set[tuple[str, float]] = set()

log = structlog.get_logger()


async def send(ibm: "Provider", entry: Entry, index: int, plan: "Planned", pubs: "Pubs") -> None:
    record = entry.record
    part, loop = record.parts[index], asyncio.get_running_loop()

    async def record_intent() -> None:
        part.stage, part.sent_at = "sending", await entry.ledger.now()
        await entry.save()

    try:
        provider_id = await asyncio.to_thread(
            ibm.submit,
            pubs,
            plan.options,
            device=record.device,
            tags=[entry.tag_of(index), str(plan.tag)],
            estimate=part.estimate,
            max_seconds=record.caps(entry.granted)[index],
            batch_id=None if record.bills_session else record.session_id,
            before_sending=lambda: asyncio.run_coroutine_threadsafe(record_intent(), loop).result(),
        )
    except MaybeAccepted:
        raise
    except ProviderError:
        if part.stage == "sending":
            _harmless.add((entry.tag_of(index), part.sent_at))
            await resolve(ibm, entry, index)
        raise
    await accepted(entry, index, provider_id)


async def resolve(ibm: "Provider", entry: Entry, index: int) -> None:
    """Find out what became of a part that is "sending". Only a search that worked can give it up."""
    part, settings = entry.record.parts[index], ibm_settings()
    overdue = await entry.ledger.now() > part.sent_at + settings.read_seconds + settings.doubt_seconds
    attempt = entry.tag_of(index), part.sent_at
    if attempt in _harmless:
        part.stage = "planned"
        await entry.save()
        _harmless.discard(attempt)
    elif listed := await asyncio.to_thread(ibm.find, entry.tag_of(index)):
        await accepted(entry, index, listed.id)
    elif overdue:
        part.stage = "doubted"
        await entry.save()


async def accepted(entry: Entry, index: int, provider_id: str) -> None:
    """Record that IBM has this part, as its job `provider_id`."""
    part = entry.record.parts[index]
    part.stage, part.provider_id = "queued", provider_id
    log.info("submitted", job=entry.job_id, part=index, provider_job=provider_id)
    await entry.save()
