"""The parts of simulator jobs, as workers take and deliver them. A request is stored as a head and rows."""

from dataclasses import dataclass, replace

import structlog

from quanvo_circuits import wire
from quanvo_circuits.request import Request
from quanvo_service.settings import ServiceSettings
from quanvo_service.storage.queues import Queues
from quanvo_service.storage.store import SMALL_BYTES, Store

# A job starts with this many tickets at most. Whoever takes a part adds the ticket for a later one.
MAX_TICKETS = 64

_ROW_FIELDS = ("patches", "cotangent", "first_patch")
# A training run's next job follows at once, so a worker waits this long for it before it returns to docket.
_LINGER_SECONDS = 0.1

log = structlog.get_logger()


@dataclass(frozen=True)
class Part:
    """Some of a simulator job's patches, as a worker takes them from the queue."""

    job_id: str
    index: int
    of: int
    attempt: int
    spent_ms: int  # on the job's other parts
    head: bytes
    rows: bytes
    calibration: bytes


class Parts:
    def __init__(self, store: Store, queues: Queues, settings: ServiceSettings) -> None:
        self._store, self._redis, self._queues, self._settings = store, store.redis, queues, settings

    async def take(self, ticket: str) -> Part | None:
        """Take the part that this ticket held before, or else the next one in fair order."""
        found = await self._store.run("take", ticket=ticket, small_bytes=SMALL_BYTES)
        if not found:
            return None
        part = Part(found[0].decode(), *found[1:])
        if part.index + MAX_TICKETS < part.of:
            await self._queues.add_tickets([f"{part.job_id}:{part.index + MAX_TICKETS}"])
        rows = part.rows or await self._redis.hget(f"quanvo:data:{part.job_id}", f"rows:{part.index}")
        return replace(part, rows=rows or b"")  # none are left if the part has just ceased to be wanted

    async def is_wanted(self, part: Part) -> bool:
        return bool(await self._redis.hexists(f"quanvo:data:{part.job_id}", f"rows:{part.index}"))

    async def deliver(
        self, ticket: str, part: Part, outcome: bytes, seconds: float, may_linger: bool
    ) -> bool:
        """Store an outcome. True if the worker then waited for a new job, and should take again."""
        done, lingers = await self._store.run_with_data(
            "deliver",
            part.job_id,
            {f"outcome:{part.index}": outcome},
            ticket=ticket,
            id=part.job_id,
            part=part.index,
            result_bytes=len(outcome),
            spent_ms=round(1000 * seconds),
            may_linger=1 if may_linger else None,
            ttl=self._settings.result_ttl_seconds,
        )
        if done:
            log.info("job ended", job=part.job_id, status="done")
        if lingers:
            await self._redis.blpop([f"quanvo:bell:{ticket}"], _LINGER_SECONDS)
        return bool(lingers)


def head_of(request: Request) -> bytes:
    return wire.to_binary({name: value for name, value in vars(request).items() if name not in _ROW_FIELDS})


def rows_of(part: Request) -> bytes:
    return wire.to_binary({name: getattr(part, name) for name in _ROW_FIELDS})


def joined_request(head: bytes | bytearray, rows: bytes | bytearray) -> Request:
    fields = wire.from_binary(head) | wire.from_binary(rows)
    if fields["backend"].get("mode") == "session":  # release 0.1 stored this mode
        fields["backend"]["mode"] = "batch"
    return Request.parse(fields)
