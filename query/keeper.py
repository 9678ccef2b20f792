"""Short turns at the database for rollups and retention, shared fairly among agents and with delivery."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Self, TypeVar

from spystats.db import Database, DatabaseError, Failure, Session
from spystats.db.dialect import MYSQL
from spystats.db.expressions import Expressions
from spystats.db.tables import Table
from spystats.query.calendar import HOUR
from spystats.query.plan import floor_to
from spystats.query.reader import Rows
from spystats.query.reduction import Reducer

T = TypeVar("T")

LEASE_SECONDS = 120
STATEMENT_SECONDS = 600

_ROUNDS_OF_CONFLICT = 20
# Another process that waits for SQLite's lock looks only every 100 ms.
_SQLITE_BURST_SECONDS = 1.0
_SQLITE_PAUSE_SECONDS = 0.12


class Keeper:
    def __init__(self, database: Database, sql: Expressions, *, logs_statements: bool) -> None:
        self.database = database
        self.sql = sql
        # Under REPEATABLE READ, INSERT … SELECT locks the rows that it reads, and writers would wait.
        # A server that logs statements takes no writes under READ COMMITTED, so there we read first and then insert.
        self.reducer = Reducer(sql, in_one_statement=not logs_statements)
        self._reads_committed = sql.dialect is MYSQL and not logs_statements
        self._paused_at = time.monotonic()

    @classmethod
    async def of(cls, database: Database) -> Self:
        async with database.spare, database.session() as session:
            logs_statements = database.dialect is MYSQL and (1, "STATEMENT") in await session.fetch(
                "SELECT @@log_bin, @@binlog_format"
            )
            return cls(database, await Expressions.of(session), logs_statements=logs_statements)

    async def fetch(self, select: str) -> Rows:
        async with self.database.spare, self.database.session(timeout=STATEMENT_SECONDS) as session:
            return await session.fetch(select)

    async def fetch_uncommitted(self, select: str) -> Rows:
        """With the rows of open transactions, where the database shows them."""
        if self.sql.dialect is not MYSQL:
            return await self.fetch(select)
        async with self.database.spare, self.database.snapshot(timeout=STATEMENT_SECONDS) as session:
            await _begin_again(session, "READ UNCOMMITTED")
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
            if self._reads_committed:
                await _begin_again(session, "READ COMMITTED")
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


async def _begin_again(session: Session, isolation: str) -> None:
    for statement in ("ROLLBACK", f"SET TRANSACTION ISOLATION LEVEL {isolation}", "BEGIN"):
        await session.execute(statement)
