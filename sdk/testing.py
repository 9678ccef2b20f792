"""Running a plugin in a test: the agent's own validation and aggregation, with rows handed back."""

import asyncio
import inspect
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing

from spystats.sdk import lifecycle
from spystats.sdk.batch import Batch, Row, batches
from spystats.sdk.errors import Rejected
from spystats.sdk.kept import Kept
from spystats.sdk.plugins import Collector, Listener, Sampler, Sink
from spystats.sdk.tally import Changes
from spystats.sdk.windows import Windows

__all__ = ["Bench", "listen", "sample", "write"]

_DAY = 86_400


class Bench:
    """Stands in for the agent. Saved state and the baselines of totals carry over from run to run."""

    def __init__(
        self,
        collector: Collector | None = None,
        *,
        server: str | None = None,
        window: float = _DAY,
        aliases: dict[str, list[str]] | None = None,
        state: bytes | None = None,
    ) -> None:
        self.collector = collector or Collector()
        self.out = self.collector.recorder(window=window, server=server, aliases=aliases, state=state)
        self.out.on_commit = self._commit
        self.state = state
        """The collector's state as last committed. Pass it to a new bench to test a restart."""
        self.has_totals = False
        """Whether a `total` was recorded, whose first reading gives no row."""
        self._windows = Windows(window)
        self._rejections_seen = 0

    async def sample(self) -> None:
        """One run of a sampler, within its time limit."""
        assert isinstance(self.collector, Sampler), "only a Sampler can be sampled"
        async with asyncio.timeout(self.collector.time_limit):
            await lifecycle.sample(self.collector, self.out)
        await self._commit()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """A listener is ready inside the block and drained after it."""
        assert isinstance(self.collector, Listener), "only a Listener can listen"
        with closing(Kept()) as kept:
            async with lifecycle.listening(self.collector, self.out, kept):
                yield

    async def wait_for(self, events: int, timeout: float = 10) -> None:
        """Wait until the collector has dealt with this many events in all, whatever became of them."""
        intake, give_up_at = self.out.intake, time.monotonic() + timeout
        while True:
            if changes := self.out.drain():
                self._add(changes)
            seen = intake.accepted + intake.rejected + intake.filtered + intake.dropped.total()
            if seen >= events:
                return
            if time.monotonic() > give_up_at:
                raise TimeoutError(f"the collector recorded {seen} of {events} events in {timeout:g}s")
            await asyncio.sleep(0.01)

    def batches(self, *, allow_rejected: bool = False) -> list[Batch]:
        """Seal what was recorded since the last call. Raises `Rejected` if any of it was."""
        self._drain()
        rejected, self._rejections_seen = self.out.intake.rejected - self._rejections_seen, self.out.intake.rejected
        if rejected and not allow_rejected:
            raise Rejected(f"{rejected} rejected, the last because of {self.out.intake.last_rejection}")
        sealed = list(batches(self._windows.cut().sealed))
        self._windows.reopen([])
        return sealed

    def rows(self, *, allow_rejected: bool = False) -> list[Row]:
        """Like `batches`, as the rows that would be stored."""
        return [row for batch in self.batches(allow_rejected=allow_rejected) for row in batch.rows()]

    async def _commit(self) -> None:
        self._drain()

    def _drain(self) -> None:
        if changes := self.out.drain(force=True):
            self._add(changes)

    def _add(self, changes: Changes) -> None:
        self.has_totals = self.has_totals or any(tally.totals for tally in changes.tallies)
        self._windows.add(changes)
        self.state = changes.state or self.state


def sample(sampler: Sampler, *, runs: int = 1) -> list[Row]:
    """Run a sampler and return its rows. A `total` needs two runs to give one."""
    bench = Bench(sampler)

    async def run() -> None:
        try:
            for _ in range(runs):
                await bench.sample()
        finally:
            await lifecycle.close(sampler)

    asyncio.run(run())
    return bench.rows()


def listen(listener: Listener, send: Callable[[], object] = lambda: None, *, events: int = 1) -> list[Row]:
    """Start a listener, call `send`, wait for that many events, stop it and return its rows."""
    bench = Bench(listener)

    async def run() -> None:
        async with bench.listening():
            sent = await asyncio.to_thread(send)
            if inspect.isawaitable(sent):
                await sent
            await bench.wait_for(events)

    asyncio.run(run())
    return bench.rows()


def write(sink: Sink, sealed: list[Batch]) -> None:
    """Open a sink, give it some batches, such as a bench's, and close it."""

    async def run() -> None:
        async with lifecycle.opened(sink) as writer:
            for batch in sealed:
                await writer(batch)

    asyncio.run(run())
