"""The open windows in memory, kept in step with the spool on disk.

Memory changes only after a commit, and a restart replays the journal through the same merge, so
the two never disagree. One thread makes every call.
"""

import shutil
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import structlog

from spystats.delivery import salvage, spool_file
from spystats.delivery.backlog import Backlog, Finished, SinkBacklog, Waiting
from spystats.delivery.journal import MOST_DESCRIPTIONS, Journal, Submission, Verdict
from spystats.delivery.spool_file import SpoolUnavailable, transaction
from spystats.sdk import Batch, Sink
from spystats.sdk.batch import batches
from spystats.sdk.encoding import Undecodable, decode
from spystats.sdk.tally import Changes, Description
from spystats.sdk.windows import Cut, Windows

T = TypeVar("T")

log = structlog.get_logger()

_COMPACT_JOURNAL_BYTES = 64 * 2**20
_DISK_RESERVE_BYTES = 64 * 2**20
_TIDY_SECONDS = 600
_WARN_SECONDS = 60


class Limits(NamedTuple):
    window: float = 60
    max_series: int = 200_000
    max_window_bytes: int = 96 * 2**20
    max_spool_bytes: int = 2 * 2**30


class Figures(msgspec.Struct):
    """Since the ledger was opened. `accepted` includes what it found in the spool then."""

    accepted: int = 0
    stored: int = 0
    pending: int = 0
    dropped: Counter[str] = msgspec.field(default_factory=Counter)
    open_series: int = 0
    early_seals: int = 0
    exploding_key: str | None = None
    spool_bytes: int = 0
    damaged_files: list[str] = []
    stored_rows: Counter[str] = msgspec.field(default_factory=Counter)
    dropped_rows: Counter[str] = msgspec.field(default_factory=Counter)
    backlogs: dict[str, SinkBacklog] = {}


