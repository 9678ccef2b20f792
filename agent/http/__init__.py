"""The HTTP API. Each module with `routes` is one part of it."""

from collections.abc import Mapping

import msgspec
from aiohttp import web

from spystats.agent.runtime import Agent

AGENT = web.AppKey("agent", Agent)

_to_json = msgspec.json.Encoder().encode


def json_response(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.Response(body=_to_json(content), status=status, headers=headers, content_type="application/json")


class HttpError(Exception):
    """Ends a request with `{"error": message}`. A 503 also asks the sender to retry."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
