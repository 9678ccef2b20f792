"""The open windows in memory, kept in step with the spool on disk.

Memory changes only after a commit, and a restart replays the journal through the same merge, so
the two never disagree. One thread makes every call.
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import structlog

from spystats.delivery.backlog import Backlog, Waiting
from spystats.delivery.figures import Figures
from spystats.delivery.journal import MOST_DESCRIPTIONS, Journal, Submission, Verdict
from spystats.delivery.spool import SPOOL_ERRORS, Spool
from spystats.delivery.spool_file import SpoolUnavailable
from spystats.sdk import Batch, Sink
from spystats.sdk.batch import batches
from spystats.sdk.encoding import Undecodable, decode
from spystats.sdk.tally import Changes, Description
from spystats.sdk.windows import Cut, Windows

T = TypeVar("T")

log = structlog.get_logger()

_COMPACT_JOURNAL_BYTES = 64 * 2**20
_TIDY_SECONDS = 600
_WARN_SECONDS = 60


class Limits(NamedTuple):
    window: float = 60
    max_series: int = 200_000
    max_window_bytes: int = 96 * 2**20
    max_spool_bytes: int = 2 * 2**30


class Ledger:
    def __init__(self, state_dir: Path | None, limits: Limits) -> None:
        """Without a folder the spool lives in memory."""
        self.descriptions: dict[str, Description] = {}
        self.seals = 0
        self._spool = Spool(state_dir)
        self._limits = limits
        self._sinks: Sequence[Sink] = ()
        self._figures = Figures()
        self._opened_before = False
        self._journal_bytes = 0
        self._tidied = self._warned = -float("inf")

    @property
    def journal(self) -> Journal:
        return self._spool.journal

    @property
    def backlog(self) -> Backlog:
        return self._spool.backlog

    def call(self, operation: Callable[[], T], *, may_repair: bool = True) -> T:
        """Every operation goes through here, to find the spool open and to leave it repaired."""
        try:
            if not self._spool.is_open:
                self._open()
            return operation()
        except SPOOL_ERRORS as error:
            if self._spool.close_if_damaged(error) and may_repair:
                return self.call(operation, may_repair=False)
            raise SpoolUnavailable(f"can't write the spool {self._spool.path}: {error}") from None

    def close(self) -> None:
        self._spool.close()

    def configure(self, limits: Limits, sinks: Sequence[Sink]) -> None:
        if limits.window != self._windows.window:
            self.seal()
        with self._spool.transaction():
            renames = self.backlog.follow_renames({sink.name: sink.destination for sink in sinks})
            self._requeue_unqueued(sinks)
        self._limits, self._sinks, self._windows.window = limits, sinks, limits.window
        for old, new in renames.items():
            log.info("sink renamed", was=old, sink=new)
        for name, left in self.backlog.by_sink().items():
            if name not in (sink.name for sink in sinks):
                log.warning(
                    "backlog kept for a sink that is not configured",
                    sink=name,
                    rows=left.rows + left.set_aside_rows,
                    advice="configure it again, or see `spystats spool --help`",
                )

    def commit(self, submissions: Sequence[Submission]) -> list[Verdict]:
        """Make the new submissions durable in one transaction, and only then merge them."""
        full = self._is_full()
        with self._spool.transaction():
            verdicts = [self.journal.admit(submission) for submission in submissions]
            new = [sent for sent, verdict in zip(submissions, verdicts, strict=True) if verdict is Verdict.NEW]
            changes = [some for submission in new for some in submission.changes]
            if full and changes:
                raise SpoolUnavailable("the spool is full, or its disk nearly so; a sink must catch up first")
            described = self._new_descriptions(changes)
            if described:
                self.journal.describe(described)
            written = self.journal.append(changes) if changes else 0
        self.descriptions |= described
        self._journal_bytes += written
        self._figures.accepted += sum(some.events for some in changes)
        try:
            for some in changes:
                self._windows.add(some)
        except SPOOL_ERRORS as error:
            # The changes are safe, so the answer stands; reopening merges them from the journal.
            self._spool.close_if_damaged(error)
            self._spool.close()
        return verdicts

    @property
    def over_limit(self) -> bool:
        windows, limits = self._windows, self._limits
        return windows.entries > limits.max_series or windows.bytes > limits.max_window_bytes

    @property
    def needs_relief(self) -> bool:
        return self.over_limit or self._journal_bytes > self._journal_limit

    @property
    def _journal_limit(self) -> float:
        return min(_COMPACT_JOURNAL_BYTES, self._limits.max_spool_bytes / 4)

    def relieve(self) -> None:
        """Seal early at a limit, or else shrink the journal to one entry."""
        if self.over_limit:
            self._windows.unpage()
        if not self.over_limit:
            if self._journal_bytes <= self._journal_limit:
                return
            self._checkpoint(Cut([], self._windows.tallies()), ordered=False)
            if self._journal_bytes <= self._journal_limit / 2 or not self._windows.entries:
                return
        key, series = self._windows.largest_key(), self._windows.entries
        self.seal()
        self._figures.early_seals += 1
        if key != self._figures.exploding_key or time.monotonic() - self._warned > _WARN_SECONDS:
            self._warned = time.monotonic()
            log.warning("window sealed early at its limit", key=key, series=series, max_series=self._limits.max_series)
        self._figures.exploding_key = key

    def seal(self, names: Callable[[str], bool] | None = None) -> None:
        """Seal ahead of time: everything, or the keys whose names pass."""
        if (cut := self._windows.cut(names=names)).sealed:
            self._checkpoint(cut, ordered=True)

    def close_windows(self, now: float) -> None:
        if (cut := self._windows.cut(keep_at=now)).sealed:
            self._checkpoint(cut, ordered=False)
        if time.monotonic() - self._tidied > _TIDY_SECONDS:
            with self._spool.transaction():
                self.journal.forget_old()
            self._tidied = time.monotonic()
        self._spool.shrink()

    def load(self, sink: str, number: int) -> Batch | None:
        """A batch to deliver; None if it is gone or was found damaged."""
        body = self.backlog.body(number)
        try:
            return decode(body or b"", Batch)
        except Undecodable:
            if body is not None:
                self._spool.set_aside(body, "batch")
            with self._spool.transaction():
                finished = self.backlog.finish(sink, number, stored=False)
            self._figures.count_loss(sink, finished, "spool_damaged")
            return None

    def delivered(self, sink: str, number: int) -> None:
        with self._spool.transaction():
            finished = self.backlog.finish(sink, number, stored=True)
        self._figures.count_delivery(sink, finished)

    def refused(self, sink: str, waiting: Waiting, batch: Batch, reason: str) -> None:
        with self._spool.transaction():
            self.backlog.isolate(sink, waiting, batch, reason)

    def figures(self) -> Figures:
        figures = self._figures
        figures.pending = self._windows.events + self.backlog.events()
        if self._spool.changed_by_others():
            figures.write_off("discarded")  # by `spystats spool` or `refused`, the only other writers
        figures.damaged_files = self._spool.damaged_files
        figures.open_series = self._windows.entries
        figures.spool_bytes = self._spool.used_bytes()
        figures.backlogs = self.backlog.by_sink()
        return msgspec.structs.replace(figures, dropped=figures.dropped.copy())

    def _open(self) -> None:
        try:
            self._spool.open()
            self.descriptions |= self.journal.descriptions()
            unreadable = self._replay()
            with self._spool.transaction():
                self._requeue_unqueued(self._sinks)
            self._figures.pending = self._windows.events + self.backlog.events()
        except BaseException:
            self._spool.close()
            raise
        if not self._opened_before:
            self._figures.accepted = self._figures.pending + unreadable
        self._opened_before = True
        self._figures.write_off("spool_damaged")

    def _replay(self) -> int:
        """Rebuild the open windows. Returns how many events were unreadable."""
        self._windows = Windows(self._limits.window, self.journal.level)
        self._journal_bytes = 0
        unreadable = {}
        for number, events, body in self.journal.entries():
            self._journal_bytes += len(body)
            try:
                for changes in decode(body, list[Changes]):
                    self._windows.add(changes)
            except Undecodable:
                self._spool.set_aside(body, "journal")
                unreadable[number] = events
        for number in unreadable:
            self.journal.remove(number)
        return sum(unreadable.values())

    def _requeue_unqueued(self, sinks: Sequence[Sink]) -> None:
        """Offer them to every sink. Receipts make that harmless for a SQL sink that has them."""
        for number in self.backlog.unqueued() if sinks else ():
            try:
                batch = self.backlog.read(number)
            except Undecodable:
                batch = Batch("", [])
            self.backlog.enqueue(number, batch, [sink.name for sink in sinks])
            self._figures.accepted += batch.events

    def _checkpoint(self, cut: Cut, *, ordered: bool) -> None:
        """Swap the journal for the sealed batches and one entry that holds the rest."""
        with self._spool.transaction():
            self.journal.clear(self._windows.levels)
            written = self.journal.append([Changes(cut.kept)]) if cut.kept else 0
            for batch in batches(cut.sealed, ordered=ordered):
                self.backlog.add(batch, [sink.name for sink in self._sinks])
        if not any(map(len, cut.sealed)):  # a counter's first reading needs no row
            self._figures.stored += sum(tally.events for tally in cut.sealed)
        self._journal_bytes = written
        self._windows.levels.clear()
        self._windows.reopen(cut.kept)
        self.seals += bool(cut.sealed)

    def _new_descriptions(self, changes: list[Changes]) -> dict[str, Description]:
        known = self.descriptions
        return {
            name: described
            for some in changes
            for name, described in some.descriptions.items()
            if known.get(name) != described and (name in known or len(known) < MOST_DESCRIPTIONS)
        }

    def _is_full(self) -> bool:
        optional = [sink.name for sink in self._sinks if not sink.required]
        while self._spool.lacks_room(self._limits.max_spool_bytes):
            number = self.backlog.oldest_held_only_by(optional) if optional else None
            if number is None:
                return True
            with self._spool.transaction():
                shed = {sink: self.backlog.finish(sink, number, stored=False) for sink in optional}
            for sink, finished in shed.items():
                self._figures.count_loss(sink, finished, "spool_full")
        return False
