"""The batches that wait to be sent, in memory or in a queue on disk that all workers share.

A batch is bound to one destination and given its idempotency key just before it is first sent. From then
on it goes nowhere else, since only that destination can tell whether it has the batch already.
"""

import fcntl
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from spystats.client.local_db import LocalDb
from spystats.client.parcels import Parcel

_SCHEMA = """
CREATE TABLE IF NOT EXISTS parcels (
    number INTEGER PRIMARY KEY AUTOINCREMENT, home INT, events INT, destination TEXT, key TEXT, body BLOB);
CREATE UNIQUE INDEX IF NOT EXISTS bound ON parcels (destination) WHERE destination IS NOT NULL;
"""


class Claim(NamedTuple):
    number: int
    events: int
    key: str
    body: bytes


class Waiting(NamedTuple):
    parcels: int
    events: int


class Outbox:
    def __init__(self, folder: Path | None, destinations: Sequence[str], max_bytes: int) -> None:
        self.folder = folder
        self._destinations = destinations
        self._max_bytes = max_bytes
        self._db = LocalDb(folder and folder / "queue.db", _SCHEMA, ours=True)

    def add(self, parcels: Sequence[Parcel]) -> None:
        insert = "INSERT INTO parcels (home, events, body) VALUES (?, ?, ?)"
        self._db.run(lambda db: db.executemany(insert, parcels), write=True)

    def is_full(self) -> bool:
        used = "SELECT page_size * page_count FROM pragma_page_size, pragma_page_count"
        return bool(self._one(f"SELECT ({used}) >= ? AND EXISTS (SELECT 1 FROM parcels)", [self._max_bytes])[0])

    def last_number(self) -> int:
        return int(self._one("SELECT IFNULL(MAX(number), 0) FROM parcels")[0])

    def waiting(self, up_to: int | None, destinations: Sequence[str] | None = None) -> Waiting:
        """The batches up to a number that may go to one of the destinations. Default: all."""
        destinations = destinations or self._destinations
        count = (
            "SELECT COUNT(*), IFNULL(SUM(events), 0) FROM parcels WHERE number <= IFNULL(?, number)"
            f" AND IFNULL(destination IN ({','.join('?' * len(destinations))}),"
            f" home >= 0 OR {self._wait_for(destinations)})"
        )
        return Waiting(*self._one(count, [up_to, *destinations]))

    def strays(self) -> list[str]:
        """The destinations, no longer configured, that a batch is bound to."""
        bound = self._db.run(lambda db: db.execute("SELECT destination FROM parcels WHERE destination > ''").fetchall())
        return [name for (name,) in bound if name not in self._destinations]

    def has_for(self, destination: str, homes: Sequence[int]) -> bool:
        return self._db.run(lambda db: self._next(db, destination, homes)) is not None

    def claim(self, destination: str, homes: Sequence[int], key: str) -> Claim | None:
        """The batch that is bound to the destination, or else the oldest for these homes, now bound under `key`."""

        def claim(db: sqlite3.Connection) -> Claim | None:
            if (number := self._next(db, destination, homes)) is None:
                return None
            bind = "UPDATE parcels SET destination = ?, key = ? WHERE number = ? AND destination IS NULL"
            db.execute(bind, [destination, key, number])
            select = "SELECT number, events, key, CAST(body AS BLOB) FROM parcels WHERE number = ?"
            return Claim(*db.execute(select, [number]).fetchone())

        return self._db.run(claim, write=True)

    def remove(self, claim: Claim) -> None:
        delete = "DELETE FROM parcels WHERE number = ? AND key = ?"
        self._db.run(lambda db: db.execute(delete, [claim.number, claim.key]), write=True)

    @contextmanager
    def turn(self, destination: str) -> Iterator[bool]:
        """Whether no other process is sending there. That only saves work: a repeat would be recognised."""
        if self.folder is None:
            yield True
            return
        # Unlike flock, this kind of lock does not pass to a forked child.
        with (self.folder / f"{crc32(destination.encode()):08x}.lock").open("a") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                yield False
            else:
                yield True

    def close(self) -> None:
        self._db.let_go()

    def _next(self, db: sqlite3.Connection, destination: str, homes: Sequence[int]) -> int | None:
        for (number,) in db.execute("SELECT number FROM parcels WHERE destination = ?", [destination]).fetchall():
            return int(number)
        ours = f"(home >= 0 AND {self._among('home', homes)} OR home < 0 AND {self._wait_for([destination])})"
        select = f"SELECT number FROM parcels WHERE destination IS NULL AND {ours} ORDER BY number LIMIT 1"
        return next((int(number) for (number,) in db.execute(select).fetchall()), None)

    def _wait_for(self, destinations: Sequence[str]) -> str:
        return self._among("~home", map(self._destinations.index, destinations))

    def _among(self, home: str, homes: Iterable[int]) -> str:
        # The remainder covers batches that were queued when there were more agents.
        return f"({home}) % {len(self._destinations)} IN ({','.join(map(str, homes))})"

    def _one(self, sql: str, parameters: Sequence[object] = ()) -> tuple[int, ...]:
        return self._db.run(lambda db: tuple(db.execute(sql, parameters).fetchall()[0]))
