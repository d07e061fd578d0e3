"""The routes for jobs and quotes."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Annotated, Any, NamedTuple, TypeVar

from fastapi import APIRouter, Header, Query, Response
from fastapi import Request as HttpRequest
from starlette.requests import ClientDisconnect

from quanvo_circuits import wire
from quanvo_circuits.contract.quotes import Quote
from quanvo_circuits.contract.replies import ENDED_BEFORE_HEADER, PATCHES_KEPT_HEADER, Job, Reply, Status
from quanvo_circuits.devices import live_device
from quanvo_circuits.request import Request
from quanvo_circuits.running.quoting import quote_here
from quanvo_service import hardware
from quanvo_service.api import openapi
from quanvo_service.api.access import identify
from quanvo_service.api.admission import admit
from quanvo_service.api.bodies import SMALL_BYTES, KeptPatches, Uploads, not_kept, parse_request
from quanvo_service.api.openapi import Limit, Offset, Owner, Search
from quanvo_service.api.replies import Downloads, StreamedReply, reply
from quanvo_service.api.waiting import Waiting
from quanvo_service.context import Context
from quanvo_service.storage.jobs import Fetched, JobFilter, new_job_id
from quanvo_service.storage.keys import Key

Wait = Annotated[float, Query(ge=0, le=300, description="Seconds to wait for the job to end")]
KeepPatches = Annotated[bool, Query(description="Keep the patches for a while, for one later `patches_of`")]
PatchesOf = Annotated[
    str | None, Query(description="Take the patches that this job kept; 404 if they are gone")
]
Fingerprint = Annotated[str | None, Query(description="With `patches_of`: 404 unless the whole job has this")]
Release = Annotated[bool, Query(description="Free a simulator job's result once it is in this reply")]
Resume = Annotated[
    bool, Query(description="Take this step of the run if a QPU has done it, even with other rounding")
]
DryRun = Annotated[bool, Query(description="Have IBM check and price the job, if its plan offers that")]
IdempotencyKey = Annotated[
    str | None, Header(min_length=1, max_length=255, description="The same key gives the same job")
]
T = TypeVar("T")


class JobList(Reply):
    jobs: list[Job]


class Received(NamedTuple):
    request: Request
    body_bytes: int
    quick: bool  # to plan, so that it needs no thread


def job_routes(context: Context, waiting: Waiting) -> APIRouter:
    settings, jobs, keys = context.settings, context.jobs, context.keys
    router = APIRouter(prefix="/v1")
    uploads, downloads, kept = Uploads(settings), Downloads(settings), KeptPatches(settings)
    # Parsing, planning and writing a reply can take seconds, and one key must not hold every thread.
    threads: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(2))

    @asynccontextmanager
    async def received(
        http: HttpRequest, caller: Key, patches_of: str | None = None
    ) -> AsyncIterator[Received]:
        async with uploads.read(http, caller.name) as (body, media_type):
            patches = None if patches_of is None else kept.take(caller.name, patches_of)
            small = len(body) <= SMALL_BYTES and patches is None
            request = await work(caller, parse_request, body, media_type, settings, patches, quick=small)
            is_simple = request.backend.is_plain_fast and request.circuit.kind != "custom"
            yield Received(request, len(body), small and is_simple and not request.transpiled)

    async def work(caller: Key, function: Callable[..., T], *args: Any, quick: bool) -> T:
        if quick:
            return function(*args)
        async with threads[caller.name]:
            return await asyncio.to_thread(function, *args)

    async def enqueue(
        sent: Received, caller: Key, job_id: str, key: str | None, digest: str, resume: bool
    ) -> tuple[str, str]:
        request = sent.request
        if request.backend.on_qpu:
            return await hardware.enqueue(context, request, caller, job_id, key, digest, resume)
        calibration = await hardware.calibration(context, request)
        job = await work(caller, admit, request, settings, calibration, quick=sent.quick)
        return await jobs.create(job_id, job, caller.name, key, digest)

    async def answer(http: HttpRequest, job_id: str, caller: Key, deadline: float, release: bool) -> Response:
        with waiting.watch(job_id) as woken:
            fetched = await jobs.fetch(job_id, caller, release=release)
            while not fetched.job.has_ended and await woken_before(woken, deadline):
                fetched = await jobs.fetch(job_id, caller, release=release)
        if fetched.unread_bytes:
            return await streamed(http, fetched, caller, release)
        return reply(http, fetched.with_result(), 200 if fetched.job.has_ended else 202)

    async def streamed(http: HttpRequest, fetched: Fetched, caller: Key, release: bool) -> Response:
        with ExitStack() as held:
            await downloads.hold(caller.name, fetched.unread_bytes, held)
            if await http.is_disconnected():  # it gave up meanwhile, and may come back for the result
                raise ClientDisconnect
            fetched = await jobs.read_large(fetched, caller, release=release)
            job = await work(caller, fetched.with_result, quick=len(fetched.outcomes) == 1)
            return StreamedReply(http, job, held)

    async def woken_before(woken: asyncio.Event, deadline: float) -> bool:
        """Wait for the event or the deadline. False if no time was left to wait."""
        if time.monotonic() >= deadline or waiting.draining:
            return False
        with suppress(TimeoutError):
            async with asyncio.timeout(deadline - time.monotonic()):
                await woken.wait()
        woken.clear()
        return True

    @router.post("/jobs", response_model=Job, responses=openapi.JOB_REPLIES, openapi_extra=openapi.JOB_BODY)
    async def submit_job(
        http: HttpRequest,
        wait: Wait = 0,
        release: Release = False,
        keep_patches: KeepPatches = False,
        patches_of: PatchesOf = None,
        fingerprint: Fingerprint = None,
        resume: Resume = False,
        idempotency_key: IdempotencyKey = None,
    ) -> Response:
        """Queue a job. The reply is 200 if it ended within `wait` seconds, else 202."""
        caller = await identify(http, keys)
        new_id, deadline = new_job_id(), time.monotonic() + wait
        with waiting.watch(new_id) as woken:
            async with received(http, caller, patches_of) as sent:
                digest = ""
                if idempotency_key or fingerprint:
                    digest = await work(caller, wire.fingerprint, sent.request, quick=sent.quick)
                if patches_of and fingerprint not in (None, digest):
                    raise not_kept(patches_of)
                job_id, status = await enqueue(sent, caller, new_id, idempotency_key, digest, resume)
            is_kept = keep_patches and kept.keep(caller.name, job_id, sent.request.patches, sent.body_bytes)
            del sent  # a call that waits must not hold on to its body
            if job_id == new_id:
                await woken_before(woken, deadline)
        response = await answer(http, job_id, caller, deadline, release)
        response.headers["Location"] = f"/v1/jobs/{job_id}"
        if status not in ("queued", "running"):
            response.headers[ENDED_BEFORE_HEADER] = "true"
        if is_kept:
            response.headers[PATCHES_KEPT_HEADER] = "true"
        return response

    @router.get("/jobs/{job_id}", response_model=Job, responses=openapi.JOB_REPLIES)
    async def get_job(http: HttpRequest, job_id: str, wait: Wait = 0, release: Release = False) -> Response:
        """A job with its result. The reply is 200 if it ended within `wait` seconds, else 202."""
        return await answer(http, job_id, await identify(http, keys), time.monotonic() + wait, release)

    @router.get("/jobs", response_model=JobList)
    async def list_jobs(
        http: HttpRequest,
        status: Status | None = None,
        run: Annotated[str | None, Query(max_length=64)] = None,
        owner: Owner = None,
        search: Search = "",
        limit: Limit = 100,
        offset: Offset = 0,
    ) -> Response:
        """The key's jobs, newest first, without their results."""
        caller, wanted = await identify(http, keys), JobFilter(status, owner, run, search)
        return reply(http, {"jobs": await jobs.newest(caller, wanted, limit, offset)})

    @router.post("/jobs/{job_id}/cancel", response_model=Job)
    async def cancel_job(http: HttpRequest, job_id: str) -> Response:
        """Stop a job. A hardware job shows `cancel_requested` until the provider has stopped it."""
        await jobs.cancel(await jobs.get(job_id, await identify(http, keys)))
        return reply(http, await jobs.get(job_id))

    @router.delete("/jobs/{job_id}", status_code=204)
    async def delete_job(http: HttpRequest, job_id: str) -> None:
        """Remove a job that has ended, with its result."""
        await jobs.delete(await jobs.get(job_id, await identify(http, keys)))

    @router.post("/quotes", response_model=Quote, openapi_extra=openapi.JOB_BODY)
    async def quote_job(http: HttpRequest, dry_run: DryRun = False) -> Response:
        """What a job would use. Nothing is queued."""
        caller = await identify(http, keys)
        async with received(http, caller) as (request, _, quick):
            if request.backend.on_qpu:
                return reply(http, await hardware.quote(context, request, caller, dry_run))
            device = live_device(await hardware.calibration(context, request))
            return reply(http, await work(caller, quote_here, request, device, quick=quick))

    return router
