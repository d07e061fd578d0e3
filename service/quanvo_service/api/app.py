"""The application, and the one place where exceptions become problem documents."""

from contextlib import suppress
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from redis.exceptions import RedisError
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from quanvo_circuits import wire
from quanvo_circuits.contract.errors import (
    BadCall,
    InvalidRequest,
    NotFound,
    QuanvoError,
    ServiceError,
    ServiceUnavailable,
    shown,
)
from quanvo_circuits.contract.replies import Problem
from quanvo_service.api import openapi
from quanvo_service.api.replies import problem_reply
from quanvo_service.api.routes.jobs import job_routes
from quanvo_service.api.routes.pages import page_routes
from quanvo_service.api.routes.runs import run_routes
from quanvo_service.api.routes.status import status_routes
from quanvo_service.api.waiting import Waiting
from quanvo_service.context import Context
from quanvo_service.storage.refusals import note_refusal


def create_app(context: Context, waiting: Waiting) -> FastAPI:
    app = FastAPIOffline(  # which serves /docs from its own files
        title="Quanvo",
        summary="Runs quantum layers and their gradients on simulators and IBM hardware.",
        version=str(wire.VERSION),
        redoc_url=None,
        responses=openapi.PROBLEMS,
    )
    app.include_router(job_routes(context, waiting))
    app.include_router(run_routes(context))
    app.include_router(status_routes(context, waiting))
    app.include_router(page_routes())
    app.state.store = context.store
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
            known = InvalidRequest(
                first["loc"][-1],
                f"{first['msg'].lower()}, got {value}",
                "Give such a value, or leave it out.",
                value,
            )
        case RedisError():
            known = ServiceUnavailable(f"Redis is away, full or unable to write ({type(error).__name__}).")
        case ClientDisconnect():
            known = BadCall("the connection closed before the body had arrived")
        case _:  # uvicorn logs the traceback
            known = ServiceError(f"the service raised {type(error).__name__}. Its log has the details.")
    response = problem_reply(problem := Problem.of(known))
    # NotFound is no refusal: the client sends patches that were not kept, or a job that expired, again.
    is_refusal = isinstance(error, QuanvoError) and not isinstance(error, NotFound)
    if (
        is_refusal
        and (http.method, http.scope["path"]) == ("POST", "/v1/jobs")
        and hasattr(http.state, "caller")
    ):
        response.background = BackgroundTask(_note_refusal, http, problem)
    return response


async def _note_refusal(http: Request, problem: Problem) -> None:
    with suppress(RedisError):
        await note_refusal(http.app.state.store, http.state.caller.name, problem)
