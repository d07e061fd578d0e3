"""The two docket queues. No other module knows docket.

A simulator task is a ticket: it names no job, and its worker takes whichever part is next in fair
order. Docket leases the ticket, and delivers it again if the worker dies. A hardware task is one job,
and repeats until that job ends.
"""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from docket import Docket, Perpetual, Worker

from quanvo_circuits.contract.replies import Reply

QUEUES = ("simulator", "hardware")

_HARDWARE_CONCURRENCY = 32
_RETRY = Perpetual(every=timedelta(seconds=5))


async def _run_elsewhere(key: str) -> None:
    """Stand in for a task in a process that only schedules it."""


class WorkerState(Reply):
    name: str
    queue: str
    slots: int


class Queues:
    def __init__(self, simulator: Docket, hardware: Docket, lease_seconds: float) -> None:
        self._dockets = {"simulator": simulator, "hardware": hardware}
        self._lease = timedelta(seconds=lease_seconds)
        self._connections = asyncio.Semaphore(32)  # docket's pool raises past 100
        simulator.register(_run_elsewhere, names=["run_ticket"])
        hardware.register(_run_elsewhere, names=["advance_job"])

    def redis(self) -> AbstractAsyncContextManager[Any]:
        return self._dockets["simulator"].redis()

    async def add_tickets(self, tickets: Sequence[str]) -> None:
        """Queue tickets, except those that are already queued or running."""
        await self._add("simulator", "run_ticket", tickets)

    async def add_hardware_jobs(self, job_ids: Sequence[str]) -> None:
        await self._add("hardware", "advance_job", job_ids)

    async def wake_hardware_job(self, job_id: str) -> None:
        async with self._connections:
            await self._dockets["hardware"].replace("advance_job", datetime.now(UTC), job_id)(job_id)

    async def workers(self) -> list[WorkerState]:
        return [
            WorkerState(name=name, queue=queue, slots=int(slots))
            for queue, docket in self._dockets.items()
            for worker in await docket.workers()
            for name, _, slots in [worker.name.rpartition("/")]
        ]

    async def has_worker(self, queue: str, *, local: bool = False) -> bool:
        prefix = f"{socket.gethostname()}#" if local else ""
        return any(one.queue == queue and one.name.startswith(prefix) for one in await self.workers())

    async def serve_tickets(self, handler: Callable[[str], Awaitable[None]], slots: int) -> None:
        """Handle tickets until this is cancelled, and then finish those in hand."""
        self._dockets["simulator"].register(handler, names=["run_ticket"])
        await self._serve("simulator", slots)

    async def serve_hardware(self, advance: Callable[[str], Awaitable[float | None]]) -> None:
        async def advance_job(job_id: str, perpetual: Perpetual = _RETRY) -> None:
            delay = await advance(job_id)
            if delay is None:
                perpetual.cancel()
            else:
                perpetual.after(timedelta(seconds=delay))

        self._dockets["hardware"].register(advance_job)
        await self._serve("hardware", _HARDWARE_CONCURRENCY)

    async def _add(self, queue: str, task: str, keys: Sequence[str]) -> None:
        docket = self._dockets[queue]
        async with self._connections:
            if len(keys) == 1:
                await docket.add(task, key=keys[0])(keys[0])
            elif keys:
                await docket.add_many(docket.call(task, key=key)(key) for key in keys)

    async def _serve(self, queue: str, slots: int) -> None:
        async with Worker(
            self._dockets[queue],
            name=f"{socket.gethostname()}#{os.getpid()}/{slots}",
            concurrency=slots,
            redelivery_timeout=self._lease,
            reconnection_delay=timedelta(seconds=0.5),
            schedule_automatic_tasks=False,
        ) as worker:
            await worker.run_forever()


@asynccontextmanager
async def open_queues(url: str, lease_seconds: float) -> AsyncIterator[Queues]:
    no_history = timedelta(0)
    async with (
        Docket("quanvo:simulator", url, execution_ttl=no_history) as simulator,
        Docket("quanvo:hardware", url, execution_ttl=no_history) as hardware,
    ):
        yield Queues(simulator, hardware, lease_seconds)
