"""The API's process."""

import asyncio
import gc
import socket
import sys
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from functools import partial
from types import FrameType

import structlog
import uvicorn
import uvloop
from redis.exceptions import RedisError

from quanvo_circuits import caching
from quanvo_service.api.app import create_app
from quanvo_service.api.stalls import ImpatientProtocol
from quanvo_service.api.waiting import Waiting
from quanvo_service.context import Context, open_context
from quanvo_service.settings import ServiceSettings
from quanvo_service.storage.store import patiently
from quanvo_service.workers.worker import work_on_simulators

_SWEEP_SECONDS = 2

log = structlog.get_logger()


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, waiting: Waiting) -> None:
        super().__init__(config)
        self._waiting = waiting

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._waiting.release_all()
        await super().shutdown(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.should_exit = True  # uvicorn's own handler would raise the signal again, before our cleanup


def run_api(settings: ServiceSettings, listener: int) -> None:
    sys.setswitchinterval(0.0005)  # a planning thread would else delay each step of each call by 5 ms
    caching.set_capacity(settings.api_cache_bytes)
    _keep_collections_short()
    uvloop.run(_serve(settings, socket.socket(fileno=listener)))


def _keep_collections_short() -> None:
    """Hide imported modules from the garbage collector, which stops all calls while it walks the heap."""
    modules = 0

    def freeze_after_imports(phase: str, collection: dict[str, int]) -> None:
        nonlocal modules
        # Imports come to an end, so what else is frozen with them cannot add up.
        if phase == "stop" and collection["generation"] and len(sys.modules) > modules:
            modules = len(sys.modules)
            gc.freeze()

    gc.callbacks.append(freeze_after_imports)


async def _serve(settings: ServiceSettings, listener: socket.socket) -> None:
    async with open_context(settings) as context, AsyncExitStack() as stack:
        if secret := settings.admin_key:
            await patiently(lambda: context.keys.install_admin(secret))
        await patiently(context.runs.adopt_old_jobs)
        waiting = Waiting(context.jobs)
        config = uvicorn.Config(
            create_app(context, waiting),
            http=partial(ImpatientProtocol, stall_seconds=settings.stall_seconds),  # type: ignore[arg-type]
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=120,
            timeout_graceful_shutdown=round(settings.drain_seconds),
        )
        server = _Server(config, waiting)

        def in_background(work: Coroutine[None, None, None]) -> None:
            task = asyncio.create_task(work)
            # Should one fail, the process ends, and the supervisor starts a whole one.
            task.add_done_callback(lambda _: setattr(server, "should_exit", True))
            stack.push_async_callback(asyncio.wait, [task], timeout=settings.drain_seconds)
            stack.callback(task.cancel)

        in_background(patiently(waiting.listen))
        in_background(_sweep_regularly(context))
        if context.store.in_memory and settings.workers:
            in_background(work_on_simulators(context))
        await server.serve([listener])


async def _sweep_regularly(context: Context) -> None:
    while True:
        try:
            if not context.store.in_memory:
                await context.room.measure()
                if context.settings.manage_fsync:
                    await context.store.relax_fsync()
            await context.jobs.sweep()
        except RedisError as error:
            log.warning("sweep failed", error=str(error))
        await asyncio.sleep(_SWEEP_SECONDS)
