"""The way from recorders to sinks: drain each second, commit in groups, close windows, deliver."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

import structlog

from spystats.delivery import spool_file
from spystats.delivery.backoff import Backoff
from spystats.delivery.courier import Courier, Undelivered
from spystats.delivery.figures import Figures
from spystats.delivery.group_commit import GroupCommit
from spystats.delivery.journal import Submission, Verdict
from spystats.delivery.ledger import Ledger, Limits
from spystats.delivery.ledger_thread import LedgerThread
from spystats.delivery.spool_file import SpoolUnavailable
from spystats.sdk import Recorder, Sink, SpystatsError
from spystats.sdk.errors import explain, trace
from spystats.sdk.tally import Changes

log = structlog.get_logger()

_SINK_CLOSE_SECONDS = 2


@asynccontextmanager
async def open_pipeline(state_dir: Path | None, limits: Limits, sinks: Sequence[Sink]) -> AsyncIterator["Pipeline"]:
    """A running pipeline. Call `finish` before leaving, or what is open stays in the journal."""
    with spool_file.held(state_dir) if state_dir else nullcontext():
        pipeline = Pipeline(LedgerThread(Ledger(state_dir, limits)))
        try:
            await pipeline.configure(limits, sinks)
            pipeline._start()
            yield pipeline
        finally:
            await pipeline._stop()


class Pipeline:
    def __init__(self, ledger: LedgerThread) -> None:
        self.couriers: dict[str, Courier] = {}
        self._ledger = ledger
        self._sources: dict[Recorder, str] = {}
        self._unsaved: list[Submission] = []
        self._collecting = asyncio.Lock()
        self._commits = GroupCommit(ledger)
        self._crowded = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []
        self._deliveries: dict[str, asyncio.Task[None]] = {}
        self._seals_seen = 0
        self._complaints = Backoff(first=0, longest=0)

    @property
    def error(self) -> str | None:
        """Why the spool takes nothing at present."""
        return self._commits.error

    async def configure(self, limits: Limits, sinks: Sequence[Sink]) -> None:
        """Apply settings. A sink that is the same object as before carries on undisturbed."""
        in_force: Sequence[Sink] = [courier.sink for courier in self.couriers.values()]
        await self._stop_couriers([sink.name for sink in in_force if sink not in sinks])
        try:
            await self._ledger(lambda ledger: ledger.configure(limits, sinks))
            in_force, self._window = sinks, limits.window
        finally:
            self._start_couriers(in_force)

    async def saved_state(self, owner: str) -> bytes | None:
        """A collector's latest state, also if the spool has yet to take it."""
        for submission in reversed(self._unsaved):
            if submission.owner == owner and submission.changes[0].state is not None:
                return submission.changes[0].state
        return await self._ledger(lambda ledger: ledger.journal.state(owner))

    def attach(self, recorder: Recorder, owner: str) -> None:
        """Drain a recorder each second from now on. Its state is saved under `owner`."""
        self._sources[recorder] = owner
        recorder.on_crowded = partial(asyncio.get_running_loop().call_soon_threadsafe, self._hurry, recorder)  # type: ignore[assignment]
        recorder.on_commit = partial(self._commit_recorder, recorder)

    def detach(self, recorder: Recorder) -> None:
        self._drain(recorder, force=True)
        del self._sources[recorder]

    def hand_over(self, recorder: Recorder) -> None:
        """Drain a sampler between two runs. Its changes join the next commit."""
        if self.error is None:
            self._drain(recorder)

    async def submit(self, submission: Submission) -> Verdict:
        """Return once the changes are durable. On `SpoolUnavailable`, none of them was kept."""
        [verdict] = await self._commits.submit([submission])
        return verdict

    async def collect(self) -> None:
        """Make all that the attached recorders hold durable."""
        async with self._collecting:
            # While the spool takes nothing, events stay in the recorders, where they still merge.
            if self.error is not None:
                for recorder in list(self._sources):
                    with recorder.together():  # hands in buffered input, but keeps it
                        self._drain(recorder)
                self._unsaved = self._unsaved or [Submission([Changes()])]  # something to try it with
                await self._save_unsaved()
            for recorder in list(self._sources):
                self._drain(recorder)
            await self._save_unsaved()

    async def deliver_now(self, sink: str, names: Callable[[str], bool] | None = None) -> None:
        """Seal what is held for some keys, or all, and wait until a sink has it. The caller sets the time limit."""
        await self.collect()
        await self._ledger(lambda ledger: ledger.seal(names))
        self._wake_couriers()
        await self.couriers[sink].caught_up(attempts=2)

    async def finish(self, timeout: float) -> bool:
        """Seal everything and deliver for up to `timeout`. False if time ran out on a working sink."""
        try:
            async with asyncio.timeout(timeout):
                for recorder in list(self._sources):
                    self.detach(recorder)
                await self._save_for_good()
                await self._ledger(lambda ledger: ledger.seal())
                await asyncio.gather(*map(self._catch_up, self.couriers.values()))
        except (TimeoutError, SpoolUnavailable):
            if lost := sum(submission.events for submission in self._unsaved):
                raise SpystatsError(f"{lost} unacknowledged events are lost: {self.error}") from None
        backlogs = (await self.figures()).backlogs
        behind = [courier for name, courier in self.couriers.items() if name in backlogs and backlogs[name].rows]
        for courier in behind:
            name = courier.sink.name
            log.warning("rows stay spooled until the next start", sink=name, rows=backlogs[name].rows)
        return all(courier.error for courier in behind)

    async def figures(self) -> Figures:
        """The ledger's figures, with what is still on its way there counted as pending."""
        async with self._collecting:
            figures = await self._ledger(Ledger.figures)
            on_the_way = sum(submission.events for submission in self._unsaved)
            on_the_way += sum(recorder.held_events for recorder in self._sources)
        figures.accepted += on_the_way
        figures.pending += on_the_way
        return figures

    def _start(self) -> None:
        self._tasks = [asyncio.create_task(self._commits.run(self._relieve)), asyncio.create_task(self._tick())]

    async def _stop(self) -> None:
        await self._stop_couriers(list(self.couriers))
        # The ticker first, since it may be waiting for a commit.
        for task in reversed(self._tasks):
            task.cancel()
            await asyncio.wait([task])
        await self._ledger.close()

    def _start_couriers(self, sinks: Sequence[Sink]) -> None:
        self.couriers = {sink.name: self.couriers.get(sink.name) or Courier(sink, self._ledger) for sink in sinks}
        for name, courier in self.couriers.items():
            if name not in self._deliveries:
                self._deliveries[name] = asyncio.create_task(courier.run(), name=f"sink {name}")

    async def _stop_couriers(self, names: list[str]) -> None:
        tasks = [self._deliveries.pop(name) for name in names]
        for name, task in zip(names, tasks, strict=True):
            await self.couriers.pop(name).settle(_SINK_CLOSE_SECONDS)
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=_SINK_CLOSE_SECONDS)

    def _hurry(self, recorder: Recorder) -> None:
        if recorder.crowded:  # not if it only filled up as it was being drained
            self._crowded.set()

    def _drain(self, recorder: Recorder, *, force: bool = False) -> None:
        owner = self._sources[recorder]
        try:
            if changes := recorder.drain(force=force):
                self._unsaved.append(Submission([changes], owner))
        except Exception as error:  # from one of its `before_drain` hooks
            if self._complaints.worth_logging(owner):
                log.error("collector can't be drained", collector=owner, error=explain(error), **trace(error))

    async def _save_unsaved(self) -> None:
        if not (saving := list(self._unsaved)):
            return
        committed = self._commits.submit(saving)
        try:
            await asyncio.shield(committed)
        finally:
            # A cancelled caller must still learn the outcome, or the next would commit these again.
            if not committed.done():
                await asyncio.wait([committed])
            if committed.exception() is None:
                del self._unsaved[: len(saving)]

    async def _save_for_good(self) -> None:
        while True:
            with suppress(SpoolUnavailable):
                async with self._collecting:
                    return await self._save_unsaved()
            await asyncio.sleep(0.25)

    async def _commit_recorder(self, recorder: Recorder) -> None:
        if recorder in self._sources:
            self._drain(recorder, force=True)
            await self._save_for_good()

    async def _relieve(self) -> None:
        if self._ledger.ledger.needs_relief:
            await self._attempt(Ledger.relieve)

    async def _tick(self) -> None:
        closed = None
        while True:
            with suppress(SpoolUnavailable):
                await self.collect()
            now = time.time()
            # A little grace lets a client's last second join its window's row.
            due = (now - min(2, self._window // 5)) // self._window
            if due != closed and await self._attempt(partial(Ledger.close_windows, now=now)):
                closed = due
            next_second = asyncio.get_running_loop().call_later(1.002 - time.time() % 1, self._crowded.set)
            await self._crowded.wait()
            self._crowded.clear()
            next_second.cancel()

    async def _attempt(self, operation: Callable[[Ledger], None]) -> bool:
        try:
            await self._ledger(operation)
        except Exception as error:
            self._commits.note(error)
            return False
        self._wake_couriers()
        return True

    def _wake_couriers(self) -> None:
        if self._seals_seen != self._ledger.ledger.seals:
            self._seals_seen = self._ledger.ledger.seals
            for courier in self.couriers.values():
                courier.wake()

    @staticmethod
    async def _catch_up(courier: Courier) -> None:
        with suppress(Undelivered):
            await courier.caught_up(attempts=3)
