"""The application, and the one place where exceptions become problem documents."""

from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from redis.exceptions import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import (
    BadCall,
    InvalidRequest,
    QuanvoError,
    ServiceError,
    ServiceUnavailable,
    shown,
)
from quanvo_circuits.contract.replies import Problem
from quanvo_service.api import openapi
from quanvo_service.api.bodies import problem_reply
from quanvo_service.api.job_routes import job_routes
from quanvo_service.api.status_routes import status_routes
from quanvo_service.api.waiting import Waiting
from quanvo_service.context import Context


def create_app(context: Context, waiting: Waiting) -> FastAPI:
    app = FastAPI(
        title="Quanvo",
        summary="Runs quantum layers and their gradients on simulators and IBM hardware.",
        version=str(wire.VERSION),
        redoc_url=None,
        responses=openapi.PROBLEMS,
    )
    app.include_router(job_routes(context, waiting))
    app.include_router(status_routes(context, waiting))
    for kind in (QuanvoError, RedisError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _as_problem)
    openapi.complete(app)
    return app


async def _as_problem(http: Request, error: Exception) -> Response:
    match error:
        case HTTPException(status_code=status):
            title = HTTPStatus(status).phrase
            detail = f"{title}: {http.method} {shown(http.scope['path'])}. /docs lists the routes."
            response = problem_reply(Problem(title=title, status=status, detail=detail))
            response.headers.update(error.headers or {})
            return response
        case QuanvoError():
            known = error
        case RequestValidationError():
            first = error.errors()[0]
            value = shown(first["input"])
            known = InvalidRequest(first["loc"][-1], f"{first['msg'].lower()}, got {value}", value=value)
        case RedisError():
            known = ServiceUnavailable(f"Redis is away, full or unable to write ({type(error).__name__}).")
        case ClientDisconnect():
            known = BadCall("the connection closed before the body had arrived")
        case _:  # uvicorn logs the traceback
            known = ServiceError(f"the service raised {type(error).__name__}. Its log has the details.")
    return problem_reply(Problem.of(known))
