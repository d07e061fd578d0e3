"""Finding the job that a repeated request has already paid for."""

import asyncio
import hashlib
import itertools
import re
from typing import Any

import numpy as np
from pydantic import BaseModel

from quanvo_circuits.contract.errors import Conflict, JobInDoubt
from quanvo_circuits.contract.replies import Job
from quanvo_circuits.request import Request
from quanvo_service.context import Context

_GENERATED_RUN_ID = re.compile(r"[0-9a-f]{32}")
_LEAVE_THE_RESULT_ALONE = {"max_qpu_seconds", "mode"}
# Another CPU changes float32 results by about 1e-6 of their usual size. Even 100,000 shots err by 3e-3.
_OWN_SHARE, _USUAL_SHARE = 1e-4, 1e-3


async def repeatable_tag(context: Context, owner: str, idempotency_key: str, fingerprint: str) -> str:
    """Return a tag for IBM's jobs that this request would get again if Redis lost its job.

    A job that was deleted does not pass its tag on, since deleting asks for the work to be done anew.
    """
    for deletions in itertools.count():
        tag = hashlib.sha256(f"{owner} {fingerprint} {deletions} {idempotency_key}".encode()).hexdigest()[:24]
        if not await context.ledger.has_used_tag(tag):
            break
    return tag


async def earlier_step(context: Context, owner: str, request: Request) -> tuple[Job, Request] | None:
    """Return the newest job for this step of the run, and its request, which may be rounded otherwise."""
    for listed in await context.ledger.run_jobs(owner, request.run) if request.run else []:
        if listed.step == request.step:
            theirs = await context.jobs.request(listed.id)
            if await asyncio.to_thread(same_but_for_rounding, theirs, request):
                return await context.jobs.get(listed.id), theirs
    return None


def may_run_again(job: Job) -> bool:
    """Whether a job certainly gave no result."""
    return job.error is not None and not isinstance(job.error.exception(), JobInDoubt)


async def refuse_work_of_a_replaced_key(context: Context, owner: str, request: Request) -> None:
    """Raise if this step was paid for under another key, whose results this one must not read."""
    if request.run is None:
        return
    for other in await context.ledger.run_owners(request.run):
        # Two people can choose the same name for their runs, and follow the same example.
        if other == owner or not (
            _GENERATED_RUN_ID.fullmatch(request.run) or (await context.keys.get(other)).revoked
        ):
            continue
        if (earlier := await earlier_step(context, other, request)) and not may_run_again(earlier[0]):
            raise Conflict(
                f"the key {other} has already paid for this work, so it was not sent again. "
                f"`quanvo keys rotate {other}` gives that key a new secret, with its results and its budget."
            )


def same_but_for_rounding(one: Any, other: Any) -> bool:
    """Whether two requests, or parts of them, differ by no more than two CPUs' arithmetic does."""
    if isinstance(one, BaseModel) and type(one) is type(other):
        names = vars(one).keys() - _LEAVE_THE_RESULT_ALONE
        return all(same_but_for_rounding(getattr(one, name), getattr(other, name)) for name in names)
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return len(one) == len(other) and all(map(same_but_for_rounding, one, other))
    if isinstance(one, np.ndarray | float) and isinstance(other, np.ndarray | float):
        usual = min(1, np.linalg.norm(one) / max(1, np.size(one)) ** 0.5)
        return np.shape(one) == np.shape(other) and np.allclose(one, other, _OWN_SHARE, _USUAL_SHARE * usual)
    return type(one) is type(other) and one == other
