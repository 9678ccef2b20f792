"""Probes, status and self-metrics."""

from aiohttp import web

from spystats.agent.http import AGENT, json_response
from spystats.agent.status import gather_status

routes = web.RouteTableDef()


@routes.get("/healthz")
async def healthz(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")


@routes.get("/readyz")
async def readyz(request: web.Request) -> web.Response:
    return web.Response(text="ready\n") if request.app[AGENT].ready else web.Response(text="not ready\n", status=503)


@routes.get("/v1/status")
async def status(request: web.Request) -> web.Response:
    return json_response(await gather_status(request.app[AGENT]))


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    from spystats.agent.metrics import exposition  # few agents are scraped, and the library is large

    body = exposition(await gather_status(request.app[AGENT]))
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})
