"""Where CacheReduce keeps the values of closed buckets: as JSON, so that reading the cache runs no code."""

import json
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

from spystats.client.errors import Unavailable, Warnings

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


def to_data(value: object) -> str:
    """JSON in which each type that JSON lacks is an object with that type's name as its one member."""
    return json.dumps(_tagged(value), separators=(",", ":"))


def from_data(encoded: str) -> Any:
    return _decode(encoded)


def _tagged(value: object) -> object:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, list):
        return list(map(_tagged, value))
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Mapping):
        pairs = [[_tagged(key), _tagged(member)] for key, member in value.items()]
        return {"counter" if isinstance(value, Counter) else "dict": pairs}
    if isinstance(value, (set, frozenset)):
        # In one order, since a key's arguments are written this way too.
        return {"set" if isinstance(value, set) else "frozenset": sorted(map(_tagged, value), key=repr)}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, Sequence):
        return {"tuple": list(map(_tagged, value))}
    if isinstance(value, timedelta):
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    for kind in (datetime, date, Decimal, UUID):
        if isinstance(value, kind):
            return {kind.__name__.lower(): str(value)}
    raise TypeError(f"a {type(value).__name__} is not plain data, such as numbers, text, times and collections of them")


_MAKERS: dict[str, Callable[[Any], object]] = {
    "dict": dict,
    "counter": lambda pairs: Counter(dict(pairs)),
    "set": set,
    "frozenset": frozenset,
    "bytes": bytes.fromhex,
    "tuple": tuple,
    "timedelta": lambda parts: timedelta(*parts),
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "decimal": Decimal,
    "uuid": UUID,
}

_decode = json.JSONDecoder(object_pairs_hook=lambda pairs: _MAKERS[pairs[0][0]](pairs[0][1])).decode
