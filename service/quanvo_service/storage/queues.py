"""The two docket queues. No other module knows docket.

A simulator task is a ticket: it names no job, and its worker takes whichever part is next in fair
order. Docket leases the ticket, and delivers it again if the worker dies. A hardware task is one job,
and repeats until that job ends.
"""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

from docket import Docket, Perpetual, Worker
from redis.exceptions import RedisError

from quanvo_circuits.contract.replies import Reply
from quanvo_service.storage.store import Store

QUEUES = ("simulator", "hardware")

_HARDWARE_CONCURRENCY = 32
_HEARTBEAT_SECONDS, _ALIVE_SECONDS = 1, 10
_OVERDUE_SECONDS = 5
_RETRY = Perpetual(every=timedelta(seconds=5))


async def _run_elsewhere(key: str) -> None:
    """Stand in for a task in a process that only schedules it."""


class WorkerState(Reply):
    name: str
    queue: str
    slots: int  # without those whose process has stalled


class Queues:
    def __init__(self, store: Store, simulator: Docket, hardware: Docket, lease_seconds: float) -> None:
        self.store = store
        self._dockets = {"simulator": simulator, "hardware": hardware}
        self._lease = timedelta(seconds=lease_seconds)
        self._connections = asyncio.Semaphore(32)  # docket's pool raises past 100
        simulator.register(_run_elsewhere, names=["run_ticket"])
        hardware.register(_run_elsewhere, names=["advance_job"])

    async def add_tickets(self, tickets: Sequence[str]) -> None:
        """Queue tickets, except those that are already queued or running."""
        await self._add("simulator", "run_ticket", tickets)

    async def add_hardware_jobs(self, job_ids: Sequence[str]) -> None:
        await self._add("hardware", "advance_job", job_ids)

    async def wake_hardware_job(self, job_id: str) -> None:
        async with self._connections:
            await self._dockets["hardware"].replace("advance_job", datetime.now(UTC), job_id)(job_id)

    async def wake_overdue_jobs(self) -> None:
        """Start the steps that a worker whose clock is ahead scheduled, and did not live to start."""
        for job_id in await self.store.run("pop_overdue"):
            await self.wake_hardware_job(job_id.decode())

    async def workers(self) -> list[WorkerState]:
        heartbeats = sorted(line.decode().split(" ") for line in await self.store.run("workers"))
        return [WorkerState(name=name, queue=queue, slots=slots) for queue, name, slots, _ in heartbeats]

    async def has_worker(self, queue: str, *, local: bool = False) -> bool:
        prefix = f"{socket.gethostname()}#" if local else ""
        return any(w.queue == queue and w.slots and w.name.startswith(prefix) for w in await self.workers())

    async def serve_tickets(
        self, handler: Callable[[str], Awaitable[None]], slots: int, stalled: Callable[[], int]
    ) -> None:
        """Handle tickets until this is cancelled, and then finish those in hand."""
        self._dockets["simulator"].register(handler, names=["run_ticket"])
        await self._serve("simulator", slots, stalled)

    async def serve_hardware(self, advance: Callable[[str], Awaitable[float | None]]) -> None:
        async def advance_job(job_id: str, perpetual: Perpetual = _RETRY) -> None:
            await self.store.redis.zrem("quanvo:overdue", job_id)
            delay = await advance(job_id)
            if delay is None:
                perpetual.cancel()
            else:
                perpetual.after(timedelta(seconds=delay))
                await self.store.run("expect_step", task=job_id, seconds=delay + _OVERDUE_SECONDS)

        self._dockets["hardware"].register(advance_job)
        await self._serve("hardware", _HARDWARE_CONCURRENCY, lambda: 0)

    async def _add(self, queue: str, task: str, keys: Sequence[str]) -> None:
        docket = self._dockets[queue]
        async with self._connections:
            if len(keys) == 1:
                await docket.add(task, key=keys[0])(keys[0])
            elif keys:
                await docket.add_many(docket.call(task, key=key)(key) for key in keys)

    async def _serve(self, queue: str, slots: int, stalled: Callable[[], int]) -> None:
        name = f"{socket.gethostname()}#{os.getpid()}"

        async def beat(seconds: float) -> None:
            with suppress(RedisError, TimeoutError):
                async with asyncio.timeout(
                    _ALIVE_SECONDS / 2
                ):  # a new connection notices a mended link sooner
                    await self.store.run(
                        "heartbeat", worker=f"{queue} {name}", slots=slots - stalled(), seconds=seconds
                    )

        async def keep_beating() -> None:
            while True:
                await beat(_ALIVE_SECONDS)
                await asyncio.sleep(_HEARTBEAT_SECONDS)

        async with Worker(
            self._dockets[queue],
            name=name,
            concurrency=slots,
            redelivery_timeout=self._lease,
            reconnection_delay=timedelta(seconds=0.5),
            schedule_automatic_tasks=False,
        ) as worker:
            beating = asyncio.create_task(keep_beating())
            try:
                await worker.run_forever()
            finally:
                beating.cancel()
                await beat(0)


@asynccontextmanager
async def open_queues(url: str, lease_seconds: float, store: Store | None) -> AsyncIterator[Queues]:
    """Open both queues. Without a `store`, they make one on docket's in-memory Redis."""
    async with AsyncExitStack() as stack:
        simulator, hardware = [
            await stack.enter_async_context(Docket(f"quanvo:{queue}", url, execution_ttl=timedelta(0)))
            for queue in QUEUES
        ]
        store = store or Store(await stack.enter_async_context(simulator.redis()), in_memory=True)
        yield Queues(store, simulator, hardware, lease_seconds)
