"""A Quanvo service, as a client sees it."""

import math
import time
import uuid
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal, TypeVar
from urllib.parse import quote, urlencode

from quanvo.remote._http import Answer, Connection, notify
from quanvo_circuits import wire
from quanvo_circuits.contract.errors import JobInDoubt, LimitExceeded, NotFound, QuanvoError
from quanvo_circuits.contract.quotes import Quote
from quanvo_circuits.contract.replies import (
    ENDED_BEFORE_HEADER,
    PATCHES_KEPT_HEADER,
    BackendInfo,
    Job,
    Progress,
    Run,
    Status,
)
from quanvo_circuits.contract.result import Outcome, Usage, merge
from quanvo_circuits.request import Request

# Half of a service's default limits on a body and a result.
_BODY_BYTES = 32 * 2**20
_RESULT_BYTES = 128 * 2**20
_LIMITS_THAT_SPLITTING_MEETS = ("max_body_bytes", "max_patches", "max_result_bytes", "max_work_seconds")
# Fewer bytes of patches are simply sent twice.
_KEPT_FROM_BYTES = 64 * 2**10
_REMEMBERED_FORWARD_JOBS = 1024
_REPORT_SECONDS = 1
_NAME_LENGTH = 200

T = TypeVar("T")


class Service:
    """Sends jobs to a running `quanvo serve`, and looks at its jobs and runs.

    A `Backend` with a `url` uses one of these. A pickled copy leaves the key out.

    | when | the client |
    | --- | --- |
    | a batch is past one of the service's limits | splits it, and joins the results in order |
    | the service is away, or answers 429 or 503 | backs off, and repeats the call |
    | a run is resumed | finds its QPU jobs again, and replaces a failed one unless IBM may have run it |
    | a QPU job waits | waits without limit, and prints its status and place in the queue |
    | you press Ctrl-C | cancels the job, unless it runs on a QPU or was sent in the last second |

    Args:
        url: Such as "https://host:8000".
        api_key: The default is QUANVO_API_KEY.
        patience_seconds: How long a call is repeated, or 3 seconds if the service has never answered.
        allow_plain_http: Send the key over http:// to another machine, as QUANVO_ALLOW_PLAIN_HTTP=1 does.
        ca_file: The certificates to trust. The default is QUANVO_CA_FILE, or else the system's.
    """

    def __init__(
        self,
        url: str,
        api_key: str | None = None,
        *,
        patience_seconds: float = 1800,
        allow_plain_http: bool = False,
        ca_file: str | None = None,
    ) -> None:
        self._connection = Connection(url, api_key, patience_seconds, allow_plain_http, ca_file)
        self._forward_jobs: dict[Hashable, str] = {}  # those whose patches the service keeps, oldest first
        self._open_runs: set[str] = set()  # those inside a `reporting` block
        self._finished_run = ""
        self._last_report: tuple[Hashable, float] = None, 0

    def __repr__(self) -> str:
        return f"Service({self._connection.url!r})"

    def run(self, request: Request) -> Outcome:
        """Run a request of any size, as one job where the service's limits allow it."""
        request = request.seeded()
        return merge(self._in_pieces(request, self._run_job), summed=request.cotangent is not None)

    def quote(self, request: Request) -> Usage:
        """Count the circuits, shots and QPU seconds that `run` would take, without running anything."""
        return self.price(request).usage

    def price(self, request: Request, dry_run: bool = False) -> Quote:
        """Fetch the whole quote, added up over the jobs that `run` would send."""

        path = "/v1/quotes?dry_run=true" if dry_run else "/v1/quotes"

        def ask(piece: Request) -> Quote:
            return Quote.read(self._connection.call("POST", path, wire.to_binary(piece)).document)

        return Quote.joined(self._in_pieces(request, ask))

    def job(self, job_id: str) -> Job:
        """Fetch a job's state."""
        return Job.read(self._connection.call("GET", _path(job_id)).document)

    def jobs(self, status: Status | None = None, limit: int = 100, *, run: str | None = None) -> list[Job]:
        """List the key's newest jobs, without their results."""
        query = _query(limit=limit, status=status, run=run)
        return [Job.read(job) for job in self._connection.call("GET", f"/v1/jobs?{query}").document["jobs"]]

    def cancel(self, job_id: str) -> Job:
        """Cancel a job, and return its state. A QPU job ends only once IBM has stopped it."""
        return Job.read(self._connection.call("POST", f"{_path(job_id)}/cancel").document)

    def delete(self, job_id: str) -> None:
        """Delete a job that has ended, with its result."""
        self._connection.call("DELETE", _path(job_id))

    def runs(self, limit: int = 100, *, search: str | None = None) -> list[Run]:
        """List the key's runs, with the live ones first. `search` is text in a name, id, owner or backend."""
        found = self._connection.call("GET", f"/v1/runs?{_query(limit=limit, search=search)}").document
        return [Run.read(run) for run in found["runs"]]

    def cancel_run(self, run_id: str, owner: str | None = None) -> Run:
        """Cancel a run's live jobs, and have new ones refused. An admin names the run's `owner`."""
        return Run.read(self._connection.call("POST", _run_path(run_id, "cancel", owner=owner)).document)

    def resume_run(self, run_id: str, owner: str | None = None) -> Run:
        """Let a cancelled run take jobs again."""
        return Run.read(self._connection.call("POST", _run_path(run_id, "resume", owner=owner)).document)

    @contextmanager
    def reporting(self, run_id: str, name: str) -> Iterator[None]:
        """Name a run on the dashboard, and report how the `with` block ends. A nested block does nothing.

        The first block of a run lifts a cancellation, since the user has started the run again on purpose.
        """
        if run_id in self._open_runs:
            yield
            return
        self.report(run_id, Progress(name=name[-_NAME_LENGTH:]))
        if run_id != self._finished_run:
            with suppress(QuanvoError):  # the first job will say what is wrong
                self.resume_run(run_id)
        self._open_runs.add(run_id)
        status: Literal["done", "failed", "stopped"] = "stopped"
        try:
            yield
            status = "done"
        except Exception:
            status = "failed"
            raise
        finally:
            self._open_runs.discard(run_id)
            self._finished_run = run_id if status == "done" else ""
            self.report(run_id, Progress(status=status))

    def report(self, run_id: str, progress: Progress) -> None:
        """Show a run's progress on the dashboard. Steps go out once a second, and a failure is ignored."""
        subject, now = (run_id, progress.name, progress.stage, progress.status), time.monotonic()
        is_last_step = progress.step == progress.steps
        if is_last_step or subject != self._last_report[0] or now - self._last_report[1] >= _REPORT_SECONDS:
            self._last_report = subject, now
            with suppress(QuanvoError):
                self._connection.call(
                    "POST", _run_path(run_id, "progress", **vars(progress)), patience_seconds=0
                )

    def backends(self) -> list[BackendInfo]:
        """List the backends that the service offers."""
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
        fingerprint = wire.fingerprint(request) if request.run else None
        name = f"{request.run}.{request.stream}.{fingerprint}" if fingerprint else uuid.uuid4().hex
        on_hardware, take, charged_before = request.backend.on_qpu, 0, Usage()
        while True:
            answer = self._submit(request, f"{name}.{take}", fingerprint)
            try:
                job = self._wait_for(Job.read(answer.document))
            except NotFound:
                if on_hardware:
                    raise
                continue  # a simulator job that was forgotten, or released, is simply run again
            if job.result is not None:
                return Outcome(result=job.result, usage=job.usage + charged_before)
            if job.error is not None:
                error = job.error.exception()
                # Only a job that had failed before this call, in an interrupted run, is replaced.
                ended_before = answer.first_try and ENDED_BEFORE_HEADER in answer.headers
                if isinstance(error, JobInDoubt) or not ended_before:
                    raise error
                take += 1
                charged_before += Usage(qpu_seconds=job.usage.qpu_seconds)

    def _submit(self, request: Request, idempotency_key: str, fingerprint: str | None) -> Answer:
        """Post a job. A large backward job refers to its forward job's patches, if they are still kept."""

        def post(document: object, **query: object) -> Answer:
            # The first wait is short, since Ctrl-C can cancel a job only once its id is known.
            query |= {"wait": 0, "resume": "true"} if request.backend.on_qpu else {"wait": 1}
            path = f"/v1/jobs?{_query(release='true', **query)}"
            return self._connection.call(
                "POST", path, wire.to_binary(document), {"Idempotency-Key": idempotency_key}
            )

        if not fingerprint or request.patches.nbytes < _KEPT_FROM_BYTES:
            return post(request)
        step = request.run, request.stream, request.first_patch, request.patches.shape
        if not request.gradients:
            answer = post(request, keep_patches="true")
            if PATCHES_KEPT_HEADER in answer.headers:
                self._forward_jobs[step] = answer.document["id"]
                for oldest in list(self._forward_jobs)[:-_REMEMBERED_FORWARD_JOBS]:
                    self._forward_jobs.pop(oldest, None)
            return answer
        if forward := self._forward_jobs.pop(step, None):
            # The service checks the fingerprint, so it can never take other patches for these.
            rest = {name: value for name, value in vars(request).items() if name != "patches"}
            with suppress(NotFound):
                return post(rest, patches_of=forward, fingerprint=fingerprint)
        return post(request)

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


def _run_path(run_id: str, action: str, **query: object) -> str:
    return f"/v1/runs/{quote(run_id, safe='')}/{action}?{_query(**query)}"


def _query(**values: object) -> str:
    return urlencode({name: value for name, value in values.items() if value is not None}, errors="replace")


def _progress(job: Job) -> str:
    # IBM reports only the length of a device's queue, not a job's place in it.
    queue = "" if job.queue_position is None else f" (the device's queue holds {job.queue_position} jobs)"
    return f"job {job.id} on {job.backend} is {job.status}{queue}{f': {job.detail}' if job.detail else ''}"
