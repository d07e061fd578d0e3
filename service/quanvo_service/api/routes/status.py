"""The routes that show what the service has and does."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from quanvo_circuits.contract.errors import NotFound, ServiceUnavailable
from quanvo_circuits.contract.replies import BackendInfo, Reply
from quanvo_circuits.devices import device_named, fake_device_names
from quanvo_service import hardware
from quanvo_service.api.access import identify
from quanvo_service.api.overview import Overview, as_metrics, obstacles, overview
from quanvo_service.api.replies import reply
from quanvo_service.api.waiting import Waiting
from quanvo_service.context import Context

_SIMULATORS = {"fast": "Quanvo's batched simulator", "aer": "Aer's Estimator, or its Sampler with shots"}
_REDIS_SECONDS = 3


class BackendList(Reply):
    backends: list[BackendInfo]


class Chip(Reply):
    device: str
    coordinates: list[tuple[float, float]]
    edges: list[tuple[int, int]]
    regions: list[list[int]]


def _simulators() -> list[BackendInfo]:
    found = [BackendInfo(name=name, kind="simulator", description=text) for name, text in _SIMULATORS.items()]
    for device in map(device_named, fake_device_names()):
        about = {"qubits": device.num_qubits, "description": f"calibrated {str(device.calibrated_at)[:10]}"}
        found += [
            BackendInfo(name=f"{on}:{device.name}", kind="simulated device", **about) for on in _SIMULATORS
        ]
    return found


@asynccontextmanager
async def _in_time() -> AsyncIterator[None]:
    """Report a paused or unreachable Redis, which other routes would wait for."""
    try:
        async with asyncio.timeout(_REDIS_SECONDS):
            yield
    except TimeoutError:
        raise ServiceUnavailable("Redis does not answer, so jobs can neither start nor end.") from None


def status_routes(context: Context, waiting: Waiting) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/backends", response_model=BackendList)
    async def list_backends(http: Request) -> Response:
        """The names that `backend.name` takes."""
        await identify(http, context.keys)
        simulators = await asyncio.to_thread(_simulators)
        return reply(http, {"backends": [*simulators, *await hardware.backends(context)]})

    @router.get("/v1/jobs/{job_id}/chip", response_model=Chip)
    async def get_chip(http: Request, job_id: str) -> Response:
        """The layout of a hardware job's device, and the regions that the job uses."""
        job = await context.jobs.get(job_id, await identify(http, context.keys))
        if not (job.on_hardware and job.provenance and "regions" in job.provenance):
            raise NotFound(f"job {job.id} has not been placed on a QPU")
        device = await hardware.device_of(context, job.id)
        layout = {"device": device.name, "coordinates": device.coordinates, "edges": device.edges}
        return reply(http, layout | {"regions": job.provenance["regions"]})

    @router.get("/v1/overview", response_model=Overview)
    async def get_overview(http: Request) -> Response:
        """Queues, workers, budgets, warnings and recent refusals."""
        async with _in_time():
            return reply(http, await overview(context, await identify(http, context.keys), len(waiting)))

    @router.get("/metrics", response_class=PlainTextResponse)
    async def get_metrics(http: Request) -> Response:
        """The overview, for Prometheus."""
        async with _in_time():
            state = await overview(context, await identify(http, context.keys), len(waiting))
        return Response(as_metrics(state), media_type=CONTENT_TYPE_LATEST)

    @router.get("/healthz")
    async def liveness() -> dict[str, str]:
        """The API is up. It needs no key."""
        return {"status": "ok"}

    @router.get("/readyz")
    async def readiness() -> dict[str, str]:
        """Redis answers and has room, and a simulator worker is up. It needs no key."""
        async with _in_time():
            if found := await obstacles(context):
                raise ServiceUnavailable(" ".join(found))
        return {"status": "ok"}

    return router
