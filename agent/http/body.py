"""Reading request bodies within the limits on size, time and memory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from aiohttp.http import HttpProcessingError

from spystats.agent.http import AGENT, HttpError

_BODIES_AT_ONCE = 4
"""Bodies in progress may take as much memory as this many of the largest."""


@dataclass
class BodyBudget:
    used: int = 0


BUDGET = web.AppKey("budget", BodyBudget)


@asynccontextmanager
async def request_body(request: web.Request) -> AsyncIterator[bytes]:
    """The decompressed body, which counts against the budget until the block ends."""
    settings, budget = request.app[AGENT].config.http, request.app[BUDGET]
    too_large = f"the body is over the limit of {settings.max_body}"
    if (request.content_length or 0) > settings.max_body:
        raise HttpError(413, too_large)
    chunks: list[bytes] = []
    size = 0
    deadline = asyncio.get_running_loop().time() + settings.read_timeout
    try:
        while not request.content.at_eof():
            chunks.append(await _next_chunk(request, deadline))
            size += len(chunks[-1])
            budget.used += len(chunks[-1])
            if size > settings.max_body:
                raise HttpError(413, too_large)
            # Small requests always get through, so a few stalled uploads can't shut everyone out.
            if size > 65_536 and budget.used > _BODIES_AT_ONCE * settings.max_body:
                raise HttpError(503, "too many large bodies are in progress")
        body = b"".join(chunks)
        chunks.clear()
        yield body
    finally:
        budget.used -= size


async def _next_chunk(request: web.Request, deadline: float) -> bytes:
    try:
        if chunk := request.content.read_nowait():
            return chunk
        async with asyncio.timeout_at(deadline):
            return await request.content.readany()
    except TimeoutError:
        raise HttpError(408, "the body did not arrive in time") from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError) as error:
        raise HttpError(400, f"the body can't be read: {' '.join(str(error).split())}") from None
