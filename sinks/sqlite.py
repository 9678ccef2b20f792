from collections.abc import AsyncIterator
from functools import cached_property
from pathlib import Path

from spystats.db import Database
from spystats.db.sqlite import SqliteDatabase
from spystats.sdk import Sink, Writer
from spystats.sinks.sql import open_writer


class Sqlite(Sink):
    """`spy_stats` in a SQLite file. Exactly once."""

    path: Path
    """The database file. It is created if it is missing. Default: `stats.db` in `state_dir`."""

    @cached_property
    def database(self) -> Database:
        return SqliteDatabase(self.path, create=True)

    @property
    def concurrency(self) -> int:
        return 2  # one batch is prepared while the other is written

    @property
    def destination(self) -> str:
        return self.database.location

    def open(self) -> AsyncIterator[Writer]:
        return open_writer(self.database)
