"""The simulator worker and the hardware worker."""

import asyncio
import os
import signal
import time
import weakref
from contextlib import ExitStack, closing, suppress

import structlog
import uvloop
from redis.exceptions import RedisError

from quanvo_circuits.contract.errors import JobFailed, QuanvoError
from quanvo_service import hardware
from quanvo_service.context import Context, open_context
from quanvo_service.settings import ServiceSettings
from quanvo_service.storage.parts import Part
from quanvo_service.storage.queues import QUEUES
from quanvo_service.storage.store import patiently
from quanvo_service.workers.compute import ComputeCrashed, ComputeProcess

_CHECK_SECONDS = 0.25
# A ticket is given back after this long. Only between tickets can docket stop, or rescue a dead worker's.
_TICKET_SECONDS = 1

log = structlog.get_logger()


def run_worker(settings: ServiceSettings, *, on_hardware: bool, check: bool) -> None:
    if settings.redis_url is None:
        raise QuanvoError(f"no service runs in {settings.state_dir}. Start one, or give --redis-url.")
    if not on_hardware and not settings.workers:
        raise QuanvoError("--workers must be at least 1")
    uvloop.run((_check if check else _work_until_signalled)(settings, on_hardware))


async def _check(settings: ServiceSettings, on_hardware: bool) -> None:
    async with open_context(settings) as context:
        if not await context.queues.has_worker(QUEUES[on_hardware], local=True):
            raise QuanvoError(f"no {QUEUES[on_hardware]} worker of this machine has a heartbeat")


async def _work_until_signalled(settings: ServiceSettings, on_hardware: bool) -> None:
    async with open_context(settings) as context:
        working = asyncio.create_task((work_on_hardware if on_hardware else work_on_simulators)(context))
        loop = asyncio.get_running_loop()

        def drain() -> None:
            log.info("draining")
            if not working.cancelling():
                working.cancel()
            loop.call_later(settings.drain_seconds, os._exit, 0)  # what is left gets delivered again

        for name in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(name, drain)
        log.info("worker started", queue=QUEUES[on_hardware])
        with suppress(asyncio.CancelledError):
            await working


async def work_on_simulators(context: Context) -> None:
    """Compute parts until this is cancelled, and then finish those in hand."""
    # Last in, first out, so that a lone client keeps meeting the same warm caches.
    idle: asyncio.LifoQueue[ComputeProcess] = asyncio.LifoQueue()

    async def run_ticket(ticket: str) -> None:
        process = await idle.get()
        try:
            await _use_ticket(context, ticket, process)
        finally:
            idle.put_nowait(process)

    def stalled() -> int:
        """Count the processes that are well on their way to being replaced."""
        return sum(process.stalled_seconds > context.settings.stall_seconds / 6 for process in processes)

    with ExitStack() as stack:
        environment, count = context.settings.environment(), context.settings.workers
        processes = [stack.enter_context(closing(ComputeProcess(environment))) for _ in range(count)]
        for process in processes:
            idle.put_nowait(process)
        await context.queues.serve_tickets(run_ticket, len(processes), stalled)


async def work_on_hardware(context: Context) -> None:
    # Waking a job to cancel it can deliver it while its last step still runs.
    locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    async def advance(job_id: str) -> float | None:
        async with locks.setdefault(job_id, asyncio.Lock()):
            return await hardware.advance(context, job_id)

    await context.queues.serve_hardware(advance)


async def _use_ticket(context: Context, ticket: str, process: ComputeProcess) -> None:
    """Take parts and compute them. Taking again retries a part that crashed, unless its job has ended."""
    linger_until = time.monotonic() + _TICKET_SECONDS
    while part := await patiently(lambda: context.parts.take(ticket)):
        if not await _attempt(context, ticket, part, process, linger_until):
            return


async def _attempt(
    context: Context, ticket: str, part: Part, process: ComputeProcess, linger_until: float
) -> bool:
    """Compute a part and store its outcome. Returns whether the ticket should take again."""
    jobs, started = context.jobs, time.monotonic()
    try:
        if part.attempt > context.settings.max_attempts:
            raise JobFailed(
                f"part {part.index + 1} of {part.of} crashed its worker {part.attempt - 1} times. "
                "It may need more memory than the worker has."
            )
        outcome = await _compute_while_wanted(context, part, process) if part.rows else b""
    except ComputeCrashed as crash:
        log.warning("part crashed", job=part.job_id, part=part.index, attempt=part.attempt, cause=str(crash))
        return True
    except QuanvoError as error:
        failure = error
        await patiently(lambda: jobs.end(part.job_id, "failed", error=failure))
        return True
    now = time.monotonic()
    return await patiently(
        lambda: context.parts.deliver(ticket, part, outcome, now - started, now < linger_until)
    )


async def _compute_while_wanted(context: Context, part: Part, process: ComputeProcess) -> bytes:
    """Return the outcome, or nothing if the job ends or another worker delivers this part first."""
    limit = context.settings.time_limit_seconds
    deadline = time.monotonic() + limit - part.spent_ms / 1000
    computing = asyncio.create_task(process.run(part))
    try:
        while time.monotonic() < deadline:
            await asyncio.wait([computing], timeout=_CHECK_SECONDS)
            if computing.done():
                return computing.result()
            process.note_progress(_CHECK_SECONDS)
            if process.stalled_seconds >= context.settings.stall_seconds:
                raise ComputeCrashed(f"its process did not compute for {process.stalled_seconds:g} s")
            with suppress(RedisError):
                if not await context.parts.is_wanted(part):
                    return b""
        raise JobFailed(f"the job ran for longer than this service's time_limit_seconds of {limit:g}")
    finally:
        if computing.cancel():
            await asyncio.wait([computing])
