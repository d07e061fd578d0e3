"""A real service whose IBM account is the stand-in's."""

import asyncio
import contextlib
import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import redis

import quanvo
from harness.services import RunningService, eventually
from quanvo_service.storage.keys import Keys
from quanvo_service.storage.store import connect

QUICK = {
    "QUANVO_IBM_SUBMISSIONS_PER_MINUTE": "100000",
    "QUANVO_IBM_POLL_SECONDS": "0.2",
    "QUANVO_IBM_READ_SECONDS": "5",
    "QUANVO_IBM_DOUBT_SECONDS": "1",
    "QUANVO_IBM_USAGE_SECONDS": "1.5",
    "QUANVO_IBM_MAX_EXECUTIONS": "100000",
}
SMALL = {"dim": 2, "depth": 1, "embed_kernel": 3, "embed_stride": 8, "kernel_size": 2}  # an FQN for Manila
_seeds = itertools.count()


def job_body(patches=2, name="ibm:ibm_manila", *, fields=None, **options):
    """A two-pixel HQD window has two qubits, which fit twice on the five of Manila."""
    seed = next(_seeds)
    return {
        "circuit": {"kind": "hqd", "theta": [0.1, -1.4]},
        "patches": np.random.default_rng(seed).uniform(0, 1.5, (patches, 2)).tolist(),
        "backend": {"name": name, "shots": 1000, "max_qpu_seconds": 1000, "seed": seed} | options,
    } | (fields or {})


class Lab(RunningService):
    """Its calls use the key that `use_new_key` made last."""

    def __init__(self, folder, stand_in, env=None, **settings):
        env = stand_in.environment | QUICK | (env or {})
        super().__init__(folder, env, **{"hardware_worker": True, "lease_seconds": 1} | settings)
        self.redis_url = f"unix://{self.state_dir / 'redis' / 'redis.sock'}"
        self._names = (f"user{number}" for number in itertools.count())
        self.call("GET", "/healthz")

    def keys(self, method, *args):
        """Call a method of `Keys`, without the cost of a `quanvo keys` process."""

        async def call():
            async with connect(self.redis_url) as store:
                return await getattr(Keys(store), method)(*args)

        with ThreadPoolExecutor(1) as thread:  # Playwright runs an event loop in this one
            return thread.submit(asyncio.run, call()).result()

    def use_new_key(self, qpu_seconds):
        self.owner = next(self._names)
        self.key = self.keys("create", self.owner, qpu_seconds)

    def budget(self):
        """The key's reserved and spent seconds."""
        key = self.keys("get", self.owner)
        return round(key.qpu_reserved, 6), round(key.qpu_spent, 6)

    def post(self, body, wait=0, idempotency_key=None):
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        return self.call("POST", f"/v1/jobs?wait={wait}", body, self.key, headers)

    def submit(self, body):
        reply = self.post(body)
        assert reply.status in (200, 202), reply.json()
        return reply.json()["id"]

    def job(self, job_id, wait=0):
        return self.call("GET", f"/v1/jobs/{job_id}?wait={wait}", key=self.key).json()

    def ended(self, job_id):
        return eventually(lambda: (job := self.job(job_id, wait=5)).get("ended") and job)

    def run(self, body):
        return self.ended(self.submit(body))

    def cancel(self, job_id):
        self.call("POST", f"/v1/jobs/{job_id}/cancel", key=self.key)
        return self.ended(job_id)

    def quote(self, body):
        return self.call("POST", "/v1/quotes", body, self.key).json()

    def resume(self, body, run_id="resumed"):
        """Send the first step of a run through the client, as each new process would."""
        backend = quanvo.Backend(**body["backend"], url=self.url, api_key=self.key, run_id=run_id)
        return backend.run(body["circuit"], np.array(body["patches"]))

    def forget_the_account(self):
        """Drop what the service has kept of IBM's list of devices, its instance and its bills."""
        with self.redis() as store:
            bills = store.keys("quanvo:qpu:bills:*")
            store.delete("quanvo:qpu:answer:devices", "quanvo:qpu:answer:instance", *bills)

    @contextlib.contextmanager
    def losing_writes(self):
        """At the end of the block, Redis restarts from a file that has lost all that was written in it."""
        (log,) = self.state_dir.rglob("*.incr.aof")
        size = log.stat().st_size
        yield
        (server,) = self.processes("redis")
        server.suspend()
        os.truncate(log, size)
        server.kill()
        eventually(self._redis_answers)

    def _redis_answers(self):
        with contextlib.suppress(redis.RedisError), self.redis() as store:
            return store.ping() and self.call("GET", "/v1/jobs?limit=1", key=self.key).status == 200
