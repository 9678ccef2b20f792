"""Committing in groups: whatever arrives during one commit shares the next one's fsync."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import structlog

from spystats.delivery.backoff import Backoff
from spystats.delivery.journal import Submission, Verdict
from spystats.delivery.ledger import Ledger
from spystats.delivery.ledger_thread import LedgerThread
from spystats.delivery.spool_file import SpoolUnavailable
from spystats.sdk.errors import explain, trace

log = structlog.get_logger()


class GroupCommit:
    def __init__(self, ledger: LedgerThread) -> None:
        self.error: str | None = None
        """Why the spool takes nothing at present."""
        self._ledger = ledger
        self._group: list[tuple[Sequence[Submission], asyncio.Future[list[Verdict]]]] = []
        self._submitted = asyncio.Event()
        self._complaints = Backoff(first=0, longest=0)
        self._complained = False

    def submit(self, submissions: Sequence[Submission]) -> asyncio.Future[list[Verdict]]:
        committed: asyncio.Future[list[Verdict]] = asyncio.get_running_loop().create_future()
        self._group.append((submissions, committed))
        self._submitted.set()
        return committed

    async def run(self, after_each: Callable[[], Awaitable[None]]) -> None:
        while True:
            await self._submitted.wait()
            self._submitted.clear()
            if await self._commit():
                await after_each()

    def note(self, error: Exception | None) -> None:
        """Take the outcome of the latest write to the spool."""
        # A full spool opens and closes again with every batch that is delivered.
        if error is not None and self._complaints.worth_logging("spool"):
            self._complained = True
            log.error("spool takes nothing; senders are held back", error=explain(error), **trace(error))
        elif error is None and self._complained:
            self._complained = False
            log.info("spool takes events again")
        self.error = None if error is None else explain(error)

    async def _commit(self) -> bool:
        group, self._group = self._group, []
        everything = [submission for submissions, _ in group for submission in submissions]
        try:
            verdicts = iter(await self._ledger(partial(Ledger.commit, submissions=everything)))
        except Exception as error:
            self.note(error)
            for _, committed in group:
                if not committed.done():
                    committed.set_exception(SpoolUnavailable(self.error))
            return False
        self.note(None)
        for submissions, committed in group:
            own = [next(verdicts) for _ in submissions]
            if not committed.done():
                committed.set_result(own)
        return True
