"""Short turns at the database for rollups and retention, shared fairly among agents and with delivery."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from spystats.db import Database, DatabaseError, Failure, Session
from spystats.db.dialect import MYSQL
from spystats.db.expressions import Expressions
from spystats.db.tables import Table
from spystats.query.calendar import HOUR
from spystats.query.plan import floor_to
from spystats.query.reader import Rows

T = TypeVar("T")

LEASE_SECONDS = 120
STATEMENT_SECONDS = 600

_ROUNDS_OF_CONFLICT = 20
# Another process that waits for SQLite's lock looks only every 100 ms.
_SQLITE_BURST_SECONDS = 1.0
_SQLITE_PAUSE_SECONDS = 0.12


class Keeper:
    def __init__(self, database: Database, sql: Expressions) -> None:
        self.database = database
        self.sql = sql
        self._paused_at = time.monotonic()

    async def fetch(self, select: str) -> Rows:
        async with self.database.spare, self.database.session(timeout=STATEMENT_SECONDS) as session:
            return await session.fetch(select)

    async def horizon(self) -> int:
        [(horizon,)] = await self.fetch("SELECT horizon FROM spy_upkeep")
        return int(horizon)

    async def hours_with_rows(self, table: Table, start: int, stop: int) -> AsyncIterator[int]:
        """One index look-up for each, however many rows or empty years there are."""
        first = "MIN(unix_time)" if "unix_time" in table.columns else self.sql.seconds("MIN(stat_time)")
        while start < stop:
            [(found,)] = await self.fetch(
                f"SELECT {first} FROM {table.name} WHERE {self.sql.during(table, start, stop)}"
            )
            if found is None:
                return
            yield floor_to(found, HOUR)
            start = floor_to(found, HOUR) + HOUR

    async def in_turn(self, work: Callable[[Session], Awaitable[T]]) -> T:
        """Run `work` in a transaction that no other keeper's overlaps, on any node."""

        async def alone(session: Session) -> T:
            if session.dialect is MYSQL:
                # Under REPEATABLE READ, INSERT … SELECT locks the rows that it reads, and writers would wait.
                for statement in ("ROLLBACK", "SET TRANSACTION ISOLATION LEVEL READ COMMITTED", "BEGIN"):
                    await session.execute(statement)
            # One server queues us on this row; a cluster fails the later of two commits.
            lease = int(time.time()) + LEASE_SECONDS
            await session.execute(f"UPDATE spy_upkeep SET turn = turn + 1, busy_until = {lease} WHERE id = 1")
            return await work(session)

        if self.sql.dialect is not MYSQL and time.monotonic() > self._paused_at + _SQLITE_BURST_SECONDS:
            await asyncio.sleep(_SQLITE_PAUSE_SECONDS)
            self._paused_at = time.monotonic()
        rounds = 0
        while True:
            try:
                async with self.database.spare:
                    return await self.database.transact(alone, timeout=STATEMENT_SECONDS)
            except DatabaseError as error:
                rounds += 1
                if error.failure is not Failure.CONFLICT or rounds == _ROUNDS_OF_CONFLICT:
                    raise
            await asyncio.sleep(random.random())
