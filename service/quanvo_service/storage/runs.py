"""Runs in Redis: the jobs that share a `run`, with the name and progress that their client reports."""

from quanvo_circuits.contract.errors import NotFound, shown
from quanvo_circuits.contract.replies import Progress, Run
from quanvo_service.settings import ServiceSettings
from quanvo_service.storage.jobs import Jobs
from quanvo_service.storage.keys import Key
from quanvo_service.storage.store import Store, decoded

# Between two jobs a client computes on its own, so a run is called idle only after this long.
_IDLE_SECONDS = 30
_ADOPTED = "quanvo:runs-adopted"


class Runs:
    def __init__(self, store: Store, jobs: Jobs, settings: ServiceSettings) -> None:
        self._store, self._redis, self._jobs, self._settings = store, store.redis, jobs, settings

    async def adopt_old_jobs(self) -> None:
        """Make runs of the jobs that were stored before the service listed runs."""
        if not await self._redis.exists(_ADOPTED):
            for job_id in await self._redis.zrange("quanvo:jobs", 0, -1):
                await self._store.run("adopt", id=job_id)
            await self._redis.set(_ADOPTED, 1)

    async def get(self, owner: str, run_id: str, caller: Key) -> Run:
        """Return a run. Another key's run looks like none at all."""
        record = decoded(await self._redis.hgetall(f"quanvo:run:{owner}:{run_id}"))
        if not record or not caller.sees(record["owner"]):
            raise NotFound(f"there is no run {shown(run_id)} for the key {shown(owner)}")
        return await self._run(record, await self._store.now())

    async def newest(self, caller: Key, limit: int, offset: int = 0, search: str = "") -> list[Run]:
        """List the runs with a live job, and then the others by their last change."""

        def matches(record: dict[str, str]) -> bool:
            fields = ("id", "name", "owner", "backend")
            return any(search.casefold() in record.get(field, "").casefold() for field in fields)

        index = "quanvo:runs" if caller.admin else f"quanvo:runs:{caller.name}"
        records = await self._store.page([index], "quanvo:run:", limit, offset, matches if search else None)
        now = await self._store.now()
        return [await self._run(record, now) for record in records]

    async def report(self, owner: str, run_id: str, progress: Progress) -> None:
        kept = self._settings.history_runs
        await self._store.run("report", owner=owner, id=run_id, history_runs=kept, **vars(progress))

    async def cancel(self, run: Run) -> None:
        """Refuse the run's further jobs until `resume`, and cancel those that have not ended."""
        ids = await self._store.run("cancel_run", run=f"{run.owner}:{run.id}")
        for job in await self._jobs.still_active(ids):
            await self._jobs.cancel(job)

    async def resume(self, run: Run) -> None:
        await self._redis.hdel(f"quanvo:run:{run.owner}:{run.id}", "cancelled")

    async def _run(self, record: dict[str, str], now: float) -> Run:
        if "cancelled" in record:
            status = "cancelled"
        elif int(record.get("active_jobs", 0)):
            status = "running"
        else:
            is_recent = now - float(record["updated"]) < _IDLE_SECONDS
            status = record.get("status", "running" if is_recent else "idle")
        if "max_qpu_seconds" in record:
            record |= decoded(await self._redis.hgetall(f"quanvo:qpu:run:{record['owner']}:{record['id']}"))
        return Run.model_validate(record | {"status": status})
