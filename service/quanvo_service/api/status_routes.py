"""The routes that show what the service has and does."""

import asyncio

from fastapi import APIRouter, Request, Response

from quanvo_circuits.errors import ServiceUnavailable
from quanvo_circuits.replies import BackendInfo, Reply
from quanvo_service import hardware
from quanvo_service.api.access import identify
from quanvo_service.api.bodies import reply
from quanvo_service.api.waiting import Waiting
from quanvo_service.context import Context


class BackendList(Reply):
    backends: list[BackendInfo]


def _simulators() -> list[BackendInfo]:
    from quanvo_circuits.devices import fake_device_names

    about = {"fast": "Quanvo's batched simulator", "aer": "Aer's Estimator, or its Sampler with shots"}
    return [BackendInfo(name=name, kind="simulator", description=text) for name, text in about.items()] + [
        BackendInfo(name=f"{name}:{device}", kind="simulated device")
        for device in fake_device_names()
        for name in about
    ]


def status_routes(context: Context, waiting: Waiting) -> APIRouter:
    router = APIRouter()

    @router.get("/v1/backends", response_model=BackendList)
    async def list_backends(http: Request) -> Response:
        """The names that `backend.name` takes."""
        await identify(http, context.keys)
        simulators = await asyncio.to_thread(_simulators)
        return reply(http, {"backends": [*simulators, *await hardware.backends(context)]})

    @router.get("/healthz")
    async def liveness() -> dict[str, str]:
        """The API is up. It needs no key."""
        return {"status": "ok"}

    @router.get("/readyz")
    async def readiness() -> dict[str, str]:
        """Redis answers and has room, and a simulator worker is up. It needs no key."""
        await context.store.claim_room(0)
        if not any(worker["queue"] == "simulator" for worker in await context.queues.workers()):
            raise ServiceUnavailable("no simulator worker is running. `quanvo worker` starts one.")
        return {"status": "ok"}

    return router
