"""Work on IBM's QPUs."""

from typing import Any

from quanvo_circuits.errors import AccessDenied
from quanvo_circuits.replies import BackendInfo
from quanvo_circuits.request import Request
from quanvo_service.context import Context
from quanvo_service.jobs import Admitted
from quanvo_service.keys import Key


async def quote(context: Context, request: Request) -> dict[str, Any]:
    raise AccessDenied("this service has no IBM account")


async def admit(context: Context, request: Request, caller: Key, job_id: str) -> Admitted:
    raise AccessDenied("this service has no IBM account")


async def advance(context: Context, job_id: str) -> float | None:
    return None


async def backends(context: Context) -> list[BackendInfo]:
    return []


async def calibration(context: Context, request: Request) -> bytes | None:
    return None


def use_calibration(calibration: bytes) -> None:
    pass
