"""The client's routes: `POST /v1/batches` and `POST /v1/reads`."""

import re
from functools import lru_cache

import msgspec
from aiohttp import web

from spystats.agent.http import AGENT, HttpError, json_response
from spystats.agent.http.body import request_body
from spystats.agent.http.query import reading
from spystats.agent.runtime import HTTP_SOURCE
from spystats.agent.vetting import Vetter
from spystats.delivery.journal import Submission, Verdict
from spystats.query.things import Read
from spystats.sdk import Rejected
from spystats.sdk.encoding import Undecodable, decode
from spystats.sdk.tally import Changes

routes = web.RouteTableDef()

MAX_BYTES = 2 * 2**20
MAX_ENTRIES = 20_000

_KEY = re.compile(r"([0-9A-Za-z_-]{1,64}):([0-9]{1,18})")
_vetter = lru_cache(maxsize=1)(Vetter)


@routes.post("/v1/batches")
async def post_batch(request: web.Request) -> web.Response:
    """A batch counts whole or not at all, and only if its number is the highest yet from its producer."""
    agent = request.app[AGENT]
    if not (key := _KEY.fullmatch(request.headers.get("Idempotency-Key", ""))):
        raise HttpError(400, "a batch needs the header `Idempotency-Key: PRODUCER:NUMBER`")
    out = agent.http_recorder
    async with request_body(request) as body:
        if len(body) > MAX_BYTES:
            raise HttpError(413, f"a batch may take {MAX_BYTES} bytes; this one takes {len(body)}")
        try:
            sent = decode(body, Changes)
            if (entries := sum(map(len, sent.tallies)) + len(sent.descriptions)) > MAX_ENTRIES:
                raise HttpError(413, f"a batch may hold {MAX_ENTRIES} entries; this one has {entries}")
            changes = _vetter(out.rules).vet(sent)
        except (Undecodable, Rejected) as error:
            out.reject(f"a client's batch: {error}")
            agent.healths[HTTP_SOURCE].log_losses()
            raise HttpError(422 if isinstance(error, Rejected) else 400, str(error)) from None
        events = changes.events
        verdict = await agent.pipeline.submit(Submission([changes], producer=(key[1], int(key[2]))))
    if verdict is Verdict.NEW:
        out.intake.accepted += events
    return json_response({"accepted": events, "repeat": verdict is not Verdict.NEW})


@routes.post("/v1/reads")
async def post_read(request: web.Request) -> web.Response:
    agent = request.app[AGENT]
    if (fresh := request.query.get("fresh", "false")) not in ("true", "false"):
        raise HttpError(400, "fresh: expected true or false")
    async with request_body(request) as body:
        try:
            read: Read = msgspec.json.decode(body, type=Read)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise HttpError(400, f"not a read: {error}") from None
    # No key is empty, but any delivery takes the operations along.
    async with reading(request, (read.keys or [""]) if fresh == "true" else ()) as database:
        return json_response(await read.answer(database, agent.config.dimensions.aliases))
