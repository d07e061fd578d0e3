"""Lets any number of requests wait for their jobs on one Redis connection."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import aclosing, contextmanager

from quanvo_service.storage.jobs import ENDED_CHANNEL
from quanvo_service.storage.store import Store, patiently


class Waiting:
    """A wake-up is only a hint to read the job again, so a spare one does no harm."""

    def __init__(self, store: Store) -> None:
        self.draining = False
        self._redis = store.redis
        self._watchers: defaultdict[str, set[asyncio.Event]] = defaultdict(set)

    def __len__(self) -> int:
        return sum(map(len, self._watchers.values()))

    @contextmanager
    def watch(self, job_id: str) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        self._watchers[job_id].add(event)
        try:
            yield event
        finally:
            self._watchers[job_id].remove(event)
            if not self._watchers[job_id]:
                del self._watchers[job_id]

    def release_all(self) -> None:
        self.draining = True
        self._wake(*self._watchers)

    async def listen(self) -> None:
        await patiently(self._listen)

    async def _listen(self) -> None:
        async with aclosing(self._redis.pubsub()) as subscription:
            await subscription.subscribe(ENDED_CHANNEL)
            while True:
                message = await subscription.get_message(timeout=10)
                if message and message["type"] == "message":
                    self._wake(message["data"].decode())
                else:  # newly subscribed, or quiet for long: a message may have been missed
                    self._wake(*self._watchers)

    def _wake(self, *job_ids: str) -> None:
        for job_id in job_ids:
            for event in self._watchers.get(job_id, ()):
                event.set()
