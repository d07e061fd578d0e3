"""What every process of the service works with."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from quanvo_service.settings import MEMORY_URL, ServiceSettings
from quanvo_service.storage.jobs import Jobs
from quanvo_service.storage.keys import Keys
from quanvo_service.storage.ledger import Ledger
from quanvo_service.storage.queues import Queues, open_queues
from quanvo_service.storage.store import Store, connect, patiently


@dataclass(frozen=True)
class Context:
    settings: ServiceSettings
    store: Store
    queues: Queues
    jobs: Jobs
    keys: Keys
    ledger: Ledger


@asynccontextmanager
async def open_context(settings: ServiceSettings) -> AsyncIterator[Context]:
    url = settings.redis_url or MEMORY_URL
    async with AsyncExitStack() as stack:
        if url == MEMORY_URL:
            queues = await stack.enter_async_context(open_queues(url, settings.lease_seconds))
            store = Store(await stack.enter_async_context(queues.redis()), in_memory=True)
        else:
            store = await stack.enter_async_context(connect(url))
            await patiently(store.check_format)
            queues = await stack.enter_async_context(open_queues(url, settings.lease_seconds))
        yield Context(settings, store, queues, Jobs(store, queues, settings), Keys(store), Ledger(store))
