"""What Redis holds about QPU work: budgets, each job's record and calibration, and IBM's last answers."""

import secrets

from quanvo_service.storage.store import Store

_FORWARD_SECONDS = 7 * 24 * 3600
_HAD_ACCOUNT = "quanvo:qpu:had-account"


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
        self, job_id: str, record: str, revision: int, *, reserved: float, spent: float, lost: float
    ) -> bool:
        """Write a record and its budgets to disk in one step. False if `revision` is out of date."""
        seconds = {"qpu_reserved": reserved, "qpu_spent": spent, "qpu_lost": lost}
        if saved := await self._store.run(
            "save_record", id=job_id, record=record, revision=revision, **seconds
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

    async def run_seconds(self, owner: str, run: str) -> tuple[float, float]:
        """Return what a run has spent or reserved, and how much of that gave no result."""
        stored = await self._redis.hmget(_run_key(owner, run), "qpu_spent", "qpu_reserved", "qpu_lost")
        spent, reserved, lost = (float(seconds or 0) for seconds in stored)
        return spent + reserved, lost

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
