"""Where CacheReduce keeps the values of closed buckets."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spystats.client.errors import Unavailable, Warnings
from spystats.client.plain_data import from_data

if TYPE_CHECKING:
    from sqlite3 import Connection

Bucket = tuple[int, int]

_SCHEMA = """CREATE TABLE IF NOT EXISTS spy_cache (
    id INTEGER PRIMARY KEY, key TEXT, start INT, stop INT, value TEXT, UNIQUE (key, start, stop));"""


class Cache:
    """In memory, or in a SQLite file that workers share. A cache that fails costs time, never an answer."""

    def __init__(self, path: str | os.PathLike[str] | None = None, *, max_buckets: int = 1_000_000) -> None:
        """Past `max_buckets`, the values stored longest ago make room."""
        from spystats.client.local_db import LocalDb

        self._db = LocalDb(None if path is None else Path(path).expanduser(), _SCHEMA)
        self._max_buckets = max_buckets
        self._warnings = Warnings()

    def load(self, key: str, since: int, until: int) -> dict[Bucket, Any]:
        select = "SELECT start, stop, value FROM spy_cache WHERE key = ? AND start >= ? AND start < ?"
        found = {}
        for start, stop, value in self._use(lambda db: db.execute(select, [key, since, until]).fetchall()) or ():
            try:
                found[start, stop] = from_data(value)
            except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, RecursionError):
                continue  # computed again, and so repaired
        return found

    def store(self, key: str, encoded: Mapping[Bucket, str]) -> None:
        def store(db: "Connection") -> None:
            rows = ((key, *bucket, value) for bucket, value in encoded.items())
            db.executemany("REPLACE INTO spy_cache (key, start, stop, value) VALUES (?, ?, ?, ?)", rows)
            db.execute("DELETE FROM spy_cache WHERE id <= (SELECT MAX(id) FROM spy_cache) - ?", [self._max_buckets])

        if encoded:
            self._use(store, write=True)

    def clear(self) -> None:
        self._db.run(lambda db: db.execute("DELETE FROM spy_cache"), write=True)

    def _use(self, work: Callable[["Connection"], Any], *, write: bool = False) -> Any:
        try:
            return self._db.run(work, write=write)
        except Unavailable as error:
            self._warnings.warn("computing without the cache", str(error))
