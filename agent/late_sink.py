"""A stand-in for a sink whose plugin fails to load, so that its rows are spooled meanwhile."""

import asyncio
from collections.abc import AsyncIterator

from spystats.agent.specs import Spec
from spystats.sdk import Sink, Writer
from spystats.sdk.lifecycle import in_daemon_thread, opened


class LateSink(Sink):
    def __init__(self, spec: Spec[Sink]) -> None:
        super().__init__(name=spec.name, required=spec.table.get("required") is not False)
        self._spec = spec

    async def open(self) -> AsyncIterator[Writer]:
        sink = await asyncio.wrap_future(in_daemon_thread(self._spec.require, f"load {self.name}"))
        async with opened(sink) as write:
            yield write
