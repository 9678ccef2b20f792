"""`POST /v1/events`."""

import asyncio
from hashlib import blake2b, sha256

from aiohttp import web

from spystats.agent.http import AGENT, HttpError, json_response
from spystats.agent.http.body import request_body
from spystats.agent.runtime import HTTP_SOURCE
from spystats.delivery.journal import Submission, Verdict
from spystats.sdk.events import Outcome, Rejection, record_documents, split_documents

routes = web.RouteTableDef()

MAX_EVENTS = 100_000
_EVENTS_PER_TURN = 2_000


@routes.post("/v1/events")
async def post_events(request: web.Request) -> web.Response:
    agent = request.app[AGENT]
    async with request_body(request) as body:
        documents = split_documents(body)
        if len(documents) > MAX_EVENTS:
            raise HttpError(413, f"a request may hold {MAX_EVENTS} events; this one has {len(documents)}")
        outcome, submission = Outcome(0, []), Submission([])
        for first in range(0, len(documents), _EVENTS_PER_TURN):
            if first:
                await asyncio.sleep(0)
            # Requests share the recorder, so it is drained before anything else can run.
            out = agent.http_recorder
            some = record_documents(documents[first : first + _EVENTS_PER_TURN], out)
            if changes := out.drain():
                submission.changes.append(changes)
            outcome.accepted += some.accepted
            outcome.rejected += [Rejection(first + rejected.index, rejected.reason) for rejected in some.rejected]
        if outcome.rejected:
            agent.healths[HTTP_SOURCE].log_losses()
        if not outcome.accepted:
            if not body.strip():
                outcome.rejected = [Rejection(0, "the body is empty")]
            return json_response(outcome, 400)
        if key := request.headers.get("Idempotency-Key"):
            submission.request = (
                blake2b(key.encode(errors="surrogatepass"), digest_size=16).digest(),
                sha256(body).digest()[:8],
            )
        verdict = await agent.pipeline.submit(submission)
    if verdict is Verdict.KEY_REUSED:
        raise HttpError(422, "this Idempotency-Key came before with a different body; nothing was counted")
    return json_response(outcome)
