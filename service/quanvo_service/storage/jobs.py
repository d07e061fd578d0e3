"""Jobs in Redis. lua/jobs.lua lists the keys and makes every change."""

import hashlib
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import orjson
import structlog

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import Conflict, JobCancelled, NotFound, QuanvoError, QueueFull, shown
from quanvo_circuits.contract.replies import Job, Problem, Status
from quanvo_circuits.contract.result import Outcome, Usage, merge
from quanvo_circuits.request import Request
from quanvo_service.settings import ServiceSettings
from quanvo_service.storage.keys import Key
from quanvo_service.storage.new_job import NewJob
from quanvo_service.storage.parts import Part, joined_request
from quanvo_service.storage.queues import QUEUES, Queues
from quanvo_service.storage.store import Store, decoded

_JSON_FIELDS = ("usage", "error", "provenance", "queue_position", "detail")
# A job starts with this many tickets at most. Whoever takes a part adds the ticket for a later one.
_MAX_TICKETS = 64
# A training run's next job follows at once, so a worker waits this long for it before it returns to docket.
_LINGER_SECONDS = 0.1

log = structlog.get_logger()


@dataclass(frozen=True)
class Fetched:
    job: Job
    outcomes: list[bytes]
    summed: bool

    def with_result(self) -> Job:
        if not self.outcomes:
            return self.job
        parts = [Outcome.model_validate(wire.from_binary(outcome)) for outcome in self.outcomes]
        return self.job.model_copy(update={"result": merge(parts, summed=self.summed).result})


def new_job_id() -> str:
    return secrets.token_hex(12)


