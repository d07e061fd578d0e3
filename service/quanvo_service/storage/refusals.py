"""The jobs that were refused lately, so that a user can see why a run stopped."""

from datetime import datetime

import orjson

from quanvo_circuits.contract.replies import Problem, Reply
from quanvo_service.storage.keys import Key
from quanvo_service.storage.store import Store

_KEPT = 20
_SHOWN_SECONDS = 24 * 3600
_DETAIL_LENGTH = 1000


class Refusal(Reply):
    owner: str
    status: int
    detail: str
    time: datetime


async def note_refusal(store: Store, owner: str, problem: Problem) -> None:
    """Store a refusal. The same one again only gets a new time, so retries push out no others."""
    refusal = {"owner": owner, "status": problem.status, "detail": problem.detail[:_DETAIL_LENGTH]}
    await store.run("note_refusal", owner=owner, refusal=orjson.dumps(refusal), kept=_KEPT)


async def recent_refusals(store: Store, caller: Key) -> list[Refusal]:
    """List the caller's refusals, or everyone's for an admin, newest first."""
    index = "quanvo:refusals" if caller.admin else f"quanvo:refusals:{caller.name}"
    since = await store.now() - _SHOWN_SECONDS
    found = await store.redis.zrangebyscore(index, since, "+inf", withscores=True)
    return [Refusal(**orjson.loads(refusal), time=time) for refusal, time in reversed(found)]
