"""What Redis holds about QPU work: budgets, each job's record and calibration, and IBM's last answers."""

import secrets
from typing import NamedTuple

from quanvo_circuits import wire
from quanvo_circuits.contract.result import Usage
from quanvo_service.storage.store import Store

_FORWARD_SECONDS = 7 * 24 * 3600
_CHOICE_SECONDS = 7 * 24 * 3600
_BILLS_KEPT = 50  # for each device
_HAD_ACCOUNT = "quanvo:qpu:had-account"


class Seconds(NamedTuple):
    """The QPU seconds of a job or a run."""

    reserved: float
    spent: float
    lost: float  # of those spent, on work that gave no result


class RunJob(NamedTuple):
    id: str
    step: str  # as in `Request.step`
    status: str


class Ledger:
    def __init__(self, store: Store) -> None:
        self._store, self._redis = store, store.redis
        self.now = store.now

    async def load_record(self, job_id: str) -> tuple[bytes, int, int] | None:
        """Return a job's record as JSON, the seconds reserved for it, and the record's revision."""
        record, granted, revision = await self._redis.hmget(
            f"quanvo:data:{job_id}", "qpu_record", "qpu_granted", "qpu_revision"
        )
        return record and (record, int(granted), int(revision))

    async def save_record(
        self,
        job_id: str,
        record: str,
        revision: int,
        seconds: Seconds,
        usage: Usage | None,
        calibration: bytes | None,
    ) -> bool:
        """Write a record and its budgets to disk in one step. False if `revision` is out of date."""
        fields = {f"qpu_{name}": value for name, value in seconds._asdict().items()}
        fields |= {"usage": usage and wire.to_json(usage), "calibration": calibration}
        if saved := await self._store.run(
            "save_record", id=job_id, record=record, revision=revision, **fields
        ):
            await self._store.make_durable()
        return bool(saved)

    async def claim_submission(self, per_minute: int) -> bool:
        """Count one more submission, unless that takes all workers together past the rate."""
        return bool(
            await self._store.run("claim_submission", per_minute=per_minute, token=secrets.token_hex(8))
        )

    async def calibration(self, job_id: str) -> bytes:
        return await self._redis.hget(f"quanvo:data:{job_id}", "calibration")

    async def has_used_tag(self, tag: str) -> bool:
        """Whether a hardware job ever had this tag, even one that was deleted since."""
        return bool(await self._redis.sismember("quanvo:qpu:used-tags", tag))

    async def run_seconds(self, owner: str, run: str) -> Seconds:
        stored = await self._redis.hmget(_run_key(owner, run), "qpu_reserved", "qpu_spent", "qpu_lost")
        return Seconds(*(float(seconds or 0) for seconds in stored))

    async def run_owners(self, run: str) -> list[str]:
        """Return the keys that have sent jobs under this run id."""
        return sorted(name.decode() for name in await self._redis.smembers(f"quanvo:qpu:run-owners:{run}"))

    async def run_jobs(self, owner: str, run: str) -> list[RunJob]:
        """Return a run's hardware jobs, newest first."""
        listed = await self._redis.lrange(f"{_run_key(owner, run)}:jobs", 0, -1)
        jobs = [entry.decode().split() for entry in listed]
        async with self._redis.pipeline() as pipeline:
            for job_id, _ in jobs:
                pipeline.hget(f"quanvo:job:{job_id}", "status")
            statuses = await pipeline.execute()
        pairs = zip(jobs, statuses, strict=True)
        return [RunJob(job_id, step, status.decode()) for (job_id, step), status in pairs if status]

    async def chosen_device(self, owner: str, work: str) -> str:
        """Return the device that "least_busy" means for a run or a lone request, or "" before any choice."""
        return (await self._redis.get(f"quanvo:qpu:choice:{owner}:{work}") or b"").decode()

    async def choose_device(self, owner: str, work: str, device: str) -> str:
        """Keep a choice, unless another call has just made one. Returns the choice that holds."""
        await self._redis.set(f"quanvo:qpu:choice:{owner}:{work}", device, ex=_CHOICE_SECONDS, nx=True)
        return await self.chosen_device(owner, work)

    async def add_bill(self, device: str, bill: bytes) -> None:
        key = f"quanvo:qpu:bills:{device}"
        async with self._redis.pipeline() as pipeline:
            await pipeline.lpush(key, bill).ltrim(key, 0, _BILLS_KEPT - 1).execute()

    async def bills(self, device: str) -> list[bytes]:
        return await self._redis.lrange(f"quanvo:qpu:bills:{device}", 0, -1)

    async def run_device(self, owner: str, run: str) -> str:
        """Return the device of a run's first job, or "" before that."""
        return (await self._redis.hget(_run_key(owner, run), "device") or b"").decode()

    async def note_forward_job(self, owner: str, run: str, device: str, stream: int, job_id: str) -> None:
        await self._redis.set(
            f"{_run_key(owner, run)}:forward:{device}:{stream}", job_id, ex=_FORWARD_SECONDS
        )

    async def forward_calibration(self, owner: str, run: str, device: str, stream: int) -> bytes | None:
        job_id = await self._redis.get(f"{_run_key(owner, run)}:forward:{device}:{stream}")
        return job_id and await self.calibration(job_id.decode())

    async def keep_salvage(self, owner: str, fingerprint: str, job_id: str, record: str) -> None:
        kept = {"calibration": await self.calibration(job_id), "record": record}
        await self._redis.hset(f"quanvo:qpu:salvage:{owner}:{fingerprint}", mapping=kept)

    async def salvage(self, owner: str, fingerprint: str) -> tuple[bytes | None, bytes | None]:
        """Return the calibration and the record that `keep_salvage` kept for this request."""
        return await self._redis.hmget(f"quanvo:qpu:salvage:{owner}:{fingerprint}", "calibration", "record")

    async def discard_salvage(self, owner: str, fingerprint: str) -> None:
        await self._redis.delete(f"quanvo:qpu:salvage:{owner}:{fingerprint}")

    async def answer(self, topic: str) -> bytes | None:
        return await self._redis.get(f"quanvo:qpu:answer:{topic}")

    async def keep_answer(self, topic: str, answer: bytes, seconds: float, *, replace: bool = True) -> None:
        await self._redis.set(f"quanvo:qpu:answer:{topic}", answer, px=round(1000 * seconds), nx=not replace)

    async def note_account_worked(self) -> None:
        await self._redis.set(_HAD_ACCOUNT, 1)

    async def has_account_worked(self) -> bool:
        return bool(await self._redis.exists(_HAD_ACCOUNT))


def _run_key(owner: str, run: str) -> str:
    return f"quanvo:qpu:run:{owner}:{run}"
