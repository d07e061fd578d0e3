"""What every process of the service works with."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from quanvo_service.settings import MEMORY_URL, ServiceSettings
from quanvo_service.storage.jobs import Jobs
from quanvo_service.storage.keys import Keys
from quanvo_service.storage.ledger import Ledger
from quanvo_service.storage.parts import Parts
from quanvo_service.storage.queues import Queues, open_queues
from quanvo_service.storage.room import Room
from quanvo_service.storage.runs import Runs
from quanvo_service.storage.store import Store, connect, patiently


@dataclass(frozen=True)
class Context:
    settings: ServiceSettings
    store: Store
    queues: Queues
    room: Room
    jobs: Jobs
    parts: Parts
    runs: Runs
    keys: Keys
    ledger: Ledger


@asynccontextmanager
async def open_context(settings: ServiceSettings) -> AsyncIterator[Context]:
    url = settings.redis_url or MEMORY_URL
    async with AsyncExitStack() as stack:
        store = None
        if url != MEMORY_URL:
            store = await stack.enter_async_context(connect(url))
            await patiently(store.check_format)
        queues = await stack.enter_async_context(open_queues(url, settings.lease_seconds, store))
        store, room = queues.store, Room(queues.store, settings.redis_dir)
        parts = Parts(store, queues, settings)
        jobs = Jobs(store, queues, room, settings)
        runs = Runs(store, jobs, settings)
        yield Context(settings, store, queues, room, jobs, parts, runs, Keys(store), Ledger(store))
