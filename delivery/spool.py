"""The open spool: its connection, its size, and its repair."""

import shutil
import sqlite3
from contextlib import AbstractContextManager
from pathlib import Path

import structlog

from spystats.delivery import salvage, spool_file
from spystats.delivery.backlog import Backlog
from spystats.delivery.journal import Journal

log = structlog.get_logger()

SPOOL_ERRORS = (sqlite3.Error, OSError, UnicodeDecodeError)

_DISK_RESERVE_BYTES = 256 * 2**20
_SPARE_BYTES = 128 * 2**20


class Spool:
    journal: Journal
    backlog: Backlog
    _connection: sqlite3.Connection

    def __init__(self, state_dir: Path | None) -> None:
        self.path = state_dir and state_dir / spool_file.FILE_NAME
        self.is_open = False
        self.damaged_files: list[str] = []
        self._damaged = False
        self._data_version = 0

    def open(self) -> None:
        if self.path:
            salvage.finish_interrupted(self.path)
            if self._damaged:
                self._report(salvage.salvage(self.path))
        self._damaged = False
        self._connection = spool_file.connect(self.path or ":memory:")
        self.is_open = True
        self.journal, self.backlog = Journal(self._connection), Backlog(self._connection)
        self._data_version = self._pragma("data_version")

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._connection.close()

    def close_if_damaged(self, error: BaseException) -> bool:
        """If the error shows damage, the next `open` repairs it."""
        self._damaged = self._damaged or salvage.is_damage(error)
        if self._damaged:
            self.close()
        return self._damaged

    def transaction(self) -> AbstractContextManager[None]:
        return spool_file.transaction(self._connection)

    def set_aside(self, body: bytes, what: str) -> None:
        """Keep a journal entry or batch whose checksum is wrong."""
        if self.path:
            aside = salvage.aside_path(self.path, what)
            aside.write_bytes(body)
            self._report(aside)

    def changed_by_others(self) -> bool:
        """Since the last call."""
        before, self._data_version = self._data_version, self._pragma("data_version")
        return before != self._data_version

    def used_bytes(self) -> int:
        return self._pragma("page_count") * spool_file.PAGE_BYTES - self._reusable_bytes()

    def lacks_room(self, limit: int) -> bool:
        used = self.used_bytes()
        # With no backlog, waiting would free nothing.
        if used >= limit and not self.backlog.is_empty():
            return True
        # Sealing and even deleting need space, so the spool must never fill its disk to the brim.
        if self.path is None or used < 2**20:
            return False
        return shutil.disk_usage(self.path).free < min(used, _DISK_RESERVE_BYTES)

    def shrink(self) -> None:
        """Give the space of a delivered backlog back to the disk, a step at a time."""
        if self._reusable_bytes() > _SPARE_BYTES:
            self._connection.executescript("PRAGMA incremental_vacuum(16384)")

    def _reusable_bytes(self) -> int:
        return self._pragma("freelist_count") * spool_file.PAGE_BYTES

    def _pragma(self, name: str) -> int:
        [(value,)] = self._connection.execute(f"PRAGMA {name}")
        return int(value)

    def _report(self, aside: Path) -> None:
        self.damaged_files = [*self.damaged_files[-19:], str(aside)]
        log.error("spool damaged; what could be read is kept", set_aside=str(aside))
