"""The HTTP server, and what holds for every request."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from spystats.agent.http import AGENT, HttpError, batches, dashboard, events, health, json_response, query
from spystats.agent.http.access import check_access
from spystats.agent.http.body import BUDGET, BodyBudget
from spystats.agent.http.connections import Busy, Connection
from spystats.agent.runtime import HTTP_SOURCE, Agent
from spystats.delivery.spool_file import SpoolUnavailable
from spystats.sdk import SpystatsError
from spystats.sdk.errors import explain, trace

log = structlog.get_logger()

ROUTES = [route for part in (events, batches, query, health, dashboard) for route in part.routes]

_LAST_REQUESTS_SECONDS = 2
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_LIMITS = {408: "slow_sender", 413: "too_large", 503: "busy"}


@asynccontextmanager
async def serving(agent: Agent) -> AsyncIterator[str]:
    """Yields the agent's URL. On leaving, requests under way get a moment to finish."""
    app = web.Application(middlewares=[_guard])
    app[AGENT], app[BUDGET] = agent, BodyBudget()
    app.add_routes(ROUTES)
    runner = web.AppRunner(app, shutdown_timeout=_LAST_REQUESTS_SECONDS)
    await runner.setup()
    assert runner.server is not None
    address = agent.config.http.listen
    try:
        accept = partial(_new_connection, agent, runner.server)
        listener = await asyncio.get_running_loop().create_server(accept, address.host, address.port, backlog=1024)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise SpystatsError(f"can't listen for HTTP on {address}: {reason}; see [http] listen") from None
    try:
        yield agent.config.http.url(listener.sockets[0].getsockname()[1])
    finally:
        listener.close()
        await runner.cleanup()


def _new_connection(agent: Agent, server: web.Server) -> asyncio.Protocol:
    settings = agent.config.http
    if len(server.connections) >= settings.max_connections:
        _count(agent, "too_many_connections")
        return Busy()
    return Connection(server, settings.read_timeout, partial(_count, agent, "slow_sender"))


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    agent = request.app[AGENT]
    assert isinstance(request.protocol, Connection)
    request.protocol.request_arrived()
    try:
        check_access(request, agent.config.http)
        return await handler(request)
    except SpoolUnavailable as error:
        _count(agent, "spool_unavailable")
        return json_response({"error": str(error)}, 503, _HEADERS[503])
    except HttpError as error:
        if request.method == "POST" and error.status in _LIMITS:
            _count(agent, _LIMITS[error.status])
        return json_response({"error": str(error)}, error.status, _HEADERS.get(error.status))
    except web.HTTPError as error:
        allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else None
        return json_response({"error": f"{error.reason}: {request.method} {request.path}"}, error.status, allowed)
    except web.HTTPException:
        raise
    except Exception as error:
        log.error("request failed", path=request.path, error=explain(error), **trace(error))
        return json_response({"error": "the agent failed on this request; its log has the details"}, 500)


def _count(agent: Agent, cause: str) -> None:
    figures = agent.healths[HTTP_SOURCE].intake.figures
    figures[cause] = figures.get(cause, 0) + 1