class Ledger:
    def __init__(self, state_dir: Path | None, limits: Limits) -> None:
        """Without a folder the spool lives in memory."""
        self.descriptions: dict[str, Description] = {}
        self.seals = 0
        self._path = state_dir and state_dir / spool_file.FILE_NAME
        self._limits = limits
        self._sinks: Sequence[Sink] = ()
        self._figures = Figures()
        self._connection: sqlite3.Connection | None = None
        self._opened_before = self._damaged = False
        self._data_version = self._journal_bytes = 0
        self._tidied = self._warned = -float("inf")

    def call(self, operation: Callable[[], T]) -> T:
        """Every operation goes through here, to find the spool open and to leave it repaired."""
        for last_try in (False, True):
            try:
                if self._connection is None:
                    self._open()
                return operation()
            except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
                self._damaged = self._damaged or salvage.is_damage(error)
                if self._damaged:
                    self.close()
                if last_try or not self._damaged:
                    raise SpoolUnavailable(f"can't write the spool {self._path}: {error}") from None
        raise AssertionError

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def configure(self, limits: Limits, sinks: Sequence[Sink]) -> None:
        if limits.window != self._windows.window:
            self.seal()
        with transaction(self._spool):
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
        with transaction(self._spool):
            verdicts = [self.journal.admit(submission) for submission in submissions]
            new = [sent for sent, verdict in zip(submissions, verdicts, strict=True) if verdict is Verdict.NEW]
            changes = [some for submission in new for some in submission.changes]
            if full and changes:
                raise SpoolUnavailable(f"the spool is full at {self._used_bytes()} bytes; a sink must catch up first")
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
        except (sqlite3.Error, OSError) as error:
            # The changes are safe, so the answer stands; reopening merges them from the journal.
            self._damaged = salvage.is_damage(error)
            self.close()
        return verdicts

    @property
    def over_limit(self) -> bool:
        windows, limits = self._windows, self._limits
        return windows.entries > limits.max_series or windows.bytes > limits.max_window_bytes

    @property
    def needs_relief(self) -> bool:
        return self.over_limit or self._journal_bytes > min(_COMPACT_JOURNAL_BYTES, self._limits.max_spool_bytes / 4)

    def relieve(self) -> None:
        """Seal early at a limit, or else shrink the journal to one entry."""
        if not self.over_limit:
            self._checkpoint(Cut([], self._windows.tallies()), ordered=False)
            if not self.needs_relief:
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
            with transaction(self._spool):
                self.journal.forget_old()
            self._tidied = time.monotonic()
        self.shrink()

    def shrink(self) -> None:
        """Give the space of a delivered backlog back to the disk, a step at a time."""
        if self._pragma("freelist_count") * spool_file.PAGE_BYTES > 2 * _COMPACT_JOURNAL_BYTES:
            self._spool.executescript("PRAGMA incremental_vacuum(16384)")

    def load(self, sink: str, number: int) -> Batch | None:
        """A batch to deliver; None if it is gone or was found damaged."""
        body = self.backlog.body(number)
        try:
            return decode(body or b"", Batch)
        except Undecodable:
            if body is not None:
                self._keep_damaged(body, "batch")
            with transaction(self._spool):
                finished = self.backlog.finish(sink, number, stored=False)
            self._count(sink, finished, "spool_damaged")
            return None

    def delivered(self, sink: str, number: int) -> None:
        with transaction(self._spool):
            finished = self.backlog.finish(sink, number, stored=True)
        self._count(sink, finished, None)

    def refused(self, sink: str, waiting: Waiting, batch: Batch, reason: str) -> None:
        with transaction(self._spool):
            self.backlog.isolate(sink, waiting, batch, reason)

    def figures(self) -> Figures:
        figures = self._figures
        figures.pending = self._windows.events + self.backlog.events()
        if (version := self._pragma("data_version")) != self._data_version:
            self._data_version = version
            self._write_off("discarded")  # by `spystats spool`, the only other writer
        figures.open_series = self._windows.entries
        figures.spool_bytes = self._used_bytes()
        figures.backlogs = self.backlog.by_sink()
        return msgspec.structs.replace(figures, dropped=figures.dropped.copy())

    @property
    def _spool(self) -> sqlite3.Connection:
        assert self._connection is not None
        return self._connection

    def _open(self) -> None:
        if self._path:
            salvage.finish_interrupted(self._path)
            if self._damaged:
                self._note_damage(salvage.salvage(self._path))
        self._damaged = False
        self._connection = spool_file.connect(self._path or ":memory:")
        try:
            self.journal, self.backlog = Journal(self._connection), Backlog(self._connection)
            self.descriptions |= self.journal.descriptions()
            self._data_version = self._pragma("data_version")
            unreadable = self._replay()
            with transaction(self._spool):
                self._requeue_unqueued(self._sinks)
            self._figures.pending = self._windows.events + self.backlog.events()
        except BaseException:
            self.close()
            raise
        if not self._opened_before:
            self._figures.accepted = self._figures.pending + unreadable
        self._opened_before = True
        self._write_off("spool_damaged")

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
                self._keep_damaged(body, "journal")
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
        with transaction(self._spool):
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
        while self._lacks_room() and not self.backlog.is_empty():
            number = self.backlog.oldest_held_only_by(optional) if optional else None
            if number is None:
                return True
            with transaction(self._spool):
                shed = {sink: self.backlog.finish(sink, number, stored=False) for sink in optional}
            for sink, finished in shed.items():
                self._count(sink, finished, "spool_full")
        return False

    def _lacks_room(self) -> bool:
        used = self._used_bytes()
        if used >= self._limits.max_spool_bytes:
            return True
        # Even deleting needs space, so the spool must never fill its disk to the brim.
        if self._path is None or used < 2**20:
            return False
        reusable = self._pragma("freelist_count") * spool_file.PAGE_BYTES
        return shutil.disk_usage(self._path).free + reusable < min(used, _DISK_RESERVE_BYTES)

    def _used_bytes(self) -> int:
        return (self._pragma("page_count") - self._pragma("freelist_count")) * spool_file.PAGE_BYTES

    def _pragma(self, name: str) -> int:
        [(value,)] = self._spool.execute(f"PRAGMA {name}")
        return int(value)

    def _count(self, sink: str, finished: Finished, loss: str | None) -> None:
        figures = self._figures
        figures.stored += finished.stored_events
        if loss is None:
            figures.stored_rows[sink] += finished.rows
            return
        figures.dropped[loss] += finished.lost_events
        if finished.rows and not figures.dropped_rows[sink]:
            log.warning("dropping a sink's rows", sink=sink, cause=loss)
        figures.dropped_rows[sink] += finished.rows

    def _write_off(self, cause: str) -> None:
        figures = self._figures
        if (missing := figures.accepted - figures.stored - figures.pending - figures.dropped.total()) > 0:
            figures.dropped[cause] += missing

    def _keep_damaged(self, body: bytes, what: str) -> None:
        if self._path:
            aside = salvage.aside_path(self._path, what)
            aside.write_bytes(body)
            self._note_damage(aside)

    def _note_damage(self, aside: Path) -> None:
        self._figures.damaged_files = [*self._figures.damaged_files[-19:], str(aside)]
        log.error("spool damaged; what could be read is kept", set_aside=str(aside))