class Jobs:
    def __init__(self, store: Store, queues: Queues, settings: ServiceSettings) -> None:
        self._store, self._redis, self._queues, self._settings = store, store.redis, queues, settings

    async def create(
        self, job_id: str, job: NewJob, owner: str, idempotency_key: str | None, fingerprint: str
    ) -> tuple[str, str]:
        """Queue a job. Returns its id and status, or those of the earlier job with this idempotency key."""
        record, data, size = job.stored()
        record |= {"id": job_id, "owner": owner, "fingerprint": fingerprint}
        record["idempotency"] = idempotency_key and _idempotency_record(owner, idempotency_key)
        await self._store.claim_room(size)
        if record["queue"] == "hardware":
            await self._store.make_durable()  # refuses now if it could not do so afterwards
        reply = await self._run(
            "create",
            bytes=min(size, self._settings.max_queued_bytes),
            max_jobs=self._settings.max_queued_jobs,
            max_bytes=self._settings.max_queued_bytes,
            **{f"job.{name}": value for name, value in record.items()},
            **{f"data.{name}": value for name, value in data.items()},
            **(job.reservation._asdict() if job.reservation else {}),
        )
        match [word.decode() for word in reply]:
            case ["repeated", earlier, status]:
                return earlier, status
            case ["conflict", earlier, _]:
                raise _reused_key(earlier)
            case ["over budget", limit, left] if job.reservation:
                raise job.reservation.refusal(owner, limit, float(left))
            case ["full", limit]:
                raise QueueFull(
                    f"this key has reached {limit}, which is {getattr(self._settings, limit)}. "
                    "Wait for its jobs, and fetch or delete those that are done."
                )
        if record["queue"] == "hardware":
            await self._store.make_durable()
            await self._queues.add_hardware_jobs([job_id])
        else:
            woken = int(reply[1])  # workers that were waiting with a ticket of their own
            parts = range(woken, min(record["parts"], _MAX_TICKETS))
            await self._queues.add_tickets([f"{job_id}:{part}" for part in parts])
        log.info("job accepted", job=job_id, owner=owner, backend=record["backend"], parts=record["parts"])
        return job_id, "queued"

    async def earlier(self, owner: str, idempotency_key: str, fingerprint: str) -> tuple[str, str] | None:
        """Return the id and status of the hardware job that this idempotency key already made."""
        job_id = await self._redis.get(_idempotency_record(owner, idempotency_key))
        record = await self._redis.hgetall(_record_key(job_id.decode())) if job_id else {}
        if not record:
            return None
        if record[b"fingerprint"].decode() != fingerprint:
            raise _reused_key(job_id.decode())
        await self._store.make_durable()  # the API that made it may have died just before this step
        return job_id.decode(), record[b"status"].decode()

    async def get(self, job_id: str, caller: Key | None = None) -> Job:
        """Return a job without its result. Another key's job looks like none at all."""
        record = await self._redis.hgetall(_record_key(job_id))
        if not record or (caller and not caller.sees(record[b"owner"].decode())):
            raise _no_such_job(job_id)
        return _job(record)

    async def fetch(self, job_id: str, caller: Key, *, release: bool = False) -> Fetched:
        found = await self._run(
            "fetch",
            id=job_id,
            owner=None if caller.admin else caller.name,
            reader=caller.name,
            release=1 if release else None,
            history_jobs=self._settings.history_jobs,
            history_bytes=self._settings.history_bytes,
        )
        if not found:
            raise _no_such_job(job_id)
        return Fetched(_job(found[0]), found[1:], summed=decoded(found[0])["summed"] == "1")

    async def newest(
        self, caller: Key, limit: int, offset: int = 0, status: Status | None = None
    ) -> list[Job]:
        index = "quanvo:jobs" if caller.admin else f"quanvo:jobs:{caller.name}"
        if status is None:
            return await self._records(await self._redis.zrange(index, -offset - limit, -offset - 1))
        if status in ("queued", "running"):
            active = [job for queue in QUEUES for job in await self.active(queue)]
            found = [job for job in active if job.status == status and caller.sees(job.owner)]
            return sorted(found, key=lambda job: job.created, reverse=True)[offset : offset + limit]
        ids, found = await self._redis.zrange(index, 0, -1), []
        while ids and len(found) < offset + limit:
            found += [job for job in await self._records(ids[-200:]) if job.status == status]
            del ids[-200:]
        return found[offset : offset + limit]

    async def endings(self) -> AsyncIterator[str | None]:
        """Yield the id of each job as it ends, and None whenever one may have been missed."""
        async with aclosing(self._redis.pubsub()) as subscription:
            await subscription.subscribe("quanvo:ended")
            while True:
                message = await subscription.get_message(timeout=10)
                yield message["data"].decode() if message and message["type"] == "message" else None

    async def active(self, queue: str) -> list[Job]:
        return await self._records(await self._redis.zrange(f"quanvo:active:{queue}", 0, -1))

    async def statistics(self) -> Counter[str]:
        """Counts of ended jobs as "QUEUE:STATUS", and of "QUEUE:active", "held", "retries" and "spent_ms"."""
        stored = await self._redis.hgetall("quanvo:stats")
        counts = Counter({name.decode(): int(count) for name, count in stored.items() if name != b"clock"})
        counts["held"] = len(await self._redis.hvals("quanvo:held"))
        for queue in QUEUES:
            counts[f"{queue}:active"] = await self._redis.zcard(f"quanvo:active:{queue}")
        return counts

    async def request(self, job_id: str) -> Request:
        """Return the request of a hardware job."""
        return joined_request(*await self._redis.hmget(f"quanvo:data:{job_id}", "head", "rows:0"))

    async def update(self, job_id: str, status: Status | None = None, **fields: object) -> bool:
        """Set a live job's `usage`, `provenance`, `queue_position` or `detail`. False if it has ended."""
        encoded = {f"job.{name}": wire.to_json(value) for name, value in fields.items()}
        return bool(await self._run("update", id=job_id, status=status, **encoded))

    async def end(
        self,
        job_id: str,
        status: Status,
        *,
        outcome: Outcome | None = None,
        error: QuanvoError | None = None,
        usage: Usage | None = None,
    ) -> bool:
        """End a job once. For a hardware job this returns when that is on disk."""
        if status == "cancelled" and error is None:
            error = JobCancelled(f"job {job_id} was cancelled")
        fields = {
            "error": error and Problem.of(error),
            "usage": usage or (outcome and outcome.usage),
            "provenance": outcome and outcome.result.provenance,
        }
        changes = {f"job.{name}": wire.to_json(value) for name, value in fields.items() if value}
        if outcome:
            changes |= {"job.parts_done": b"1", "data.outcome:0": wire.to_binary(outcome)}
        ended = await self._run("update", id=job_id, status=status, **changes)
        if await self._redis.hget(_record_key(job_id), "queue") == b"hardware":
            await self._store.make_durable()
        if ended:
            log.info("job ended", job=job_id, status=status, error=error and str(error))
        return bool(ended)

    async def cancel(self, job: Job) -> None:
        """Cancel a job. One on hardware ends only when its worker has stopped it at IBM."""
        if not job.on_hardware:
            await self.end(job.id, "cancelled")
        elif await self.update(job.id, cancel_requested=True):
            await self._store.make_durable()
            await self._queues.wake_hardware_job(job.id)

    async def delete(self, job: Job) -> None:
        if not await self._run("delete", id=job.id):
            raise Conflict(f"job {job.id} is {job.status}. Cancel it, and delete it once it has ended.")

    async def take(self, ticket: str) -> Part | None:
        found = await self._run("take", ticket=ticket)
        if not found:
            return None
        part = Part(found[0].decode(), *found[1:])
        if part.index + _MAX_TICKETS < part.of:
            await self._queues.add_tickets([f"{part.job_id}:{part.index + _MAX_TICKETS}"])
        return part

    async def is_wanted(self, part: Part) -> bool:
        return bool(await self._redis.hexists(f"quanvo:data:{part.job_id}", f"rows:{part.index}"))

    async def deliver(
        self, ticket: str, part: Part, outcome: bytes, seconds: float, may_linger: bool
    ) -> bool:
        """Store an outcome. True if the worker then waited for a new job, and should take again."""
        done, lingers = await self._run(
            "deliver",
            ticket=ticket,
            id=part.job_id,
            part=part.index,
            outcome=outcome,
            spent_ms=round(1000 * seconds),
            may_linger=1 if may_linger else None,
        )
        if done:
            log.info("job ended", job=part.job_id, status="done")
        if lingers:
            await self._redis.blpop([f"quanvo:bell:{ticket}"], _LINGER_SECONDS)
        return bool(lingers)

    async def sweep(self) -> None:
        """Remove expired jobs, and add any task that a crash kept from reaching docket."""
        while await self._run("expire"):
            pass
        held = [ticket.decode() for ticket in await self._redis.hgetall("quanvo:held")]
        spares = min(await self._redis.zcard("quanvo:ready"), _MAX_TICKETS)
        await self._queues.add_tickets([*held, *(f"spare:{n}" for n in range(spares))])
        await self._queues.add_hardware_jobs([job.id for job in await self.active("hardware")])

    async def _records(self, ids: Sequence[bytes]) -> list[Job]:
        async with self._redis.pipeline() as pipeline:
            for job_id in reversed(ids):
                pipeline.hgetall(_record_key(job_id.decode()))
            return [_job(record) for record in await pipeline.execute() if record]

    async def _run(self, operation: str, /, **given: Any) -> Any:
        return await self._store.run(operation, ttl=self._settings.result_ttl_seconds, **given)


def _record_key(job_id: str) -> str:
    return f"quanvo:job:{job_id}"


def _idempotency_record(owner: str, key: str) -> str:
    return f"quanvo:idempotency:{owner}:{hashlib.sha256(key.encode()).hexdigest()[:32]}"


def _job(record: dict[bytes, bytes] | list[bytes]) -> Job:
    fields = decoded(record)
    return Job.model_validate(fields | {k: orjson.loads(fields[k]) for k in _JSON_FIELDS if k in fields})


def _no_such_job(job_id: str) -> NotFound:
    return NotFound(f"there is no job {shown(job_id)} for this key. Simulator jobs expire once they end.")


def _reused_key(job_id: str) -> Conflict:
    return Conflict(f"this Idempotency-Key made job {job_id}, which has another body. Use a new key.")
