"""The finished parts of a job that ended without a result. The same request takes them over for free."""

from quanvo_service.context import Context
from quanvo_service.hardware.record import Part, Record
from quanvo_service.storage.jobs import data_key


async def keep(context: Context, owner: str, job_id: str, record: Record) -> None:
    if not any(part.stage == "done" for part in record.parts):
        return
    parts = [
        part.model_copy(update={"estimate": 0, "used": 0})
        if part.stage == "done"
        else Part(slices=part.slices, estimate=part.estimate)
        for part in record.parts
    ]
    fresh = Record(
        **record.model_dump(include={"device", "fingerprint", "layout", "max_executions"}), parts=parts
    )
    redis = context.store.redis
    kept = {
        "calibration": await redis.hget(data_key(job_id), "calibration"),
        "record": fresh.model_dump_json(),
    }
    await redis.hset(_key(owner, record.fingerprint), mapping=kept)


async def find(context: Context, owner: str, fingerprint: str) -> tuple[bytes | None, Record | None]:
    """The earlier job's calibration, and a record in which its finished parts cost nothing."""
    calibration, record = await context.store.redis.hmget(_key(owner, fingerprint), "calibration", "record")
    return calibration, record and Record.model_validate_json(record)


async def discard(context: Context, owner: str, fingerprint: str) -> None:
    await context.store.redis.delete(_key(owner, fingerprint))


def _key(owner: str, fingerprint: str) -> str:
    return f"quanvo:qpu:salvage:{owner}:{fingerprint}"
