"""Submitting a part at most once.

1. Look for its tag at IBM.
2. Write "sending" to disk, as the last step before the request leaves. Of two workers only one can.
3. Send it once. If it certainly started no job, go back to "planned". After any doubt, only search.
"""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import structlog

from quanvo_circuits.contract.options import BackendOptions
from quanvo_service.hardware.failures import MaybeAccepted, ProviderError
from quanvo_service.hardware.record import Entry
from quanvo_service.hardware.settings import ibm_settings

if TYPE_CHECKING:
    from quanvo_service.hardware.provider import Provider

# Attempts that this process knows to have started no job, until Redis has been told so.
_harmless: set[tuple[str, float]] = set()

log = structlog.get_logger()


def tag_of(job_id: str, index: int) -> str:
    return f"quanvo-{job_id}-{index}"


async def found(ibm: "Provider", entry: Entry, index: int) -> bool:
    """Adopt the job that bears this part's tag, if there is one."""
    provider_id = await asyncio.to_thread(ibm.find, tag_of(entry.job_id, index))
    if provider_id:
        await _accepted(entry, index, provider_id)
    return bool(provider_id)


async def send(
    ibm: "Provider", entry: Entry, index: int, pubs: Sequence[tuple[Any, ...]], options: BackendOptions
) -> None:
    part, loop = entry.record.parts[index], asyncio.get_running_loop()

    async def record_intent() -> None:
        part.stage, part.sent_at = "sending", await entry.ledger.now()
        await entry.save()

    try:
        provider_id = await asyncio.to_thread(
            ibm.submit,
            pubs,
            options,
            device=entry.record.device,
            tag=tag_of(entry.job_id, index),
            max_seconds=entry.record.caps(entry.granted)[index],
            session_id=entry.record.session_id,
            before_sending=lambda: asyncio.run_coroutine_threadsafe(record_intent(), loop).result(),
        )
    except MaybeAccepted:
        raise
    except ProviderError:
        if part.stage == "sending":
            _harmless.add((tag_of(entry.job_id, index), part.sent_at))
            await resolve(ibm, entry, index)
        raise
    await _accepted(entry, index, provider_id)


async def resolve(ibm: "Provider", entry: Entry, index: int) -> None:
    """Find out what became of a part that is "sending". Only a search that worked can give it up."""
    part, settings = entry.record.parts[index], ibm_settings()
    overdue = await entry.ledger.now() > part.sent_at + settings.read_seconds + settings.doubt_seconds
    attempt = tag_of(entry.job_id, index), part.sent_at
    if attempt in _harmless:
        part.stage = "planned"
        await entry.save()
        _harmless.discard(attempt)
    elif not await found(ibm, entry, index) and overdue:
        part.stage = "doubted"
        await entry.save()


async def _accepted(entry: Entry, index: int, provider_id: str) -> None:
    part = entry.record.parts[index]
    part.stage, part.provider_id = "queued", provider_id
    log.info("submitted", job=entry.job_id, part=index, provider_job=provider_id)
    await entry.save()
