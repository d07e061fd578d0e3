"""The routes that show what the service has and does."""

import asyncio
from importlib.resources import files

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST
from redis.exceptions import TimeoutError as RedisTimeout

from quanvo_circuits.contract.errors import NotFound, ServiceUnavailable
from quanvo_circuits.contract.replies import BackendInfo, Reply
from quanvo_circuits.devices import device_named, fake_device_names
from quanvo_service import hardware
from quanvo_service.api.access import identify
from quanvo_service.api.bodies import reply
from quanvo_service.api.overview import Overview, as_metrics, overview
from quanvo_service.api.waiting import Waiting
from quanvo_service.context import Context

_SIMULATORS = {"fast": "Quanvo's batched simulator", "aer": "Aer's Estimator, or its Sampler with shots"}
_PAGES = {
    "/": ("index.html", "text/html"),
    "/dashboard.js": ("dashboard.js", "text/javascript"),
    "/dashboard.css": ("dashboard.css", "text/css"),
}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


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
        if not (job.on_hardware and job.provenance):
            raise NotFound(f"job {job.id} has not been placed on a QPU")
        device = await hardware.device_of(context, job.id)
        layout = {"device": device.name, "coordinates": device.coordinates, "edges": device.edges}
        return reply(http, layout | {"regions": job.provenance["regions"]})

    @router.get("/v1/overview", response_model=Overview)
    async def get_overview(http: Request) -> Response:
        """Queues, workers and budgets."""
        return reply(http, await overview(context, await identify(http, context.keys), len(waiting)))

    @router.get("/metrics", response_class=PlainTextResponse)
    async def get_metrics(http: Request) -> Response:
        """The overview, for Prometheus."""
        state = await overview(context, await identify(http, context.keys), len(waiting))
        return Response(as_metrics(state), media_type=CONTENT_TYPE_LATEST)

    @router.get("/healthz")
    async def liveness() -> dict[str, str]:
        """The API is up. It needs no key."""
        return {"status": "ok"}

    @router.get("/readyz")
    async def readiness() -> dict[str, str]:
        """Redis answers and has room, and a simulator worker is up. It needs no key."""
        try:
            async with asyncio.timeout(5):
                await context.store.claim_room(0)
                has_worker = await context.queues.has_worker("simulator")
        except TimeoutError:
            raise RedisTimeout from None
        if not has_worker:
            raise ServiceUnavailable("no simulator worker is running. `quanvo worker` starts one.")
        return {"status": "ok"}

    async def get_page(http: Request) -> Response:
        name, media_type = _PAGES[http.scope["route"].path]
        return Response(
            (files(__package__) / "dashboard" / name).read_bytes(), 200, _PAGE_HEADERS, media_type
        )

    for path in _PAGES:
        router.add_api_route(path, get_page, include_in_schema=False)
    return router
