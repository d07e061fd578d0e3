"""Lets any number of requests wait for their jobs on one Redis connection."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from quanvo_service.storage.jobs import Jobs


class Waiting:
    """The calls that wait. A wake-up only tells one to read its job again, so a spare one is harmless."""

    def __init__(self, jobs: Jobs) -> None:
        self.draining = False
        self._jobs = jobs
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
        """Wake each call as its job ends, for as long as Redis is there."""
        async for job_id in self._jobs.endings():
            self._wake(*([job_id] if job_id else self._watchers))

    def _wake(self, *job_ids: str) -> None:
        for job_id in job_ids:
            for event in self._watchers.get(job_id, ()):
                event.set()
