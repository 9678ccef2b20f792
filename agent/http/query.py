"""`/v1/query` and `/v1/keys`. The engine is imported on first use, which an idle agent never makes."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Annotated, Literal
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web

from spystats import query as engine
from spystats.agent.http import AGENT, HttpError, json_response
from spystats.agent.http.body import request_body
from spystats.agent.runtime import Agent
from spystats.db import Database, DatabaseError
from spystats.delivery.courier import Undelivered
from spystats.query import Query, QueryError, Unanswerable, UnknownKey
from spystats.sdk import ConfigError
from spystats.sdk.errors import excerpt

routes = web.RouteTableDef()

_FRESH_SECONDS = 10
_ANSWER_SECONDS = 60
_STATUSES = {UnknownKey: 404, Unanswerable: 422}


class _KeyOptions(msgspec.Struct, forbid_unknown_fields=True):
    search: str = ""
    key: str | None = None
    order: Literal["name", "busiest"] = "name"
    limit: Annotated[int, msgspec.Meta(ge=1)] | None = None
    fresh: bool = False


@routes.get("/v1/query")
@routes.post("/v1/query")
async def query(request: web.Request) -> web.Response:
    """A POST has the parameters in its body, for lists that outgrow a URL."""
    agent = request.app[AGENT]
    parameters = list(request.query.items())
    if request.method == "POST":
        async with request_body(request) as body:
            parameters += parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
    form = dict(parameters).get("format") or "json"
    if form not in ("json", "csv"):
        raise HttpError(400, f"format: expected json or csv, not {excerpt(form)}")
    try:
        asked = Query.from_parameters(pair for pair in parameters if pair[0] != "format")
    except QueryError as error:
        raise HttpError(400, str(error)) from None
    async with reading(request, asked.keys if asked.fresh else ()) as database:
        answer = await engine.run_query(database, asked, aliases=agent.config.dimensions.aliases)
    if asked.explain:
        return json_response(answer.statements)
    from spystats.query.formats import to_csv
    from spystats.query.lots import take_in_lots

    lots = take_in_lots(answer.rows)
    if form == "json":
        pieces = []
        for lot in lots:
            pieces.append(msgspec.json.encode(lot)[1:-1])
            await asyncio.sleep(0)
        return json_response(msgspec.Raw(b"[%s]" % b",".join(pieces)))
    text = await asyncio.to_thread(to_csv, asked.columns, (row.values() for lot in lots for row in lot))
    return web.Response(text=text, content_type="text/csv")


@routes.get("/v1/keys")
async def keys(request: web.Request) -> web.Response:
    try:
        given = {name: value for name, value in request.query.items() if value}
        options = msgspec.convert(given, _KeyOptions, strict=False)
    except msgspec.ValidationError as error:
        raise HttpError(400, str(error).replace("`", "").replace("$.", "")) from None
    async with reading(request, [options.key or "*"] if options.fresh else ()) as database:
        found = await engine.list_keys(
            database, options.search, key=options.key, order=options.order, limit=options.limit
        )
    return json_response(found)


@asynccontextmanager
async def reading(request: web.Request, fresh_keys: Sequence[str] = ()) -> AsyncIterator[Database]:
    """The database to read, once it has all that the agent holds for some names or globs. Errors become statuses."""
    agent = request.app[AGENT]
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            sink, database = agent.config.first_sql_sink()
            if fresh_keys:
                await _deliver(agent, sink, fresh_keys)
            yield database
    except QueryError as error:
        raise HttpError(_STATUSES.get(type(error), 400), str(error)) from None
    except ConfigError as error:
        raise HttpError(501, str(error)) from None
    except DatabaseError as error:
        raise HttpError(503, str(error)) from None
    except TimeoutError:
        raise HttpError(503, f"the database gave no answer within {_ANSWER_SECONDS}s") from None


async def _deliver(agent: Agent, sink: str, keys: Sequence[str]) -> None:
    from spystats.query.keys import matcher

    # `name:p95` and `name:gauge` are held under `name`.
    names = matcher([*keys, *(key.rpartition(":")[0] for key in keys)])
    try:
        async with asyncio.timeout(_FRESH_SECONDS):
            await agent.pipeline.deliver_now(sink, names)
    except Undelivered as error:
        raise HttpError(503, f"the answer would not be fresh: {error}") from None
    except TimeoutError:
        raise HttpError(503, f'the answer would not be fresh: the sink "{sink}" is still catching up') from None
