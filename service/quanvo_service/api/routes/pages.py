"""The dashboard's files. They hold no data, and so need no key."""

from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, Request, Response

_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # or a browser could mix the files of two releases
}


def page_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    folder = files("quanvo_service.api") / "dashboard"
    names = {f"/{file.name}".replace("index.html", ""): file.name for file in folder.iterdir()}

    async def get_file(http: Request) -> Response:
        name = names[http.scope["route"].path]
        return Response((folder / name).read_bytes(), 200, _HEADERS, _TYPES[PurePath(name).suffix])

    for path in names:
        router.add_api_route(path, get_file)
    return router
