"""Carrying one sink's backlog to it, at that sink's own pace."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import msgspec
import structlog

from spystats.delivery.backlog import Waiting
from spystats.delivery.backoff import Backoff
from spystats.delivery.ledger_thread import LedgerThread
from spystats.delivery.spool_file import SpoolUnavailable
from spystats.sdk import Refused, Sink, SpystatsError, Writer
from spystats.sdk.errors import explain, trace
from spystats.sdk.lifecycle import exit_as_error, opened

log = structlog.get_logger()

# How soon rows replayed by `spystats refused`, another process, are noticed.
_POLL_SECONDS = 5


class Undelivered(SpystatsError):
    """A sink fails. Its rows are safe in the spool."""


class Courier:
    def __init__(self, sink: Sink, ledger: LedgerThread) -> None:
        self.sink = sink
        self.error: str | None = None
        self.errors = 0
        self.last_delivery: float | None = None
        self._ledger = ledger
        self._backoff = Backoff(first=0.25, longest=10)
        self._refusals = Backoff(first=0, longest=0)
        self._work = asyncio.Event()
        self._retry = asyncio.Event()
        self._progress = asyncio.Event()
        self._is_open = False
        self._splits = 0
        self._settling = False
        self._running: dict[Waiting, asyncio.Task[None]] = {}

    def wake(self) -> None:
        self._work.set()

    async def run(self) -> None:
        """Deliver until cancelled."""
        while True:
            try:
                with exit_as_error():
                    await self._deliver()
            except Exception as error:
                await self._back_off(error)

    async def caught_up(self, attempts: int) -> None:
        """Wait until the sink is open and has all that is sealed by now, skipping any back-off."""
        name = self.sink.name
        give_up_at = self.errors + attempts
        goal, splits = 0, -1
        while True:
            progress = self._progress
            waiting = await self._ledger(lambda ledger: ledger.backlog.waiting(name, 1))
            if splits != self._splits:  # the parts of a refused batch join the end of the queue
                splits = self._splits
                goal = await self._ledger(lambda ledger: ledger.backlog.last_position(name))
            if self._is_open and not (waiting and waiting[0].position <= goal):
                return
            if self.errors >= give_up_at:
                raise Undelivered(f'the sink "{name}" fails: {self.error}')
            self._retry.set()
            self._work.set()
            await progress.wait()

    async def settle(self, timeout: float) -> None:
        """Start no more writes, and let those under way end: a sink without receipts would repeat them."""
        self._settling = True
        if writing := [task for task in self._running.values() if not task.done()]:
            await asyncio.wait(writing, timeout=timeout)

    async def _deliver(self) -> None:
        async with AsyncExitStack() as stack:
            async with self._time_limit("opening"):
                write = await stack.enter_async_context(opened(self.sink))
            self._is_open = True
            stack.callback(setattr, self, "_is_open", False)
            self._announce_progress()
            async with asyncio.TaskGroup() as tasks:
                await self._dispatch(write, tasks)

    async def _dispatch(self, write: Writer, tasks: asyncio.TaskGroup) -> None:
        name, room = self.sink.name, self.sink.concurrency
        while True:
            self._work.clear()
            running = self._running = {waiting: task for waiting, task in self._running.items() if not task.done()}
            queue = await self._ledger(lambda ledger: ledger.backlog.waiting(name, room))
            if not queue:
                self._recovered()
            for waiting in queue:
                if waiting in running or self._settling:
                    continue
                if len(running) >= room or (running and any(other.ordered for other in (waiting, *running))):
                    break
                running[waiting] = tasks.create_task(self._carry(write, waiting))
                running[waiting].add_done_callback(lambda _: self._work.set())
            poll = asyncio.get_running_loop().call_later(_POLL_SECONDS, self._work.set)
            await self._work.wait()
            poll.cancel()

    async def _carry(self, write: Writer, waiting: Waiting) -> None:
        name = self.sink.name
        batch = await self._ledger(lambda ledger: ledger.load(name, waiting.batch))
        if batch is not None:
            try:
                async with self._time_limit("writing a batch"):
                    with exit_as_error():
                        await write(msgspec.structs.replace(batch, descriptions=self._ledger.ledger.descriptions))
            except Refused as refusal:
                reason = explain(refusal)
                await self._ledger(lambda ledger: ledger.refused(name, waiting, batch, reason))
                self._splits += 1
                if batch.size == 1 and self._refusals.worth_logging(reason):
                    log.error("row refused and set aside", sink=name, reason=reason, see="spystats refused")
            else:
                await self._tick_off(waiting)
                self.last_delivery = time.time()
            self._recovered()
        self._announce_progress()

    async def _tick_off(self, waiting: Waiting) -> None:
        """Insist, since a sink without receipts would store the batch twice if it were offered again."""
        while True:
            with suppress(SpoolUnavailable):
                return await self._ledger(lambda ledger: ledger.delivered(self.sink.name, waiting.batch))
            await asyncio.sleep(1)

    @asynccontextmanager
    async def _time_limit(self, doing: str) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self.sink.write_timeout) as limit:
                yield
        except TimeoutError:
            if not limit.expired():
                raise
            raise SpystatsError(f"{doing} took longer than write_timeout, {self.sink.write_timeout}") from None

    async def _back_off(self, error: Exception) -> None:
        self.error = explain(error)
        self.errors += 1
        delay = self._backoff.next_delay()
        if self._backoff.worth_logging(self.error):
            log.warning("sink failed", sink=self.sink.name, error=self.error, retry_in=round(delay, 1), **trace(error))
        self._retry.clear()
        self._announce_progress()
        await asyncio.sleep(min(delay, 0.1))
        with suppress(TimeoutError):
            await asyncio.wait_for(self._retry.wait(), delay)

    def _recovered(self) -> None:
        if self.error is not None:
            log.info("sink recovered", sink=self.sink.name, failures=self._backoff.failures)
            self.error = None
            self._backoff.reset()

    def _announce_progress(self) -> None:
        self._progress.set()
        self._progress = asyncio.Event()
