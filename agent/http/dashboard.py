"""The dashboard's files, and the API's description of itself."""

from functools import cache
from pathlib import Path

from aiohttp import web

from spystats.agent.http import AGENT
from spystats.agent.http.access import lacks_token

routes = web.RouteTableDef()

_STATIC = Path(__file__).parents[1] / "static"
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@routes.get("/")
async def page(request: web.Request) -> web.Response:
    html = (_STATIC / "index.html").read_bytes()
    if lacks_token(request, request.app[AGENT].config.http):
        html = html.replace(b"<body>", b"<body data-needs-token>")
    return web.Response(body=html, content_type="text/html", charset="utf-8", headers=_HEADERS)


@routes.get("/static/{name:.+}")
async def static_file(request: web.Request) -> web.FileResponse:
    if (path := _static_files().get(request.match_info["name"])) is None:
        raise web.HTTPNotFound
    return web.FileResponse(path, headers=_HEADERS)


@routes.get("/v1/openapi.json")
async def openapi(_: web.Request) -> web.FileResponse:
    return web.FileResponse(Path(__file__).with_name("openapi.json"), headers=_HEADERS)


@cache
def _static_files() -> dict[str, Path]:
    return {path.relative_to(_STATIC).as_posix(): path for path in _STATIC.rglob("*") if path.is_file()}
