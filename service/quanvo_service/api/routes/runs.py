"""The routes for runs."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import ConfigDict

from quanvo_circuits.contract.replies import Progress, Reply, Run
from quanvo_service.api.access import identify
from quanvo_service.api.openapi import Limit, Offset, Owner, Search
from quanvo_service.api.replies import reply
from quanvo_service.context import Context
from quanvo_service.storage.keys import Key

RunId = Annotated[str, Path(pattern=r"^[A-Za-z0-9_-]{1,64}$", description="The `run` of its jobs")]


class RunList(Reply):
    runs: list[Run]


class ProgressQuery(Progress):
    model_config = ConfigDict(defer_build=False)  # built late, it would warn of FastAPI's alias


def run_routes(context: Context) -> APIRouter:
    runs, keys = context.runs, context.keys
    router = APIRouter(prefix="/v1/runs")

    async def find(http: Request, run_id: str, owner: str | None) -> tuple[Run, Key]:
        caller = await identify(http, keys)
        return await runs.get(owner or caller.name, run_id, caller), caller

    @router.get("", response_model=RunList)
    async def list_runs(
        http: Request, search: Search = "", limit: Limit = 100, offset: Offset = 0
    ) -> Response:
        """The key's runs: those with a live job, and then the others by their last change."""
        return reply(http, {"runs": await runs.newest(await identify(http, keys), limit, offset, search)})

    @router.get("/{run_id}", response_model=Run)
    async def get_run(http: Request, run_id: RunId, owner: Owner = None) -> Response:
        """A run's progress and cost. `GET /v1/jobs?run=` lists its jobs."""
        return reply(http, (await find(http, run_id, owner))[0])

    @router.post("/{run_id}/progress", status_code=204)
    async def report_progress(
        http: Request, run_id: RunId, progress: Annotated[ProgressQuery, Query()]
    ) -> None:
        """Name one of the key's runs, and say how far it is. What is left out stays as it was."""
        await runs.report((await identify(http, keys)).name, run_id, progress)

    @router.post("/{run_id}/cancel", response_model=Run)
    async def cancel_run(http: Request, run_id: RunId, owner: Owner = None) -> Response:
        """Cancel a run's live jobs, and refuse new ones until it is resumed."""
        run, caller = await find(http, run_id, owner)
        await runs.cancel(run)
        return reply(http, await runs.get(run.owner, run.id, caller))

    @router.post("/{run_id}/resume", response_model=Run)
    async def resume_run(http: Request, run_id: RunId, owner: Owner = None) -> Response:
        """Let a cancelled run take jobs again."""
        run, caller = await find(http, run_id, owner)
        await runs.resume(run)
        return reply(http, await runs.get(run.owner, run.id, caller))

    return router
