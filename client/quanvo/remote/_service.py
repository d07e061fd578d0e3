"""A Quanvo service, as a client sees it."""

import math
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar
from urllib.parse import quote, urlencode

from quanvo.remote._http import Connection, notify
from quanvo_circuits import wire
from quanvo_circuits.contract.errors import JobInDoubt, LimitExceeded, NotFound, QuanvoError
from quanvo_circuits.contract.quotes import Quote
from quanvo_circuits.contract.replies import ENDED_BEFORE_HEADER, BackendInfo, Job, Status
from quanvo_circuits.contract.result import Outcome, Usage, merge
from quanvo_circuits.request import Request

# Half of a service's default limits on a body and a result.
_BODY_BYTES = 32 * 2**20
_RESULT_BYTES = 128 * 2**20
_LIMITS_THAT_SPLITTING_MEETS = ("max_body_bytes", "max_patches", "max_result_bytes", "max_work_seconds")

T = TypeVar("T")


class Service:
    """The service at `url`. `api_key` defaults to QUANVO_API_KEY.

    A call is repeated for up to `patience_seconds` while the service is away or busy.
    """

    def __init__(self, url: str, api_key: str | None = None, *, patience_seconds: float = 1800) -> None:
        self._connection = Connection(url, api_key, patience_seconds)

    def __repr__(self) -> str:
        return f"Service({self._connection.url!r})"

    def run(self, request: Request) -> Outcome:
        """Run a request of any size, as one job where the service's limits allow it."""
        request = request.seeded()
        return merge(self._in_pieces(request, self._run_job), summed=request.cotangent is not None)

    def quote(self, request: Request) -> Usage:
        return self.price(request).usage

    def price(self, request: Request) -> Quote:
        """The whole reply of POST /v1/quotes, added up over the jobs that `run` would send."""

        def ask(piece: Request) -> Quote:
            return Quote.read(self._connection.call("POST", "/v1/quotes", wire.to_binary(piece)).document)

        return Quote.joined(self._in_pieces(request, ask))

    def job(self, job_id: str) -> Job:
        return Job.read(self._connection.call("GET", _path(job_id)).document)

    def jobs(self, status: Status | None = None, limit: int = 100) -> list[Job]:
        """The key's newest jobs, without their results."""
        query = urlencode({"limit": limit} | ({"status": status} if status else {}))
        return [Job.read(job) for job in self._connection.call("GET", f"/v1/jobs?{query}").document["jobs"]]

    def cancel(self, job_id: str) -> Job:
        return Job.read(self._connection.call("POST", f"{_path(job_id)}/cancel").document)

    def delete(self, job_id: str) -> None:
        self._connection.call("DELETE", _path(job_id))

    def backends(self) -> list[BackendInfo]:
        return [
            BackendInfo.read(one) for one in self._connection.call("GET", "/v1/backends").document["backends"]
        ]

    def _in_pieces(self, request: Request, send: Callable[[Request], T]) -> list[T]:
        patches = len(request.patches)
        sent = request.patches.nbytes + (0 if request.cotangent is None else request.cotangent.nbytes)
        pieces = min(
            patches, math.ceil(max(1, sent / _BODY_BYTES, 8 * request.result_values / _RESULT_BYTES))
        )
        if pieces == 1:
            try:
                return [send(request)]
            except LimitExceeded as refusal:
                if patches == 1 or refusal.limit not in _LIMITS_THAT_SPLITTING_MEETS:
                    raise
                pieces = 2
        size = math.ceil(patches / pieces)
        parts = (request.part(start, start + size) for start in range(0, patches, size))
        return [reply for part in parts for reply in self._in_pieces(part, send)]

    def _run_job(self, request: Request) -> Outcome:
        # The same step of the same run has the same key, so a resumed run finds the jobs it paid for.
        name = (
            f"{request.run}.{request.stream}.{wire.fingerprint(request)}" if request.run else uuid.uuid4().hex
        )
        on_hardware = request.backend.on_qpu
        # The first wait is short, since Ctrl-C can cancel a job only once its id is known.
        body, path = wire.to_binary(request), f"/v1/jobs?wait={0 if on_hardware else 1}&release=true"
        take = 0
        while True:
            answer = self._connection.call("POST", path, body, {"Idempotency-Key": f"{name}.{take}"})
            try:
                job = self._wait_for(Job.read(answer.document))
            except NotFound:
                if on_hardware:
                    raise
                continue  # a simulator job that was forgotten, or released, is simply run again
            if job.result is not None:
                return Outcome(result=job.result, usage=job.usage)
            if job.error is not None:
                error = job.error.exception()
                # Only a job that had failed before this call, in an interrupted run, is replaced.
                ended_before = answer.first_try and ENDED_BEFORE_HEADER in answer.headers
                if isinstance(error, JobInDoubt) or not ended_before:
                    raise error
                take += 1

    def _wait_for(self, job: Job) -> Job:
        path, shown = f"{_path(job.id)}?wait={5 if job.on_hardware else 30}&release=true", ""
        try:
            while not job.has_ended:
                job = Job.read(self._connection.call("GET", path).document)
                if job.on_hardware and not job.has_ended and _progress(job) != shown:
                    notify(shown := _progress(job))
        except KeyboardInterrupt:
            # A QPU job that has started is being paid for, and a resumed run collects it.
            if job.on_hardware and job.started:
                notify(f"job {job.id} goes on at IBM; `quanvo jobs {job.id} --cancel` stops it")
            else:
                with suppress(QuanvoError):
                    self._connection.call("POST", f"{_path(job.id)}/cancel", patience_seconds=0)
            raise
        return job


def _path(job_id: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}"


def _progress(job: Job) -> str:
    position = "" if job.queue_position is None else f", position {job.queue_position} in the queue"
    return f"job {job.id} on {job.backend} is {job.status}{position}{f': {job.detail}' if job.detail else ''}"
