"""A sink that tells a passing failure from a bad row."""

from collections.abc import AsyncIterator

import aiohttp
import msgspec

from spystats.sdk import Batch, Refused, Secret, Sink, Writer


class Webhook(Sink):
    """Posts each batch as a JSON array of rows. A repeat has the same `Idempotency-Key`."""

    url: Secret
    """Where to post. Many services put a key in it."""
    token: Secret = Secret()
    """Sent as a bearer token."""

    async def open(self) -> AsyncIterator[Writer]:
        login = {"Authorization": f"Bearer {self.token.reveal()}"} if self.token else {}
        async with aiohttp.ClientSession(headers=login) as session:

            async def write(batch: Batch) -> None:
                body = msgspec.json.encode([row._asdict() for row in batch.rows()])
                headers = {"Content-Type": "application/json", "Idempotency-Key": batch.id}
                async with session.post(self.url.reveal(), data=body, headers=headers, allow_redirects=False) as reply:
                    if reply.status in (413, 422):
                        raise Refused(f"the server answers {reply.status}")  # the agent finds the rows at fault
                    if reply.status >= 300:
                        raise ConnectionError(f"the server answers {reply.status}")  # the agent tries again

            yield write
