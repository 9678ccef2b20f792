"""A SQLite database of the client's own, in memory or in a file that threads and processes share."""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from spystats.client.errors import Unavailable, Warnings
from spystats.client.forks import ForkGuard

T = TypeVar("T")

_BUSY_SECONDS = 10
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class LocalDb(ForkGuard):
    def __init__(self, path: Path | None, schema: str, *, ours: bool = False) -> None:
        """A file that is `ours`, and so can be nothing else, is set aside and begun anew if it is damaged."""
        self._path = path and path.absolute()
        self._schema = schema
        self._ours = ours
        self._connection: sqlite3.Connection | None = None
        self._file: os.stat_result | None = None
        super().__init__()

    def run(self, work: Callable[[sqlite3.Connection], T], *, write: bool = False) -> T:
        """With `write`, in a transaction that is on disk when this returns."""
        with self.lock:
            try:
                try:
                    return self._run(work, write)
                except sqlite3.Error as error:
                    if not (self._ours and _error_name(error).startswith(_DAMAGE)):
                        raise
                    self._set_aside()
                    return self._run(work, write)
            except (sqlite3.Error, OSError) as error:
                raise Unavailable(f"can't use {self._path}: {error}") from None

    def let_go(self) -> None:
        with self.lock:
            if self._path and self._connection:
                self._connection.close()
                self._connection = None

    def _run(self, work: Callable[[sqlite3.Connection], T], write: bool) -> T:
        if self._connection and not self._is_in_place():
            self.let_go()
        connection = self._connection = self._connection or self._connect()
        with connection:
            if write:
                connection.execute("BEGIN IMMEDIATE")
            return work(connection)

    def _connect(self) -> sqlite3.Connection:
        if self._path:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        connection = sqlite3.connect(
            self._path or ":memory:", timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            self._file = self._path.stat() if self._path else None
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        # Workers start together, and SQLite does not wait for the lock that a switch to WAL needs.
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                connection.executescript(
                    "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                    f"PRAGMA journal_size_limit = 4194304; PRAGMA secure_delete = OFF; {self._schema}"
                )
                return
            except sqlite3.OperationalError as error:
                if not _error_name(error).startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _is_in_place(self) -> bool:
        """False once the file was deleted, or set aside by another process."""
        try:
            return not (self._path and self._file) or os.path.samestat(self._file, self._path.stat())
        except FileNotFoundError:
            return False

    def _set_aside(self) -> None:
        self.let_go()
        if self._path and self._is_in_place():
            aside = f"{self._path}.damaged-{time.time_ns()}"
            for ending in ("-wal", "-shm", ""):
                with suppress(FileNotFoundError):
                    os.rename(f"{self._path}{ending}", f"{aside}{ending}")
            Warnings().warn("damaged file set aside", aside)


def _error_name(error: sqlite3.Error) -> str:
    return getattr(error, "sqlite_errorname", "")
